"""The routes that sim_assets is measured against. Run as a script, by whichever interpreter has the library.

Usage: peers.py plain COLLECTION OUTPUT | lerobot FRAMES OUTPUT | read BACKEND DATASET DATASET
       | renderer SCENE POSITIONS [OUTPUT] | decode FOLDER | open DATASET
"""

import io
import json
import os
import pickle
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image


def plain(collection: str, output: str) -> None:
    """Pillow to RGB to x264 `medium`, CRF 14, GOP 10. It writes the videos alone."""
    import av
    import h5py

    for path in sorted(Path(collection).rglob("trajectory.hdf5")):
        folder = Path(output, path.parent.name.replace("attempt", "traj"))
        folder.mkdir(parents=True)
        with h5py.File(path) as file:
            for camera, group in file["images"].items():
                data, offsets = group["bytes"][()], group["offsets"][()]
                with av.open(str(folder / f"{camera}.mp4"), "w") as container:
                    stream = container.add_stream("libx264", 30, options={"crf": "14", "preset": "medium", "g": "10"})
                    stream.width = stream.height = 640
                    for start, end in pairwise(offsets[:-1]):
                        rgb = np.asarray(Image.open(io.BytesIO(data[start:end])))
                        container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
                    container.mux(stream.encode(None))


def lerobot(frames: str, output: str) -> None:
    """LeRobot's own writer, tuned. Prints its CPU time without the imports and without reading the source."""
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    episodes: list[dict[str, list[bytes]]] = pickle.loads(Path(frames).read_bytes())
    started = time.process_time()
    video = {"dtype": "video", "shape": (640, 640, 3), "names": ["height", "width", "channels"]}
    vector = {"dtype": "float32", "shape": (8,), "names": None}
    features: dict[str, Any] = {f"observation.images.{camera}": dict(video) for camera in episodes[0]}
    dataset = LeRobotDataset.create(
        "bench/peer",
        30,
        features | {"observation.state": vector, "action": vector},
        root=output,
        rgb_encoder=RGBEncoderConfig(vcodec="h264", g=10, crf=14, preset="veryfast"),
        streaming_encoding=True,
        encoder_drop_on_full=False,
    )
    for episode in episodes:
        for files in zip(*episode.values(), strict=True):
            row = {key: np.asarray(Image.open(io.BytesIO(data))) for key, data in zip(features, files, strict=True)}
            dataset.add_frame(
                row | dict.fromkeys(("observation.state", "action"), np.ones(8, np.float32)) | {"task": "t"}
            )
        dataset.save_episode()
    dataset.finalize()
    print(json.dumps(time.process_time() - started))


def read(backend: str, *roots: str) -> None:
    """Prints the CPU seconds per random row of each dataset. They take turns, on the same rows."""
    import torch
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    torch.set_num_threads(1)
    datasets = [LeRobotDataset("bench/read", root=root, video_backend=backend) for root in roots]
    rows, spent = np.random.default_rng(0).integers(len(datasets[0]), size=130).tolist(), [0.0] * len(roots)
    for turn, row in enumerate(rows):
        for position, dataset in enumerate(datasets):
            started = time.process_time()
            dataset[row]
            spent[position] += (time.process_time() - started) * (turn >= 10) / (len(rows) - 10)
    print(json.dumps(spent))


def first_open(root: str) -> None:
    """Prints the CPU seconds, without the imports, until LeRobot has opened the dataset and given its last row."""
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    started = time.process_time()
    dataset = LeRobotDataset("bench/open", root=root, video_backend="pyav")
    last = dataset[len(dataset) - 1]
    print(json.dumps({"cpu_s": time.process_time() - started, "episodes": int(last["episode_index"]) + 1}))


def renderer(scene: str, positions: str, output: str = "") -> None:
    """MuJoCo's own `Renderer` in a plain loop, which may also write each PNG. Prints the loop's frames a second."""
    os.environ.setdefault("MUJOCO_GL", "egl")
    import cv2
    import mujoco

    model = mujoco.MjModel.from_xml_path(scene)
    model.vis.global_.offheight = model.vis.global_.offwidth = 640
    model.vis.quality.shadowsize, model.vis.quality.offsamples = 2048, 4
    data = mujoco.MjData(model)
    with mujoco.Renderer(model, 640, 640) as drawing:
        started = time.perf_counter()
        for step, data.qpos[:] in enumerate(np.load(positions)):
            mujoco.mj_fwdPosition(model, data)
            for camera in range(model.ncam):
                drawing.update_scene(data, camera)
                rgb = drawing.render()
                if output:
                    cv2.imwrite(
                        f"{output}/{model.camera(camera).name}_{step}.png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
                    )
        print((step + 1) * model.ncam / (time.perf_counter() - started))


def decode(root: str) -> None:
    """Prints the CPU seconds that Pillow needs just to decode the PNGs."""
    started = time.process_time()
    for path in Path(root).glob("*/*/rgb/*.png"):
        Image.open(path).load()
    print(time.process_time() - started)


if __name__ == "__main__":
    routes: dict[str, Any] = {"plain": plain, "lerobot": lerobot, "read": read, "renderer": renderer, "decode": decode}
    routes["open"] = first_open
    routes[sys.argv[1]](*sys.argv[2:])

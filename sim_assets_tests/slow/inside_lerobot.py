"""Run by LeRobot's own interpreter, 0.3.3 or 0.7.1. It stays alive, since importing torch is slow.

Each line of its input is a JSON list: `["write", FOLDER]` or `["load", DATASET]`. It answers each with a line of JSON.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

FPS = 30
SIDE = 64
LENGTHS = (5, 7, 4, 6)
IS_V3 = CODEBASE_VERSION == "v3.0"
BACKENDS = ("pyav", "torchcodec")
AXES = ["height", "width", "channels"]
NUMBERS = {
    "observation.state": {"dtype": "float32", "shape": (3,), "names": {"motors": ["a", "b", "c"]}},
    "action": {"dtype": "float32", "shape": (2,), "names": ["a", "b"]},
}
OTHER_COLUMNS = {
    "pose": {"dtype": "float32", "shape": (2, 3), "names": None},
    "next.reward": {"dtype": "float64", "shape": (1,), "names": None},
    "next.done": {"dtype": "bool", "shape": (1,), "names": None},
    "note": {"dtype": "string", "shape": (1,), "names": None},
}
VIDEO = {"observation.images.top": {"dtype": "video", "shape": (SIDE, SIDE, 3), "names": AXES}}
IMAGE = {"observation.images.wrist": {"dtype": "image", "shape": (3, SIDE, SIDE), "names": [AXES[2], *AXES[:2]]}}


NOISE = {"observation.images.noise": {"dtype": "video", "shape": (SIDE, SIDE, 3), "names": AXES}}
ODD_PICTURES = NOISE | {
    "observation.images.small": {"dtype": "video", "shape": (16, 16, 3), "names": AXES},
    "observation.images.small_noise": {"dtype": "video", "shape": (8, 8, 3), "names": AXES},
    "observation.images.flat": {"dtype": "image", "shape": (2, 8, 3), "names": AXES},
    "observation.images.stripes": {"dtype": "video", "shape": (32, 320, 3), "names": AXES},
}


def depth_feature(dtype):
    return {"dtype": dtype, "shape": (SIDE, SIDE, 1), "names": AXES, "info": {"is_depth_map": True}}


def value_of(name, feature, episode, row):
    """Every value, pictures included, tells its episode and row."""
    if "stripes" in name:  # of which LeRobot's statistics see only the dark ones
        return np.broadcast_to(np.uint8([40, 200] * 160)[:, None], feature["shape"]).copy()
    if "noise" in name:  # of which compression leaves the least
        return np.random.default_rng([episode, row]).integers(0, 256, feature["shape"], np.uint8)
    if feature["dtype"] in ("video", "image"):
        cells = np.full((8, 8, 3), (40 + 50 * episode, 90, 200), np.uint8)
        cells[:2] = 255 * np.unpackbits(np.uint8([[episode], [row]]), axis=1)[..., None]
        height, width = feature["shape"][1:] if name in IMAGE else feature["shape"][:2]
        picture = cells[np.arange(height) * 8 // height][:, np.arange(width) * 8 // width]
        if "depth" not in name:
            return picture
        metres = 0.5 + picture[..., :1].astype(np.float32) / 100
        if "far" in name:  # beyond the codes, and with no reading
            metres[-8:, :32] = 40
            metres[-8:, 32:] = 0
        return metres if name.endswith("_m") else (metres * 1000).astype(np.uint16)
    if feature["dtype"] == "string":
        return f"{episode}/{row}"
    if feature["dtype"] == "language":
        return None
    if feature["dtype"] == "bool":
        return np.array([row == LENGTHS[episode] - 1])
    steps = 1 + np.arange(np.prod(feature["shape"])).reshape(feature["shape"])
    return (episode + 0.13 * row * steps + 0.01 * len(name)).astype(feature["dtype"])


def record(dataset, features, episodes):
    for episode in episodes:
        for row in range(LENGTHS[episode]):
            frame = {name: value_of(name, feature, episode, row) for name, feature in features.items()}
            task = "Put it down." if episode == 1 and row > 3 else f"Lift block {episode % 2}."
            if IS_V3:
                dataset.add_frame(frame | {"task": task})
            else:
                dataset.add_frame(frame, task)
        for name in features if not IS_V3 else ():
            if features[name]["shape"] == (1,):  # 0.3.3 calls `float` on each, which NumPy 2.5 refuses for a vector
                dataset.episode_buffer[name] = list(np.ravel(dataset.episode_buffer[name]))
        dataset.save_episode(**({"parallel_encoding": False} if IS_V3 else {}))
    if IS_V3:
        dataset.finalize()


def write(root, features, **options):
    """In v3.0 it records twice, which makes two files of each kind, with two episodes in each."""
    dataset = LeRobotDataset.create("test/written", FPS, features, root=root, video_backend="pyav", **options)
    if IS_V3:
        record(dataset, features, (0, 1))
        record(LeRobotDataset.resume("test/written", root=root, video_backend="pyav", **options), features, (2, 3))
    else:
        record(dataset, features, range(4))


def write_v2(folder):
    from lerobot.datasets.utils import write_stats

    write(folder / "v21_video", NUMBERS | OTHER_COLUMNS | VIDEO)
    write(folder / "v21_image", NUMBERS | IMAGE)
    write(folder / "converting/dataset", NUMBERS | VIDEO)  # 0.7.1's converter fails on a matrix
    # The reverse of lerobot/datasets/v21/convert_dataset_v20_to_v21.py.
    older = shutil.copytree(folder / "v21_video", folder / "v20")
    write_stats(LeRobotDataset("test/older", root=older, video_backend="pyav").meta.stats, older)
    (older / "meta/episodes_stats.jsonl").unlink()
    info = json.loads((older / "meta/info.json").read_text())
    (older / "meta/info.json").write_text(json.dumps(info | {"codebase_version": "v2.0"}))


def annotate(root):
    """Adds subtasks as lerobot/annotations/steerable_pipeline/writer.py does, without its language model."""
    from lerobot.datasets import language

    for path in root.glob("data/*/*.parquet"):
        table = pq.read_table(path)
        subtasks = [
            [{"role": "assistant", "content": f"Reach {episode}", "style": "subtask", "timestamp": 0.0}]
            for episode in table["episode_index"].to_pylist()
        ]
        blanks = {"camera": None, "tool_calls": None}
        table = table.append_column("language_persistent", pa.array([[row[0] | blanks] for row in subtasks]))
        table = table.append_column("language_events", pa.array([[] for _ in subtasks]))
        pq.write_table(table, path)
    info = json.loads((root / "meta/info.json").read_text())
    info["features"] |= language.language_feature_info()
    (root / "meta/info.json").write_text(json.dumps(info))


def write_v3(folder):
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets import dataset_tools
    from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

    h264 = RGBEncoderConfig(vcodec="h264")
    write(folder / "v30_av1", NUMBERS | VIDEO)
    write(folder / "v30_hevc", NUMBERS | VIDEO, rgb_encoder=RGBEncoderConfig(vcodec="hevc"))
    write(folder / "v30_streamed", NUMBERS | VIDEO, rgb_encoder=h264, streaming_encoding=True)
    write(folder / "v30_columns", NUMBERS | OTHER_COLUMNS | VIDEO | IMAGE, rgb_encoder=h264)
    annotate(folder / "v30_columns")
    depths = {
        "observation.images.depth_m": depth_feature("video"),
        "observation.images.still_depth_m": depth_feature("image"),
        "observation.images.still_depth_mm": depth_feature("image"),
    }
    write(folder / "v30_depth", NUMBERS | depths)
    source = LeRobotDataset("test/source", root=folder / "v30_streamed", video_backend="pyav")
    dataset_tools.merge_datasets([source, source], "test/merged", folder / "v30_merged")
    dataset_tools.delete_episodes(source, [1], folder / "v30_deleted")
    dataset_tools.split_dataset(source, {"v30_split_a": [0, 2], "v30_split_b": [1, 3]}, folder)
    pictures = LeRobotDataset("test/pictures", root=folder / "v30_columns", video_backend="pyav")
    dataset_tools.remove_feature(pictures, list(VIDEO), folder / "v30_image")
    relative = shutil.copytree(folder / "v30_av1", folder / "v30_relative")
    dataset_tools.recompute_stats(LeRobotDataset("test/relative", root=relative), relative_action=True, chunk_size=3)
    write(folder / "v30_odd_pictures", NUMBERS | ODD_PICTURES, rgb_encoder=h264)
    write(folder / "v30_noise", NUMBERS | NOISE)
    write(folder / "v30_far", NUMBERS | {"observation.images.far_depth_mm": depth_feature("video")})
    converted = folder / "converting/dataset"
    convert_dataset("test/converted", root=converted, push_to_hub=False)
    converted.rename(folder / "v30_converted")
    shutil.rmtree(folder / "converting")


def plain(value, is_camera):
    """Of a picture, its shape and the centres of its 8 × 8 cells."""
    if not isinstance(value, torch.Tensor):
        return str(value)
    shape = list(value.shape)
    if is_camera and value.ndim >= 3:
        rows, columns = ((2 * np.arange(8) + 1) * side // 16 for side in shape[-2:])
        value = value[..., rows, :][..., columns]
    return {"shape": shape, "values": value.double().ravel().tolist(), "is_camera": is_camera}


def load(root, backend):
    """Every row, with a window of actions and of one camera, and what a policy is told about the dataset."""
    if IS_V3:
        from lerobot.utils.feature_utils import dataset_to_policy_features
    else:
        from lerobot.datasets.utils import dataset_to_policy_features
    from lerobot.datasets.lerobot_dataset import LeRobotDatasetMetadata

    meta = LeRobotDatasetMetadata("test/loaded", root=root)
    step = 1 / meta.fps
    windows = {"action": [0, step]} | {key: [-step, 0] for key in sorted(meta.video_keys)[:1]}
    dataset = LeRobotDataset("test/loaded", root=root, video_backend=backend, delta_timestamps=windows)
    rows = [
        {key: plain(value, key in meta.camera_keys) for key, value in dataset[index].items()}
        for index in range(len(dataset))
    ]
    inputs = {key: list(feature.shape) for key, feature in dataset_to_policy_features(meta.features).items()}
    return {"rows": rows, "inputs": inputs}


def answer(verb, path):
    if verb == "write":
        return write_v3(path) if IS_V3 else write_v2(path)
    loaded = {}
    for backend in BACKENDS if (path / "videos").exists() else BACKENDS[:1]:
        try:
            loaded[backend] = load(path, backend)
        except Exception as error:
            loaded[backend] = {"error": repr(error)[:200]}
    return loaded


if __name__ == "__main__":
    torch.set_num_threads(1)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the encoders print
    for line in sys.stdin:
        verb, path = json.loads(line)
        print(json.dumps(answer(verb, Path(path))), file=answers, flush=True)

"""Run by LeRobot 0.7.1's own interpreter.

Usage: recipes_in_lerobot.py write PLANNED.npz FOLDER, which records a robot's dataset in each codec;
or recipes_in_lerobot.py read JOBS.json OUTPUT.pickle, which merges each list of datasets and saves its rows.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.dataset_tools import merge_datasets
from lerobot.datasets.language_render import active_at
from lerobot.datasets.lerobot_dataset import LeRobotDataset

AXES = ["height", "width", "channels"]
FEATURES = {
    "observation.state": {"dtype": "float32", "shape": (9,), "names": {"motors": list("abcdefghi")}},
    "action": {"dtype": "float32", "shape": (7,), "names": None},
    "observation.images.top": {"dtype": "video", "shape": (160, 192, 3), "names": AXES},
    "next.reward": {"dtype": "float32", "shape": (1,), "names": None},
    "next.done": {"dtype": "bool", "shape": (1,), "names": None},
}
DEPTH = {
    "observation.images.top_depth": {
        "dtype": "video",
        "shape": (160, 192, 1),
        "names": AXES,
        "info": {"is_depth_map": True},
    }
}


def write(planned, folder):
    for codec, features in (("libsvtav1", FEATURES | DEPTH), ("h264", FEATURES), ("hevc", FEATURES)):
        encoder = RGBEncoderConfig(vcodec=codec)
        dataset = LeRobotDataset.create("a/b", 10, features, folder / codec, "so100", rgb_encoder=encoder)
        for row in range(len(planned["action"])):
            dataset.add_frame({key: planned[key][row] for key in features} | {"task": "On the real robot."})
        dataset.save_episode(parallel_encoding=False)
        dataset.finalize()


def rows_of(roots, backend):
    root = Path(roots[0])
    if len(roots) > 1:
        root = Path(f"merged_{len(list(Path().glob('merged_*')))}").absolute()
        merge_datasets([LeRobotDataset("a/b", path) for path in roots], "a/merged", root)
    dataset = LeRobotDataset("a/b", root, video_backend=backend, depth_output_unit="m")
    rows = {}
    for index in np.random.default_rng(0).permutation(len(dataset)).tolist():
        row = dataset[index]
        if "language_persistent" in row:
            active = active_at(row["timestamp"].item(), persistent=row.pop("language_persistent"), style="subtask")
            row["subtask"] = active["content"]
        rows[index] = {key: value.tolist() if isinstance(value, torch.Tensor) else value for key, value in row.items()}
    return [rows[index] for index in range(len(dataset))]


if __name__ == "__main__":
    command, given, output = sys.argv[1:]
    if command == "write":
        write(dict(np.load(given)), Path(output))
    else:
        jobs = json.loads(Path(given).read_text())
        Path(output).write_bytes(pickle.dumps([rows_of(roots, backend) for roots, backend in jobs]))

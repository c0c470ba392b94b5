"""Run by LeRobot's own interpreter, 0.3.3 or 0.7.1: records datasets whose pictures and numbers say where they belong.

Usage: write_with_lerobot.py PLANNED.npz FOLDER. Each dataset is copied to `before/` and then gets its last episode.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets import lerobot_dataset
from lerobot.datasets.lerobot_dataset import LeRobotDataset

IS_V3 = hasattr(LeRobotDataset, "finalize")
AXES = ["height", "width", "channels"]
FEATURES = {
    "observation.state": {"dtype": "float32", "shape": (8,), "names": [f"joint {index}" for index in range(8)]},
    "action": {"dtype": "float32", "shape": (8,), "names": None},
    "observation.images.top": {"dtype": "video", "shape": (64, 64, 3), "names": AXES},
    "observation.images.wrist": {"dtype": "image", "shape": (64, 64, 3), "names": AXES},
    "next.reward": {"dtype": "float32", "shape": (1,), "names": None},
    "next.success": {"dtype": "bool", "shape": (1,), "names": None},
}
# 0.7.1's edit tools fail on a matrix, so only one dataset has it.
MATRIX = {"camera.top.intrinsics": {"dtype": "float32", "shape": (3, 3), "names": None}}
DEPTH = {
    f"observation.images.{camera}_depth": {
        "dtype": dtype,
        "shape": (64, 64, 1),
        "names": AXES,
        "info": {"is_depth_map": True},
    }
    for camera, dtype in (("top", "video"), ("wrist", "image"))
}


def add(dataset, planned, episodes, features):
    for episode in episodes:
        for row in np.flatnonzero(planned["episode"] == episode):
            frame = {key: planned[key][row] for key in features}
            if IS_V3:
                dataset.add_frame(frame | {"task": str(planned["task"][row])})
            else:
                dataset.add_frame(frame, task=str(planned["task"][row]))
        if not IS_V3:  # it leaves this to a conversion that NumPy no longer makes
            for key in ("next.reward", "next.success"):
                dataset.episode_buffer[key] = [value[0] for value in dataset.episode_buffer[key]]
        dataset.save_episode(**({"parallel_encoding": False} if IS_V3 else {}))
    if IS_V3:
        dataset.finalize()


def record(root, planned, features, **encoding):
    *first, last = np.unique(planned["episode"])
    add(LeRobotDataset.create("a/b", 30, features, root, "so100", **encoding), planned, first, features)
    shutil.copytree(root, root.parent / "before" / root.name)
    resumed = (
        LeRobotDataset.resume("a/b", root=root, **encoding)
        if IS_V3
        else LeRobotDataset("a/b", root, video_backend="pyav")
    )
    add(resumed, planned, [last], features)


def main(planned, folder):
    if not IS_V3:
        record(folder / "av1", planned, FEATURES | MATRIX)
        # As RoboCasa encodes, which gives B-frames.
        encode = lerobot_dataset.encode_video_frames
        lerobot_dataset.encode_video_frames = lambda *given, **named: encode(
            *given, **named, vcodec="h264", crf=23, g=None
        )
        record(folder / "h264", planned, FEATURES)
        return
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets

    record(folder / "av1", planned, FEATURES | MATRIX | DEPTH)
    for codec in ("h264", "hevc"):
        record(folder / codec, planned, FEATURES, rgb_encoder=RGBEncoderConfig(vcodec=codec, g=10, crf=20))
    # Both rewrite shared files: one by encoding them again, one by joining them.
    delete_episodes(LeRobotDataset("a/b", folder / "h264"), [0], folder / "deleted", "a/deleted")
    merge_datasets(
        [LeRobotDataset("a/b", folder / name) for name in ("h264", "before/h264")], "a/merged", folder / "merged"
    )


if __name__ == "__main__":
    main(dict(np.load(sys.argv[1])), Path(sys.argv[2]))

"""Run by LeRobot's own interpreter: loads datasets as training does, and saves what each row held.

Usage: load_with_lerobot.py BACKEND OUTPUT.json DATASET...
"""

import json
import sys

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def cell_centres(image):
    rows, columns = ((2 * np.arange(8) + 1) * side // 16 for side in image.shape[-2:])
    return (image[..., rows, :][..., columns].movedim(-3, -1) * 255).round().int().tolist()


def load(root, backend):
    meta = LeRobotDataset("test/plain", root=root, video_backend=backend).meta
    state, action = ("state", "actions") if "actions" in meta.features else ("observation.state", "action")
    step = 1 / meta.fps
    windows = {action: [0, step, 2 * step]} | {key: [-step, 0] for key in meta.video_keys}
    dataset = LeRobotDataset("test/windows", root=root, video_backend=backend, delta_timestamps=windows)
    order = torch.Generator().manual_seed(0)
    rows = {}
    for batch in torch.utils.data.DataLoader(dataset, 8, shuffle=True, generator=order, num_workers=2):
        for position, index in enumerate(batch["index"].tolist()):
            rows[index] = {
                "episode": batch["episode_index"][position].item(),
                "frame": batch["frame_index"][position].item(),
                "prompt": batch["task"][position],
                "state": batch[state][position].tolist(),
                "actions": batch[action][position].tolist(),
                "pictures": {key.split(".")[-1]: cell_centres(batch[key][position]) for key in meta.video_keys},
            }
    return {"rows": [rows[index] for index in range(len(dataset))], "mean": meta.stats[state]["mean"].tolist()}


if __name__ == "__main__":
    backend, output, *roots = sys.argv[1:]
    with open(output, "w") as file:
        json.dump([load(root, backend) for root in roots], file)

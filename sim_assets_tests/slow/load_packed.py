"""Run by LeRobot's own interpreter: saves what each row holds, as one JSON document.

Usage: load_packed.py OUTPUT.json PLAN.json. The plan has `datasets` (name to folder), `backends`, and optionally
`merges` (a new name to the names and the options) and `only_last` (a name to how many last rows to read).
"""

import json
import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def plain(value):
    """A picture becomes the centres of its 8 × 8 cells."""
    if getattr(value, "ndim", 0) == 3:
        rows, columns = ((2 * np.arange(8) + 1) * side // 16 for side in value.shape[-2:])
        return value[:, rows][..., columns].permute(1, 2, 0).tolist()
    return value.tolist() if hasattr(value, "tolist") else value


def rows_of(root, backend, last):
    dataset = LeRobotDataset("test/packed", root=root, video_backend=backend)
    return [{key: plain(value) for key, value in dataset[index].items()} for index in range(len(dataset))[-last:]]


def policy_roles(root):
    """Inputs and outputs are told apart as in `make_policy`, of lerobot/policies/factory.py."""
    from lerobot.utils.feature_utils import dataset_to_policy_features

    declared = LeRobotDataset("test/packed", root=root).features
    taken = dataset_to_policy_features(declared)
    return {
        "Takes as inputs": [name for name, feature in taken.items() if feature.type.value != "ACTION"],
        "Predicts": [name for name, feature in taken.items() if feature.type.value == "ACTION"],
        "Ignores": [name for name in declared if name not in taken],
    }


if __name__ == "__main__":
    with open(sys.argv[2]) as file:
        plan = json.load(file)
    roots = plan["datasets"]
    found = {}
    for merged, (names, options) in plan.get("merges", {}).items():
        from lerobot.datasets.dataset_tools import merge_datasets

        parts = [LeRobotDataset(f"test/{name}", root=roots[name]) for name in names]
        roots[merged] = merge_datasets(parts, "test/merged", output_dir=merged, **options).root
        found[f"roles in {merged}"] = policy_roles(roots[merged])
    for name, root in roots.items():
        last = plan.get("only_last", {}).get(name, 0)
        found[name] = {backend: rows_of(root, backend, last) for backend in plan["backends"]}
    with open(sys.argv[1], "w") as file:
        json.dump(found, file, default=plain)

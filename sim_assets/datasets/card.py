"""The dataset card: a README with the Hugging Face Hub's front matter."""

import json
from collections import Counter
from collections.abc import Mapping

import numpy as np

from sim_assets.common import markdown
from sim_assets.common.names import counted
from sim_assets.datasets.lerobot import Summary
from sim_assets.datasets.lineage import Record
from sim_assets.datasets.omissions import Omission

PICTURE = "meta/preview.jpg"
_MAX_TASKS = 100
_MEANINGS = {
    "joint": "arm joint positions or targets in radians, then the gripper",
    "q": "all joint positions",
    "dq": "all joint velocities",
    "joint_position": "absolute joint positions",
    "joint_observation": "Isaac Lab's joint observation, normally an offset from the default pose",
    "eef_8d_axisangle": "end-effector position, axis-angle rotation and two fingers",
    "eef_8d": "end-effector position, Euler angles and two fingers",
    "eef_7d": "end-effector position, axis-angle rotation and the mean finger position",
}


def _meaning(space: str | None) -> str:
    if space and space.startswith("isaaclab:"):
        return f"the unscaled action of the environment {space.removeprefix('isaaclab:')}"
    return f"{space}: {_MEANINGS[space]}" if space in _MEANINGS else space or "not declared by the recording"


def render_card(record: Record, summary: Summary, left_out: Mapping[Omission, int]) -> str:
    features, contract, lengths = summary.features, summary.features.contract, summary.lengths
    title = record.repo_id or record.name
    recorded = record.episodes + sum(left_out.values())
    episodes_of, frames_of = Counter(summary.prompts), Counter[str]()
    for prompt, length in zip(summary.prompts, lengths.tolist(), strict=True):
        frames_of[prompt] += length
    tasks = [(index, task, episodes_of[task], frames_of[task]) for index, task in enumerate(summary.tasks)]
    feature_rows = [
        (features.state, _meaning(contract.state_space), ", ".join(contract.state_names)),
        (features.action, _meaning(contract.action_space), ", ".join(contract.action_names)),
        *(
            (key, "H.264 video, limited-range BT.601", "{1} × {0} pixels".format(*contract.cameras[camera]))
            for key, camera in features.videos.items()
        ),
    ]
    outcomes = [("In this dataset", record.episodes), *Counter(left_out).most_common()]
    more_tasks = f"\n\n{counted(len(tasks) - _MAX_TASKS, 'further task')} not shown." if len(tasks) > _MAX_TASKS else ""
    return f"""\
---
pretty_name: {json.dumps(title)}
task_categories:
- robotics
tags:
- LeRobot
- simulation
configs:
- config_name: default
  data_files: data/*/*.parquet
---

# {markdown.text(title)}

{counted(record.episodes, "episode")} and {counted(record.frames, "frame")} at {contract.fps} fps \
({record.frames / contract.fps / 60:,.1f} minutes), in LeRobot's {record.format} format.
Episodes are {lengths.min():,} to {lengths.max():,} frames long, with a median of {np.median(lengths):,g}.
This is version {record.version}, built on {record.created[:10]}.

![The first episodes]({PICTURE})

## Features

Each row holds an action with the state and pictures in which it was chosen.

{markdown.table(["Feature", "Meaning", "Dimensions"], feature_rows)}

## Tasks

{markdown.table(["Index", "Prompt", "Episodes", "Frames"], tasks[:_MAX_TASKS])}{more_tasks}

## Yield

When this version was built:

{markdown.table(["Outcome", "Episodes", "Share"], [(why, count, f"{count / recorded:.0%}") for why, count in outcomes])}

## Lineage

`sim-assets trace DATASET INDEX` names the recording behind an episode, also in a copy of this folder.
"""

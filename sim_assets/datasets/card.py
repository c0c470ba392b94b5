"""The dataset card: a README with the Hugging Face Hub's front matter."""

import json
from collections import Counter
from collections.abc import Mapping
from itertools import chain

import numpy as np

from sim_assets.common import markdown
from sim_assets.common.names import counted
from sim_assets.datasets.features import Features
from sim_assets.datasets.lerobot import Summary
from sim_assets.datasets.lineage import Record
from sim_assets.media.codecs import CODEC_TITLES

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
    if not space:
        return "not declared by the recording"
    if space.startswith("isaaclab:"):
        return f"the unscaled action of the environment {space.removeprefix('isaaclab:')}"
    return f"{space}: {_MEANINGS[space]}" if space in _MEANINGS else space


def _features_table(features: Features) -> str:
    contract = features.contract
    rows = [
        (features.state, _meaning(contract.state_space), ", ".join(features.state_names)),
        (features.action, _meaning(contract.action_space), ", ".join(features.action_names)),
    ]
    for key, camera in features.videos.items():
        height, width = contract.cameras[camera]
        colours = "as recorded" if features.has_copied_video else "limited-range BT.601"
        rows.append((key, f"{CODEC_TITLES[contract.codec(camera)]} video, {colours}", f"{width} × {height} pixels"))
    return markdown.table(["Feature", "Meaning", "Dimensions"], rows)


def _tasks_table(summary: Summary) -> str:
    episodes_of = Counter(chain.from_iterable(summary.episode_tasks))
    frames_of = Counter[str]()
    for prompt, length in chain.from_iterable(summary.prompts):
        frames_of[prompt] += length
    rows = [(index, task, episodes_of[task], frames_of[task]) for index, task in enumerate(summary.tasks)]
    table = markdown.table(["Index", "Prompt", "Episodes", "Frames"], rows[:_MAX_TASKS])
    if len(rows) > _MAX_TASKS:
        table += f"\n\n{counted(len(rows) - _MAX_TASKS, 'further task')} not shown."
    return table


def _yield_table(episodes: int, omitted: Mapping[str, int]) -> str:
    recorded = episodes + sum(omitted.values())
    outcomes = [("In this dataset", episodes), *Counter(omitted).most_common()]
    rows = [(outcome, count, f"{count / recorded:.0%}") for outcome, count in outcomes]
    return markdown.table(["Outcome", "Episodes", "Share"], rows)


def render_card(record: Record, summary: Summary, omitted: Mapping[str, int]) -> str:
    """The text of `README.md`. `omitted` counts the recorded episodes that are not in this dataset."""
    title = record.repo_id or record.name
    contract = summary.features.contract
    lengths = summary.lengths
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

{_features_table(summary.features)}

## Tasks

{_tasks_table(summary)}

## Yield

When this version was built:

{_yield_table(record.episodes, omitted)}

## Lineage

`sim-assets trace DATASET INDEX` names the recording behind an episode, also in a copy of this folder.
"""

"""The dataset card: a README with the Hugging Face Hub's front matter."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sim_assets.common import markdown
from sim_assets.common.names import counted
from sim_assets.datasets.features import Features, is_depth, policy_role
from sim_assets.datasets.lineage import Entry, Record
from sim_assets.datasets.rows import Rows
from sim_assets.media.codecs import CODEC_TITLES

PICTURE = "meta/preview.jpg"
_MAX_TASKS = 100
_READ_STATES = ("observation.state", "observation.environment_state")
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
    for name, feature in features.extras.items():
        rows.append((name, *_described_extra(name, feature)))
    return markdown.table(["Feature", "Meaning", "Dimensions"], rows)


def _described_extra(name: str, feature: Mapping[str, Any]) -> tuple[str, str]:
    dtype = feature["dtype"]
    shape = feature["shape"]
    if dtype == "language":
        return "LeRobot's language records", ""
    if dtype in ("video", "image"):
        meaning = "pictures, as a video" if dtype == "video" else "pictures, in the data files"
        if is_depth(feature):
            meaning = "depth, as a video; LeRobot returns millimetres by default"
        elif dtype == "image" and name.endswith("segmentation"):
            meaning = "masks, in the data files; an id is red + 256 × green + 65,536 × blue"
        return meaning, f"{shape[1]} × {shape[0]} pixels"
    names = feature.get("names")
    if len(shape) == 1 and isinstance(names, list):
        return dtype, ", ".join(map(str, names))
    return dtype, " × ".join(map(str, shape))


def _policy_text(features: Features) -> str:
    by_role: dict[str | None, list[str]] = {"input": [], "output": [], None: []}
    for name, feature in features.describe({}).items():
        by_role[policy_role(name, feature)].append(name)
    titles = {"input": "Takes as inputs", "output": "Predicts", None: "Ignores"}
    rows = [(titles[role], ", ".join(names) or "nothing") for role, names in by_role.items()]
    text = f"\n\n{markdown.table(['A LeRobot policy', 'Features'], rows)}"
    text += "\n\nA policy that takes language also gets each row's prompt, which LeRobot looks up by `task_index`."
    if features.naming == "maniguard":
        text += "\n\nLeRobot's policies look for `observation.state` and `action`, which ManiGuard's names lack."
    pictures = {*features.videos, *features.extras_of_type("image", "video")}
    if unread := [name for name in by_role["input"] if name not in pictures and name not in _READ_STATES]:
        text += (
            "\n\nOf the inputs that are not pictures, ACT, Diffusion, SmolVLA and π0 read only the state. They pass "
            f"over {markdown.text(', '.join(unread))}. To train them on such a signal, add it to the recipe's `state`."
        )
    if features.extras_of_type("image", "video"):
        text += (
            "\n\nLeRobot takes every picture and video for a camera, depth and masks too. "
            "To train without one, set the policy's `input_features`."
        )
    return text


def _libero_text(entries: Sequence[Entry], features: Features) -> str:
    """Empty unless the dataset has pictures of LIBERO."""
    is_mirrored = [
        bool(json.loads(entry.options).get("mirror")) for entry in entries if entry.source_format == "libero"
    ]
    if not is_mirrored or not features.videos:
        return ""
    evaluation = "openpi and LeRobot rotate the simulator's pictures by 180° when they evaluate on LIBERO"
    setting = "`mirror: true` for the source (`--mirror`)"
    if all(is_mirrored):
        text = f"LIBERO's pictures are upright and mirrored, by {setting}. {evaluation}, which gives just this view."
    elif any(is_mirrored):
        text = (
            f"LIBERO's pictures are upright, but mirrored in only {sum(is_mirrored):,} of {len(is_mirrored):,} "
            f"episodes. {evaluation}, which gives the mirrored view. To match that in all, set {setting}."
        )
    else:
        text = (
            f"LIBERO's pictures are upright and not mirrored. {evaluation}, so a policy would see the mirror image "
            f"of what it was trained on. To train for those evaluations, set {setting}."
        )
    return f"\n\n{text}"


def _tasks_table(rows: Rows) -> str:
    episodes_of = Counter[str]()
    frames_of = Counter[str]()
    for episode in rows.episodes:
        episodes_of.update(rows.tasks_of(episode))
        for prompt, length in rows.prompt_runs(episode):
            frames_of[prompt] += length
    lines = [(index, task, episodes_of[task], frames_of[task]) for task, index in rows.task_index.items()]
    table = markdown.table(["Index", "Prompt", "Episodes", "Frames"], lines[:_MAX_TASKS])
    if len(lines) > _MAX_TASKS:
        table += f"\n\n{counted(len(lines) - _MAX_TASKS, 'further task')} not shown."
    return table


def _variants_text(variants: int) -> str:
    if not variants:
        return ""
    return (
        f"\n\nIts episodes include {counted(variants, 'variant')}: a recorded episode's states and actions, rendered "
        "again under another look. To hold episodes out, keep those of one `episode_id` in the lineage together."
    )


def _failures_text(rows: Rows) -> str:
    others = sum(1 for chosen in rows.chosen if chosen.candidate.trajectory.meta.success is not True)
    if not others or not rows.features.with_success:
        return ""
    return (
        f"\n\nThe column `success` is false in {counted(others, 'episode')}, which failed or whose outcome is unknown. "
        "Filter on it before imitation learning."
    )


def _recipe_text(entries: Sequence[Entry]) -> str:
    keys = json.loads(entries[0].options).get("shape")
    if not keys:
        return ""
    rows = [(key, json.dumps(value, ensure_ascii=False)) for key, value in keys.items()]
    return f"A recipe shaped the recordings with these keys.\n\n{markdown.table(['Key', 'Value'], rows)}\n\n"


def _yield_table(episodes: int, omitted: Mapping[str, int]) -> str:
    recorded = episodes + sum(omitted.values())
    outcomes = [("In this dataset", episodes), *Counter(omitted).most_common()]
    rows = [(outcome, count, f"{count / recorded:.0%}") for outcome, count in outcomes]
    return markdown.table(["Outcome", "Episodes", "Share"], rows)


def render_card(record: Record, rows: Rows, entries: Sequence[Entry], omitted: Mapping[str, int]) -> str:
    """The text of `README.md`. `omitted` counts the recorded episodes that are not in this dataset."""
    title = record.repo_id or record.name
    contract = rows.features.contract
    lengths = rows.lengths
    variants = sum(1 for chosen in rows.chosen if chosen.candidate.variant)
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
This is version {record.version}, built on {record.created[:10]}.{_variants_text(variants)}{_failures_text(rows)}

![The first episodes]({PICTURE})

## Features

Each row holds an action with the state and pictures in which it was chosen.

{_features_table(rows.features)}{_policy_text(rows.features)}{_libero_text(entries, rows.features)}

## Tasks

{_tasks_table(rows)}

## Yield

When this version was built:

{_yield_table(record.episodes - variants, omitted)}

## Lineage

{_recipe_text(entries)}\
`sim-assets trace DATASET INDEX` names the recording behind an episode, also in a copy of this folder.
"""

"""Whether a demo succeeded, as far as its rewards, its ends or its file's name show."""

import re
from typing import Any

import numpy as np

from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.demos.attributes import json_attribute
from sim_assets.episodes.formats.robosuite.environment import robots_of
from sim_assets.episodes.model import Outcome, outcome_of

_FAILED = re.compile(r"_failed(?:_|$)")
_NO_REWARD = "Unsuccessful: all rewards are 0. If they were never filled in, take it with `accept` (--accept) `true`."


def judge(demo: Demo, settings: dict[str, Any], *, libero: bool) -> Outcome:
    if demo.success is not None:
        return outcome_of(demo.success, "")
    rewards = _rows_if_present(demo, "rewards")
    dones = _rows_if_present(demo, "dones")
    if libero and rewards is not None:
        rewards = rewards[:-1]
    is_sparse = rewards is not None and not settings.get("reward_shaping") and np.isin(rewards, (0, 1)).all()
    if is_sparse and np.any(rewards):
        return Outcome(True)
    if is_sparse and not libero and not _is_robocasa(demo, settings):
        return Outcome(False, _NO_REWARD)
    if dones is not None and dones[:-1].any():  # the last may only mark the end
        return Outcome(True)
    if _FAILED.search(demo.location.path.stem) or demo.location.path.parent.name == "tmp_failed":
        return Outcome(False, "Unsuccessful: its path says `failed`, as that of MimicGen's failures does.")

    if libero:
        return outcome_of(None, "LIBERO sets the last reward to 1 whatever happened")
    if is_sparse:
        return outcome_of(None, "all rewards are 0, as they are even in successful demos that RoboCasa released")
    return outcome_of(
        None, f"the demo has no `success`, and {'no rewards' if rewards is None else 'its rewards are shaped'}"
    )


def _is_robocasa(demo: Demo, settings: dict[str, Any]) -> bool:
    """By its own name for its robot, or the kitchen that it notes for each demo."""
    return robots_of(settings) == "PandaMobile" or "layout_id" in json_attribute(demo.group, "ep_meta")


def _rows_if_present(demo: Demo, name: str) -> np.ndarray | None:
    return demo.rows(name).ravel() if demo.has(name) else None

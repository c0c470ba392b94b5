"""Whether a demo succeeded, as far as its rewards, its ends or its file's name show."""

from typing import Any

import numpy as np

from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.demos.attributes import json_attribute
from sim_assets.episodes.formats.robosuite.environment import robots_of
from sim_assets.episodes.formats.stated_outcomes import outcome_in_name
from sim_assets.episodes.model import Outcome, outcome_of

_KITCHEN_KEYS = frozenset({"layout_id", "layout_ids", "style_id", "style_ids", "layout_and_style_ids"})
_NO_REWARD = "Unsuccessful: all rewards are 0. If they were never filled in, take it with `accept` (--accept) `true`."


def judge(demo: Demo, settings: dict[str, Any], *, libero: bool) -> Outcome:
    stated = demo.last_success_flag() if demo.success is None else demo.success
    if stated is not None:
        return outcome_of(stated, "")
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
    named = outcome_in_name(demo.location.path)
    if named is False or demo.location.path.parent.name == "tmp_failed":
        return Outcome(False, "Unsuccessful: its path says `failed`, as that of MimicGen's failures does.")
    if named:
        return Outcome(True)

    if libero:
        return outcome_of(None, "LIBERO sets the last reward to 1 whatever happened")
    if is_sparse:
        return outcome_of(None, "all rewards are 0, as they are even in successful demos that RoboCasa released")
    return outcome_of(
        None, f"the demo has no `success`, and {'no rewards' if rewards is None else 'its rewards are shaped'}"
    )


def _is_robocasa(demo: Demo, settings: dict[str, Any]) -> bool:
    """By its kitchens, or by its robot: its own name for it, or robosuite's with an instruction."""
    robot = robots_of(settings)
    if robot == "PandaMobile":
        return True
    noted = json_attribute(demo.group, "ep_meta")
    return not _KITCHEN_KEYS.isdisjoint([*settings, *noted]) or (robot == "PandaOmron" and "lang" in noted)


def _rows_if_present(demo: Demo, name: str) -> np.ndarray | None:
    return demo.rows(name).ravel() if demo.has(name) else None

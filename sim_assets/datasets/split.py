"""The rules of the validation split. An episode's side depends only on itself, so it never changes as others arrive.

This module stays light.
"""

import hashlib
from collections.abc import Collection

from sim_assets.common.names import names_task
from sim_assets.datasets.options import Validation

SUFFIX = ".validation"  # `safe_name` keeps families from ending in this


def is_named_for_validation(family: str, task: str, validation: Validation) -> bool:
    """Whether a pattern of `validation.tasks` matches the task."""
    return any(names_task(pattern, family, task) for pattern in validation.tasks)


def is_drawn_for_validation(family: str, task: str, validation: Validation) -> bool:
    """Whether `by: task` puts the task in the validation share."""
    return validation.by == "task" and _is_in_share(f"{family}/{task}", validation.fraction)


def holds_out_task(family: str, task: str, validation: Validation) -> bool:
    """Whether the task's name alone sends its episodes to validation, so that renaming it could let them out."""
    return is_named_for_validation(family, task, validation) or is_drawn_for_validation(family, task, validation)


def holds_out_episode(episode_id: str, masks: Collection[str], validation: Validation) -> bool:
    """Whether the episode goes to validation wherever it lies. `masks` are those of a robomimic file that it is in."""
    if validation.by == "mask":
        return "valid" in masks
    return validation.by == "episode" and _is_in_share(episode_id, validation.fraction)


def _is_in_share(key: str, fraction: float) -> bool:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) < fraction * 2**64

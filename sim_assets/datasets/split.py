"""The validation split. An episode's side depends on nothing but itself, so it never changes as others arrive."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from sim_assets.datasets.builder import Build, Target, build_dataset
from sim_assets.datasets.selection import Candidate
from sim_assets.datasets.versions import Versions
from sim_assets.settings import Validation

SUFFIX = ".validation"  # `safe_name` keeps families from ending in this


def is_validation(candidate: Candidate, validation: Validation) -> bool:
    task = f"{candidate.family}/{candidate.task}"
    if any(fnmatchcase(task, pattern) or fnmatchcase(candidate.task, pattern) for pattern in validation.tasks):
        return True
    key = task if validation.by == "task" else candidate.trajectory.meta.source_episode_id
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) < validation.fraction * 2**64


def build_split(
    target: Target, candidates: Sequence[Candidate], not_offered: Mapping[str, int], validation: Validation
) -> dict[str, Build]:
    """Builds the dataset and, where asked for or already there, `<name>.validation` beside it, by name.

    Two datasets rather than two ranges of one: indices stay put, and statistics cover training rows alone.
    """
    link = target.versions.link
    sibling = replace(target, versions=Versions(link.with_name(link.name + SUFFIX)))
    sides = [is_validation(candidate, validation) for candidate in candidates]
    kept_back = [candidate for candidate, side in zip(candidates, sides, strict=True) if side]
    for_training = [candidate for candidate, side in zip(candidates, sides, strict=True) if not side]
    elsewhere = {"In the validation dataset": len(kept_back)} if kept_back else {}
    builds = {link.name: build_dataset(target, for_training, {**not_offered, **elsewhere})}
    # A split that is switched off must not leave a dataset behind whose episodes are now trained on.
    if kept_back or sibling.versions.current():
        elsewhere = {"In the training dataset": len(for_training)}
        builds[sibling.versions.link.name] = build_dataset(sibling, kept_back, {**not_offered, **elsewhere})
    return builds

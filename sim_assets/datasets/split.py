"""The validation split. An episode's side depends on nothing but itself, so it never changes as others arrive."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from sim_assets.common.names import names_task
from sim_assets.datasets.builder import Build, Target, build_dataset, choose, newest
from sim_assets.datasets.options import Validation
from sim_assets.datasets.selection import Candidate, Selection
from sim_assets.datasets.versions import Versions

SUFFIX = ".validation"  # `safe_name` keeps families from ending in this


def is_validation(candidate: Candidate, validation: Validation) -> bool:
    task = f"{candidate.family}/{candidate.task}"
    if any(names_task(pattern, candidate.family, candidate.task) for pattern in validation.tasks):
        return True
    if validation.by == "mask":
        made = candidate.trajectory.provenance
        return made is not None and "valid" in json.loads(made.options).get("splits", ())
    key = task if validation.by == "task" else candidate.trajectory.meta.source_episode_id
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) < validation.fraction * 2**64


def validation_versions(versions: Versions) -> Versions:
    return Versions(versions.link.with_name(versions.link.name + SUFFIX))


def build_split(
    target: Target, candidates: Sequence[Candidate], not_offered: Mapping[str, int], validation: Validation
) -> dict[str, Build]:
    """Builds the dataset and, where asked for or already there, `<name>.validation` beside it, by name.

    Two datasets rather than two ranges of one: indices stay put, and statistics cover training rows alone.
    They are chosen as one, so that they share a contract and no episode is in both.
    """
    sibling = replace(target, versions=validation_versions(target.versions))
    kept_back = {candidate.key for candidate in candidates if is_validation(candidate, validation)}
    # A split that is switched off must not leave a dataset behind whose episodes are now trained on.
    targets = [target, sibling] if kept_back or sibling.versions.current() else [target]
    for each in targets:
        each.versions.require_ours()
    with ExitStack() as locks:
        for each in targets:
            locks.enter_context(each.versions.lock())
        previous = [newest(each.versions) for each in targets]
        selection, builds = choose(target, candidates, previous), {}
        for each, earlier in zip(targets, previous, strict=True):
            held = each is sibling
            side = Selection(
                [chosen for chosen in selection.chosen if (chosen[0].key in kept_back) == held],
                {key: why for key, why in selection.left_out.items() if (key in kept_back) == held},
            )
            others = {
                f"In the {'training' if held else 'validation'} dataset": len(selection.chosen) - len(side.chosen)
            }
            builds[each.versions.link.name] = build_dataset(each, side, earlier, {**not_offered, **others})
    return builds

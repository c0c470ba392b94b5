"""Two evaluations, paired by their scenes."""

from pathlib import Path
from typing import Any, TypedDict

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import counted
from sim_assets.evaluation.intervals import difference_interval
from sim_assets.evaluation.results import Evaluation, read_evaluation

Scene = tuple[str, int, int, int]


class Side(TypedDict):
    path: str
    policy: dict[str, Any]
    dataset: dict[str, Any] | None
    successes: int
    """Among the pairs."""
    only: list[dict[str, int]]
    """The scenes in which it alone succeeded."""
    unpaired: int


class Comparison(TypedDict):
    pairs: int
    difference: float
    """B's success rate minus A's."""
    interval: list[float]
    significant: bool
    a: Side
    b: Side
    changed: list[str]
    """The conditions that differ."""
    warnings: list[str]


def compare_evaluations(path_a: Path, path_b: Path) -> Comparison:
    """Refuses two that have no scene in common."""
    a = read_evaluation(path_a)
    b = read_evaluation(path_b)
    paired = _outcomes(a).keys() & _outcomes(b).keys()
    if not paired:
        raise SimAssetsError(
            f"{path_a} and {path_b}: have no scene in common ({_scenes_of(a)}, and {_scenes_of(b)}). "
            "Evaluate both with the same --family and --seed."
        )
    won_a = {scene for scene, success in _outcomes(a).items() if success} & paired
    won_b = {scene for scene, success in _outcomes(b).items() if success} & paired
    low, high = difference_interval(len(won_b - won_a), len(won_a - won_b), len(paired))
    changed = [key for key, value in a.conditions if value != getattr(b.conditions, key)]

    warnings = []
    if {"scene", "controller"} & set(changed):
        warnings.append("The scene or the controller differs, so a seed may not give both the same task.")
    for path, evaluation in ((path_a, a), (path_b, b)):
        if unpaired := len(evaluation.rollouts) - len(paired):
            warnings.append(f"{path}: {counted(unpaired, 'rollout')} without a partner left out.")
        if evaluation.errors:
            warnings.append(f"{path}: {counted(evaluation.errors, 'rollout')} ended in an error, which is a failure.")
    return Comparison(
        pairs=len(paired),
        difference=(len(won_b) - len(won_a)) / len(paired),
        interval=[low, high],
        significant=low > 0 or high < 0,
        a=_side(path_a, a, won_a, won_b, len(paired)),
        b=_side(path_b, b, won_b, won_a, len(paired)),
        changed=changed,
        warnings=warnings,
    )


def _outcomes(evaluation: Evaluation) -> dict[Scene, bool]:
    return {(evaluation.conditions.family, row.seed, row.task, row.draw): row.success for row in evaluation.rollouts}


def _scenes_of(evaluation: Evaluation) -> str:
    seeds = sorted({row.seed for row in evaluation.rollouts})
    return f"{evaluation.conditions.family} with seed {', '.join(map(str, seeds))}"


def _side(path: Path, evaluation: Evaluation, won: set[Scene], won_by_other: set[Scene], pairs: int) -> Side:
    return Side(
        path=str(path),
        policy=evaluation.policy.model_dump(),
        dataset=evaluation.dataset.model_dump() if evaluation.dataset else None,
        successes=len(won),
        only=[{"seed": seed, "task": task, "draw": draw} for _, seed, task, draw in sorted(won - won_by_other)],
        unpaired=len(evaluation.rollouts) - pairs,
    )

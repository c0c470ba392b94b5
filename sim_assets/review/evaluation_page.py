"""The evaluation page: every checkpoint's success, two of them scene by scene, and their rollouts' videos."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import natural_key
from sim_assets.evaluation.comparing import compare_evaluations
from sim_assets.evaluation.results import RESULT, Evaluation, RolloutRow, read_evaluation
from sim_assets.home.layout import Home
from sim_assets.home.rows import Row
from sim_assets.review.files import output_file
from sim_assets.review.pages import home_of, missing, query_of, render
from sim_assets.stages import policy_evaluations
from sim_assets.stages.policy_evaluations.records import Score


class _Query(BaseModel):
    checkpoint: str | None = None
    """By default, the one that was evaluated last."""
    against: str | None = None
    scene: str | None = None
    """By default, the first in which it failed."""


@dataclass(frozen=True)
class _Result:
    row: Row[Score]
    file: Path
    evaluation: Evaluation
    rollouts: dict[str, RolloutRow]
    """By scene."""


def show(request: Request) -> Response:
    home = home_of(request)
    query = query_of(request, _Query)
    stage = policy_evaluations.STAGE
    found = [row for partition in stage.stored_partitions(home) for row in stage.salvaged(home, partition).rows]
    found.sort(key=lambda row: (natural_key(row.details.run), row.details.step or 0, natural_key(row.key)))
    rows = {row.key: row for row in found}
    for name in (query.checkpoint, query.against):
        if name and name not in rows:
            raise missing(f"There is no evaluation of `{name}`. The checkpoint may not have had its turn yet.")
    chosen = rows.get(query.checkpoint or "") or max(found, key=lambda row: row.details.evaluated or "", default=None)
    own = _result(home, chosen)
    other = _result(home, rows.get(query.against or ""))

    comparison = refusal = None
    if own and other:
        try:
            comparison = compare_evaluations(other.file.parent, own.file.parent)
        except SimAssetsError as error:
            refusal = str(error)
            other = None
    scenes = _failures_first(own, other) if own else []
    return render(
        request,
        "evaluation.html",
        query=query,
        rows=found,
        chosen=chosen,
        own=own,
        other=other,
        comparison=comparison,
        refusal=refusal,
        scenes=scenes,
        scene=query.scene if query.scene in scenes else next(iter(scenes), None),
    )


def _result(home: Home, row: Row[Score] | None) -> _Result | None:
    if row is None or row.folder is None:
        return None
    file = output_file(home, f"{row.folder}/{RESULT}")
    evaluation = read_evaluation(file)
    rollouts = {f"{rollout.seed}-{rollout.task}-{rollout.draw}": rollout for rollout in evaluation.rollouts}
    return _Result(row, file, evaluation, rollouts)


def _failures_first(own: _Result, other: _Result | None) -> list[str]:
    """Among the failures, those where the other succeeded come first, and the other way round."""

    def order(scene: str) -> tuple[bool, bool]:
        success = own.rollouts[scene].success
        partner = other.rollouts.get(scene) if other else None
        return success, partner is None or partner.success == success

    return sorted(own.rollouts, key=order)

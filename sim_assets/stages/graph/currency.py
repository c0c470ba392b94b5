"""Whether a partition needs a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sim_assets.home.partition import Partition
from sim_assets.home.rows import Cause
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Step

if TYPE_CHECKING:
    from sim_assets.home.context import Context

RecordedVersion = Callable[[Stage[Any], Partition], str | None]
"""The data version of a partition's latest materialization, if it has one. It is empty if Dagster shows something
outdated, such as the paths of a home that has moved."""


@dataclass(frozen=True)
class Currency:
    """Each method raises `SimAssetsError` where a stage would refuse."""

    context: Context
    recorded_version: RecordedVersion

    def is_current(self, stage: Stage[Any], partition: Partition) -> bool:
        """Both on disk and as Dagster knows it. A partition that holds nothing needs no materialization."""
        step = Step(self.context, partition)
        if not stage.is_current(step):
            return False
        manifest = stage.reported(step)
        recorded = self.recorded_version(stage, partition)
        if recorded is None:
            return not manifest.rows
        return recorded == manifest.data_version

    def are_current(self, stages: Sequence[Stage[Any]], partition: Partition) -> bool:
        return all(self.is_current(stage, partition) for stage in stages)

    def held_up_by_own_error(self, stages: Sequence[Stage[Any]], partition: Partition) -> list[Stage[Any]]:
        """The outdated ones that Dagster left out when our own error failed a step before them.

        That step has finished its other episodes, so these can go ahead in a run without it.
        """
        step = Step(self.context, partition)
        failed = [stage for stage in stages if any(row.cause == Cause.OWN_ERROR for row in stage.reported(step).rows)]
        if not failed:
            return []
        later = stages[stages.index(failed[0]) + 1 :]
        rest = [stage for stage in later if stage not in failed]
        return [] if self.are_current(rest, partition) else rest

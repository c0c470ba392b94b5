"""Cheap marks of a task's inputs and outputs, from file times alone. While they stay the same, nothing has changed."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from sim_assets import __version__
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.home.partition import Partition
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Step
from sim_assets.stages.graph.assets import JOBS, STAGES, Task

if TYPE_CHECKING:
    from sim_assets.home.context import Context

_LENGTH = 16


class Mark(NamedTuple):
    outside: str
    """Of the files that others write, which must go quiet. It is empty if there are none."""
    inputs: str
    """Of those, the manifests upstream and the settings."""
    own: str
    """Of the task's own manifests."""


class Marks:
    """The marks of one tick."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._outside: dict[tuple[str, Partition], str] = {}

    def inputs(self, task: Task) -> set[tuple[Stage[Any], Partition]]:
        """What the task reads and does not make itself."""
        members = JOBS[task.job]
        step = Step(self._context, task.partition)
        return {(read, partition) for stage in members for read, partition in stage.inputs(step) if read not in members}

    def of(self, task: Task) -> Mark:
        home = self._context.home
        members = JOBS[task.job]
        outside = "".join(self._outside_mark(stage, task.partition)[:_LENGTH] for stage in members)
        upstream = stamp(sorted(str(stage.manifest_path(home, partition)) for stage, partition in self.inputs(task)))
        watched = [stage.watched_mark(Step(self._context, task.partition)) for stage in members]
        own = stamp(stage.manifest_path(home, task.partition) for stage in members)
        return Mark(outside, digest(outside, watched, upstream, self._everywhere)[:_LENGTH], own[:_LENGTH])

    def _outside_mark(self, stage: Stage[Any], partition: Partition) -> str:
        """Kept, since an asset can be in two jobs."""
        key = stage.name, partition
        if key not in self._outside:
            self._outside[key] = stage.outside_mark(Step(self._context, partition))
        return self._outside[key]

    @cached_property
    def _everywhere(self) -> str:
        """The code, the home's place, the settings, the simulators and the files that the settings name."""
        context = self._context
        versions = []
        for backend in context.simulators.configured():
            try:
                versions.append(context.simulators.version(backend))
            except SimAssetsError as error:
                versions.append(str(error))
        named = [stage.named_files(context) for stage in STAGES.values()]
        return digest(__version__, str(context.home.root), context.settings, versions, named)

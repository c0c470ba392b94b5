"""A recipe's own export of each episode, in `datasets/.shaped/<recipe>/`. Its dataset is built from those.

This is a part of building the dataset and no asset, but it keeps its rows as the assets do.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from sim_assets.common.fingerprint import digest
from sim_assets.datasets.candidates import Candidate
from sim_assets.exports.spreading import needs_processes
from sim_assets.home.layout import SHAPED
from sim_assets.home.partition import Partition, Partitioning
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.recipes.shape import Shape
from sim_assets.stages import source_episodes
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Attempt, Work, attempts_in_processes, has_outputs
from sim_assets.stages.lerobot_datasets.records import variant_key
from sim_assets.stages.lerobot_datasets.rendered_pictures import NeededRender
from sim_assets.stages.lerobot_datasets.reshaping import Reshaping, Shaped, shaped_folder
from sim_assets.stages.lerobot_datasets.scoring import Scores


class ShapedExports(EpisodeStage[Shaped]):
    name = "shaped_exports"
    partitioning = Partitioning.FAMILY
    folder = SHAPED
    details = Shaped
    label = "Shaping"
    parallel = True
    delivered = Outcome.WRITTEN

    def __init__(self, shape: Shape, exports: Sequence[Candidate], scores: Mapping[str, Scores]) -> None:
        self._shape = shape
        self._exports = exports
        self._scores = scores
        self.damaged: set[str] = set()
        """The keys of rows whose folders must be made again."""

    def folder_for(self, step: Step, key: str) -> Path:
        return shaped_folder(step.home, self._shape, key)

    def is_intact(self, step: Step, row: Row[Shaped]) -> bool:
        """The build checks each file against its hash. A row that met a fault is tried again by every build."""
        return row.key not in self.damaged and not row.is_undecided and has_outputs(step.home, row)

    def plan(self, step: Step, earlier: Manifest[Shaped]) -> list[Work[Shaped]]:
        earlier_rows = earlier.by_key()
        sources: dict[Partition, dict[str, Row[Recorded]]] = {}
        screen = step.settings.screen.model_dump() if step.settings.export.cameras is not None else None
        plan = []
        for export in self._exports:
            task = Partition(export.family, export.task)
            if task not in sources:
                sources = {task: source_episodes.STAGE.manifest(step.home, task).by_key()}
            source = sources[task].get(export.key.rpartition("/")[2])
            fingerprint = digest(export.trajectory.fingerprint, self._shape.name, self._shape.fingerprint)
            choice = self._shape.recipe.where, self._scores.get(export.key)
            of_task = replace(step, partition=task)
            for variant in range(1 + self._shape.recipe.variant_count):
                render = NeededRender.of(of_task, self._shape, source, variant)
                own = digest(fingerprint, render.mark) if render else fingerprint
                key = variant_key(export.key, variant)
                before = earlier_rows.get(key)
                details = Shaped(recording=self._mark_of(source, before))
                trigger = digest(own, choice, screen, details.recording)
                row = Row(key, export.name, details, fingerprint=own, trigger=trigger)
                reshaping = Reshaping(
                    step=of_task,
                    shape=self._shape,
                    export_key=export.key,
                    export_folder=export.trajectory.folder,
                    source=source,
                    edit=step.context.edit_of(source.details.episode_id if source else None),
                    scores=self._scores.get(export.key),
                    render=render,
                    reusable=None if step.force or key in self.damaged else before,
                )
                plan.append(Work(row, reshaping))
        return plan

    def attempts(self, step: Step, todo: list[Work[Shaped]]) -> AbstractContextManager[Iterator[Attempt[Shaped]]]:
        if needs_processes([work.run.episode for work in todo if isinstance(work.run, Reshaping)]):
            return attempts_in_processes(todo)
        return super().attempts(step, todo)

    def _mark_of(self, source: Row[Recorded] | None, before: Row[Shaped] | None) -> str | None:
        """One whose recording cannot be read stays as it was."""
        if not self._shape.recipe.reads_signals:
            return None
        if source and source.outcome == Outcome.ACCEPTED:
            return source.details.mark()
        return before.details.recording if before else None

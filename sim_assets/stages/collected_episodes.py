"""`collected_episodes`: the attempts that the settings ask for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimulationFailed
from sim_assets.common.fingerprint import digest
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition, in_order
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages.base import previews
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.base.rendered import Rendered
from sim_assets.stages.base.stage import Preview
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, folder_of, with_outputs

if TYPE_CHECKING:
    from PIL.Image import Image

    from sim_assets.home.context import Context
    from sim_assets.simulation.collect import TaskFolder
    from sim_assets.simulation.draws import Draw


@dataclass
class Attempt(Rendered):
    steps: int = 0


class CollectedEpisodes(EpisodeStage[Attempt]):
    name = "collected_episodes"
    description = (
        "Attempts recorded by the built-in simulator, with its own controller or yours, as `collect` in the settings "
        "asks for. Failures are kept. A row is one attempt."
    )
    kinds = ("mujoco",)
    jobs = (Job("collect_episodes", "Records one task's attempts."),)
    gpu = True
    folder = "collected"
    details = Attempt
    checks = (
        Check("all_recorded", "Every attempt was recorded to its end.", rows_that_are(Outcome.FAILED, Outcome.INVALID)),
    )
    columns = {"Steps": lambda details: details.steps, "Rendered on": Rendered.device}
    label = "Collecting"
    unforeseeable = (
        "Attempts that are yet to be recorded cannot be judged, so nothing that follows from them is listed."
    )
    owns_outputs = False  # recordings are sources from the moment they exist

    def partitions(self, context: Context) -> list[Partition]:
        return in_order([*context.once(_draws), *self.stored_partitions(context.home)])

    def plan(self, step: Step, earlier: Manifest[Attempt]) -> list[Work[Attempt]]:
        from sim_assets.simulation.collect import TaskFolder, workers_for
        from sim_assets.simulation.draws import helpers_of

        task = TaskFolder(self.outputs(step.home, step.partition))
        plan = []
        for name, draw in step.context.once(_draws).get(step.partition, {}).items():
            trigger = digest(draw.fingerprint, draw.collection.max_bytes, *sorted(helpers_of(draw.controller).items()))
            row = Row(name, name, Attempt(), fingerprint=draw.fingerprint, trigger=trigger)
            plan.append(Work(row, partial(self._collect, step, task, draw), workers_for(draw, step.context.simulators)))
        return plan

    def _collect(self, step: Step, task: TaskFolder, draw: Draw, row: Row[Attempt]) -> Row[Attempt]:
        from sim_assets.simulation.collect import collect_attempt

        collected = collect_attempt(draw, task, step.context.simulators)
        if collected.retried:
            raise SimulationFailed(collected.reason)
        details = Attempt(renderer=collected.renderer, steps=collected.steps)
        if collected.status == "complete" and collected.success:
            return with_outputs(row, step.home, collected.path, Outcome.SUCCESSFUL, details)
        outcome = Outcome.UNSUCCESSFUL if collected.status == "complete" else Outcome.FAILED
        return with_outputs(replace(row, reason=collected.reason), step.home, collected.path, outcome, details)

    def named_files(self, context: Context) -> object:
        firsts = [next(iter(draws.values())) for draws in context.once(_draws).values()]
        return [[draw.configuration, draw.profile] for draw in firsts]

    def preview(self, home: Home, manifest: Manifest[Attempt]) -> Preview | None:
        def strip(row: Row[Attempt]) -> Image | None:
            return previews.last_observation(folder_of(home, row)) if row.has_result and row.details.steps else None

        return previews.sheet_of_rows("How each attempt ended.", manifest, strip)


def _draws(context: Context) -> dict[Partition, dict[str, Draw]]:
    """The attempts that the settings ask for, by name."""
    from sim_assets.simulation.draws import draws

    wanted: dict[Partition, dict[str, Draw]] = {}
    for collection in context.settings.collect:
        for draw in draws(collection, context.home.root):
            wanted.setdefault(Partition(collection.family, draw.task_name), {})[draw.name] = draw
    return wanted


STAGE = CollectedEpisodes()

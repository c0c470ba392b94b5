"""`action_replays`: recorded actions stepped again, and how far the result drifts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from sim_assets.common.fingerprint import digest, stamp
from sim_assets.home.layout import Home
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.simulation.controller_code import code_digests
from sim_assets.stages import source_episodes
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.jobs import CHECK_EPISODES
from sim_assets.stages.base.previews import media_files
from sim_assets.stages.base.recordings import Recorded, unchanged_location
from sim_assets.stages.base.simulating import Limit, SimulatingStage
from sim_assets.stages.base.stage import Preview
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, folder_of, with_outputs

if TYPE_CHECKING:
    from sim_assets.home.context import Context
    from sim_assets.simulation.replay.options import ReplayOptions
    from sim_assets.simulation.worker.messages import ControllerFile

_SUCCESS = {True: "success", False: "failure", None: "unknown"}


@dataclass
class Replay:
    recorded_success: bool | None = None
    replayed_success: bool | None = None
    first_step_over: int | None = None
    max_drift: float | None = None
    max_drift_step: int | None = None
    max_drift_field: str | None = None
    helpers: str | None = None
    """The digest of the modules that its controller imported, if there are any."""


class ActionReplays(SimulatingStage[Replay]):
    name = "action_replays"
    description = (
        "Each episode's recorded actions, stepped again open loop from its initial state. A row has the recorded and "
        "the replayed outcome, and the drift between the two."
    )
    reads = (source_episodes.STAGE,)
    jobs = (CHECK_EPISODES,)
    folder = "replays"
    details = Replay
    checks = (
        Check("all_replayed", "Every chosen episode was replayed.", rows_that_are(Outcome.FAILED, Outcome.INVALID)),
        Check(
            "replays_track",
            "Replays stay within tolerance and end as recorded.",
            rows_that_are(Outcome.DIVERGED),
            examines=lambda row: row.has_result,
            compares=True,
        ),
    )
    columns = {
        "Recorded": lambda details: _SUCCESS[details.recorded_success],
        "Replayed": lambda details: _SUCCESS[details.replayed_success],
        "First step over": lambda details: details.first_step_over,
        "Largest drift": lambda details: None if details.max_drift is None else f"{details.max_drift:.4g}",
        "In": lambda details: details.max_drift_field,
    }
    label = "Replaying"

    def plan(self, step: Step, earlier: Manifest[Replay]) -> list[Work[Replay]]:
        from sim_assets.simulation.planning import plan_replay, replay_controller

        settings = step.settings.replays
        controller = replay_controller(step.partition.family, settings, step.settings.collect, step.home.root)
        plan_episode = partial(
            plan_replay, settings=settings, controller=controller, simulators=step.context.simulators
        )
        limit = Limit(settings.episodes, "replays.episodes") if settings.enabled else Limit(0, "replays.enabled")
        return self.plan_episodes(step, earlier, limit, plan_episode, self._replay)

    def is_intact(self, step: Step, row: Row[Replay]) -> bool:
        from sim_assets.simulation.planning import replay_controller

        if row.details.helpers:
            settings = step.settings
            controller = replay_controller(step.partition.family, settings.replays, settings.collect, step.home.root)
            if row.details.helpers != _helpers_digest(controller):
                return False
        return super().is_intact(step, row)

    def _replay(self, step: Step, source: Row[Recorded], options: ReplayOptions, row: Row[Replay]) -> Row[Replay]:
        from sim_assets.simulation.replay.run import replay_episode

        folder = self.folder_for(step, row.key)
        report = replay_episode(unchanged_location(step, source), folder, options, step.context.simulators)
        drift = report["drift"]
        assert drift is not None
        details = Replay(
            recorded_success=report["recorded_success"],
            replayed_success=report["replayed_success"],
            first_step_over=drift["first_step_over"],
            max_drift=drift["max_drift"],
            helpers=_helpers_digest(options.controller),
            max_drift_step=drift["max_drift_step"],
            max_drift_field=drift["max_drift_field"] if drift["max_drift"] else None,
        )
        row = replace(
            row, warnings=report["warnings"], reason=None if report["passed"] else " ".join(report["failures"])
        )
        return with_outputs(row, step.home, folder, Outcome.TRACKED if report["passed"] else Outcome.DIVERGED, details)

    def named_files(self, context: Context) -> object:
        controllers = context.settings.replays.controllers.values()
        files = [file for named in controllers for file in (named, named.rpartition(":")[0]) if file]
        paths = [context.home.resolve(file) for file in files]
        return [stamp(paths), [code_digests(path) for path in paths if path.is_file()]]

    def nightly_rows(self, manifest: Manifest[Replay]) -> list[Row[Replay]]:
        return [row for row in manifest.rows if row.folder]

    def preview(self, home: Home, manifest: Manifest[Replay]) -> Preview | None:
        from sim_assets.simulation.replay.report import PLOT

        rows = [row for row in manifest.rows if row.has_result]
        if not rows:
            return None
        worst = max(rows, key=lambda row: (row.outcome == Outcome.DIVERGED, row.details.max_drift or 0))
        return Preview(f"The drift of {worst.key}.", "image/png", (folder_of(home, worst) / PLOT).read_bytes())

    def viewable(self, row: Row[Replay]) -> list[str]:
        return media_files(row)


def _helpers_digest(controller: ControllerFile | None) -> str | None:
    from sim_assets.simulation.draws import helpers_of

    helpers = helpers_of(controller)
    return digest(helpers) if helpers else None


STAGE = ActionReplays()

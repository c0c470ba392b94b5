"""`debug_views`: a contact sheet of what the renderer sees, for a task's first episodes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from sim_assets.home.layout import Home
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages import source_episodes
from sim_assets.stages.base import previews
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.jobs import CHECK_EPISODES
from sim_assets.stages.base.recordings import Recorded, unchanged_location
from sim_assets.stages.base.rendered import Rendered
from sim_assets.stages.base.simulating import Limit, SimulatingStage
from sim_assets.stages.base.stage import Preview
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, folder_of, with_outputs

if TYPE_CHECKING:
    from sim_assets.simulation.debug_views import ViewOptions


@dataclass
class Views(Rendered):
    views: int = 0
    unavailable: str = ""
    """Their names, with commas."""


class DebugViews(SimulatingStage[Views]):
    name = "debug_views"
    description = (
        "Depth, normal, id, wireframe and motion views of a task's first episodes, as a labelled contact sheet."
    )
    reads = (source_episodes.STAGE,)
    jobs = (CHECK_EPISODES,)
    folder = "debug_views"
    details = Views
    checks = (
        Check("all_viewed", "Every chosen episode has its views.", rows_that_are(Outcome.FAILED, Outcome.INVALID)),
    )
    columns = {
        "Views": lambda details: details.views,
        "Not available": lambda details: details.unavailable,
        "Rendered on": Rendered.device,
    }
    label = "Viewing"

    def plan(self, step: Step, earlier: Manifest[Views]) -> list[Work[Views]]:
        from sim_assets.simulation.planning import plan_views

        settings = step.settings.debug_views
        plan_episode = partial(plan_views, settings=settings, simulators=step.context.simulators)
        limit = Limit(settings.episodes, "debug_views.episodes")
        return self.plan_episodes(step, earlier, limit, plan_episode, self._view)

    def _view(self, step: Step, source: Row[Recorded], options: ViewOptions, row: Row[Views]) -> Row[Views]:
        from sim_assets.simulation.debug_views import store_views, view_episode

        folder = self.folder_for(step, row.key)
        views = view_episode(unchanged_location(step, source), options, step.context.simulators)
        store_views(views, folder)
        report = views.report
        details = Views(report["runtime"]["renderer"], len(report["views"]), ", ".join(report["unavailable"]))
        return with_outputs(row, step.home, folder, Outcome.WRITTEN, details)

    def preview(self, home: Home, manifest: Manifest[Views]) -> Preview | None:
        from sim_assets.simulation.debug_views import SHEET

        for row in manifest.having(Outcome.WRITTEN):
            if sheet := previews.picture_in(folder_of(home, row) / SHEET):
                return previews.of_sheet(f"The views of {row.key}.", sheet, f"{row.folder}/{SHEET}")
        return None

    def viewable(self, row: Row[Views]) -> list[str]:
        return previews.media_files(row)


STAGE = DebugViews()

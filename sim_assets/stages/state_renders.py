"""`state_renders`: recorded states rendered again, as a sample for QA or as the pictures of a dataset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from sim_assets.common.errors import BrokenEnvironment, InvalidEpisode, NoSimulator, SimulationFailed
from sim_assets.common.fingerprint import stamp
from sim_assets.common.stored import REPEATS
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.home.layout import Home
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.simulation.options import Rerender
from sim_assets.simulation.scenes.stage_files import files_of
from sim_assets.stages import source_episodes
from sim_assets.stages.base import demo_samples, previews
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.jobs import CHECK_EPISODES, RENDER_IMAGES
from sim_assets.stages.base.recordings import Recorded, unchanged_location
from sim_assets.stages.base.rendered import Rendered
from sim_assets.stages.base.simulating import Limit, SimulatingStage
from sim_assets.stages.base.stage import Preview
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, folder_of, with_outputs

if TYPE_CHECKING:
    from PIL.Image import Image

    from sim_assets.home.context import Context
    from sim_assets.simulation.planning import KnownEpisode
    from sim_assets.simulation.render import RenderOptions, RenderReport


@dataclass
class Render(Rendered):
    frames: int = 0
    middle: int = 0
    """The observation that its preview shows."""
    changes: Any = field(default_factory=list)
    """What was changed on purpose, as the render's report has it."""
    like_recording: bool = False
    """Whether its pictures should match the recorded ones."""
    of: str | None = None
    """If these are the episode's pictures for its dataset, the fingerprint of its source row."""
    recorded_renderer: Mapping[str, Any] | None = None
    drawn_by: str | None = None
    """Its renderer, as golden sets tell them apart. None in a row of the first release."""
    repeats: int = 0

    def fingerprinted(self) -> dict[str, Any]:
        """What the fingerprint of its QA covers. The rest follows from the render's files, which that covers too."""
        return {name: value for name, value in vars(self).items() if name not in ("drawn_by", "repeats")}


class StateRenders(SimulatingStage[Render]):
    name = "state_renders"
    description = (
        "A sample of each episode's recorded states, rendered again with physics frozen: RGB, depth and "
        "segmentation. An episode whose simulator is not configured is skipped, with that reason."
    )
    reads = (source_episodes.STAGE,)
    jobs = (RENDER_IMAGES, CHECK_EPISODES)
    folder = "renders"
    details = Render
    checks = (
        Check(
            "all_rendered",
            "Every episode with a simulator was rendered.",
            rows_that_are(Outcome.FAILED, Outcome.INVALID),
        ),
    )
    columns = {
        "Frames": lambda details: details.frames,
        "Repeats": lambda details: details.repeats or None,
        "Rendered on": Rendered.device,
    }
    label = "Rendering"

    def plan(self, step: Step, earlier: Manifest[Render]) -> list[Work[Render]]:
        from sim_assets.simulation.planning import plan_render

        settings = step.settings.renders
        limit = Limit(None if settings.enabled else 0, "renders.enabled")
        plan_episode = partial(plan_render, settings=settings, simulators=step.context.simulators, root=step.home.root)
        return self.plan_episodes(step, earlier, limit, plan_episode, self._render)

    def special_work(self, step: Step, source: Row[Recorded], episode: KnownEpisode) -> Work[Render] | None:
        from sim_assets.simulation.planning import rerender_options, rerender_workers

        if not episode.is_rendered_only_for_dataset:
            return None
        wanted = source.details.rerender
        if wanted is None:
            try:
                inputs = demo_samples.sample_inputs(step, source, self.reads[0].manifest(step.home, step.partition))
            except NoSimulator as error:
                return self.skipped(source, str(error))
            return Work(self.planned(source, inputs), partial(self._render_sample_of_demo, step, source))
        if source.outcome != Outcome.ACCEPTED:
            return self.passed_over(source, None)
        options = rerender_options(Rerender(cameras=wanted["cameras"], resolution=wanted["resolution"]))
        row = self.planned(source, source.fingerprint)
        return Work(row, partial(self._render, step, source, options), rerender_workers(step.context.simulators))

    def _render(self, step: Step, source: Row[Recorded], options: RenderOptions, row: Row[Render]) -> Row[Render]:
        from sim_assets.simulation.render import render_episode

        folder = self.folder_for(step, row.key)
        report = render_episode(unchanged_location(step, source), folder, options, step.context.simulators)
        return self._rendered(step, source, row, report)

    def _render_sample_of_demo(self, step: Step, source: Row[Recorded], row: Row[Render]) -> Row[Render]:
        from sim_assets.simulation.demo_samples import DemoOptions, render_demo_sample

        is_bgr = source.details.options.get("colour_order") == "bgr"
        options = DemoOptions(step.settings.renders.samples, source.details.cameras, is_bgr)
        folder = self.folder_for(step, row.key)
        try:
            report = render_demo_sample(unchanged_location(step, source), folder, options, step.context.simulators)
        except (InvalidEpisode, SimulationFailed, BrokenEnvironment) as problem:
            # Nothing needs this sample, so it fails no run. `source_episodes` has judged what a dataset reads.
            raise NoSimulator(str(problem)) from None
        return self._rendered(step, source, row, report)

    def _rendered(self, step: Step, source: Row[Recorded], row: Row[Render], report: RenderReport) -> Row[Render]:
        from sim_assets.episodes.formats.source.reader import FORMAT
        from sim_assets.qa.renderers import Drawing

        folder = self.folder_for(step, row.key)
        observations = report["observations"]
        details = Render(
            renderer=report["runtime"]["renderer"],
            frames=report["frames"],
            middle=observations[len(observations) // 2],
            changes=report["changes"],
            like_recording=source.details.format == FORMAT and _is_in_recorded_profile(report),
            of=source.fingerprint if source.details.rerender else None,
            recorded_renderer=(report["recorded_runtime"] or {}).get("renderer"),
            drawn_by=Drawing.of(report).drawn_by,
            repeats=len(list(folder.glob(f"{REPEATS}/*"))),
        )
        return with_outputs(row, step.home, folder, Outcome.RENDERED, details)

    def is_intact(self, step: Step, row: Row[Render]) -> bool:
        if not super().is_intact(step, row):
            return False
        return row.folder is None or demo_samples.has_same_assets(folder_of(step.home, row))

    def foresee(self, step: Step, work: Work[Render], earlier: Row[Render] | None, row: Row[Render]) -> Row[Render]:
        source = source_episodes.STAGE.manifest(step.home, step.partition).index[row.key]
        row = super().foresee(step, work, earlier, row)
        return replace(row, details=replace(row.details, of=source.fingerprint if source.details.rerender else None))

    def named_files(self, context: Context) -> object:
        settings = context.settings
        stages = (str(context.home.resolve(source.stage.usd)) for source in settings.sources if source.stage)
        named = [settings.renders.profile, *(file for stage in stages for file in files_of(stage))]
        return stamp(context.home.resolve(name) for name in named if name)

    def nightly_rows(self, manifest: Manifest[Render]) -> list[Row[Render]]:
        return [row for row in manifest.rows if row.folder and row.details.of is None]

    def preview(self, home: Home, manifest: Manifest[Render]) -> Preview | None:
        def strip(row: Row[Render]) -> Image | None:
            ending = f"rgb_{row.details.middle:04d}.png"
            names = [name for name in row.files if name.endswith(ending) and not name.startswith(REPEATS)]
            return previews.strip_of_files(folder_of(home, row) / name for name in names)

        return previews.sheet_of_rows("The middle of each episode, rendered again.", manifest, strip)


def _is_in_recorded_profile(report: RenderReport) -> bool:
    """Another seed, which takes a profile with a name of its own, changes only the noise."""
    changed = report["overrides"].keys()
    return not changed or changed - {"name"} == {"seed"}


def drawn_by(home: Home, row: Row[Render]) -> str | None:
    """The row's renderer. The first release noted it only in the render's report."""
    from sim_assets.qa.renderers import Drawing
    from sim_assets.simulation.render import REPORT

    if row.details.drawn_by or not row.has_result:
        return row.details.drawn_by
    try:
        return Drawing.of(read_json_object(folder_of(home, row) / REPORT)).drawn_by
    except (FileNotFoundError, UnreadableText):
        return None  # until it has been rendered again


STAGE = StateRenders()

"""`qa_reports` and `diff_gifs`: an episode's re-rendered frames, frame screen and replay, in one verdict."""

from dataclasses import dataclass
from functools import partial

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.qa import episodes, gifs, report
from sim_assets.qa.captures import read_capture
from sim_assets.qa.frames import Comparison
from sim_assets.qa.schema import PartOutcome
from sim_assets.simulation.replay import report as replay_report
from sim_assets.simulation.replay.drift import describe_drift
from sim_assets.stages import exporting, inspecting, verdicts
from sim_assets.stages.context import Context
from sim_assets.stages.promoted import golden_fingerprint, goldens_of
from sim_assets.stages.simulating import RENDERS, REPLAYS
from sim_assets.stages.stage import EpisodeStage, Work, has_outputs, planned, skipped

REPORTS, GIFS = "qa_reports", "diff_gifs"
_SCREEN = {"exported": PartOutcome.PASSED, "rejected": PartOutcome.FAILED}


@dataclass(frozen=True)
class _Inputs:
    """One episode's rows upstream."""

    context: Context
    partition: Partition
    render: Row
    source: Row | None
    export: Row | None
    replay: Row | None

    @property
    def name(self) -> str:
        return f"{self.partition}/{self.render.key}"

    def comparison(self) -> Comparison:
        """The re-render, paired with its golden set or else with the recording."""
        context, render = self.context, self.render
        if self.source is None or not all(has_outputs(context, row) for row in (render, self.replay) if row):
            raise SourceUnavailable(f"The re-render or replay of {self.name} is missing. Materialize it first.")
        if render.folder is None:
            return episodes.without_render(context.home.outputs(RENDERS, self.partition))
        capture = read_capture(context.home.root / render.folder)
        if golden := goldens_of(context.home).current(self.name):
            golden.require_intact()
            return Comparison.with_golden(capture, read_capture(golden.path), f"golden set {golden.path.name}")
        if not render.details["like_recording"]:
            return Comparison.alone(capture)
        recording = Recording(inspecting.unchanged(context, self.partition, self.source).path)
        return episodes.with_recording(capture, recording)

    def facts(self) -> episodes.EpisodeFacts:
        replay = None
        replay_reason = self.replay.reason if self.replay else None
        if self.replay and self.replay.folder:
            folder = self.context.home.root / self.replay.folder
            replay = episodes.Replay(read_json_object(folder / replay_report.REPORT), folder / replay_report.PLOT)
            replay_reason = replay_reason or describe_drift(replay.report["drift"])
        return episodes.EpisodeFacts(
            name=self.name,
            prompt=self.source.details["prompt"] if self.source else None,
            screen=_SCREEN.get(self.export.outcome, PartOutcome.NOT_RUN) if self.export else PartOutcome.NOT_RUN,
            screen_reason=self.export.reason if self.export else None,
            rendered=self.render.folder is not None,
            render_reason=self.render.reason,
            replay=replay,
            replay_reason=replay_reason,
        )


def _inputs(context: Context, partition: Partition) -> dict[str, _Inputs]:
    others = [
        context.home.manifest(asset, partition).by_key() for asset in (inspecting.ASSET, exporting.ASSET, REPLAYS)
    ]
    return {
        render.key: _Inputs(context, partition, render, *(rows.get(render.key) for rows in others))
        for render in context.home.manifest(RENDERS, partition).rows
    }


def _plan_reports(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    plan = []
    for each in _inputs(context, partition).values():
        if not any(row and row.folder for row in (each.render, each.replay)):
            plan.append(skipped(each.render))
            continue
        if each.render.details.get("of") and not golden_fingerprint(context, each.name):
            plan.append(skipped(each.render, "Its render is its only pictures, so there is nothing to compare."))
            continue
        upstream = [
            row and [row.fingerprint, row.outcome, row.checksum] for row in (each.render, each.export, each.replay)
        ]
        options = [context.settings.qa.stated(), context.settings.gifs.amplify, context.settings.gifs.fps]
        row = planned(
            each.render, report.VERSION, upstream, each.render.details, options, golden_fingerprint(context, each.name)
        )
        plan.append(Work(row, partial(_report, each)))
    return plan


def _report(inputs: _Inputs, row: Row) -> Row:
    folder = inputs.context.home.outputs(REPORTS, inputs.partition) / row.key
    return verdicts.store_report(inputs.context, row, folder, inputs.comparison(), inputs.name, inputs.facts())


def _plan_gifs(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    inputs, plan = _inputs(context, partition), []
    for verdict in context.home.manifest(REPORTS, partition).rows:
        why_not = verdicts.why_no_gifs(context, verdict)
        if why_not or verdict.key not in inputs:
            plan.append(skipped(verdict, why_not))
            continue
        row = planned(verdict, gifs.VERSION, verdict.fingerprint, context.settings.gifs)
        folder = context.home.outputs(GIFS, partition) / verdict.key
        plan.append(Work(row, partial(verdicts.animate, context, verdict, inputs[verdict.key].comparison, folder)))
    return plan


REPORT_STAGE = EpisodeStage(REPORTS, "Comparing", _plan_reports, parallel=False)
GIF_STAGE = EpisodeStage(GIFS, "Animating", _plan_gifs, parallel=False)

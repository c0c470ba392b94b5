"""`qa_reports`: an episode's re-rendered frames, frame screen and replay, in one verdict."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.textfiles import read_json_object
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages import accepted_exports, action_replays, golden_sets, source_episodes, state_renders
from sim_assets.stages.accepted_exports import Export
from sim_assets.stages.action_replays import Replay
from sim_assets.stages.base.checks import Check, rows_that_are, rows_where
from sim_assets.stages.base.goldens import golden_fingerprint
from sim_assets.stages.base.jobs import CHECK_EPISODES
from sim_assets.stages.base.recordings import Recorded, unchanged_location
from sim_assets.stages.base.reports import Report, ReportStage
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, folder_of, has_outputs
from sim_assets.stages.state_renders import Render

if TYPE_CHECKING:
    from sim_assets.qa.episodes import EpisodeFacts
    from sim_assets.qa.frames import Comparison
    from sim_assets.qa.goldens import Choice


@dataclass(frozen=True)
class _Upstream:
    """One episode's rows."""

    name: str
    """`family/task/key`, which is also the name of its golden set."""
    render: Row[Render]
    source: Row[Recorded] | None
    export: Row[Export] | None
    replay: Row[Replay] | None


def _is_of_demo(row: Row[Report]) -> bool:
    return row.has_result and row.details.of_demo


class QaReports(ReportStage):
    name = "qa_reports"
    description = (
        "A report and a page per episode. It joins the frame screen, the replay's drift, and each re-rendered frame's "
        "difference from its golden set or else from the recording."
    )
    reads = (state_renders.STAGE, accepted_exports.STAGE, action_replays.STAGE, golden_sets.STAGE)
    jobs = (CHECK_EPISODES,)
    folder = "qa"
    checks = (
        Check(
            "frames_match",
            "Re-rendered frames match their goldens.",
            rows_that_are(Outcome.FAILED, Outcome.INVALID),
            examines=lambda row: row.has_result and row.details.has_compared() and not _is_of_demo(row),
            compares=True,
            applies=lambda manifest: not any(map(_is_of_demo, manifest.rows)),
        ),
        Check(
            "demos_match",
            "Today's simulator draws the demos as their stored pictures show them.",
            rows_where(lambda row: _is_of_demo(row) and row.details.frames_failed > 0),
            examines=_is_of_demo,
            warning=True,
            applies=lambda manifest: any(map(_is_of_demo, manifest.rows)),
        ),
    )
    label = "Comparing"

    def plan(self, step: Step, earlier: Manifest[Report]) -> list[Work[Report]]:
        earlier_rows = earlier.by_key()
        options = self.option_inputs(step)
        return [self._work(step, rows, earlier_rows.get(key), options) for key, rows in _upstream(step).items()]

    def _work(self, step: Step, rows: _Upstream, earlier: Row[Report] | None, options: list[object]) -> Work[Report]:
        from sim_assets.qa.report import VERSION

        render = rows.render
        if rows.source and rows.source.details.content is None:
            return self.passed_over(rows.source, earlier)
        if not render.has_result and not (rows.replay and rows.replay.has_result):
            return self.passed_over(render, None)
        choice = _choice(step, rows)
        golden = golden_fingerprint(choice)
        if render.details.of and choice.version is None:
            if choice.why_none:
                return self.skipped(render, f"Nothing was compared: {choice.why_none}.")
            return self.skipped(render, "Its render is its only pictures, so there is nothing to compare.")
        results = [_result_of(row) for row in (render, rows.export, rows.replay)]
        details = render.details.fingerprinted() if render.has_result else {}
        row = self.planned(render, VERSION, results, details, options, golden)
        return Work(self.watching_golden(row, earlier, choice), partial(self._report, step, rows, choice))

    def _report(self, step: Step, rows: _Upstream, choice: Choice, row: Row[Report]) -> Row[Report]:
        if damaged := self.golden_damage(row, choice):
            return damaged
        folder = self.folder_for(step, row.key)
        comparison = _comparison(step, rows, choice)
        return self.store_report(step, row, folder, rows.name, comparison, rows.render.checksum, _facts(step, rows))

    def comparison(self, step: Step, key: str) -> Comparison:
        rows = _upstream(step).get(key)
        if rows is None:
            raise SourceUnavailable(f"The re-render of {step.partition}/{key} is gone. Materialize `qa_reports` first.")
        return _comparison(step, rows, _choice(step, rows))


def _result_of(row: Row[Any] | None) -> list[str] | None:
    return None if row is None else [row.fingerprint, row.outcome, row.checksum]


def _upstream(step: Step) -> dict[str, _Upstream]:
    home = step.home
    task = step.partition
    sources = source_episodes.STAGE.manifest(home, task).by_key()
    exports = accepted_exports.STAGE.manifest(home, task).by_key()
    replays = action_replays.STAGE.manifest(home, task).by_key()
    return {
        key: _Upstream(f"{task}/{key}", render, sources.get(key), exports.get(key), replays.get(key))
        for key, render in state_renders.STAGE.manifest(home, task).by_key().items()
    }


def _choice(step: Step, rows: _Upstream) -> Choice:
    """A render is always judged by its renderer's current version, since the set is its own."""
    from sim_assets.qa.goldens import Choice

    goldens = step.context.goldens
    if not goldens.current_versions(rows.name):
        return Choice(rows.name)
    return goldens.choose(rows.name, state_renders.drawn_by(step.home, rows.render))


def _comparison(step: Step, rows: _Upstream, choice: Choice) -> Comparison:
    """The re-render, paired with its golden set or else with the recording."""
    from sim_assets.episodes.formats.source.recording import Recording
    from sim_assets.qa import episodes
    from sim_assets.qa.captures import read_capture
    from sim_assets.qa.demos import with_stored_pictures
    from sim_assets.qa.frames import Comparison

    home = step.home
    render = rows.render
    results: list[Row[Any]] = [row for row in (render, rows.replay) if row and row.has_result]
    if rows.source is None or not all(has_outputs(home, row) for row in results):
        raise SourceUnavailable(f"The re-render or replay of {rows.name} is missing. Materialize it first.")
    if not render.has_result:
        return episodes.without_render(state_renders.STAGE.outputs(home, step.partition))
    capture = read_capture(folder_of(home, render))
    if choice.version:
        return episodes.with_golden(capture, read_capture(choice.version), f"golden set {choice.version.name}")
    if of_demo := with_stored_pictures(capture):
        return of_demo
    if not render.details.like_recording:
        return Comparison.alone(capture, choice.why_none)
    return episodes.with_recording(capture, Recording(unchanged_location(step, rows.source).path))


def _facts(step: Step, rows: _Upstream) -> EpisodeFacts:
    from sim_assets.qa import episodes
    from sim_assets.qa.schema import PartOutcome
    from sim_assets.simulation.replay.drift import describe_drift
    from sim_assets.simulation.replay.report import PLOT, REPORT

    replay = None
    replay_reason = rows.replay.reason if rows.replay else None
    if rows.replay and rows.replay.has_result:
        folder = folder_of(step.home, rows.replay)
        replay = episodes.Replay(read_json_object(folder / REPORT), folder / PLOT)
        replay_reason = replay_reason or describe_drift(replay.report["drift"])
    screened = {Outcome.EXPORTED: PartOutcome.PASSED, Outcome.REJECTED: PartOutcome.FAILED}
    return episodes.EpisodeFacts(
        name=rows.name,
        prompt=rows.source.details.prompt if rows.source else None,
        screen=screened.get(rows.export.outcome, PartOutcome.NOT_RUN) if rows.export else PartOutcome.NOT_RUN,
        screen_reason=rows.export.reason if rows.export else None,
        rendered=rows.render.has_result,
        render_reason=rows.render.reason,
        replay=replay,
        replay_reason=replay_reason,
    )


STAGE = QaReports()

"""`qa_reports` and `diff_gifs`: an episode's re-rendered frames, frame screen and replay, in one verdict."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.home.goldens import Goldens
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.qa import gifs, report
from sim_assets.qa.captures import Capture, pair_frames, read_capture
from sim_assets.qa.episodes import allowing_for_compression, pair_with_recording
from sim_assets.qa.frames import Pair
from sim_assets.simulation import replay_report
from sim_assets.simulation.drift import describe_drift
from sim_assets.stages import exporting, inspecting, verdicts
from sim_assets.stages.context import Context
from sim_assets.stages.promoted import golden_fingerprint
from sim_assets.stages.simulating import RENDERS, REPLAYS
from sim_assets.stages.stage import EpisodeStage, Work, has_outputs, planned, skipped

REPORTS, GIFS = "qa_reports", "diff_gifs"
_SCREEN = {"exported": "passed", "rejected": "failed"}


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

    def frames(self) -> tuple[Capture, list[Pair], dict[str, Any] | None, str | None]:
        """The re-render, paired with its golden set or else with the recording; that one's settings and title."""
        context, render = self.context, self.render
        if self.source is None or not all(has_outputs(context, row) for row in (render, self.replay) if row):
            raise SourceUnavailable(f"The re-render or replay of {self.name} is missing. Materialize it first.")
        if render.folder is None:
            return Capture(context.home.outputs(RENDERS, self.partition), {}, []), [], {}, "the recording"
        capture = read_capture(context.home.root / render.folder)
        if golden := Goldens(context.home).current(self.name):
            golden.require_intact()
            reference = read_capture(golden.path)
            return capture, pair_frames(capture, reference), reference.recorded(), f"golden set {golden.path.name}"
        if not render.details["like_recording"]:
            return capture, pair_frames(capture, None), None, None
        recording = Recording(inspecting.unchanged(context, self.partition, self.source).path)
        recorded = {"runtime": recording.manifest.runtime, "profile": recording.manifest.source_profile}
        return capture, pair_with_recording(recording, capture), recorded, "the recording"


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
    context, export, replayed = inputs.context, inputs.export, inputs.replay
    capture, pairs, recorded, golden = inputs.frames()
    config = {"episode": inputs.name, "golden": golden, "prompt": inputs.source and inputs.source.details["prompt"]}
    document = report.build_report(
        capture, pairs, allowing_for_compression(context.settings.qa, capture), golden=recorded, config=config
    )
    if inputs.render.folder is None:
        document["failures"] = []
    frames_failed = bool(document["failures"])
    parts: dict[str, dict[str, Any]] = {
        "frame_screen": {
            "outcome": _SCREEN.get(export.outcome if export else "", "not run"),
            "reason": export and export.reason,
        },
        "render": {
            "outcome": ("failed" if frames_failed else "passed") if pairs else "not run",
            "reason": inputs.render.reason,
        },
        "replay": {"outcome": "not run", "reason": replayed and replayed.reason},
    }
    drift_png = None
    if replayed and replayed.folder:
        stored = read_json_object(context.home.root / replayed.folder / replay_report.REPORT)
        parts["replay"] = {key: stored[key] for key in ("recorded_success", "replayed_success", "drift")}
        parts["replay"]["outcome"] = "passed" if stored["passed"] else "failed"
        parts["replay"]["reason"] = replayed.reason or describe_drift(stored["drift"])
        drift_png = (
            (context.home.root / replayed.folder / replay_report.PLOT).read_bytes()
            if stored["drift"]["max_drift"]
            else None
        )
    document["failures"] += [
        parts[name]["reason"] for name in ("frame_screen", "replay") if parts[name]["outcome"] == "failed"
    ]
    document |= {"episode": parts, "verdict": "FAIL" if document["failures"] else "PASS"}
    folder = context.home.outputs(REPORTS, inputs.partition) / row.key
    row = verdicts.store_report(context, row, folder, document, pairs, inputs.name, drift_png)
    # The screen and the replay fail checks of their own.
    return replace(row, outcome="flagged") if row.outcome == "failed" and not frames_failed else row


def _plan_gifs(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    inputs, plan = _inputs(context, partition), []
    for verdict in context.home.manifest(REPORTS, partition).rows:
        if verdict.key in inputs and verdicts.wants_gifs(context, verdict):
            row = planned(verdict, gifs.VERSION, verdict.fingerprint, context.settings.gifs)
            pairs, folder = partial(_pairs, inputs[verdict.key]), context.home.outputs(GIFS, partition) / verdict.key
            plan.append(Work(row, partial(verdicts.animate, context, verdict, pairs, folder)))
        else:
            plan.append(skipped(verdict, "No frame failed." if verdict.folder else verdict.reason))
    return plan


def _pairs(inputs: _Inputs) -> list[Pair]:
    return inputs.frames()[1]


REPORT_STAGE = EpisodeStage(REPORTS, "Comparing", _plan_reports, parallel=False)
GIF_STAGE = EpisodeStage(GIFS, "Animating", _plan_gifs, parallel=False)

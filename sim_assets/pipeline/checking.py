"""`qa_reports` and `diff_gifs`: each episode's re-rendered frames, compared with the recorded ones."""

from functools import partial

from sim_assets.episodes.source.recording import Recording
from sim_assets.errors import SourceUnavailable
from sim_assets.pipeline import inspecting
from sim_assets.pipeline.context import Context
from sim_assets.pipeline.simulating import RENDERS
from sim_assets.pipeline.stage import EpisodeStage, Work, has_outputs, planned, skipped, with_outputs
from sim_assets.qa import gifs, report
from sim_assets.qa.episodes import pair_with_recording
from sim_assets.qa.frames import Pair
from sim_assets.store.manifest import Manifest, Partition, Row
from sim_assets.store.publish import staged_directory
from sim_assets.textfiles import json_bytes, read_json_object

REPORTS, GIFS = "qa_reports", "diff_gifs"


def _recording(context: Context, partition: Partition, source: Row | None) -> Recording:
    if source is None:
        raise SourceUnavailable(f"An episode of {partition} is gone. Materialize `{RENDERS}` first.")
    return Recording(inspecting.unchanged(context, partition, source).path)


def _pairs(context: Context, partition: Partition, source: Row | None, render: Row | None) -> list[Pair]:
    if render is None or render.folder is None or not has_outputs(context, render):
        raise SourceUnavailable(f"Re-rendered frames of {partition} are missing. Materialize `{RENDERS}` first.")
    recording = _recording(context, partition, source)
    return pair_with_recording(recording, context.home.root / render.folder, render.details["observations"])


def _plan_reports(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    sources = context.home.manifest(inspecting.ASSET, partition).by_key()
    return [
        Work(
            planned(render, report.VERSION, render.fingerprint, render.details, context.settings.qa),
            partial(_compare, context, partition, sources.get(render.key), render),
        )
        if render.outcome == "rendered"
        else skipped(render)
        for render in context.home.manifest(RENDERS, partition).rows
    ]


def _compare(context: Context, partition: Partition, source: Row | None, render: Row, row: Row) -> Row:
    pairs, folder = (_pairs(context, partition, source, render), context.home.outputs(REPORTS, partition) / row.key)
    config = {"episode": f"{partition}/{row.name}", "golden": "the recorded frames", **render.details}
    document = report.build_report(
        pairs, context.settings.qa, folder=context.home.root / str(render.folder), config=config
    )
    with staged_directory(folder) as staging:
        (staging / report.REPORT).write_bytes(json_bytes(document, indent=2))
    summary = document["summary"]
    details = {
        "frames": len(pairs),
        "frames_failed": summary["frames_failed"],
        "mean_difference": report.worst(document, "mean_difference"),
        "local_difference": report.worst(document, "local_difference"),
        "changes": render.details["changes"],
    }
    if document["verdict"] == "PASS":
        return with_outputs(row, context, folder, "passed", details=details)
    reason = (
        f"{summary['frames_failed']} of {len(pairs)} re-rendered frames differ from the recording, by up to "
        f"{details['mean_difference']:.1f} levels over a frame and {details['local_difference']:.0f} in one place."
    )
    recorded_on, rendered_on = ((render.details[key] or {}).get("device") for key in ("recorded_renderer", "renderer"))
    if recorded_on != rendered_on:
        reason += f" It was recorded on {recorded_on} and rendered on {rendered_on}."
    return with_outputs(row, context, folder, "failed", reason=reason, details=details)


def _plan_gifs(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    sources, renders = (context.home.manifest(asset, partition).by_key() for asset in (inspecting.ASSET, RENDERS))
    return [
        Work(
            planned(verdict, gifs.VERSION, verdict.fingerprint, context.settings.gifs),
            partial(_animate, context, partition, sources.get(verdict.key), renders.get(verdict.key), verdict),
        )
        if verdict.outcome == "failed"
        else skipped(verdict, verdict.reason or "No frame failed.")
        for verdict in context.home.manifest(REPORTS, partition).rows
    ]


def _animate(
    context: Context, partition: Partition, source: Row | None, render: Row | None, verdict: Row, row: Row
) -> Row:
    if not has_outputs(context, verdict):
        raise SourceUnavailable(f"A QA report of {partition} is missing. Materialize `{REPORTS}` first.")
    path = context.home.root / str(verdict.folder) / report.REPORT
    failed = gifs.select_frames(
        _pairs(context, partition, source, render), read_json_object(path), gifs.SELECT_FAILED, path
    )
    folder = context.home.outputs(GIFS, partition) / row.key
    with staged_directory(folder) as staging:
        animations = gifs.write_gifs(failed, staging, context.settings.gifs, list_frames=True)
    details = {"gifs": {gif.path.relative_to(staging).as_posix(): len(gif.frames) for gif in animations.gifs}}
    outcome, reason = ("incomplete", animations.skipped[0]) if animations.skipped else ("written", None)
    return with_outputs(row, context, folder, outcome, reason=reason, details=details)


REPORT_STAGE = EpisodeStage(REPORTS, "Comparing", _plan_reports, parallel=False)
GIF_STAGE = EpisodeStage(GIFS, "Animating", _plan_gifs, parallel=False)

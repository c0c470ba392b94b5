"""What the QA of episodes and of captures share: storing a report with its page, and animating its failed frames."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.publish import staged_directory
from sim_assets.common.textfiles import json_bytes, read_json_object
from sim_assets.home.manifest import Row
from sim_assets.qa import gifs, report
from sim_assets.qa.frames import Pair
from sim_assets.qa.junit import junit_xml
from sim_assets.qa.options import SELECT_FAILED
from sim_assets.qa.page import report_page
from sim_assets.stages.context import Context
from sim_assets.stages.stage import has_outputs, with_outputs

PAGE, JUNIT = "qa_report.html", "qa_report.xml"


def store_report(
    context: Context,
    row: Row,
    folder: Path,
    document: dict[str, Any],
    pairs: Sequence[Pair],
    title: str,
    drift_png: bytes | None = None,
) -> Row:
    with staged_directory(folder) as staging:
        (staging / report.REPORT).write_bytes(json_bytes(document, indent=2))
        (staging / PAGE).write_bytes(report_page(document, pairs, context.settings.gifs, title, drift_png))
        (staging / JUNIT).write_bytes(junit_xml(document))
    failed, causes = (
        document["summary"]["frames_failed"],
        [each["name"].replace("_", " ") for each in document["causes"]],
    )
    details = {
        "frames": len(document["frame_metrics"]),
        "frames_failed": failed,
        "mean_difference": report.worst(document, "mean_difference"),
        "local_difference": report.worst(document, "local_difference"),
        "golden": document["config"]["golden"],
    }
    if document["verdict"] == "PASS":
        return with_outputs(row, context, folder, "passed", details=details)
    reason = " ".join(document["failures"][:3])
    if failed:
        reason = f"{failed} of {details['frames']} frames failed. Likely cause: {', '.join(causes[:3])}."
    if differing := [each["setting"] for each in document["settings_that_differ"]]:
        reason += f" Recorded settings differ: {', '.join(differing[:4])}."
    return with_outputs(row, context, folder, "failed", reason=reason, details=details)


def wants_gifs(context: Context, verdict: Row) -> bool:
    return verdict.folder is not None and bool(
        verdict.details["frames_failed"] or context.settings.gifs.select != SELECT_FAILED
    )


def animate(context: Context, verdict: Row, pairs: Callable[[], list[Pair]], folder: Path, row: Row) -> Row:
    if not has_outputs(context, verdict):
        raise SourceUnavailable(f"The QA report of {verdict.name} is missing. Materialize it first.")
    path, options = context.home.root / str(verdict.folder) / report.REPORT, context.settings.gifs
    chosen = gifs.drawable(gifs.select_frames(pairs(), read_json_object(path), options.select, path))
    with staged_directory(folder) as staging:
        animations = gifs.write_gifs(chosen, staging, options, list_frames=True)
    details = {"gifs": {gif.path.relative_to(staging).as_posix(): len(gif.frames) for gif in animations.gifs}}
    outcome, reason = ("incomplete", animations.skipped[0]) if animations.skipped else ("written", None)
    return with_outputs(row, context, folder, outcome, reason=reason, details=details)

"""What the QA of episodes and of captures share: storing a report with its page, and animating its failed frames."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.publish import staged_directory
from sim_assets.home.manifest import Row
from sim_assets.qa.checking import ReportFiles, run_qa
from sim_assets.qa.episodes import EpisodeFacts
from sim_assets.qa.frames import Comparison
from sim_assets.qa.gifs import write_diff_gifs
from sim_assets.qa.options import REPORT, SELECT_FAILED, QaOptions
from sim_assets.qa.outline import outline
from sim_assets.qa.selection import StoredReport
from sim_assets.stages.context import Context
from sim_assets.stages.stage import has_outputs, with_outputs


def store_report(
    context: Context, row: Row, folder: Path, comparison: Comparison, title: str, episode: EpisodeFacts | None = None
) -> Row:
    options = QaOptions(context.settings.qa, context.settings.gifs)
    with staged_directory(folder) as staging:
        report = run_qa(comparison, ReportFiles.inside(staging), options, title=title, episode=episode)
    details = asdict(outline(report))
    outcome = details.pop("outcome")
    reason = details.pop("reason")
    return with_outputs(row, context, folder, str(outcome), reason=reason, details=details)


def why_no_gifs(context: Context, verdict: Row) -> str | None:
    """None if the report has frames to animate."""
    if verdict.folder is None:
        return verdict.reason or "There is no QA report."
    if not verdict.details["golden"]:
        return "There is no golden to differ from."
    if not verdict.details["frames_failed"] and context.settings.gifs.select == SELECT_FAILED:
        return "No frame failed."
    return None


def animate(context: Context, verdict: Row, comparison: Callable[[], Comparison], folder: Path, row: Row) -> Row:
    if not has_outputs(context, verdict):
        raise SourceUnavailable(f"The QA report of {verdict.name} is missing. Materialize it first.")
    report = StoredReport.read(context.home.root / str(verdict.folder) / REPORT)
    with staged_directory(folder) as staging:
        written = write_diff_gifs(comparison(), staging, context.settings.gifs, report)
    details = {"gifs": {gif.path.relative_to(staging).as_posix(): len(gif.frames) for gif in written.gifs}}
    if written.left_out:
        return with_outputs(row, context, folder, "incomplete", reason=written.left_out[0], details=details)
    return with_outputs(row, context, folder, "written", details=details)

"""The QA step, for the command and the assets alike: judge the frames, and write the report, its page and JUnit."""

from dataclasses import dataclass
from pathlib import Path

from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import json_bytes
from sim_assets.qa.episodes import EpisodeFacts, allowing_for_compression, with_episode
from sim_assets.qa.frames import Comparison
from sim_assets.qa.junit import junit_xml
from sim_assets.qa.options import JUNIT, PAGE, PICTURED, REPORT, QaOptions
from sim_assets.qa.report import build_report
from sim_assets.qa.schema import Report


@dataclass(frozen=True)
class ReportFiles:
    report: Path
    page: Path
    junit: Path | None
    named_in_report: bool
    """Whether the report's `config` gives the paths, which is of use only if the files stay where they are."""
    pictured: Path | None = None
    """Where the page's frames are kept for the review pages."""

    @classmethod
    def inside(cls, folder: Path) -> "ReportFiles":
        """All under their usual names, in a folder that may be moved afterwards."""
        return cls(folder / REPORT, folder / PAGE, folder / JUNIT, named_in_report=False, pictured=folder / PICTURED)


def run_qa(
    comparison: Comparison,
    files: ReportFiles,
    options: QaOptions,
    *,
    title: str,
    episode: EpisodeFacts | None = None,
    progress: Progress = silent,
) -> Report:
    """Writes the files and returns the report. With `episode`, the verdict also covers its screen and its replay."""
    from sim_assets.qa.page import report_page  # `diff-gifs` loads this module, and has no use for Jinja

    tolerances = options.tolerances
    if episode:
        tolerances = allowing_for_compression(tolerances, comparison.capture)
    report = build_report(comparison, tolerances, options.expected_frames, progress)
    if comparison.own_judge:
        report = comparison.own_judge.completed(report)
    drift_png = None
    if episode:
        report = with_episode(report, episode)
        drift_png = episode.drift_png()
    if comparison.why_alone:
        report["config"]["why_no_golden"] = comparison.why_alone
    if files.named_in_report:
        report["config"]["report_path"] = str(files.report)
        report["config"]["page"] = str(files.page)
    page = report_page(report, comparison.pairs, tolerances, options.gifs, title, drift_png)
    write_file(files.page, page.html)
    if files.pictured:
        write_file(files.pictured, json_bytes(page.pictured.model_dump()))
    write_file(files.report, json_bytes(report, indent=2))
    if files.junit:
        write_file(files.junit, junit_xml(report))
    return report

"""What the diff GIFs of episodes and of capture runs share: animating the failed frames of each report."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.publish import staged_directory
from sim_assets.home.layout import Home
from sim_assets.home.rows import Cause, Manifest, Outcome, Row
from sim_assets.qa.options import REPORT, SELECT_FAILED
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.reports import Report, ReportStage
from sim_assets.stages.base.stage import Preview
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, folder_of, has_outputs, with_outputs


@dataclass
class Animations:
    gifs: dict[str, int] = field(default_factory=dict)
    """The number of frames in each, by its path within the row's folder."""


class AnimationStage(EpisodeStage[Animations]):
    reads: tuple[ReportStage]
    kinds = ("gif",)
    details = Animations
    checks = (
        Check(
            "failures_shown",
            "Every failed frame is in a GIF.",
            rows_that_are(Outcome.INCOMPLETE, Outcome.INVALID, Outcome.FAILED),
            examines=lambda row: row.outcome != Outcome.SKIPPED or row.cause == Cause.NOTHING_FAILED,
        ),
    )
    columns = {"GIFs": lambda details: len(details.gifs)}
    label = "Animating"

    def plan(self, step: Step, earlier: Manifest[Animations]) -> list[Work[Animations]]:
        from sim_assets.qa.gifs import VERSION

        earlier_rows = earlier.by_key()
        options = step.settings.gifs
        plan = []
        for report in self.reads[0].manifest(step.home, step.partition).rows:
            if not report.has_result:
                plan.append(self.passed_over(report, earlier_rows.get(report.key)))
            elif not report.details.has_compared():
                plan.append(self.skipped(report, "There is no golden to differ from."))
            elif not report.details.frames_failed and options.select == SELECT_FAILED:
                plan.append(self.skipped(report, "No frame failed.", Cause.NOTHING_FAILED))
            else:
                row = self.planned(report, VERSION, report.fingerprint, options)
                plan.append(Work(row, partial(self._animate, step, report)))
        return plan

    def _animate(self, step: Step, report: Row[Report], row: Row[Animations]) -> Row[Animations]:
        from sim_assets.qa.gifs import write_diff_gifs
        from sim_assets.qa.selection import StoredReport

        if not has_outputs(step.home, report):
            raise SourceUnavailable(f"The QA report of {report.name} is missing. Materialize it first.")
        stored = StoredReport.read(folder_of(step.home, report) / REPORT)
        comparison = self.reads[0].comparison(step, report.key)
        folder = self._folder_beside(step, report)
        with staged_directory(folder) as staging:
            written = write_diff_gifs(comparison, staging, step.settings.gifs, stored)
        details = Animations({gif.path.relative_to(staging).as_posix(): len(gif.frames) for gif in written.gifs})
        if written.left_out:
            return with_outputs(
                replace(row, reason=written.left_out[0]), step.home, folder, Outcome.INCOMPLETE, details
            )
        return with_outputs(row, step.home, folder, Outcome.WRITTEN, details)

    def _folder_beside(self, step: Step, report: Row[Report]) -> Path:
        """The GIFs have the same place in their folder as the report has in its own."""
        return self.outputs(step.home) / folder_of(step.home, report).relative_to(self.reads[0].outputs(step.home))

    def preview(self, home: Home, manifest: Manifest[Animations]) -> Preview | None:
        """The largest file, which is the one in which most has changed."""
        from sim_assets.media.gif import preview_bytes

        found = [(row.files[name], f"{row.folder}/{name}") for row in manifest.rows for name in row.details.gifs]
        if not found:
            return None
        _, name = max(found)
        caption = f"{name}: black is identical, brighter is a larger difference."
        return Preview(caption, "image/gif", preview_bytes(home.root / name), name)

    def viewable(self, row: Row[Animations]) -> list[str]:
        return list(row.details.gifs)

"""`capture_qa_reports`: a capture run against its golden set, or else by itself."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError, SourceUnavailable
from sim_assets.home.partition import Partitioning
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages import captures, golden_sets
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.goldens import golden_fingerprint
from sim_assets.stages.base.jobs import CHECK_CAPTURES
from sim_assets.stages.base.reports import Report, ReportStage
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work
from sim_assets.stages.captures import CaptureRun

if TYPE_CHECKING:
    from sim_assets.qa.frames import Comparison
    from sim_assets.qa.goldens import Choice


class CaptureQaReports(ReportStage):
    name = "capture_qa_reports"
    description = (
        "A report and a page per capture run: against its golden set if there is one, and otherwise by itself."
    )
    partitioning = Partitioning.CAPTURE
    reads = (captures.STAGE, golden_sets.STAGE)
    jobs = (CHECK_CAPTURES,)
    folder = "capture_qa"
    checks = (Check("capture_passes", "The run passes QA.", rows_that_are(Outcome.FAILED, Outcome.INVALID)),)
    label = "Checking"

    def plan(self, step: Step, earlier: Manifest[Report]) -> list[Work[Report]]:
        from sim_assets.qa.report import VERSION

        plan = []
        for run in captures.STAGE.manifest(step.home, step.partition).rows:
            before = earlier.by_key().get(run.key)
            if run.outcome != Outcome.FOUND:
                plan.append(self.passed_over(run, None))
                continue
            options = [VERSION, *self.option_inputs(step)]
            choice = _choice(step, run)
            row = self.planned(run, options, run.fingerprint, run.details.required, golden_fingerprint(choice))
            plan.append(Work(self.watching_golden(row, before, choice), partial(self._report, step, run, choice)))
        return plan

    def _report(self, step: Step, run: Row[CaptureRun], choice: Choice, row: Row[Report]) -> Row[Report]:
        if damaged := self.golden_damage(row, choice):
            return damaged
        folder = self.outputs(step.home, step.partition)
        return self.store_report(step, row, folder, run.name, _comparison(step, run, choice), run.fingerprint)

    def comparison(self, step: Step, key: str) -> Comparison:
        run = captures.STAGE.manifest(step.home, step.partition).by_key().get(key)
        if run is None:
            raise SourceUnavailable(f"The capture run {key} is gone. Materialize `capture_qa_reports` first.")
        return _comparison(step, run, _choice(step, run))


def title_of(name: str, version: Path) -> str:
    """What a report calls a version of that set."""
    return f"{name} {version.name}"


def _choice(step: Step, run: Row[CaptureRun]) -> Choice:
    details = run.details
    return step.context.goldens.choose(details.golden_set, details.drawn_by, str(step.partition), run.fingerprint)


def _comparison(step: Step, run: Row[CaptureRun], choice: Choice) -> Comparison:
    from sim_assets.qa.captures import read_capture
    from sim_assets.qa.frames import Comparison

    capture = captures.STAGE.unchanged(step, run)
    name = choice.name
    if choice.version:
        return Comparison.with_golden(capture, read_capture(choice.version), title_of(name, choice.version))
    if not run.details.required or choice.is_kept:
        return Comparison.alone(capture, choice.why_none)
    if choice.why_none:
        raise SimAssetsError(
            f"Nothing was compared: {choice.why_none}. Make a version with `sim-assets golden promote RUN --name`."
        )
    raise SimAssetsError(f"There is no golden set `{name}`. Make it with `sim-assets golden promote RUN --name`.")


STAGE = CaptureQaReports()

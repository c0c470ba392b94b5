"""`capture_qa_reports`: a capture run against its golden set, or else by itself."""

from __future__ import annotations

from functools import partial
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
            name = run.details.golden_set
            options = [VERSION, *self.option_inputs(step)]
            golden = golden_fingerprint(step.context, name)
            row = self.planned(run, options, run.fingerprint, run.details.required, golden)
            plan.append(Work(self.watching_golden(step, row, before, name), partial(self._report, step, run)))
        return plan

    def _report(self, step: Step, run: Row[CaptureRun], row: Row[Report]) -> Row[Report]:
        if damaged := self.golden_damage(step, row, run.details.golden_set):
            return damaged
        folder = self.outputs(step.home, step.partition)
        return self.store_report(step, row, folder, run.name, self.comparison(step, run.key))

    def comparison(self, step: Step, key: str) -> Comparison:
        from sim_assets.qa.captures import read_capture
        from sim_assets.qa.frames import Comparison

        run = captures.STAGE.manifest(step.home, step.partition).by_key().get(key)
        if run is None:
            raise SourceUnavailable(f"The capture run {key} is gone. Materialize `capture_qa_reports` first.")
        capture = captures.STAGE.unchanged(step, run)
        name = run.details.golden_set
        if golden := step.context.goldens.current(name):
            return Comparison.with_golden(capture, read_capture(golden.path), f"{name} {golden.path.name}")
        if run.details.required:
            raise SimAssetsError(
                f"There is no golden set `{name}`. Make it with `sim-assets golden promote RUN --name`."
            )
        return Comparison.alone(capture)


STAGE = CaptureQaReports()

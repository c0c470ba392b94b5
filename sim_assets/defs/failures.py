"""What went wrong in a finished run, as the webhook is told it."""

from typing import Any, NotRequired, TypedDict

import dagster as dg

from sim_assets.defs.jobs import VERIFY_OUTPUTS
from sim_assets.defs.metadata import FAILED_CHECKS
from sim_assets.defs.naming import Naming
from sim_assets.defs.runs import PARTITION_TAG, is_run_of, jobs_of
from sim_assets.stages.graph.assets import JOBS

_RECORDS = 100
"""More than one partition, or one job, can have in the time that a run takes."""


class Report(TypedDict):
    event: str
    text: str
    run_id: str
    job: str
    partition: str | None
    details: str | None
    asset: NotRequired[str]
    check: NotRequired[str]
    severity: NotRequired[str]


def failures_of(instance: dg.DagsterInstance, naming: Naming, record: dg.RunRecord) -> list[Report]:
    """Empty for a run that has nothing to do with this home."""
    run = record.dagster_run
    stages = {stage.name: stage for job in jobs_of(run, naming) for stage in JOBS[job]}
    if not stages and not is_run_of(run, naming, VERIFY_OUTPUTS):
        return []
    partition = run.tags.get(PARTITION_TAG)
    where = f"{run.job_name} {partition}" if partition else run.job_name

    def report(event: str, text: str, details: str | None) -> Report:
        return Report(event=event, text=text, run_id=run.run_id, job=run.job_name, partition=partition, details=details)

    found = []
    for stage in stages.values():
        for failed in _failed_checks(instance, naming.asset_key(stage), record):
            text = f"The check {stage.name}.{failed['check']} failed in {where}."
            about_check = report("check_failed", text, failed["details"])
            about_check.update({"asset": stage.name, "check": failed["check"], "severity": failed["severity"]})
            found.append(about_check)
    if run.status == dg.DagsterRunStatus.FAILURE:
        found.append(report("run_failed", f"The run of {where} failed.", _error_message(instance, record)))
    return found


def _failed_checks(instance: dg.DagsterInstance, asset: dg.AssetKey, record: dg.RunRecord) -> list[dict[str, str]]:
    partition = record.dagster_run.tags.get(PARTITION_TAG)
    during_run = dg.AssetRecordsFilter(
        asset, asset_partitions=[partition] if partition else None, after_timestamp=record.start_time
    )
    for event in instance.fetch_materializations(during_run, _RECORDS, ascending=True).records:
        if event.run_id == record.dagster_run.run_id and event.asset_materialization:
            failed: Any = event.asset_materialization.metadata.get(FAILED_CHECKS)
            return failed.value if failed else []
    return []


def _error_message(instance: dg.DagsterInstance, record: dg.RunRecord) -> str | None:
    """That of the first step that failed, or else the run's own."""
    ended = record.end_time or record.update_timestamp.timestamp()
    around_its_end = dg.RunStatusChangeRecordsFilter(dg.DagsterEventType.RUN_FAILURE, after_timestamp=ended - 5)
    for change in instance.fetch_run_status_changes(around_its_end, _RECORDS, ascending=True).records:
        event: Any = change.event_log_entry.dagster_event
        if change.run_id == record.dagster_run.run_id:
            data = event.event_specific_data
            first_step = data and data.first_step_failure_event
            error = first_step.event_specific_data.error if first_step else data and data.error
            return (error.cause or error).message if error else event.message
    return None

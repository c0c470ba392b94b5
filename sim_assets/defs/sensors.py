"""The sensors: one keeps the graph current, and one tells a webhook of failures."""

import json
import time
import urllib.error
import urllib.request
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from sim_assets.common.fingerprint import digest
from sim_assets.defs.jobs import JOBS
from sim_assets.defs.partitions import key_of, partition_of
from sim_assets.defs.registry import Currency, register_partitions
from sim_assets.deployment.liveness import UNFINISHED, end_orphans
from sim_assets.home.manifest import WHOLE
from sim_assets.home.options import resolved
from sim_assets.stages.jobs import JOB_ASSETS

_REGISTERING_S = 15
_RUNS_PER_TICK = 20
_CONTENT_REFUSED = (400, 413, 422)


def _in_flight(instance: dg.DagsterInstance) -> set[Any]:
    """A run from the UI counts for each job that shares an asset with it."""
    tasks = set()
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)):
        assets, key = {each.path[0] for each in run.asset_selection or ()}, run.tags.get("dagster/partition")
        jobs = (
            [run.job_name]
            if run.job_name in JOB_ASSETS
            else [job for job in JOB_ASSETS if assets & set(JOB_ASSETS[job])]
        )
        tasks |= {(job, partition_of(key) if key else WHOLE) for job in jobs}
    return tasks


@dg.sensor(
    description="Notices new, changed and removed episodes, capture runs, settings and golden sets, waits for them to "
    "go quiet, and runs just the partitions that they outdate.",
    jobs=[job for job in JOBS if job.name in JOB_ASSETS],
    minimum_interval_seconds=10,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def keep_current(context: dg.SensorEvaluationContext, home: dg.ResourceParam[Any]) -> dg.SensorResult:
    from sim_assets.stages.watching import Watch

    if not home.home.exists():
        return dg.SensorResult(skip_reason=f"There is no home at {home.home.root} yet. Make one with `sim-assets run`.")
    instance, memory = context.instance, json.loads(context.cursor or "{}")
    end_orphans(instance, home.home)
    partitions = digest(sorted(home.partitions()), home.partitions_of("captures"), sorted(home.draws))
    if memory.get("partitions") != partitions and register_partitions(
        instance, home, time.monotonic() + _REGISTERING_S
    ):
        memory["partitions"] = partitions
    if not home.settings.automation.enabled:
        return dg.SensorResult(skip_reason="`automation.enabled` is false in the settings.", cursor=json.dumps(memory))
    tick = Watch(home, memory, Currency(instance, home), time.time()).tick(_in_flight(instance))
    requests = [
        dg.RunRequest(job_name=job, partition_key=None if job == "index_goldens" else key_of(partition))
        for job, partition in tick.requests
    ]
    reason = " ".join([tick.explanation(), *home.scan.notes[:3]])
    return dg.SensorResult(requests, None if requests else reason, json.dumps(memory | tick.memory))


def _failures(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[dict[str, Any]]:
    kinds = dg.DagsterEventType
    about: dict[str, Any] = {"run_id": run.run_id, "job": run.job_name, "partition": run.tags.get("dagster/partition")}
    found, where = [], f"{run.job_name} {about['partition'] or ''}".strip()
    for entry in instance.all_logs(run.run_id, {kinds.ASSET_CHECK_EVALUATION, kinds.STEP_FAILURE, kinds.RUN_FAILURE}):
        data: Any = entry.dagster_event and entry.dagster_event.event_specific_data
        if isinstance(data, dg.AssetCheckEvaluation):
            if not data.passed:
                check = {"asset": data.asset_key.path[0], "check": data.check_name, "severity": data.severity.value}
                text = f"The check {check['asset']}.{data.check_name} failed in {where}."
                found.append(
                    about | check | {"event": "check_failed", "text": text, "details": data.metadata["details"].value}
                )
        elif not any(each["event"] == "run_failed" for each in found):
            cause = data.error.cause or data.error if data.error else entry.dagster_event
            details = getattr(cause, "message", None)
            found.append(about | {"event": "run_failed", "text": f"The run of {where} failed.", "details": details})
    return found


def _post(address: str, report: dict[str, Any]) -> bool:
    """False if the receiver refuses this very report. Sending that again would hold back all later ones."""
    request = urllib.request.Request(address, json.dumps(report).encode(), {"Content-Type": "application/json"})
    try:
        urllib.request.urlopen(request, timeout=10).close()
    except urllib.error.HTTPError as error:
        error.close()
        if error.code not in _CONTENT_REFUSED:
            raise
        return False
    return True


@dg.sensor(
    description="Posts each failed run and failed check to `automation.webhook`.",
    minimum_interval_seconds=30,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def report_failures(context: dg.SensorEvaluationContext, home: dg.ResourceParam[Any]) -> dg.SkipReason:
    address = home.settings.automation.webhook
    if not address or not context.cursor:
        context.update_cursor(json.dumps({"since": time.time(), "done": {}}))
        return dg.SkipReason("Failures are reported from now on." if address else "No `automation.webhook` is set.")
    memory, posted, refused, deadline = json.loads(context.cursor), 0, 0, time.monotonic() + 30
    finished = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE],
        updated_after=datetime.fromtimestamp(memory["since"], UTC),
    )
    for record in context.instance.get_run_records(
        finished, _RUNS_PER_TICK + len(memory["done"]), "update_timestamp", ascending=True
    ):
        if record.dagster_run.run_id in memory["done"] or time.monotonic() > deadline:
            continue
        for failure in _failures(context.instance, record.dagster_run):
            try:
                if not _post(resolved(address), failure):
                    context.log.warning(f"The webhook refused this report, which is dropped: {failure['text']}")
                    refused += 1
                    continue
            except OSError as error:
                return dg.SkipReason(f"The webhook did not take a report ({error}). It is sent again.")
            posted += 1
        # Runs can be stored a little out of order, so the last minute is looked through again.
        done = memory["done"] | {record.dagster_run.run_id: record.update_timestamp.timestamp()}
        since = max(memory["since"], max(done.values()) - 60)
        memory = {"since": since, "done": {run_id: at for run_id, at in done.items() if at >= since}}
        context.update_cursor(json.dumps(memory))
    if refused:
        return dg.SkipReason(f"Posted {posted} to the webhook, which refused {refused} more for their content.")
    return dg.SkipReason(f"Posted {posted} to the webhook." if posted else "Nothing has failed.")

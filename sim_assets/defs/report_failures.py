"""The sensor that tells a webhook of failures."""

import json
import time
import urllib.error
import urllib.request
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

import dagster as dg

from sim_assets.defs.failures import Report, failures_of
from sim_assets.defs.naming import Naming
from sim_assets.defs.wiring import Wiring
from sim_assets.home.options import resolved

_RUNS_PER_TICK = 200
_TICK_S = 30
_OVERLAP_S = 60
"""Runs can be stored a little out of order, so this much is looked through again."""
_CONTENT_REFUSED = (400, 413, 422)


@dataclass
class _Cursor:
    since: float
    done: dict[str, float] = field(default_factory=dict)
    """When each run after `since` that has been dealt with was last updated."""

    def pass_over(self, record: dg.RunRecord) -> None:
        self.done[record.dagster_run.run_id] = record.update_timestamp.timestamp()
        self.since = max(self.since, max(self.done.values()) - _OVERLAP_S)
        self.done = {run_id: updated for run_id, updated in self.done.items() if updated >= self.since}


def build_report_failures(wiring: Wiring) -> dg.SensorDefinition:
    @dg.sensor(
        name=wiring.naming.name("report_failures"),
        description="Posts each failed run and failed check of this home to `automation.webhook`.",
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys={wiring.home_key},
    )
    def report_failures(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        address = wiring.open_home(context.resources).settings.automation.webhook
        if address and context.cursor:
            return _report(context, wiring.naming, resolved(address), _Cursor(**json.loads(context.cursor)))
        context.update_cursor(json.dumps(asdict(_Cursor(time.time()))))
        return dg.SkipReason("Failures are reported from now on." if address else "No `automation.webhook` is set.")

    return report_failures


def _report(context: dg.SensorEvaluationContext, naming: Naming, address: str, cursor: _Cursor) -> dg.SkipReason:
    finished = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE],
        updated_after=datetime.fromtimestamp(cursor.since, UTC),
    )
    limit = _RUNS_PER_TICK + len(cursor.done)
    deadline = time.monotonic() + _TICK_S
    posted = 0
    refused = 0
    for record in context.instance.get_run_records(finished, limit, "update_timestamp", ascending=True):
        if time.monotonic() > deadline:
            break
        if record.dagster_run.run_id in cursor.done:
            continue
        for report in failures_of(context.instance, naming, record):
            try:
                was_taken = _post(address, report)
            except OSError as error:
                return dg.SkipReason(f"The webhook did not take a report ({error}). It is sent again.")
            if was_taken:
                posted += 1
            else:
                refused += 1
                context.log.warning(f"The webhook refused this report, which is dropped: {report['text']}")
        cursor.pass_over(record)
        context.update_cursor(json.dumps(asdict(cursor)))
    if refused:
        return dg.SkipReason(f"Posted {posted} to the webhook, which refused {refused} more for their content.")
    return dg.SkipReason(f"Posted {posted} to the webhook." if posted else "Nothing has failed.")


def _post(address: str, report: Report) -> bool:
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

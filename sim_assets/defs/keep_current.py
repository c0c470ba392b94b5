"""The sensor that keeps the graph current."""

import time
from collections.abc import Sequence
from typing import Any

import dagster as dg

from sim_assets.common.errors import SimAssetsError
from sim_assets.defs.naming import Naming
from sim_assets.defs.registry import RecordedVersions, partition_key, register_partitions
from sim_assets.defs.runs import tasks_in_flight
from sim_assets.defs.standing import own_checks
from sim_assets.defs.wiring import Wiring
from sim_assets.stages.graph import memory
from sim_assets.stages.graph.assets import JOBS, create_home
from sim_assets.stages.graph.currency import Currency
from sim_assets.stages.graph.watching import Request, Watch

_SHOWN_NOTES = 3


def build_keep_current(wiring: Wiring, jobs: Sequence[Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name=wiring.naming.name("keep_current"),
        description="Notices new, changed and removed episodes, capture runs, checkpoints, settings and golden sets, "
        "waits for them to go quiet, and runs just the partitions that they outdate.",
        jobs=jobs,
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys={wiring.home_key},
    )
    def keep_current(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        try:
            return _tick(wiring, context)
        except SimAssetsError as error:
            raise dg.Failure(str(error)) from None

    return keep_current


def _tick(wiring: Wiring, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    opened = wiring.open_home(context.resources)
    home = opened.home
    instance = context.instance
    if not home.exists() and not home.settings_path.exists():
        return dg.SensorResult(
            skip_reason=f"There is no home at {home.root} yet. Write {home.settings_path}, or use `sim-assets run`."
        )
    create_home(home)
    if wiring.recover:
        wiring.recover(instance, home)
    register_partitions(instance, opened, wiring.naming)
    automation = opened.settings.automation
    if not automation.enabled:
        return dg.SensorResult(skip_reason="`automation.enabled` is false in the settings.")

    remembered = memory.recall(home, context.cursor)
    currency = Currency(opened, RecordedVersions(instance, wiring, opened))
    tick = Watch(currency, remembered, tasks_in_flight(instance, home, wiring.naming), time.time()).tick()
    cursor = memory.store(home, remembered, context.cursor)
    if tick.requests:
        return dg.SensorResult([_run_request(request, wiring.naming) for request in tick.requests], cursor=cursor)
    reason = " ".join([tick.explanation(automation), *opened.scan.notes[:_SHOWN_NOTES]])
    return dg.SensorResult([], skip_reason=reason, cursor=cursor)


def _run_request(request: Request, naming: Naming) -> dg.RunRequest:
    job, partition = request.task
    return dg.RunRequest(
        job_name=naming.name(job.name),
        partition_key=partition_key(JOBS[job][0], partition),
        asset_selection=[naming.asset_key(stage) for stage in request.only] or None,
        asset_check_keys=own_checks(naming, request.only) or None,
    )

"""Bringing a home up to date through Dagster, in this process and with no server."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from sim_assets.definitions import defs
from sim_assets.defs.instance import open_instance
from sim_assets.defs.jobs import JOB_ASSETS
from sim_assets.defs.partitions import key_of
from sim_assets.defs.registry import recorded_versions, register_partitions
from sim_assets.pipeline.context import Context
from sim_assets.pipeline.stages import STAGES
from sim_assets.store.manifest import Partition

_LAUNCHED_BY = {"sim_assets/launched_by": "command"}
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


@dataclass
class Outcome:
    runs: int = 0
    redone: Counter[str] = field(default_factory=Counter)
    """Episodes worked on, by asset."""
    postponed: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Why runs failed."""


def bring_up_to_date(context: Context) -> Outcome:
    """Launches one run per job and partition that has work to do. A failed run does not stop the others."""
    outcome = Outcome()
    with context.home.lock("run"), open_instance(context.home) as instance:
        _end_orphans(instance)
        register_partitions(instance, context)
        for job, assets in JOB_ASSETS.items():
            recorded = {asset: recorded_versions(instance, asset) for asset in assets}
            for partition in context.partitions_of(assets[0]):
                if job == "render_images" and not context.rerenders(partition):
                    continue
                if not all(_is_current(context, asset, partition, recorded[asset]) for asset in assets):
                    _launch(instance, context, job, partition, outcome)
    return outcome


def _is_current(context: Context, asset: str, partition: Partition, recorded: dict[str, str]) -> bool:
    stage = STAGES[asset]
    known_to_dagster = recorded.get(key_of(partition)) == stage.manifest(context, partition).data_version
    return known_to_dagster and stage.is_current(context, partition)


def _launch(instance: dg.DagsterInstance, context: Context, job: str, partition: Partition, outcome: Outcome) -> None:
    result = defs.resolve_job_def(job).execute_in_process(
        _QUIET,
        instance=instance,
        partition_key=None if job == "index_goldens" else key_of(partition),
        resources={"home": context},
        tags=_LAUNCHED_BY,
        raise_on_error=False,
    )
    outcome.runs += 1
    for event in result.get_asset_materialization_events():
        metadata: Mapping[str, Any] = event.materialization.metadata
        outcome.redone[event.materialization.asset_key.path[0]] += metadata["redone"].value
        outcome.postponed += metadata["postponed"].value if "postponed" in metadata else []
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        error = failure.error and (failure.error.cause or failure.error)
        if error and "Interrupt" in str(error.cls_name):
            raise KeyboardInterrupt
        described = failure.user_failure_data and failure.user_failure_data.description
        outcome.errors.append(
            described or f"`{event.step_key}` failed for {partition}: {error and error.message.strip()}"
        )
    if not result.success and not result.get_step_failure_events():
        outcome.errors.append(f"The run of `{job}` for {partition} did not finish. `sim-assets ui` shows its log.")


def _end_orphans(instance: dg.DagsterInstance) -> None:
    """The caller holds the lock that such runs are made under, so any that is unfinished was killed."""
    for run in instance.get_runs(dg.RunsFilter(tags=_LAUNCHED_BY, statuses=_UNFINISHED)):
        instance.report_run_failed(run, "The command that was executing this run ended without finishing it.")
        instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)

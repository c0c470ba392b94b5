"""Bringing a home up to date through Dagster, in this process and with no server."""

import uuid
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import dagster as dg
from dagster._utils.error import SerializableErrorInfo

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import names_episode
from sim_assets.definitions import defs
from sim_assets.defs.assets import FORCE_TAG
from sim_assets.defs.partitions import key_of
from sim_assets.defs.registry import Currency, register_partitions
from sim_assets.deployment.instance import open_instance
from sim_assets.deployment.liveness import alive, end_orphans
from sim_assets.deployment.pool import sleep_while_waiting
from sim_assets.home.manifest import Partition
from sim_assets.stages.context import Context
from sim_assets.stages.jobs import JOB_ASSETS, job_partitions
from sim_assets.stages.stages import STAGES

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Selection:
    assets: Collection[str] = tuple(STAGES)
    partitions: str = "*"
    force: bool = False


@dataclass
class Outcome:
    runs: int = 0
    redone: Counter[str] = field(default_factory=Counter)
    """Episodes worked on, by asset."""
    postponed: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Why runs failed."""


def bring_up_to_date(context: Context, selection: Selection) -> Outcome:
    """Launches one run per job and partition that has work to do. A failed run does not stop the others."""
    if unknown := set(selection.assets) - STAGES.keys():
        raise SimAssetsError(f"There is no asset `{min(unknown)}`. Choose among: {', '.join(STAGES)}.")
    sleep_while_waiting()
    outcome, forced = Outcome(), set[tuple[str, Partition]]()
    with context.home.lock("run"), open_instance(context.home) as instance:
        end_orphans(instance, context.home)
        register_partitions(instance, context)
        tasks = [task for task in job_partitions(context) if set(JOB_ASSETS[task[0]]) & set(selection.assets)]
        tasks = [task for task in tasks if names_episode(selection.partitions, str(task[1]))]
        if not tasks and selection.partitions != "*":
            raise SimAssetsError(f"No partition of those assets is `{selection.partitions}`. Check --partition.")
        for job, own in groupby(tasks, lambda task: task[0]):
            currency, assets = (
                Currency(instance, context),
                [name for name in JOB_ASSETS[job] if name in selection.assets],
            )
            for _, partition in own:
                anew = [name for name in assets if selection.force and (name, partition) not in forced]
                if anew or not all(currency.of_asset(name, partition) for name in assets):
                    _launch(instance, context, job, partition, assets, anew, outcome)
                    forced.update((name, partition) for name in anew)
    return outcome


def _launch(
    instance: dg.DagsterInstance,
    context: Context,
    job: str,
    partition: Partition,
    assets: list[str],
    forced: list[str],
    outcome: Outcome,
) -> None:
    with alive(context.home, run_id := str(uuid.uuid4())):
        result = defs.resolve_job_def(job).execute_in_process(
            _QUIET,
            instance=instance,
            partition_key=None if job == "index_goldens" else key_of(partition),
            asset_selection=list(map(dg.AssetKey, assets)) if len(assets) < len(JOB_ASSETS[job]) else None,
            resources={"home": context},
            run_id=run_id,
            tags={FORCE_TAG: ",".join(forced)} if forced else None,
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
        _stop_if_interrupted(error)
        described = failure.user_failure_data and failure.user_failure_data.description
        outcome.errors.append(
            described or f"`{event.step_key}` failed for {partition}: {error and error.message.strip()}"
        )
    for event in result.all_events:
        if event.is_run_failure:  # interrupted between steps, such as while it waits for a GPU slot
            _stop_if_interrupted(event.job_failure_data.error)
    if not result.success and not result.get_step_failure_events():
        outcome.errors.append(f"The run of `{job}` for {partition} did not finish. `sim-assets ui` shows its log.")


def _stop_if_interrupted(error: SerializableErrorInfo | None) -> None:
    if error and "Interrupt" in str(error.cls_name):
        raise KeyboardInterrupt

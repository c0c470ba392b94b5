"""A Dagster asset for each stage. All have the same body: bring the partition up to date, then describe it."""

import time
from typing import Any

import dagster as dg
from pydantic import Field

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.progress import Progress
from sim_assets.defs import metadata
from sim_assets.defs.links import Links
from sim_assets.defs.wiring import Wiring
from sim_assets.home.liveness import alive
from sim_assets.home.log import StepLog
from sim_assets.home.partition import WHOLE, Partitioning
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Step
from sim_assets.stages.graph.assets import create_home

GPU_POOL = "gpu"
FORCE_TAG = "sim_assets/force"
SAMPLE_TAG = "sim_assets/sample"
_CANCEL_POLL_S = 5


class Rebuild(dg.Config):
    """The run configuration of every asset.

    Attributes:
        force: Redo episodes although they are current.
        sample: Force only so many episodes of the partition.
    """

    force: bool = Field(default=False, description="Redo episodes although they are current.")
    sample: int | None = Field(default=None, gt=0, description="Force only so many episodes of the partition.")


def build_asset(stage: Stage[Any], wiring: Wiring) -> dg.AssetsDefinition:
    naming = wiring.naming
    key = naming.asset_key(stage)
    partitions = None if stage.partitioning == Partitioning.NONE else naming.partitions(stage.partitioning)

    @dg.asset(
        key=key,
        description=stage.description,
        group_name=naming.name("sim_assets"),
        kinds=set(stage.kinds),
        deps=[dg.AssetDep(naming.asset_key(read), partition_mapping=_mapping(stage, read)) for read in stage.reads],
        partitions_def=partitions,
        pool=GPU_POOL if stage.gpu else None,
        op_tags=wiring.op_tags(stage.gpu),
        required_resource_keys={wiring.home_key},
        io_manager_key=wiring.io_manager_key,
        check_specs=[
            dg.AssetCheckSpec(check.name, asset=key, description=check.description, partitions_def=partitions)
            for check in stage.checks
        ],
    )
    def materialize(context: dg.AssetExecutionContext, config: Rebuild):  # type: ignore[no-untyped-def]
        # With no return annotation, Dagster lets other assets take this one as an input.
        try:
            yield _materialize(stage, wiring, context, _with_tags(config, stage, context))
        except SimAssetsError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    return materialize


def _mapping(stage: Stage[Any], read: Stage[Any]) -> dg.PartitionMapping | None:
    """Dagster has only this mapping between two dynamic definitions. The metadata has the partitions really read."""
    if read.partitioning in (stage.partitioning, Partitioning.NONE):
        return None
    return dg.AllPartitionMapping()


def _with_tags(config: Rebuild, stage: Stage[Any], context: dg.AssetExecutionContext) -> Rebuild:
    """A backfill can be given tags for all its assets at once, so those say the same as the configuration."""
    tags = context.run.tags
    named = tags.get(FORCE_TAG, "").replace(" ", "").split(",")
    sample = tags.get(SAMPLE_TAG, "")
    return Rebuild.model_construct(
        force=config.force or "true" in named or stage.name in named,
        sample=config.sample or (int(sample) if sample.isdecimal() else None),
    )


def _materialize(
    stage: Stage[Any], wiring: Wiring, context: dg.AssetExecutionContext, rebuild: Rebuild
) -> dg.MaterializeResult:
    from sim_assets.defs.pipes import pipes_host
    from sim_assets.stages.graph.withdrawals import logged_update

    opened = wiring.open_home(context.resources)
    partition = WHOLE if stage.partitioning == Partitioning.NONE else stage.partitioning.parse(context.partition_key)
    log = StepLog(opened.home, f"{context.run.run_id[:8]} {stage.name} {partition}")

    def progress(label: str, done: int, total: int) -> None:
        opened.progress(label + opened.outlook, done, total)
        log.progress(label + opened.outlook, done, total)

    step = Step(opened, partition, rebuild.force, rebuild.sample, _obeying(context, progress), context.log.error)
    create_home(opened.home)
    opened.simulators.host = pipes_host(context)
    with alive(opened.home, context.run.run_id, stage.name):
        update = logged_update(stage, step, log)
    for reason in update.postponed:
        context.log.warning(reason)
    return metadata.result(stage, step, update, Links.of(wiring, opened.settings))


def _obeying(context: dg.AssetExecutionContext, progress: Progress) -> Progress:
    """Stops between episodes once the run has ended. A cancel does not reach a step on a Celery worker."""
    asked_at = time.monotonic()

    def report(label: str, done: int, total: int) -> None:
        nonlocal asked_at
        progress(label, done, total)
        if time.monotonic() - asked_at > _CANCEL_POLL_S:
            asked_at = time.monotonic()
            run = context.instance.get_run_by_id(context.run.run_id)
            if run and run.status != dg.DagsterRunStatus.STARTED:
                raise dg.DagsterExecutionInterruptedError("The run has been ended.")

    return report

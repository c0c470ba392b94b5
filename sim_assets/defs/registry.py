"""Keeping Dagster's partitions in step with the home, and reading back what Dagster knows of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dagster as dg

from sim_assets.defs.naming import Naming
from sim_assets.home.partition import Partition, Partitioning, in_order
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.graph.assets import JOBS

if TYPE_CHECKING:
    from sim_assets.home.context import Context

DATA_VERSION_TAG = "dagster/data_version"


def partition_key(stage: Stage[Any], partition: Partition) -> str | None:
    return None if stage.partitioning == Partitioning.NONE else partition.key


def register_partitions(instance: dg.DagsterInstance, context: Context, naming: Naming) -> None:
    """Adds a key for each new task, family, capture run and checkpoint."""
    wanted: dict[str, list[Partition]] = {}
    for first, *_ in JOBS.values():
        if first.partitioning != Partitioning.NONE:
            wanted.setdefault(naming.partitions_name(first.partitioning), []).extend(first.partitions(context))
    for name, partitions in wanted.items():
        known = set(instance.get_dynamic_partitions(name))
        new = in_order(partition for partition in partitions if partition.key not in known)
        if new:
            instance.add_dynamic_partitions(name, [partition.key for partition in new])


def recorded_version(
    instance: dg.DagsterInstance, naming: Naming, stage: Stage[Any], partition: Partition
) -> str | None:
    """The data version of the partition's latest materialization."""
    key = partition_key(stage, partition)
    wanted = dg.AssetRecordsFilter(naming.asset_key(stage), asset_partitions=[key] if key else None)
    records = instance.fetch_materializations(wanted, limit=1).records
    latest = records[0].asset_materialization if records else None
    return (latest.tags or {}).get(DATA_VERSION_TAG) if latest else None

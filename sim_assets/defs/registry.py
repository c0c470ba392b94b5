"""Keeping Dagster's partitions in step with the home, and reading back what Dagster knows of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import dagster as dg

from sim_assets.common.fingerprint import digest
from sim_assets.defs.links import Links
from sim_assets.defs.naming import Naming
from sim_assets.defs.wiring import Wiring
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition, Partitioning, in_order
from sim_assets.stages.base.stage import Absence, Stage
from sim_assets.stages.base.step import Step
from sim_assets.stages.graph.assets import JOBS

if TYPE_CHECKING:
    from sim_assets.home.context import Context

DATA_VERSION_TAG = "dagster/data_version"
SHOWN_TAG = "sim_assets/shown"
"""A digest of what a materialization shows that its data version does not cover."""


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


def shown_mark(home: Home, links: Links, left_out: Sequence[Absence]) -> str:
    return digest(str(home.root), links.site, left_out)


class RecordedVersions:
    """A `RecordedVersion`, for one tick or job.

    A partition whose latest run failed counts as outdated even if the cause has gone and left nothing to do. Only
    another run takes the red off it.
    """

    def __init__(self, instance: dg.DagsterInstance, wiring: Wiring, context: Context) -> None:
        self._instance = instance
        self._naming = wiring.naming
        self._context = context
        self._links = Links.of(wiring, context.settings)
        self._failed_keys = cache(self._read_failed_keys)

    def __call__(self, stage: Stage[Any], partition: Partition) -> str | None:
        return "" if partition.key in self._failed_keys(stage) else self._materialized(stage, partition)

    def _materialized(self, stage: Stage[Any], partition: Partition) -> str | None:
        key = partition_key(stage, partition)
        wanted = dg.AssetRecordsFilter(self._naming.asset_key(stage), asset_partitions=[key] if key else None)
        records = self._instance.fetch_materializations(wanted, limit=1).records
        tags = tags_of(records[0]) if records else {}
        if DATA_VERSION_TAG not in tags:
            return None
        mark = shown_mark(self._context.home, self._links, stage.left_out(Step(self._context, partition)))
        return tags[DATA_VERSION_TAG] if tags.get(SHOWN_TAG) == mark else ""

    def _read_failed_keys(self, stage: Stage[Any]) -> set[str]:
        if stage.partitioning == Partitioning.NONE or not self._has_failed_runs:
            return set()
        keys = self._instance.get_dynamic_partitions(self._naming.partitions_name(stage.partitioning))
        partitions = self._naming.partitions(stage.partitioning)
        statuses = self._instance.get_status_by_partition(self._naming.asset_key(stage), keys, partitions) or {}
        return {key for key, status in statuses.items() if status == dg.AssetPartitionStatus.FAILED}

    @cached_property
    def _has_failed_runs(self) -> bool:
        return bool(self._instance.get_run_records(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]), limit=1))


def tags_of(record: dg.EventLogRecord) -> Mapping[str, str]:
    return (record.asset_materialization and record.asset_materialization.tags) or {}

"""What Dagster has recorded of all partitions, in few queries."""

from functools import cache
from typing import Any

import dagster as dg

from sim_assets.defs.registry import DATA_VERSION_TAG, SHOWN_TAG, RecordedVersions, shown_mark, tags_of
from sim_assets.deployment import dagster_internals
from sim_assets.deployment.location import WIRING
from sim_assets.home.context import Context
from sim_assets.home.partition import Partition, Partitioning
from sim_assets.stages.base.stage import Stage


class IndexedVersions(RecordedVersions):
    """Dagster indexes data versions, whereas any other tag has to be loaded with its event's preview."""

    def __init__(self, instance: dg.DagsterInstance, context: Context) -> None:
        super().__init__(instance, WIRING, context)
        self._indexed = cache(self._read_index)

    def _materialized(self, stage: Stage[Any], partition: Partition) -> str | None:
        versions = self._indexed(stage)
        return super()._materialized(stage, partition) if versions is None else versions.get(partition.key)

    def _read_index(self, stage: Stage[Any]) -> dict[str, str] | None:
        """None unless the index is enough: the asset leaves nothing out, and the home has not moved since the
        partition that was materialized longest ago."""
        if stage.partitioning in (Partitioning.NONE, Partitioning.FAMILY):
            return None
        asset = self._naming.asset_key(stage)
        ids = sorted(dagster_internals.latest_materialization_ids(self._instance, asset).values())
        mark = shown_mark(self._context.home, self._links, [])
        for record in dagster_internals.materializations(self._instance, asset, ids[:1] + ids[-1:]):
            if tags_of(record).get(SHOWN_TAG) != mark:
                return None
        return dagster_internals.latest_tag_by_partition(self._instance, asset, DATA_VERSION_TAG)

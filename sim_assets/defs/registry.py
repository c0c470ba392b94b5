"""Keeping Dagster's partitions in step with the home."""

import math
import time
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING

import dagster as dg
from dagster._core.definitions.data_version import DATA_VERSION_TAG

from sim_assets.common.names import natural_key
from sim_assets.defs.assets import ASSETS
from sim_assets.defs.partitions import GRID, key_of
from sim_assets.home.manifest import WHOLE, Manifest, Partition
from sim_assets.stages.jobs import JOB_ASSETS

if TYPE_CHECKING:
    from sim_assets.stages.context import Context

_EMPTY = {DATA_VERSION_TAG: Manifest().data_version}


def recorded_versions(instance: dg.DagsterInstance, asset: str) -> dict[str, str]:
    """The data version of each partition's latest materialization, by partition key."""
    if asset == "golden_sets":
        event = instance.get_latest_materialization_event(dg.AssetKey(asset))
        latest = event and event.asset_materialization
        return {key_of(WHOLE): (latest.tags or {}).get(DATA_VERSION_TAG, "")} if latest else {}
    tags = instance.event_log_storage.get_latest_tags_by_partition(
        dg.AssetKey(asset), dg.DagsterEventType.ASSET_MATERIALIZATION, [DATA_VERSION_TAG]
    )
    return {key: found[DATA_VERSION_TAG] for key, found in tags.items()}


class Currency:
    """Whether a job's partition is current, both on disk and as Dagster knew it when first asked."""

    def __init__(self, instance: dg.DagsterInstance, context: "Context") -> None:
        self._context, self._recorded = context, cache(partial(recorded_versions, instance))

    def __call__(self, job: str, partition: Partition) -> bool:
        return all(self.of_asset(asset, partition) for asset in JOB_ASSETS[job])

    def of_asset(self, asset: str, partition: Partition) -> bool:
        from sim_assets.stages.stages import STAGES

        known, stage = self._recorded(asset).get(key_of(partition)), STAGES[asset]
        if known is None and asset in ("collected_episodes", "golden_sets"):  # it is yet to be reported as empty
            known = _EMPTY[DATA_VERSION_TAG]
        return known == stage.manifest(self._context, partition).data_version and stage.is_current(
            self._context, partition
        )


def register_partitions(instance: dg.DagsterInstance, context: "Context", deadline: float = math.inf) -> bool:
    """Adds new families, tasks and capture runs. Returns whether it finished before `deadline`.

    The grid is a cross product, so most families lack some task, and most tasks are not collected here. Such
    cells are reported as materialized and empty: that costs no run, and they do not look like unfinished work.
    """
    cells, keys = context.partitions(), {}
    wanted = {name: {getattr(cell, name) for cell in cells} for name in ("family", "task")}
    for name, names in (wanted | {"capture": {run.family for run in context.partitions_of("captures")}}).items():
        known = instance.get_dynamic_partitions(name)
        if new := sorted(names - set(known), key=natural_key):
            instance.add_dynamic_partitions(name, new)
        keys[name] = [*known, *new]
    if not recorded_versions(instance, "golden_sets"):
        instance.report_runless_asset_event(dg.AssetMaterialization("golden_sets", "Nothing is promoted.", tags=_EMPTY))

    grid = [Partition(*cell) for cell in product(keys["family"], keys["task"])]
    for asset in (each.key.to_user_string() for each in ASSETS if each.partitions_def == GRID):
        busy, recorded = context.draws if asset == "collected_episodes" else cells, recorded_versions(instance, asset)
        for cell in (cell for cell in grid if cell not in busy and key_of(cell) not in recorded):
            if time.monotonic() > deadline:
                return False
            why = "Nothing is collected for this task." if cell in cells else "This family has no such task."
            instance.report_runless_asset_event(
                dg.AssetMaterialization(asset, why, {"episodes": 0}, key_of(cell), _EMPTY)
            )
    return True

"""Keeping Dagster's partitions in step with the home."""

from itertools import product
from typing import TYPE_CHECKING

import dagster as dg
from dagster._core.definitions.data_version import DATA_VERSION_TAG

from sim_assets.defs.assets import ASSETS
from sim_assets.defs.partitions import GRID, key_of
from sim_assets.names import natural_key
from sim_assets.store.manifest import WHOLE, Manifest, Partition

if TYPE_CHECKING:
    from sim_assets.pipeline.context import Context

EMPTY_VERSION = Manifest().data_version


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


def register_partitions(instance: dg.DagsterInstance, context: "Context") -> int:
    """Adds new families and tasks, and returns how many.

    The grid is a cross product, so most families lack some task, and most tasks are not collected here. Such
    cells are reported as materialized and empty: that costs no run, and they do not look like unfinished work.
    """
    cells, added = context.partitions(), 0
    dimensions = []
    for name in ("family", "task"):
        known = instance.get_dynamic_partitions(name)
        if new := sorted({getattr(cell, name) for cell in cells} - set(known), key=natural_key):
            instance.add_dynamic_partitions(name, new)
        dimensions.append([*known, *new])
        added += len(new)

    runs = {run.family for run in context.partitions_of("captures")}
    if new := sorted(runs - set(instance.get_dynamic_partitions("capture")), key=natural_key):
        instance.add_dynamic_partitions("capture", new)
        added += len(new)

    grid = [Partition(*cell) for cell in product(*dimensions)]
    for asset in (each.key.to_user_string() for each in ASSETS if each.partitions_def == GRID):
        busy = context.draws if asset == "collected_episodes" else cells
        recorded = recorded_versions(instance, asset)
        for cell in grid:
            if cell not in busy and key_of(cell) not in recorded:
                event = dg.AssetMaterialization(
                    asset,
                    partition=key_of(cell),
                    description="Nothing is collected for this task."
                    if cell in cells
                    else "This family has no such task.",
                    metadata={"episodes": 0},
                    tags={DATA_VERSION_TAG: EMPTY_VERSION},
                )
                instance.report_runless_asset_event(event)
    if not recorded_versions(instance, "golden_sets"):
        tags = {DATA_VERSION_TAG: EMPTY_VERSION}
        instance.report_runless_asset_event(dg.AssetMaterialization("golden_sets", "Nothing is promoted.", tags=tags))
    return added

"""The sensor that makes new families and tasks appear in the UI."""

from typing import Any

import dagster as dg

from sim_assets.defs.registry import register_partitions
from sim_assets.names import counted


@dg.sensor(
    description="Adds a partition for each new family and task in the sources. It launches no run.",
    minimum_interval_seconds=60,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def discover_partitions(context: dg.SensorEvaluationContext, home: dg.ResourceParam[Any]) -> dg.SkipReason:
    if not home.home.exists():
        return dg.SkipReason(f"There is no home at {home.home.root} yet. Make one with `sim-assets run SOURCE`.")
    added = register_partitions(context.instance, home)
    return dg.SkipReason(f"Added {counted(added, 'partition key')}." if added else "No new family or task.")

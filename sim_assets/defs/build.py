"""Assembling the definitions."""

import dagster as dg

from sim_assets.defs.assets import ASSETS
from sim_assets.defs.jobs import JOBS
from sim_assets.defs.resources import HomeResource
from sim_assets.defs.sensors import discover_partitions


def build_definitions() -> dg.Definitions:
    return dg.Definitions(
        assets=ASSETS,
        jobs=JOBS,
        sensors=[discover_partitions],
        resources={"home": HomeResource()},
        # Each step already uses every core, and a process per step would cost seconds of imports.
        executor=dg.in_process_executor,
    )

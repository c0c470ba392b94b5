"""Assembling the definitions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from sim_assets.defs.assets import build_asset
from sim_assets.defs.inputs import build_io_manager
from sim_assets.defs.jobs import build_asset_jobs, build_verifying_job
from sim_assets.defs.keep_current import build_keep_current
from sim_assets.defs.naming import Naming
from sim_assets.defs.report_failures import build_report_failures
from sim_assets.defs.schedules import build_nightly_regression, build_weekly_verification
from sim_assets.defs.standing import build_show_failures, build_standing_checks
from sim_assets.defs.wiring import HomeResource, Wiring
from sim_assets.home.layout import Home
from sim_assets.stages.graph.assets import STAGES


def assemble(wiring: Wiring, home_resource: Any, executor: dg.ExecutorDefinition | None = None) -> dg.Definitions:
    """`home_resource` is a resource that gives a `Context`."""
    asset_jobs = list(build_asset_jobs(wiring).values())
    return dg.Definitions(
        assets=[build_asset(stage, wiring) for stage in STAGES.values()],
        asset_checks=build_standing_checks(wiring),
        jobs=[*asset_jobs, build_verifying_job(wiring)],
        sensors=[build_keep_current(wiring, asset_jobs), build_report_failures(wiring), build_show_failures(wiring)],
        schedules=[build_nightly_regression(wiring), build_weekly_verification(wiring)],
        resources={wiring.home_key: home_resource, wiring.io_manager_key: build_io_manager(wiring)},
        executor=executor,
    )


def build_definitions(home: Path | str | None = None, key_prefix: str | Sequence[str] | None = None) -> dg.Definitions:
    """The graph of one home, to merge with your own definitions or with those of another home.

    It brings no executor, never ends a run, and reports only its own failures. Nothing is written until a sensor
    ticks or a run starts.

    Args:
        home: The home's folder. By default `SIM_ASSETS_HOME`, else `./sim-assets-home`, where each run starts.
        key_prefix: Goes before each asset key, as in `robots/lerobot_datasets`, and before the name of each job,
            sensor, schedule, resource and partitions definition, as in `robots_keep_current`. Two homes need two.

    Returns:
        The assets with their checks, jobs, sensors and schedules, and the resources `sim_assets_home` and
        `sim_assets_io`.

    Raises:
        SimAssetsError: If the prefix cannot be part of a Dagster name, or the home is of a later release.
    """
    naming = Naming.of(key_prefix)
    path = None if home is None else str(Home.locate(home).root)
    return assemble(Wiring(naming, naming.name("sim_assets_home")), HomeResource(path=path))

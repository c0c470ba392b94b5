"""Assembling the definitions."""

import dagster as dg

from sim_assets.defs.assets import ASSETS
from sim_assets.defs.jobs import JOBS
from sim_assets.defs.resources import HomeResource
from sim_assets.defs.schedules import nightly_regression, weekly_verification
from sim_assets.defs.sensors import keep_current, report_failures
from sim_assets.deployment.executor import home_executor


def build_definitions() -> dg.Definitions:
    return dg.Definitions(
        assets=ASSETS,
        jobs=JOBS,
        sensors=[keep_current, report_failures],
        schedules=[nightly_regression, weekly_verification],
        resources={"home": HomeResource()},
        executor=home_executor,
    )

"""What a team has in its Dagster before it adds sim_assets. `team_project.py` copies this file into a project."""

import time
from pathlib import Path

import dagster as dg


class Office(dg.ConfigurableResource):
    folder: str


@dg.asset(check_specs=[dg.AssetCheckSpec("fresh", asset="sales")])
def sales():
    return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=False)])


@dg.op
def divide():
    return 1 / 0


@dg.job
def crashing():
    divide()


@dg.op
def wait_for_leave(home: Office):
    while not Path(home.folder, "leave").exists():
        time.sleep(0.5)


@dg.job
def lasting():
    wait_for_leave()


defs = dg.Definitions(
    assets=[sales],
    jobs=[crashing, lasting],
    resources={"home": Office(folder=dg.EnvVar("TEAM_OFFICE"))},
    executor=dg.multiprocess_executor.configured({"start_method": {"forkserver": {}}}, name="team_executor"),
)

"""Both ends of the declared range of Dagster versions. The rest of the suite runs on the newest."""

import tomllib

import dagster as dg
import pytest
from packaging.requirements import Requirement

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.slow.processes import checked, environment_python

pytestmark = pytest.mark.slow
OLDEST = "1.13.0"
RUN_TESTS = [
    "test_a_held_out_episode_is_a_warning_and_other_families_are_not_blamed",
    "test_after_a_kill_the_next_run_takes_the_gpu_slot_and_finishes[9]",
    "test_the_gpu_pool_works_again_after_the_history_is_wiped",
    "test_a_run_that_waits_for_the_gpu_sleeps_and_can_be_stopped",
]


def test_every_declared_range_ends_at_the_versions_that_are_tested():
    document = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project = document["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["cluster"]
    lines += document["dependency-groups"]["worker"]
    declared = {found.name: found.specifier for found in map(Requirement, lines) if found.name.startswith("dagster")}
    core = f">={OLDEST},<={dg.__version__}"
    libraries = core.replace("=1.13.", "=0.29.")
    assert declared == {
        "dagster": core,
        "dagster-webserver": core,
        "dagster-pipes": core,
        "dagster-celery": libraries,
        "dagster-postgres": libraries,
    }
    assert f"Dagster {OLDEST} to {dg.__version__}" in (CHECKOUT / "docs/dagster.md").read_text()


def test_the_graph_works_on_the_oldest_dagster():
    python = environment_python(f"dagster-{OLDEST}")
    version = checked(python, "-c", "import dagster, sim_assets.deployment.cluster; print(dagster.__version__)")
    assert version.strip() == OLDEST
    tests = ["sim_assets_tests/defs", *(f"sim_assets_tests/cli/test_run.py::{name}" for name in RUN_TESTS)]
    checked(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-n", "2", *tests, cwd=CHECKOUT)

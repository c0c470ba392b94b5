"""Dagster's `dg` command, in a team's project and in this checkout."""

import json
import subprocess

import pytest

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.slow.processes import TOOLS, checked
from sim_assets_tests.slow.team_project import team_environment, write_project

pytestmark = pytest.mark.slow
DG = TOOLS / "dg"


@pytest.fixture
def environment(tmp_path):
    return team_environment(tmp_path) | {"SIM_ASSETS_HOME": str(tmp_path / "alone")}


@pytest.mark.parametrize("where", ["team", "checkout"])
def test_the_checks_pass_and_make_no_home(tmp_path, environment, where):
    options = {"cwd": write_project(tmp_path) if where == "team" else CHECKOUT, "env": environment}
    assert "validated successfully" in checked(DG, "check", "yaml", **options)
    assert "All definitions loaded successfully" in checked(DG, "check", "defs", **options)
    assert {path.name for path in tmp_path.iterdir()} <= {"project", "instance"}


def test_the_component_is_listed(tmp_path, environment):
    listed = json.loads(checked(DG, "list", "components", "--json", cwd=write_project(tmp_path), env=environment))
    assert "sim_assets.definitions.SimAssetsComponent" in [component["key"] for component in listed["items"]]


def test_a_mistyped_attribute_is_named(tmp_path, environment):
    project = write_project(tmp_path)
    component = project / "team/defs/hands/defs.yaml"
    component.write_text(component.read_text().replace("key_prefix", "prefix"))
    result = subprocess.run([DG, "check", "yaml"], cwd=project, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert "'prefix' was unexpected" in result.stdout

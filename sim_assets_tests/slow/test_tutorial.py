"""The commands of the tutorial and of the quicker how-to pages, taken from the pages. So the examples run too.

The tutorial's `sh` blocks only install. test_installed.py shows that a wheel brings the examples.
"""

import json
import os
import re
import shutil
import subprocess

import dagster as dg
import pytest

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.slow.processes import TOOLS, environment_python
from sim_assets_tests.slow.shown import is_among, shown_commands
from sim_assets_tests.slow.test_lerobot import LOADERS

pytestmark = pytest.mark.slow

SHOWN_FOLDER = "/home/me/tutorial"
VERSIONS = "sim-assets-home/datasets/.versions/demos"
HOW_TO = ("shape-a-dataset", "share-a-dataset", "check-renders", "review-episodes", "use-your-own-dagster")
PAGES = ["docs/tutorial.md", *(f"docs/how-to/{name}.md" for name in HOW_TO)]


def commands_that_end(page):
    return [(command, lines) for command, lines in shown_commands(page) if command != "sim-assets ui"]


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """Follows the pages in turn. Returns the folder, and what was printed by page and command."""
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(CHECKOUT / "examples", folder / "examples")
    (folder / "torch-env").symlink_to(environment_python(LOADERS["v3.0"]).parents[1])
    environment = {name: value for name, value in os.environ.items() if name not in ("SIM_ASSETS_HOME", "DAGSTER_HOME")}
    environment |= {"PATH": f"{TOOLS}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1", "DAGSTER_DISABLE_TELEMETRY": "1"}
    printed = {}
    for page in PAGES:
        for recipe in re.findall(r"(?s)```yaml\n(recipes:.*?)```", (CHECKOUT / page).read_text()):
            with (folder / "sim-assets-home/sim_assets.yaml").open("a") as settings:
                settings.write(recipe)
        for command, lines in commands_that_end(page):
            ran = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
            shows_a_failure = any(line.startswith("FAIL") for line in lines)
            assert ran.returncode == (1 if shows_a_failure else 0), f"{command}\n{ran.stdout}{ran.stderr}"
            printed[page, command] = (ran.stderr + ran.stdout).replace(str(folder), SHOWN_FOLDER).splitlines()
    return folder, printed


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_print_what_the_page_shows(tutorial, page):
    _, printed = tutorial
    assert commands_that_end(page)
    for command, lines in commands_that_end(page):
        depends_on_the_machine = re.match(r"torch-env|sim-assets (evaluate|compare|qa) ", command) is not None
        output = printed[page, command]
        for line in filter(None, lines):
            assert is_among(line, output, any_numbers=depends_on_the_machine), (line, output)


def test_the_policy_has_learnt_the_task(tutorial):
    folder, _ = tutorial
    result = json.loads((folder / "eval/plain/evaluation.json").read_text())
    assert result["dataset"]["path"] == str(folder / VERSIONS / "v0001")
    assert result["successes"] >= 17  # 7 after ten steps of training


def test_the_example_asset_has_trained_on_the_current_version(tutorial):
    folder, _ = tutorial
    with dg.DagsterInstance.from_config(str(folder / "sim-assets-home/dagster")) as instance:
        made = instance.get_latest_materialization_event(dg.AssetKey("trained_policy")).asset_materialization
    facts = {name: entry.value for name, entry in made.metadata.items()}
    assert (facts["dataset"], facts["rows"]) == (str(folder / VERSIONS / "v0002"), 624)  # after the edits
    assert facts["last_loss"] < facts["first_loss"]
    policy = folder / "policies/demos/v0002/policy.py"
    assert facts["policy"] == str(policy)
    assert sorted(file.name for file in policy.parent.iterdir()) == ["policy.py", "weights.pt"]

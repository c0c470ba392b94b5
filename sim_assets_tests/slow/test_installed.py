"""The package as users get it: installed outside the checkout."""

import json
import os
import sys
from urllib.request import urlopen

import pytest

from sim_assets.stages.graph.assets import STAGES
from sim_assets_tests import readback
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import record_attempt
from sim_assets_tests.slow.processes import TOOLS, checked, ending, graphql, launch, serving, wait_for
from sim_assets_tests.slow.shown import is_among, shown_commands

pytestmark = pytest.mark.slow
ASSETS = sorted(STAGES)


def install(folder, requirement):
    checked(TOOLS / "uv", "venv", "--no-project", "--python", sys.executable, folder)
    constraints = CHECKOUT / "constraints/sim-assets.txt"
    checked(TOOLS / "uv", "pip", "install", "--compile-bytecode", "--python", folder, "-c", constraints, requirement)
    return folder / "bin/sim-assets"


def asset_names(address):
    return sorted(
        node["assetKey"]["path"][0] for node in graphql(address, "{assetNodes {assetKey {path}}}")["assetNodes"]
    )


def demo_and_run(command, tmp_path):
    output = checked(command, "demo")
    home = tmp_path / "sim-assets-home"
    for line in filter(None, dict(shown_commands("README.md"))["make demo"]):
        assert is_among(line, output.splitlines(), any_numbers=True), line
    assert "planted on purpose" in output and "QA found the planted regression" in output
    assert f"its two variants in {home}/datasets/.versions/cube_stack_varied/v0001/meta/preview.jpg" in output
    assert (home / "datasets/cube_stack_varied/meta/preview.jpg").is_file()
    assert output.endswith(f"ui --home {home}\n")
    status = json.loads(checked(command, "status", "--json"))
    assert sorted(each["state"] for each in status["episodes"]) == ["accepted"] * 4 + ["rejected"] * 2
    assert sorted(each["qa"]["outcome"] for each in status["episodes"]) == ["failed"] + ["passed"] * 5
    record_attempt("in", 1)
    checked(command, "run", "in")
    assert readback.marks(home / "datasets/jars") == [1]


def test_from_a_wheel(tmp_path):
    checked(sys.executable, "-m", "build", "--installer", "uv", "--outdir", tmp_path / "dist", CHECKOUT)
    command = install(tmp_path / "env", next(tmp_path.glob("dist/*.whl")))
    examples = tmp_path / "env/share/sim-assets/examples"
    assert {file.name for file in examples.glob("*.*")} == {file.name for file in (CHECKOUT / "examples").glob("*.*")}
    checked(tmp_path / "env/bin/python", examples / "record_demos.py", "demos.hdf5", "--demos", 1)
    demo_and_run(command, tmp_path)
    with serving(command, "ui") as address:
        assert wait_for(lambda: asset_names(address)) == ASSETS
        assert b"cube_stack_varied" in urlopen(f"{address}/review/").read()
        assert b"class Player" in urlopen(f"{address}/review/static/player.js").read()


def test_from_a_git_url(tmp_path):
    command = install(tmp_path / "env", f"git+file://{CHECKOUT}")
    demo_and_run(command, tmp_path)
    with serving(command, "ui") as address:
        assert wait_for(lambda: asset_names(address)) == ASSETS


def test_dagster_dev_in_the_checkout(tmp_path, cli):
    record_attempt("in", 1)
    assert cli("run", "in").code == 0
    record_attempt("in", 2)
    environment = os.environ | {"SIM_ASSETS_HOME": str(tmp_path / "sim-assets-home")}
    with serving(TOOLS / "dagster", "dev", cwd=CHECKOUT, env=environment) as address:
        assert wait_for(lambda: asset_names(address)) == ASSETS
        keys = '{assetNodeOrError(assetKey: {path: ["source_episodes"]}) {... on AssetNode {partitionKeys}}}'
        assert wait_for(lambda: graphql(address, keys)["assetNodeOrError"]["partitionKeys"]) == ["jars|task_0000"]
        assert ending(address, launch(address, "sim_assets", "export_episodes", "jars|task_0000")) == "SUCCESS"
    assert len(cli("status", "--json").json["episodes"]) == 2

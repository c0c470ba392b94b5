"""The example's asset trains on a recipe's dataset, with the real torch."""

import runpy
from pathlib import Path

import dagster as dg
import pytest

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import record_attempt
from sim_assets_tests.slow.test_lerobot import LOADERS, environment_python
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.test_recipes import ASSETS

pytestmark = pytest.mark.slow


def test_the_example_asset_trains_a_policy_whose_loss_falls(tmp_path, monkeypatch):
    platform = Platform(tmp_path)
    for draw in (1, 2):
        record_attempt(platform.source, draw, cameras=["front"])
    platform.configure(recipes={"small": {"families": ["jars"], "resize": [16, 16]}})
    platform.update(ASSETS)
    monkeypatch.setenv("SIM_ASSETS_HOME", str(platform.home.root))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    job = runpy.run_path(CHECKOUT / "examples/definitions.py")["defs"].resolve_implicit_global_asset_job_def()
    config = {"python": str(environment_python(LOADERS["v3.0"])), "steps": 20, "batch_rows": 8}
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("family", ["small"])
        result = job.execute_in_process(
            {"ops": {"trained_policy": {"config": config}}},
            instance,
            partition_key="small",
            asset_selection=[dg.AssetKey("trained_policy")],
        )
    (made,) = result.asset_materializations_for_node("trained_policy")
    facts = {name: entry.value for name, entry in made.metadata.items()}
    assert (facts["dataset"], facts["rows"]) == (str(platform.dataset("small")), 12)
    assert facts["last_loss"] < facts["first_loss"] / 2
    assert facts["policy"] == str(Path("policies/small/v0001/policy.py").resolve())
    assert sorted(file.name for file in Path(facts["policy"]).parent.iterdir()) == ["policy.py", "weights.pt"]

"""A checkpoint of the real `lerobot-train` acts in our rollouts as it does in LeRobot."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.evaluation.recipes import JOINTS, SHUFFLED, SMALL, build_home, play_back
from sim_assets_tests.slow.test_lerobot import LOADERS, environment_python, run_lerobot
from sim_assets_tests.stages.test_recipes import ASSETS

pytestmark = pytest.mark.slow
SIZES = {"dim_model": 32, "n_heads": 2, "dim_feedforward": 32, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}
ACT = SIZES | {"type": "act", "device": "cpu", "push_to_hub": "false", "chunk_size": 4, "n_action_steps": 3}


def test_our_actions_are_lerobots_own(tmp_path, cli):
    home = build_home(tmp_path, small=SMALL)
    trained_on = home.dataset("small")
    run_lerobot(
        tmp_path,
        "v3.0",
        *("-m", "lerobot.scripts.lerobot_train", "--dataset.repo_id=a/b", "--output_dir=trained"),
        f"--dataset.root={home.home.root / 'datasets/small'}",
        *(f"--policy.{key}={value}" for key, value in (ACT | {"pretrained_backbone_weights": "null"}).items()),
        *("--steps=2", "--batch_size=2", "--num_workers=0", "--trackio.enable=false"),
    )
    home.configure(recipes={"small": SMALL | {"fps": 15}})
    home.update(ASSETS)
    assert home.dataset("small") != trained_on

    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    ran = cli(
        *("evaluate", "out", "--policy", "trained/checkpoints", "--policy-python", environment_python(LOADERS["v3.0"])),
        *("--episodes", 2, "--max-steps", 5, "--workers", 1, "--keep-episodes", "--json"),
    )
    result = ran.json
    assert (ran.code, result["warnings"], result["policy"]["name"]) == (0, [], "act")
    assert (result["dataset"]["version"], result["dataset"]["path"]) == ("v0001", str(trained_on))

    watched = {"path": str(tmp_path / "trained"), "policy_python": str(environment_python(LOADERS["v3.0"]))}
    home.configure(recipes={"small": SMALL | {"fps": 15}}, checkpoints=[watched | {"episodes": 1, "max_steps": 2}])
    ran = cli("backfill", "policy_evaluations", "--home", home.home.root, "--json")
    (entry,) = ran.json["evaluations"]
    assert (ran.code, entry["name"], entry["step"], entry["episodes"]) == (0, "trained@000002", 2, 1)
    assert (entry["digest"], entry["dataset"]) == (result["policy"]["digest"], result["dataset"])

    # The second rollout, so that an action left in the queue from the first would show.
    with h5py.File(Path(result["rollouts"][1]["episode"]) / "trajectory.hdf5") as file:
        ours = file["commands/raw"][:][:, [JOINTS.index(name) for name in SHUFFLED]]
    assert len(ours) == 5

    # Stored pictures are JPEG. The same actions in the same scene give the exact ones again.
    play_back(ours, trained_on, episodes=2)
    script = CHECKOUT / "sim_assets_tests/slow/actions_in_lerobot.py"
    run_lerobot(tmp_path, "v3.0", script, result["policy"]["path"], trained_on, "seen.pickle", "theirs.npy")
    assert np.allclose(ours, np.load("theirs.npy"), rtol=0, atol=1e-6)

"""A policy that learnt from an HDF5 file of another simulator, in the user's own scene: that of the examples."""

import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import SimAssetsError, collect
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.evaluation.recipes import play_back
from sim_assets_tests.stages.balls import ASSETS
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.recipes import episodes

EXAMPLES = CHECKOUT / "examples"
TASK = {"scene": "push.xml", "controller": "push.py"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    platform = Platform(tmp_path_factory.mktemp("elsewhere"))
    platform.source.mkdir(exist_ok=True)
    recorder = [sys.executable, EXAMPLES / "record_demos.py", platform.source / "demos.hdf5", "--demos", "1"]
    subprocess.run(recorder, check=True)
    slow = {"families": ["demos"], "fps": 5, "action": {"absolute": True}}
    slow |= {"cameras": {"front_image": "top"}, "resize": [16, 32]}
    above = {"name": "above", "position": [0.2, 0, 0.6], "look_at": [0.2, 0, 0]}
    placed = {"families": ["demos"], "render": {"cameras": [above], "resolution": [48, 48]}}
    platform.configure(recipes={"slow": slow, "placed": placed})
    platform.update(ASSETS)
    return platform


@pytest.fixture
def demo(home):
    """Also writes the task, with the line where this demo has it."""
    with h5py.File(home.source / "demos.hdf5") as file:
        demo = {name: file[f"data/demo_0/{name}"][:] for name in ("actions", "obs/robot0_joint_pos", "obs/front_image")}
        line = file["data/demo_0/states"][0, 3]
    shutil.copy(EXAMPLES / "push.xml", "push.xml")
    Path("push.py").write_text((EXAMPLES / "push.py").read_text().replace("self.random.uniform(0.12, 0.38)", str(line)))
    return demo


def test_a_demos_actions_solve_the_scene_and_the_policy_sees_its_rows(home, demo):
    result, seen = play_back(demo["actions"], home.dataset("demos"), **TASK)
    assert (result["successes"], result["dataset"]["name"]) == (1, "demos")
    assert ["recorded elsewhere" in warning for warning in result["warnings"]] == [True]
    states = [observation["state"] for observation in seen]
    assert np.allclose(states, demo["obs/robot0_joint_pos"][: len(seen)], atol=1e-6)
    errors = np.abs(demo["obs/front_image"].astype(int) - seen[4]["images"]["front_image"]).mean(axis=(1, 2, 3))
    assert errors.argmin() == 4 and errors[4] < 1


def test_a_recipes_rate_names_and_sizes_hold(home, demo):
    result, seen = play_back(demo["actions"][:1], home.dataset("slow"), **TASK)
    assert result["conditions"]["action_hz"] == 5
    assert seen[0]["images"]["top"].shape == (16, 32, 3)
    assert "the shape of 16 × 32 before any resize" in result["warnings"][0]
    result, seen = play_back(demo["actions"][:1], home.dataset("slow"), resolution=[48, 48], **TASK)
    assert "the shape of 48 × 48" in result["warnings"][0]
    squeezed = demo["obs/front_image"][0].reshape(16, 3, 48, 3).mean(axis=(1, 2))
    assert np.abs(seen[0]["images"]["top"].mean(axis=1) - squeezed).max() < 2


def test_a_camera_that_the_recipe_placed_is_added_to_the_scene(home, demo):
    result, seen = play_back(demo["actions"][:5], home.dataset("placed"), **TASK)
    assert [camera["position"] for camera in result["conditions"]["new_cameras"]] == [[0.2, 0, 0.6]]
    (episode,) = episodes(home.dataset("placed"))
    errors = np.abs(np.array(episode["frames"]["above"], int) - seen[4]["images"]["above"]).mean(axis=(1, 2, 3))
    assert errors.argmin() == 4 and errors[4] < 3


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("push.xml", '"front"', '"side"', "has the camera `front_image`, but the scene has only: side"),
        ("push.py", "action_hz = 10", "action_hz = 25", "has 10 rows a second, and the controller acts 25 times"),
        ("push.py", "max_steps = 40", "joints = ['slide', 'box']", "number of state values 1, .* have 2"),
    ],
)
def test_a_task_that_does_not_fit_is_refused(home, demo, file, old, new, cause):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    with pytest.raises(SimAssetsError, match=cause):
        play_back(demo["actions"], home.dataset("demos"), **TASK)


def test_the_task_must_be_named(home, demo):
    with pytest.raises(SimAssetsError, match="Give that as --scene and --controller"):
        play_back(demo["actions"], home.dataset("demos"))


def test_the_examples_script_solves_its_task():
    task = {name: str(EXAMPLES / file) for name, file in TASK.items()}
    assert [attempt.success for attempt in collect("out", attempts=2, resolution=[48, 48], **task)] == [True, True]

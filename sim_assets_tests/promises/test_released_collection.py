"""Today's workcell moves as the release's did, and what the release recorded renders as it did."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import SimAssetsError, collect, render
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.simulation.backends.mujoco.worker.tasks import FAMILIES
from sim_assets_tests.promises.test_released_home import RELEASED, answer
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE
from sim_assets_tests.simulation.test_own_robots import REACH, TWO_ARMS

pytestmark = pytest.mark.slow

SMALL = "resolution: [32, 32]\nshadow_size: 128\nantialiasing_samples: 0\ncamera_keys: [image_right]\n"


def numbers(episode):
    with h5py.File(episode / "trajectory.hdf5") as file:
        groups = ("time", "robot", "objects", "commands", "safety")
        return {f"{group}/{name}": file[group][name][()] for group in groups for name in file[group]}


def collect_with_release(family, attempts, output="released"):
    Path("small.yaml").write_text(SMALL)
    options = ("--family", family, "--attempts", attempts, "--seed", 7, "--source-profile", "small.yaml")
    return answer(RELEASED, "collect", output, *options)["episodes"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_seed_gives_the_states_and_actions_that_it_gave(family):
    released = collect_with_release(family, 3)
    today = collect("today", family=family, attempts=3, seed=7, profile="small.yaml")
    for before, after in zip(released, today, strict=True):
        assert (before["success"], before["reason"]) == (after.success, after.reason)
        np.testing.assert_equal(numbers(after.path), numbers(Path(before["path"])))
    assert len(numbers(today[0].path)["robot/q"]) > 50


def test_a_released_episode_renders_to_the_same_files():
    (episode,) = collect_with_release("tray_shift", 1)
    answer(RELEASED, "render", episode["path"], "before", "--observations", 0, 60, "--source-profile", "preview")
    render(episode["path"], "after", observations=[0, 60], profile="preview")
    before, after = (
        {path.relative_to(root): path.read_bytes() for path in Path(root).glob("*/*/*")} for root in ("before", "after")
    )
    assert len(before) == 40 and before == after


def test_a_family_that_the_release_began_stays_in_its_workcell():
    released = collect_with_release("cube_transport", 2)
    Path("released/cube_transport/task_0000/attempt_000001_g0").rename("as_released")
    today = collect("released", tasks=2, attempts=2, seed=7, profile="small.yaml")
    assert [result.resumed for result in today] == [True, False, False, False]
    ours, theirs = Recording(Path(released[1]["path"])), Recording(Path("as_released"))
    assert list(ours.jpegs("image_right", range(50))) == list(theirs.jpegs("image_right", range(50)))
    assert "glass" not in (today[3].path / "task_scene.xml").read_text()


def test_a_released_collection_of_ones_own_goes_on_unless_it_had_two_arms():
    Path("front.yaml").write_text(SMALL.replace("image_right", "front"))
    own = {"scene": "own.xml", "controller": "own.py", "profile": "front.yaml", "attempts": 2}
    flags = ("--scene", "own.xml", "--controller", "own.py", "--source-profile", "front.yaml", "--attempts", 1)
    Path("own.xml").write_text(SCENE.replace(' model="pusher"', ""))
    Path("own.py").write_text(CONTROLLER)
    answer(RELEASED, "collect", "unnamed", *flags)
    results = collect("unnamed", **own)
    assert [result.resumed for result in results] == [True, False]
    assert {Recording(result.path).document["configuration"]["robot"] for result in results} == {"MuJoCo Model"}

    Path("own.xml").write_text(TWO_ARMS)
    Path("own.py").write_text(CONTROLLER + REACH)
    answer(RELEASED, "collect", "arms", *flags)
    with pytest.raises(SimAssetsError, match="only the first arm"):
        collect("arms", **own)

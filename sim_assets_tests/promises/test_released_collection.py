"""Today's workcell moves as the release's did, and what the release recorded renders as it did."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import collect, render
from sim_assets.simulation.backends.mujoco.worker.tasks import FAMILIES
from sim_assets_tests.promises.test_released_home import RELEASED, answer

pytestmark = pytest.mark.slow

SMALL = "resolution: [32, 32]\nshadow_size: 128\nantialiasing_samples: 0\ncamera_keys: [image_right]\n"


def numbers(episode):
    with h5py.File(episode / "trajectory.hdf5") as file:
        groups = ("time", "robot", "objects", "commands", "safety")
        return {f"{group}/{name}": file[group][name][()] for group in groups for name in file[group]}


def collect_with_release(family, attempts):
    Path("small.yaml").write_text(SMALL)
    options = ("--family", family, "--attempts", attempts, "--seed", 7, "--source-profile", "small.yaml")
    return answer(RELEASED, "collect", "released", *options)["episodes"]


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

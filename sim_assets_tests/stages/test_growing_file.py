"""A file that gains a demo has only that one read, and any other change to it is still noticed."""

import h5py
import numpy as np
import pytest

from sim_assets.episodes import formats
from sim_assets_tests.factories import replace_dataset
from sim_assets_tests.recordings import write_robosuite

READING = ["source_episodes"]


@pytest.fixture
def path(platform):
    path = write_robosuite(platform.source / "lift.hdf5", "robomimic", {0: 1, 1: 1, 2: 1}, steps=3)
    with h5py.File(path, "r+") as file:
        frames = file["data/demo_1/obs"].pop("agentview_image")[()]
        file["data/demo_1/obs"].create_dataset("agentview_image", data=frames, compression="gzip")
        file["mask/train"] = np.array(["demo_0", "demo_1"], "S")
    platform.update(READING)
    return path


@pytest.fixture
def read(monkeypatch, path):
    """The names of the demos that are read from now on."""
    names = []
    real = formats.read_episode

    def noting(location, options):
        names.append(location.name)
        return real(location, options)

    monkeypatch.setattr(formats, "read_episode", noting)
    return names


def test_only_the_new_demo_is_read(platform, path, read):
    platform.update()
    with h5py.File(path, "r+") as file:
        file.copy("data/demo_2", "data/demo_3")
        file["data"].attrs["total"] = 12
        del file["mask/train"]
        file["mask/train"] = np.array(["demo_0", "demo_1", "demo_3"], "S")
    read.clear()
    assert platform.update(READING) == {"source_episodes": 1} and read == ["demo_3"]
    assert platform.update()["accepted_exports"] == 1 and not platform.postponed
    assert platform.marks("lift") == [0, 1, 2, 2]


def set_value(name):
    def change(file):
        file[name][1] = file[name][1] + 1

    return change


def set_attribute(node, name, value):
    return lambda file: file[node].attrs.create(name, value)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (set_value("data/demo_0/actions"), ["demo_0"]),
        (set_value("data/demo_0/obs/agentview_image"), ["demo_0"]),
        (set_value("data/demo_1/obs/agentview_image"), ["demo_1"]),
        (set_attribute("data/demo_2", "success", False), ["demo_2"]),
        (set_attribute("data/demo_2", "model_file", "<mujoco/>"), ["demo_2"]),
        (lambda file: file.move("data/demo_2/obs/agentview_image", "data/demo_2/obs/side_image"), ["demo_2"]),
        (lambda file: file.create_dataset("mask/valid", data=np.array(["demo_2"], "S")), ["demo_2"]),
        (set_attribute("data", "macros_image_convention", "opengl"), ["demo_0", "demo_1", "demo_2"]),
        (set_attribute("/", "format_version", 1), ["demo_0", "demo_1", "demo_2"]),
    ],
)
def test_a_change_in_place_has_what_it_concerns_read_again(platform, path, read, change, expected):
    with h5py.File(path, "r+") as file:
        change(file)
    platform.update(READING)
    assert sorted(read) == expected


def test_a_changed_demo_reaches_the_dataset(platform, path):
    platform.update()
    replace_dataset(path, "data/demo_1/rewards", np.zeros_like)
    replace_dataset(path, "data/demo_1/dones", np.zeros_like)
    replace_dataset(path, "data/demo_2/actions", lambda actions: actions + 1)
    assert platform.update()["accepted_exports"] == 1
    assert platform.states() == ["accepted", "rejected", "accepted"]


def test_a_rule_that_changes_with_the_file_is_applied_to_all(platform, path):
    path.touch()
    platform.configure(accept="false")
    platform.update(READING)
    assert platform.states() == ["rejected"] * 3

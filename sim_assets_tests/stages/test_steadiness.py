"""Nothing but a real withdrawal takes an episode out of a dataset or moves its index."""

import os
import shutil

import h5py
import pytest

from sim_assets.api import SimAssetsError
from sim_assets_tests import readback
from sim_assets_tests.factories import record_attempt, write_demos


def two_sources(platform, other, **settings):
    platform.configure(sources=[{"path": str(other)}, {"path": str(platform.source)}], **settings)


def test_an_unmounted_source_behind_a_link(platform, tmp_path):
    record_attempt(tmp_path / "mount/v3", 1)
    record_attempt(platform.source, 2)
    (tmp_path / "mount/current").symlink_to("v3")
    two_sources(platform, tmp_path / "mount/current")
    platform.update()
    (tmp_path / "mount").rename(tmp_path / "away")
    assert platform.update() == {}
    assert platform.marks() == [1, 2]


def test_an_empty_mount_point_inside_a_source_differs_from_an_emptied_task(platform, monkeypatch):
    first, second, _ = (record_attempt(platform.source, mark, task=mark) for mark in (1, 2, 3))
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "ismount", lambda path: str(path).endswith("task_0001"))
        platform.update()
    shutil.rmtree(first)
    shutil.rmtree(second)
    platform.update()
    assert platform.marks() == [1, 3]
    assert "1 episode of v0001 left" in platform.status()["datasets"][0]["warnings"][0]


def test_a_link_inside_a_collection_moves_no_episode(platform):
    episode = record_attempt(platform.source, 1, task=1)
    platform.update()
    (platform.source / "jars/latest").symlink_to("task_0001")
    (platform.source / "best").symlink_to(episode)
    assert platform.update() == {}


def test_new_options_wait_for_a_source_out_of_reach_unless_it_is_excluded(platform, tmp_path):
    record_attempt(platform.source, 1)
    record_attempt(tmp_path / "other", 2)
    two_sources(platform, tmp_path / "other")
    platform.update()
    (tmp_path / "other").rename(tmp_path / "away")
    two_sources(platform, tmp_path / "other", export={"resize": [128, 128]})
    platform.update()
    assert platform.dataset().name == "v0001" and "is outdated" in platform.postponed[-1]
    two_sources(platform, tmp_path / "other", export={"resize": [128, 128]}, exclude=["jars/*/attempt_000002_g0/"])
    platform.update()
    assert (platform.dataset().name, readback.info(platform.dataset())["total_episodes"]) == ("v0002", 1)


@pytest.mark.parametrize(
    "slip", [{"export": {"cameras": ["image_lfet"]}}, {"accept": ".sucess"}, {"export": {"state_field": "qq"}}]
)
def test_a_slip_in_the_settings_deletes_nothing(platform, slip):
    record_attempt(platform.source, 1)
    platform.update()
    platform.configure(**slip)
    with pytest.raises(SimAssetsError, match="Nothing is withdrawn"):
        platform.update()
    platform.configure()
    assert platform.update() == {}
    assert platform.marks() == [1]


def test_settings_that_match_nothing_are_named(platform):
    record_attempt(platform.source, 1)
    datasets = {"validation": {"tasks": ["task_7"]}, "combined": {"all": ["jars", "jras"]}}
    screen = {"cameras": {"wrist": {"black": False}, "wrist_image": {"black": False}}}
    platform.configure(exclude=["traj_000001_g0"], datasets=datasets, screen=screen)
    platform.update()
    assert [text.split("`")[1] for text in platform.status()["warnings"]] == [
        "traj_000001_g0",
        "task_7",
        "jras",
        "wrist",
    ]
    platform.configure()
    assert "all: is no longer in the settings" in platform.status()["warnings"][0]


def test_a_changed_demo_keeps_its_index_and_an_inner_source_its_prompt(platform):
    path = write_demos(platform.source / "stack.hdf5", {1: (4, True), 2: (4, True)}, camera=True)
    platform.configure(sources=[{"path": str(platform.source), "prompt": "Stack."}, {"path": str(path)}])
    platform.update()
    with h5py.File(path, "r+") as file:
        file["data/demo_1/actions"][0, 0] += 0.01
    platform.update()
    assert (platform.dataset("stack").name, platform.marks("stack")) == ("v0002", [1, 2])
    assert readback.episodes(platform.dataset("stack"))[0]["prompts"][0] == "Stack."


def test_a_split_lets_no_duplicate_or_other_contract_into_validation(platform):
    original = record_attempt(platform.source, 1)
    record_attempt(platform.source, 2, task=1)
    record_attempt(platform.source, 3, task=1, fps=10)
    shutil.copytree(original, platform.source / "jars/task_0001/attempt_000009_g0")
    platform.configure(datasets={"validation": {"tasks": ["task_0001"]}})
    platform.update()
    assert (platform.marks(), platform.marks("jars.validation")) == ([1], [2])
    assert platform.failed_checks() == {"all_included"}

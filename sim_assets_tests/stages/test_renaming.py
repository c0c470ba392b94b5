"""What was excluded or held out for validation stays so when its folder is renamed."""

import shutil

import pytest

from sim_assets.api import SimAssetsError
from sim_assets_tests.factories import record_attempt, write_demos


def record(platform, mark, task):
    return record_attempt(platform.source, mark, task=task, cameras=["front"])


def rename(platform, old, new):
    (platform.source / old).rename(platform.source / new)


@pytest.mark.parametrize("new_name", ["task_0000", "task_0009"], ids=["read first", "read last"])
@pytest.mark.parametrize("entry", ["jars/task_0002", "jars/task_0002/attempt_000002_g0"])
def test_an_excluded_episode_stays_out_until_its_entry_goes(platform, entry, new_name):
    record(platform, 1, 1)
    record(platform, 2, 2)
    platform.configure(exclude=[entry])
    platform.update()
    (platform.home.root / "decisions.json").unlink()  # as in a home of the first release
    rename(platform, "jars/task_0002", f"jars/{new_name}")
    platform.update()
    assert (platform.marks(), platform.update()) == ([1], {})
    assert f"still holds for 1 renamed episode, such as jars/{new_name}" in platform.status()["warnings"][0]

    rename(platform, f"jars/{new_name}", "jars/task_0005")
    rename(platform, "jars", "pots")
    platform.update()
    assert platform.marks("pots") == [1] and "renamed" in platform.reasons()[-1]
    platform.configure()
    platform.update()
    assert platform.marks("pots") == [1, 2]


def test_an_excluded_demo_stays_out_when_its_file_is_renamed(platform):
    write_demos(platform.source / "stack.hdf5", {1: (4, True), 2: (4, True)})
    platform.configure(exclude=["stack/*/demo_2"])
    platform.update()
    rename(platform, "stack.hdf5", "tower.hdf5")
    platform.update()
    assert platform.marks("tower") == [1]


def test_excluding_one_of_two_copies_leaves_the_other(platform, tmp_path):
    shutil.copytree(record(platform, 1, 1).parent, platform.source / "jars/task_0000")
    platform.configure(exclude=["jars/task_0000"])
    platform.update()
    assert platform.states() == ["rejected", "accepted"]
    platform.source = platform.source.rename(tmp_path / "moved")
    platform.configure(exclude=["jars/task_0000"])
    platform.update()
    shutil.rmtree(platform.source / "jars/task_0000")
    platform.update()
    assert (platform.states(), platform.marks()) == (["accepted"], [1])


def test_a_task_that_is_held_out_stays_so_with_its_new_episodes(platform):
    record(platform, 1, 1)
    record(platform, 2, 2)
    platform.update()
    rename(platform, "jars/task_0002", "jars/task_0000")  # in the same go as the setting that names it
    platform.configure(datasets={"validation": {"tasks": ["task_0002"]}})
    record(platform, 3, 0)
    platform.update()
    assert (platform.marks(), platform.marks("jars.validation")) == ([1], [2, 3])
    rename(platform, "jars", "pots")
    platform.update()
    assert (platform.marks("pots"), platform.marks("pots.validation")) == ([1], [2, 3])
    platform.configure()
    platform.update()
    assert sorted(platform.marks("pots")) == [1, 2, 3]


def test_a_share_of_tasks_stays_held_out(platform):
    for mark in range(8):
        record(platform, mark, mark)
    platform.configure(datasets={"validation": {"by": "task", "fraction": 0.5}})
    platform.update()
    held_out = platform.marks("jars.validation")
    assert 2 < len(held_out) < 8
    for mark in held_out:
        rename(platform, f"jars/task_{mark:04d}", f"jars/task_1{mark:03d}")
    platform.update()
    assert platform.marks("jars.validation") == held_out


def test_a_damaged_memory_stops_the_run(platform):
    record(platform, 1, 1)
    platform.configure(exclude=["jars/task_0001"])
    platform.update()
    (platform.home.root / "decisions.json").write_text('{"format_')
    rename(platform, "jars/task_0001", "jars/task_0002")
    with pytest.raises(SimAssetsError, match=r"decisions\.json: is damaged"):
        platform.update()
    assert not platform.videos()


@pytest.mark.parametrize(
    "settings", [{"exclude": ["jars/task_0002"]}, {"datasets": {"validation": {"tasks": ["task_0002"]}}}]
)
def test_a_name_that_is_used_again_lets_nothing_into_training(platform, settings):
    record(platform, 1, 1)
    record(platform, 2, 2)
    platform.configure(**settings)
    platform.update()
    rename(platform, "jars/task_0002", "jars/task_0003")
    record_attempt(platform.source, 2, task=2, mark=9, cameras=["front"])
    platform.update()
    assert platform.marks() == [1]


def test_a_held_out_task_that_is_copied_and_then_deleted(platform):
    record(platform, 1, 1)
    original = record(platform, 2, 2).parent
    platform.configure(datasets={"validation": {"tasks": ["task_0002"]}})
    platform.update()
    shutil.copytree(original, platform.source / "jars/task_0003")
    platform.update()
    shutil.rmtree(original)
    platform.update()
    assert (platform.marks(), platform.marks("jars.validation")) == ([1], [2])

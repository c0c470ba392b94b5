"""Files of one name in different folders, and copies with other pictures."""

import json
import shutil
from pathlib import Path

import h5py
import pytest

from sim_assets.api import export, to_lerobot
from sim_assets.datasets.comparing import compare_versions
from sim_assets.datasets.lineage import read_entries
from sim_assets_tests.factories import record_attempt, replace_dataset, write_demos
from sim_assets_tests.recordings import write_robolab


def write(path, mark, *, camera=False, env="Lift"):
    """A file whose `demo_0` has that mark."""
    write_demos(path, {mark: (3, True)}, env=env, camera=camera)
    if mark:
        with h5py.File(path, "r+") as file:
            file["data"].move(f"demo_{mark}", "demo_0")


def names(platform):
    """The name of each accepted episode, by its file."""
    platform.update()
    return {
        str(Path(episode["source"]).relative_to(platform.source.parent)): "{family}/{task}/{name}".format(**episode)
        for episode in platform.status()["episodes"]
        if episode["state"] == "accepted"
    }


def test_each_gets_a_family_named_after_its_folders(cli):
    write("in/lift/ph/image.hdf5", 1)
    write("in/lift/mh/image.hdf5", 2)
    write("in/can/ph/image.hdf5", 3, env="Can")
    expected = ["can_ph_image/Can", "lift_mh_image/Lift", "lift_ph_image/Lift"]
    result = cli("run", "in", "--home", "home", "--json")
    assert sorted("{family}/{task}".format(**episode) for episode in result.json["episodes"]) == expected
    assert [dataset["episodes"] for dataset in result.json["datasets"]] == [1, 1, 1]
    results = export("in", "out", accepted_datagen=True)
    assert [result.path for result in results] == [Path("out", task, "traj_demo_0").resolve() for task in expected]


def test_no_name_changes_as_files_come_and_go(platform):
    write(platform.source / "lift/ph/image.hdf5", 1)
    expected = {"in/lift/ph/image.hdf5": "image/Lift/demo_0"}
    assert names(platform) == expected
    write(platform.source / "lift/mh/image.hdf5", 2)
    expected["in/lift/mh/image.hdf5"] = "mh_image/Lift/demo_0"
    assert names(platform) == expected

    write(platform.source.with_name("more") / "mh/image.hdf5", 3)
    platform.configure(sources=[{"path": str(platform.source.with_name(name))} for name in ("more", "in")])
    expected["more/mh/image.hdf5"] = "more_mh_image/Lift/demo_0"
    assert names(platform) == expected

    shutil.rmtree(platform.home.root / "manifests")
    assert names(platform) == expected
    shutil.rmtree(platform.source / "lift/ph")
    del expected["in/lift/ph/image.hdf5"]
    assert names(platform) == expected


def test_names_stay_when_the_source_moves(platform):
    write(platform.source / "ph/image.hdf5", 1)
    write(platform.source / "run/Lift/run_1.hdf5", 2)
    platform.configure(sources=[{"path": str(platform.source)}, {"path": str(platform.source / "run"), "family": "x"}])
    platform.update()
    write(platform.source / "mh/image.hdf5", 3)
    write(platform.source / "run/Lift/run_0.hdf5", 4)
    before = names(platform)
    assert before["in/run/Lift/run_0.hdf5"] == "x/Lift/run_0_demo_0"
    platform.source = platform.source.rename(platform.source.with_name("moved"))
    platform.configure(sources=[{"path": str(platform.source)}, {"path": str(platform.source / "run"), "family": "x"}])
    assert names(platform) == {path.replace("in/", "moved/"): name for path, name in before.items()}


def test_a_file_that_is_out_of_reach_keeps_its_name_from_another(platform):
    write(platform.source / "image.hdf5", 1)
    platform.update()
    platform.source.rename(platform.source.with_name("unmounted"))
    write(platform.source.with_name("more") / "image.hdf5", 2)
    platform.configure(sources=[{"path": str(platform.source.with_name(name))} for name in ("in", "more")])
    assert names(platform) == {"in/image.hdf5": "image/Lift/demo_0", "more/image.hdf5": "more_image/Lift/demo_0"}


def test_one_exclusion_drops_one_episode_of_a_shared_task(platform):
    write(platform.source / "mh/image.hdf5", 1)
    write(platform.source / "ph/image.hdf5", 2)
    write(platform.source / "ph/other.hdf5", 3)
    write_demos(platform.source / "ph/other.hdf5", {4: (3, True)}, env="Lift")
    sources = [{"path": str(platform.source), "family": "lift"}]
    platform.configure(sources=sources, exclude=["lift/Lift/demo_0"])
    platform.update()
    write_demos(platform.source / "ph/image.hdf5", {5: (3, True)}, env="Lift")
    platform.update()
    assert {episode["name"]: episode["state"] for episode in platform.status()["episodes"]} == {
        "demo_0": "rejected",
        **dict.fromkeys(["ph_demo_0", "ph_demo_5", "other_demo_0", "other_demo_4"], "accepted"),
    }
    assert sorted(platform.marks("lift")) == [2, 3, 4, 5]


def test_two_collections_share_a_family_but_no_episode_name(platform):
    record_attempt(platform.source / "site_a", 0, mark=1, steps=3)
    record_attempt(platform.source / "site_b", 0, mark=2, steps=3)
    assert sorted(names(platform).values()) == [
        "jars/task_0000/attempt_000000_g0",
        "jars/task_0000/site_b_attempt_000000_g0",
    ]


def test_a_robolab_run_is_one_family_whatever_it_is_called():
    for mark, run in enumerate(["in/a/data", "in/b/data"]):
        folder = write_robolab(run, {mark: (3, True)}, file="data.hdf5", suffix="_{}")
        shutil.copytree(folder, folder.with_name("data"))
    results = export("in", "out", accepted_datagen=True)
    assert [result.path.parts[-3] for result in results] == ["a_data", "a_data", "b_data", "b_data"]


def exported(source):
    results = export(source, "out", accepted_datagen=True)
    return [(result.outcome, str(result.path.relative_to(Path.cwd() / "out"))) for result in results]


def test_exports_keep_their_folders_however_the_files_are_named_to_it():
    write("in/ph/image.hdf5", 1)
    assert exported("in") == [("exported", "image/Lift/traj_demo_0")]
    write("in/mh/image.hdf5", 2)
    write("in/mh/image_failed.hdf5", 3)
    assert exported("in/mh/image.hdf5") == [("exported", "mh_image/Lift/traj_demo_0")]
    assert exported("in/mh/image_failed.hdf5") == [("exported", "mh_image/Lift/traj_image_failed_demo_0")]
    folders = ["mh_image/Lift/traj_demo_0", "mh_image/Lift/traj_image_failed_demo_0", "image/Lift/traj_demo_0"]
    assert exported("in") == [("kept", folder) for folder in folders]
    shutil.copytree("in", "copy")
    assert exported("copy") == [("kept", folder) for folder in folders]


def restyle(path):
    replace_dataset(path, "data/demo_0/obs/images/table_cam", lambda frames: frames // 2 + 100)


def members(platform):
    return [Path(entry.source).stem for entry in read_entries(platform.dataset("both"))]


def test_a_copy_with_other_pictures_is_an_episode_of_its_own(platform):
    platform.configure(datasets={"combined": {"both": ["original", "other", "restyled", "copy"]}})
    write(platform.source / "restyled.hdf5", 1, camera=True)
    restyle(platform.source / "restyled.hdf5")
    write(platform.source / "other.hdf5", 2, camera=True)
    platform.update()
    first = platform.dataset("both")
    write(platform.source / "original.hdf5", 1, camera=True)
    platform.update()
    assert members(platform) == ["other", "restyled", "original"] and not platform.failed_checks()
    difference = compare_versions(first, platform.dataset("both"))
    assert [episode["family"] for episode in difference["added"]] == ["original"]
    assert not difference["changed"] and not difference["renumbered"]

    shutil.copy(platform.source / "original.hdf5", platform.source / "copy.hdf5")
    platform.update()
    assert members(platform) == ["other", "restyled", "original"]
    assert "duplicate" in json.dumps(platform.status()["failed_checks"])

    (platform.source / "copy.hdf5").unlink()
    (platform.source / "restyled.hdf5").unlink()
    platform.update()
    assert members(platform) == ["other", "original"] and not platform.failed_checks()


@pytest.mark.parametrize(("is_restyled", "outcome"), [(True, "exported"), (False, "invalid")])
def test_export_tells_a_restyled_copy_from_a_duplicate(is_restyled, outcome):
    write("in/lift.hdf5", 1, camera=True)
    shutil.copy("in/lift.hdf5", "in/lift.h5")
    if is_restyled:
        restyle("in/lift.hdf5")
    assert [result.outcome for result in export("in", "out", accepted_datagen=True)] == ["exported", outcome]
    assert to_lerobot("out", "lift", "datasets").datasets[0].episodes == 1 + is_restyled

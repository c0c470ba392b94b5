"""`run --dry-run` against what the run then does to the files, and what `run` says that it withdrew."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sim_assets.home.layout import Home
from sim_assets_tests.factories import record_attempt
from sim_assets_tests.stages.conftest import Platform

HOME = Path("sim-assets-home")


def everything(root="."):
    """Every file, folder and link, with its bytes and both of its times."""
    found = {}
    for path in Path(root).rglob("*"):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[path] = content, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return found


def configure(**settings):
    (HOME / "sim_assets.yaml").write_text(json.dumps({"sources": [{"path": os.path.abspath("in")}]} | settings))


def members():
    """From the datasets' own lineage: what each was made from, by dataset and episode."""
    return {
        (link.name, f"{row['family']}/{row['task']}/{row['name']}"): row["fingerprint"]
        for link in HOME.glob("datasets/[!.]*")
        for row in pq.read_table(link / "meta/sim_assets/lineage.parquet").to_pylist()
    }


def exports():
    return {path.parent: path.read_bytes() for path in HOME.glob("exports/*/*/*/sim_assets.json")}


def foreseen(changes, action, asset):
    return {(one["dataset"], one["subject"]) for one in changes if (one["action"], one["asset"]) == (action, asset)}


@pytest.fixture
def compare(cli):
    def dry_then_real(*arguments):
        """Returns the action and cause of each change to a dataset, by dataset and mark."""
        files = everything()
        dry = cli("run", *arguments, "--dry-run", "--json")
        assert dry.code == 0, dry.err
        assert everything() == files
        changes = dry.json["changes"]

        before, exported = members(), exports()
        real = cli("run", *arguments, "--json").json
        after, now = members(), exports()
        assert foreseen(changes, "make", "lerobot_datasets") == after.keys() - before.keys()
        assert foreseen(changes, "withdraw", "lerobot_datasets") == before.keys() - after.keys()
        differing = {key for key in before.keys() & after.keys() if before[key] != after[key]}
        assert foreseen(changes, "redo", "lerobot_datasets") == differing
        assert len(foreseen(changes, "make", "accepted_exports")) == len(now.keys() - exported.keys())
        assert len(foreseen(changes, "withdraw", "accepted_exports")) == len(exported.keys() - now.keys())
        assert real["withdrawn"] == [change for change in changes if change["action"] == "withdraw"]
        worked_on = Counter(change["asset"] for change in changes if change["action"] != "withdraw")
        for asset in ("source_episodes", "accepted_exports"):
            assert worked_on[asset] == real["redone"].get(asset, 0)
        assert bool(changes) == bool(real["runs"])
        return {
            (change["dataset"], int(change["subject"].split("_")[-2])): f"{change['action']} {change['cause']}"
            for change in changes
            if change["asset"] == "lerobot_datasets"
        }

    return dry_then_real


def record(mark, **options):
    return record_attempt("in", mark, cameras=["front"], **options)


def in_both(mark, change):
    return {("jars", mark): change, ("train", mark): change}


def test_a_dry_run_foresees_each_change_and_touches_nothing(cli, compare):
    folders = {mark: record(mark, steps=4 + mark) for mark in (1, 2, 3, 4)}
    assert compare("in") == {("jars", mark): "make new" for mark in folders}

    train = {"families": ["jars"]}
    configure(recipes={"train": train})
    record(5, steps=9)
    assert compare() == {("jars", 5): "make new"} | {("train", mark): "make new" for mark in range(1, 6)}
    assert compare() == {}

    shutil.rmtree(folders[1])
    record(1, steps=5, prompt="Turn the lid.")
    shutil.rmtree(folders[2])
    cli("edit", "jars/task_0000/attempt_000003_g0", "--instruction", "Open it.")
    configure(recipes={"train": train}, exclude=["jars/task_0000/attempt_000004_g0"])
    assert compare() == (
        in_both(1, "redo recording")
        | in_both(2, "withdraw deleted")
        | in_both(3, "redo edit")
        | in_both(4, "withdraw excluded")
    )

    train |= {"resize": [32, 32], "where": ".episode.length < 9"}
    configure(recipes={"train": train})
    assert compare() == in_both(4, "make excluded") | {
        ("train", 1): "redo recipe",
        ("train", 3): "redo recipe",
        ("train", 5): "withdraw recipe",
    }

    configure(recipes={"train": train}, accept=".episode.length > 5")
    assert compare() == in_both(1, "withdraw rule")

    cli("edit", "jars/task_0000/attempt_000003_g0", "--exclude")
    said = cli("run", "--dry-run").out
    assert "Would withdraw: source_episodes 1, accepted_exports 1, lerobot_datasets/jars 1, " in said
    said = cli("run").out
    assert "Withdrawn: source_episodes 1, " in said and "  jars/task_0000/attempt_000003_g0: " in said
    assert "Withdrew jars/task_0000/attempt_000003_g0 from the dataset train." in log()


def log():
    return (HOME / "logs/sim_assets.log").read_text()


@pytest.fixture
def foresee(cli):
    """For the rarer changes. The stages are called directly, which costs a fraction of a run."""
    platform = Platform(Path.cwd())
    platform.home.root.rename(HOME)
    platform.home = Home.locate()

    def dry_then_update():
        files = everything()
        dry = cli("run", "--dry-run", "--json")
        assert everything() == files
        if dry.code == 0:
            platform.update()
        return dry

    return dry_then_update


def outline(dry, asset="lerobot_datasets"):
    changes = [change for change in dry.json["changes"] if change["asset"] == asset]
    return sorted((change["dataset"], change["action"], change["cause"]) for change in changes)


def test_splits_renames_and_copies_are_foreseen(foresee):
    record(1, task=1)
    record(2, task=2)
    foresee()
    recipes = {"train": {"families": ["jars"], "publish": os.path.abspath("out")}}
    configure(recipes=recipes, datasets={"validation": {"tasks": ["jars/task_0002"]}})
    assert outline(foresee()) == [
        ("jars", "withdraw", "setting"),
        ("jars.validation", "make", "new"),
        ("train", "make", "new"),
        ("train.validation", "make", "new"),
    ]
    assert sorted(name for name, _ in members()) == ["jars", "jars.validation", "train", "train.validation"]

    os.rename("in/jars/task_0001", "in/jars/task_0007")
    renamed = foresee()
    assert outline(renamed) == [("jars", "redo", "moved"), ("train", "redo", "moved")]
    assert outline(renamed, "published_datasets") == [("train", "redo", "upstream")]
    assert [len(list(Path("out", name).glob("v*"))) for name in ("train", "train.validation")] == [2, 1]

    before = members()
    shutil.copytree("in/jars/task_0007/attempt_000001_g0", "in/jars/task_0007/attempt_000009_g0")
    copied = foresee()
    assert [(one["dataset"], one["state"]) for one in copied.json["left_out"]] == [
        ("jars", "invalid"),
        ("train", "invalid"),
    ]
    assert outline(copied) == [] and members() == before


def test_a_dry_run_refuses_what_the_run_would(foresee, cli):
    record(1)
    foresee()
    configure(export={"cameras": ["frnot"]})
    dry = foresee()
    assert dry.code == 2 and "has no camera `frnot`" in dry.json["refused"][0] and dry.json["changes"] == []
    assert dry.json["refused"][0] in dry.err and dry.json["refused"][0] in cli("run").err
    assert "accepted_exports jars/task_0000: Failed: " in log()


def test_a_damaged_member_is_not_said_to_be_left_out(foresee):
    member = record(1)
    foresee()
    for folder in (member, record(2)):
        os.truncate(folder / "trajectory.hdf5", 100)
    dry = foresee().json
    assert [subject for _, subject in members()] == ["jars/task_0000/attempt_000001_g0"]
    assert {one["subject"] for one in dry["left_out"]} == {"jars/task_0000/attempt_000002_g0"}
    assert any("attempt_000001_g0: is invalid, and stays" in warning for warning in dry["warnings"])


def test_a_run_that_refuses_one_recipe_shows_what_it_built(cli):
    record(1)
    HOME.mkdir()
    configure(recipes={"train": {"families": ["jars"], "cameras": ["frnot"]}})
    ran = cli("run")
    assert ran.code == 2 and "takes no episode" in ran.err
    assert str((HOME / "datasets/jars").resolve()) in ran.out

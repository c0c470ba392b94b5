import json
import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from sim_assets.api import SimAssetsError, trace, validate
from sim_assets.datasets import lineage, selection, writer
from sim_assets.datasets.versions import Versions
from sim_assets_tests import readback
from sim_assets_tests.factories import CAMERAS, edit_json, tree

ONE_CAMERA = {"cameras": CAMERAS[:1]}


@pytest.mark.parametrize("format", ["v3.0", "v2.1"])
def test_an_append_moves_no_index_and_reads_only_the_new_export(shop, monkeypatch, format):
    shop.add(5, prompt="B")
    shop.add(7, prompt="C")
    first = shop.build(format=format)
    before = tree(first)
    newcomer, read, original = shop.add(2, prompt="A"), [], selection.read_contents
    monkeypatch.setattr(
        selection, "read_contents", lambda found, sound: read.append(found.folder) or original(found, sound)
    )
    second = shop.build(format=format)
    assert read == [newcomer]
    assert readback.marks(second) == readback.marks(shop.link) == [5, 7, 2]
    assert [each["prompts"][0] for each in readback.episodes(second)] == ["B", "C", "A"]
    assert tree(first) == before
    assert validate(second).findings == []
    assert shop.build(format=format) == second


def test_withdrawing_and_changing_make_new_versions_that_can_be_compared(shop, cli):
    folders = [shop.add(mark, prompt=f"Task {mark}") for mark in (1, 2, 3)]
    first = shop.build()
    shutil.rmtree(folders[0])
    edit_json(folders[2] / "meta.json", prompt="Corrected.")
    shop.add(4)
    second = shop.build()
    assert (readback.marks(first), readback.marks(second)) == ([1, 2, 3], [2, 3, 4])
    assert [each["prompts"][0] for each in readback.episodes(second)] == ["Task 2", "Corrected.", "Lift the cube."]
    assert validate(first).passed and validate(second).passed

    difference = cli("versions", "diff", shop.link, "v0001", "2", "--json").json
    named = {
        kind: [each["name"][-4] for each in difference[kind]] for kind in ("added", "removed", "changed", "renumbered")
    }
    assert named == {"added": ["4"], "removed": ["1"], "changed": ["3"], "renumbered": ["2", "3"]}
    assert "1 added, 1 removed, 1 changed, 2 renumbered" in cli("versions", "diff", first, 1, 2).out
    assert [(each["version"], each["current"]) for each in cli("versions", "list", shop.link, "--json").json] == [
        ("v0001", False),
        ("v0002", True),
    ]
    assert cli("versions", "pin", shop.link, 9).code == 2


def test_retention_spares_the_pinned_the_newest_and_the_recent(shop, cli):
    for mark in range(1, 6):
        shop.add(mark, **ONE_CAMERA)
        shop.build(keep_versions=1)
    versions = Versions(shop.link)
    assert len(versions.all()) == 5
    assert cli("versions", "pin", shop.link, 1).code == 0
    ages = {"v0001": 30, "v0002": 30, "v0003": 6, "v0004": 8}
    retired = {name: (datetime.now(UTC) - timedelta(days=days)).isoformat() for name, days in ages.items()}
    edit_json(versions.folder / "history.json", retired=retired)
    shop.build(keep_versions=2)
    assert [path.name for path in versions.all()] == ["v0001", "v0003", "v0004", "v0005"]
    assert cli("versions", "unpin", shop.link, 1).code == 0
    shop.build(keep_versions=1)
    assert [path.name for path in versions.all()] == ["v0003", "v0005"]
    assert readback.marks(versions.all()[0]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("owner", "step"), [(writer, "write_tables"), (lineage, "write_record"), (Versions, "make_current")]
)
def test_a_crash_leaves_the_old_version_current_and_the_next_run_finishes(shop, monkeypatch, owner, step):
    shop.add(1)
    first = shop.build()
    shop.add(2)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(owner, step, None)
        shop.build()
    assert shop.link.resolve() == first
    assert all(validate(path).passed for path in Versions(shop.link).all())
    assert shop.build().name == "v0002"
    assert readback.marks(shop.link) == [1, 2]


def test_a_version_that_was_edited_in_place_is_not_built_upon(shop):
    shop.add(1)
    rows = shop.build() / "data/chunk-000/file-000.parquet"
    rows.write_bytes(bytes(rows.stat().st_size))
    (cached,) = (Versions(shop.link).folder / "cache").iterdir()
    cached.write_bytes(cached.read_bytes()[:-9])
    shop.add(2)
    assert readback.marks(shop.build()) == [1, 2]


def test_a_folder_of_the_user_is_never_replaced(shop):
    shop.add(1)
    shop.link.mkdir(parents=True)
    (shop.link / "mine.txt").write_text("keep")
    with pytest.raises(SimAssetsError, match="left alone"):
        shop.build()
    assert (shop.link / "mine.txt").read_text() == "keep"


def test_trace_works_on_a_copy(shop, cli, tmp_path):
    shop.add(1)
    shop.add(2, task=3)
    shutil.copytree(shop.build(), tmp_path / "copy")
    shutil.rmtree(shop.link.parent)
    source = tmp_path / "in/jars/task_0003/attempt_000002_g0"
    traced = cli("trace", "copy", 1, "--json").json
    assert (traced["source"], traced["name"], traced["task"]) == (str(source), source.name, "task_0003")
    assert traced["episode_id"] == json.loads((source / "episode.json").read_text())["episode_id"]
    assert traced["options"]["state_field"] == "policy_state" and traced["fingerprint"] and traced["code_version"]
    assert str(source) in cli("trace", "copy", 1).out
    assert "Choose from 0 to 1" in cli("trace", "copy", 2).err
    assert cli("trace", "in", 0).code == 2


def test_one_dataset_over_several_families(shop, cli):
    shop.add(1)
    shop.add(2, family="lids")
    assert (
        cli("to-lerobot", "--dataset", "exports", "--family", "jars", "lids", "--name", "all", "--out-root", "out").code
        == 0
    )
    assert readback.marks("out/all") == [1, 2]
    assert trace("out/all", 1)["family"] == "lids"


@pytest.mark.parametrize("by", ["episode", "task"])
def test_the_validation_split_is_stable_as_episodes_arrive(shop, by):
    def sides(marks):
        for mark in marks:
            shop.add(mark, task=mark % 5, manifest={"episode_id": f"id{mark}"}, steps=2, **ONE_CAMERA)
        return [readback.marks(each.path) for each in shop.convert(validation_fraction=0.5, validation_by=by).datasets]

    train, validation = sides(range(10, 18))
    more_train, more_validation = sides(range(8))
    assert more_train[: len(train)] == train and more_validation[: len(validation)] == validation
    assert sorted(more_train + more_validation) == [*range(8), *range(10, 18)]
    assert bool({mark % 5 for mark in more_train} & {mark % 5 for mark in more_validation}) == (by == "episode")
    shop.convert(validation_fraction=0)
    assert len(readback.marks(shop.link)) == 16
    assert not shop.link.with_name("jars.validation").exists()


def test_statistics_after_an_append_equal_those_of_a_fresh_build(shop):
    for mark in (1, 2, 3):
        shop.add(mark, steps=3 + mark, **ONE_CAMERA)
        appended = shop.build(format="v2.1")
    fresh = shop.build(format="v2.1", name="fresh")
    for name in ("episodes_stats.jsonl", "stats.json"):
        assert (appended / "meta" / name).read_text() == (fresh / "meta" / name).read_text()


def test_damage_an_unreadable_task_or_a_forgotten_flag_renumbers_nothing(shop, cli, monkeypatch):
    folders = [shop.add(mark, **ONE_CAMERA) for mark in (2, 3)]
    shop.build()
    shop.add(1, **ONE_CAMERA)
    second, scandir = shop.build(), os.scandir
    (folders[0] / "preview.jpg").rename(shop.root / "preview.jpg")
    assert "would renumber" in cli(*shop.command()).err
    (shop.root / "preview.jpg").rename(folders[0] / "preview.jpg")

    def refusing(path):
        if str(path).endswith("task_0000"):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        assert "task_0000: Permission denied" in cli(*shop.command()).err
    assert shop.link.resolve() == second
    assert "1 episode of v0002 left" in cli(*shop.command("--limit", 2)).out
    assert readback.marks(shop.link) == [2, 3]
    shop.convert(validation_fraction=0.999)
    assert "would join the training dataset" in cli(*shop.command()).err


def test_the_cache_forgets_a_withdrawn_export(shop):
    folders = [shop.add(mark, **ONE_CAMERA) for mark in (1, 2)]
    shop.build()
    shutil.rmtree(folders[0])
    shop.build()
    assert len(list((Versions(shop.link).folder / "cache").iterdir())) == 1

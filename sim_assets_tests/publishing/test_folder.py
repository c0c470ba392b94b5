"""`publish` to a folder."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sim_assets.api import SimAssetsError, publish, trace, validate
from sim_assets.common.sound_files import SoundFiles
from sim_assets_tests import readback
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.datasets.conftest import Workshop
from sim_assets_tests.factories import overwrite, tree
from sim_assets_tests.publishing.conftest import contents, pointer


def a_video(root):
    return min(Path(root).rglob("*.mp4"))


@pytest.mark.parametrize("format", ["v3.0", "v2.1"])
def test_the_copy_stands_alone(shop, cli, tmp_path, format):
    version = shop.build(format=format)
    built = contents(version)
    result = cli("publish", shop.link, "out", "--json")
    copy = Path(result.json["path"])
    assert result.code == 0
    assert copy == tmp_path / "out" / pointer("out")["path"]
    assert result.json["uploaded"] == result.json["files"] == len(built)
    assert result.json["uploaded_bytes"] == sum(map(len, built.values()))
    assert all(not path.is_symlink() and (path.is_dir() or path.stat().st_nlink == 1) for path in copy.rglob("*"))
    shutil.rmtree(shop.link.parent)
    shutil.rmtree(shop.exports)
    assert contents(copy) == built
    assert validate(copy).passed
    assert trace(copy, 1)["source"].endswith("attempt_000002_g0")
    assert contents(publish(copy, "further").path) == built


def test_a_repeat_writes_nothing_and_an_append_only_what_is_new(shop, cli):
    first = shop.build()
    copy = publish(shop.link, "out")
    before = tree("out/jars")
    repeat = cli("publish", shop.link, "out")
    assert "already published" in repeat.out and copy.path in repeat.out
    assert {**tree("out/jars"), Path(".lock"): None} == {**before, Path(".lock"): None}

    shop.add(3)
    second = shop.build()
    appended = publish(shop.link, "out")
    new = [data for data in contents(second).values() if data not in contents(first).values()]
    assert (appended.uploaded, appended.reused) == (len(new), appended.files - len(new))
    assert a_video(appended.path).samefile(a_video(copy.path))
    assert (readback.marks(Path(copy.path)), readback.marks(Path(appended.path))) == ([1, 2], [1, 2, 3])
    assert pointer("out")["version"] == "v0002"

    assert publish(first, "out").uploaded == 0
    assert pointer("out")["version"] == "v0001"


def test_damage_at_the_target_is_mended_and_never_passed_on(shop):
    first = shop.build()
    copy = publish(first, "out")
    overwrite(a_video(copy.path), shift_s=1)
    Path(copy.path, "README.md").unlink()
    shop.add(3)
    second = shop.build()
    assert contents(publish(second, "out").path) == contents(second)
    for manifest in Path("out/jars/manifests").iterdir():
        manifest.write_text('{"files": [')
    assert publish(first, "out").uploaded == 2
    assert contents(copy.path) == contents(first)


@pytest.mark.parametrize("name", ["video", "meta/info.json", "meta/sim_assets/files.parquet"])
def test_a_damaged_version_is_refused(shop, cli, name):
    version = shop.build()
    damaged = a_video(version) if name == "video" else version / name
    overwrite(damaged, shift_s=0)
    result = cli("publish", shop.link, "out")
    assert result.code == 2 and str(damaged) in result.err
    assert not Path("out").exists()


def test_damage_that_no_write_caused_is_refused_too(shop, monkeypatch):
    damaged = a_video(shop.build())
    overwrite(damaged, shift_s=0)
    monkeypatch.setattr(SoundFiles, "_confirm", lambda *arguments: True)
    with pytest.raises(SimAssetsError, match=str(damaged)):
        publish(shop.link, "out")
    assert [path.name for path in Path("out/jars").glob("[!.]*")] == ["sim_assets.json"]


def test_files_that_were_added_to_a_version_are_named(shop):
    version = shop.build()
    (version / "scores.parquet").write_text("theirs")
    copy = publish(version, "out")
    assert "scores.parquet" in copy.warnings[0] and "scores.parquet" not in contents(copy.path)
    Path(copy.path, "notes.txt").write_text("theirs")
    assert "notes.txt" in publish(version, "out").warnings[1]
    assert Path(copy.path, "notes.txt").read_text() == "theirs"


def test_other_peoples_files_are_left_alone(shop, cli):
    version = shop.build()
    for path in ("shared/notes.txt", "shared/current.json", "taken/jars/current.json", "plain/jars", "file"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text("theirs")
    assert cli("publish", version, "shared").code == 0
    assert Path("shared/notes.txt").read_text() == Path("shared/current.json").read_text() == "theirs"

    before = tree(".")
    for target in ("taken", "plain", "file", "file/below", shop.link, version / "data", shop.link.parent):
        result = cli("publish", version, target)
        assert result.code == 2 and ("Choose" in result.err or "is a file" in result.err), target
    assert tree(".") == before


def test_two_homes_with_one_name_publish_at_once(shop, tmp_path):
    other = Workshop(tmp_path / "other")
    other.add(7)
    versions = [shop.build(), other.build()] * 2
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(lambda version: publish(version, "out"), versions))
    assert [contents(copy.path) for copy in copies] == [contents(version) for version in versions]
    assert str(tmp_path / "out" / pointer("out")["path"]) in {copy.path for copy in copies}


KILLED = """
import os, shutil, signal, sys
from sim_assets.api import publish
copy = shutil.copyfile

def copyfile(source, destination):
    copy(source, destination)
    if source.name == "info.json":
        os.truncate(destination, 9)
        os.kill(os.getpid(), signal.SIGKILL)

shutil.copyfile = copyfile
publish(*sys.argv[1:])
"""


def test_a_kill_shows_no_half_version_and_the_next_publish_resumes(shop, monkeypatch):
    first = publish(shop.build(), "out")
    shop.add(3)
    second = shop.build()
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    assert subprocess.run([sys.executable, "-c", KILLED, second, "out"]).returncode == -signal.SIGKILL
    assert [path.name for path in Path("out/jars").glob("v*")] == [Path(first.path).name]
    assert pointer("out")["version"] == "v0001"
    resumed = publish(second, "out")
    assert (resumed.uploaded, resumed.reused) == (1, 0)
    assert contents(resumed.path) == contents(second)
    assert not list(Path("out/jars").glob(".v*"))


def test_a_version_goes_with_its_own_validation_dataset(shop):
    def sides(result):
        return readback.marks(Path(result.path)), readback.marks(Path(result.validation.path))

    for draw in range(3, 7):
        shop.add(draw, steps=2)
    unsplit = shop.build()
    split, held_out = (dataset.path for dataset in shop.convert(validation_fraction=0.5).datasets)
    result = publish(shop.link, "out")
    assert sides(result) == (readback.marks(split), readback.marks(held_out))
    assert Path("out", pointer("out")["validation"]["path"]).samefile(result.validation.path)

    earlier = publish(unsplit, "out")
    assert earlier.validation is None and "No version of the validation dataset" in earlier.warnings[0]
    assert pointer("out")["validation"] is None

    shop.build(validation_fraction=0)
    assert publish(shop.link, "out").validation is None
    assert sides(publish(split, "out")) == sides(result)


def test_a_name_is_looked_up_in_the_home(shop, cli):
    assert cli("run", "in", "--home", "home").code == 0
    Path("jars").mkdir()
    assert cli("publish", "jars", "home/published", "--home", "home", "--json").json["episodes"] == 2
    assert "Its datasets: jars." in cli("publish", "jar", "out", "--home", "home").err
    assert "no sim_assets home" in cli("publish", "cups", "out").err
    assert "no dataset made by sim-assets" in cli("publish", "in", "out").err
    assert "home's own folder `exports`" in cli("publish", "home/datasets/jars", "home/exports/copy").err
    assert "only ever read" in cli("publish", "home/datasets/jars", "in/copy").err

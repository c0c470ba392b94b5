"""The packed layout, and datasets without the tracing columns."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from sim_assets.api import SimAssetsError, trace, validate
from sim_assets.datasets import packing, packs, rows, series
from sim_assets.datasets.builder import build_datasets
from sim_assets.datasets.features import TRACING_COLUMNS
from sim_assets.datasets.grouping import Room, regroup
from sim_assets.datasets.mending import mend_versions
from sim_assets.datasets.options import BuildOptions, Datasets
from sim_assets.datasets.versions import Versions
from sim_assets_tests import readback
from sim_assets_tests.datasets.shaped import encode_again
from sim_assets_tests.factories import CAMERAS, edit_json, overwrite, read_code, state_at, video_frames

ONE_CAMERA = {"cameras": CAMERAS[:1]}


def test_without_the_tracing_columns_an_episode_is_still_traced(shop, cli):
    shop.add(1, **ONE_CAMERA)
    assert TRACING_COLUMNS.keys() <= readback.episodes(shop.build())[0].keys()
    (build,) = build_datasets(shop.link, shop.offer(), BuildOptions(Datasets(), tracing=False))
    assert not TRACING_COLUMNS.keys() & {*readback.episodes(build.path)[0], *readback.info(build.path)["features"]}
    assert validate(build.path).passed
    assert trace(build.path, 0)["name"] == "attempt_000001_g0"
    assert cli("versions", "diff", shop.link, 1, 2, "--json").json["settings"] == ["tracing"]


def test_v21_cannot_be_packed(shop, cli):
    shop.add(1, **ONE_CAMERA)
    result = cli(*shop.command("--format", "v2.1", "--layout", "packed"))
    assert result.code == 2 and "v2.1 has a file for each episode" in result.err
    with pytest.raises(SimAssetsError, match="has a file for each episode"):
        BuildOptions(Datasets(format="v2.1"), layout="packed")


@pytest.fixture
def small_files(monkeypatch):
    """Two episodes of six rows fill a file."""
    monkeypatch.setattr(packs, "MAX_ROWS", 12)


def assert_rows_show_themselves(root, marks):
    for episode, mark in zip(readback.episodes(root), marks, strict=True):
        steps = episode["frame_index"].tolist()
        assert np.allclose(episode["observation.state"], [state_at(mark, step) for step in steps])
        for key, video in episode["videos"].items():
            frames = video_frames(video)[episode["first_frames"][key] :][: len(steps)]
            assert [read_code(frame)[:2] for frame in frames] == [(mark, step) for step in steps]
    assert validate(root).passed


def inodes(root, folder):
    return [path.stat().st_ino for path in sorted((root / folder).rglob("file-*"))]


def test_packed_files_hold_the_rows_and_statistics_of_single_ones(shop):
    for mark, steps in {1: 1, 2: 23, 3: 2, 4: 11}.items():
        shop.add(mark, steps=steps, prompt=f"Task {mark % 2}", cameras=CAMERAS[:2])
    single = shop.build(name="single")
    packed = shop.build(layout="packed")
    assert (len(inodes(packed, "data")), len(inodes(packed, "videos"))) == (1, 2)
    assert_rows_show_themselves(packed, [1, 2, 3, 4])
    assert pq.read_table(packed / "data") == pq.read_table(single / "data")
    assert (packed / "meta/stats.json").read_bytes() == (single / "meta/stats.json").read_bytes()
    assert trace(packed, 2)["name"] == "attempt_000003_g0"
    assert shop.build(layout="packed") == packed


def test_an_append_links_the_full_files_and_a_removal_rewrites_one_video(shop, cli, small_files):
    folders = [shop.add(mark, **ONE_CAMERA) for mark in range(1, 7)]
    first = shop.build(layout="packed")
    shop.add(7, **ONE_CAMERA)
    second = shop.build(layout="packed")
    for folder in ("data", "videos", "meta/episodes"):
        assert inodes(second, folder)[:-1] == inodes(first, folder)

    shutil.rmtree(folders[2])
    third = shop.build(layout="packed")
    assert np.equal(inodes(second, "videos"), inodes(third, "videos")).tolist() == [True, False, True, True]
    shutil.rmtree(folders[3])
    edit_json(folders[0] / "meta.json", prompt="Corrected.")
    fourth = shop.build(layout="packed")
    assert inodes(fourth, "videos") == np.delete(inodes(third, "videos"), 1).tolist()
    assert_rows_show_themselves(third, [1, 2, 4, 5, 6, 7])
    assert_rows_show_themselves(fourth, [1, 2, 5, 6, 7])
    assert [episode["prompts"][0] for episode in readback.episodes(fourth)[:3]] == [
        "Corrected.",
        *["Lift the cube."] * 2,
    ]
    assert "0 added, 2 removed, 1 changed, 3 renumbered" in cli("versions", "diff", shop.link, 2, 4).out


def test_quantiles_are_numpys_when_no_part_of_a_build_holds_all_rows(shop, small_files, monkeypatch):
    monkeypatch.setattr(series, "BLOCK", 16)
    monkeypatch.setattr(series, "_PIVOT_STEP", 4)
    monkeypatch.setattr(rows, "_BATCH_EPISODES", 2)
    for plan in ({90: 17, 1: 30, 40: 1}, {7: 11, 60: 5}):
        for mark, steps in plan.items():
            shop.add(mark, steps=steps, **ONE_CAMERA)
        root = shop.build(layout="packed")
    stated = json.loads((root / "meta/stats.json").read_text())
    table = pq.read_table(root / "data")
    for feature in table.column_names:
        values = np.array(table[feature].to_pylist(), np.float64).reshape(64, -1)
        found = [stated[feature][name] for name in ("q01", "q10", "q50", "q90", "q99")]
        assert np.allclose(found, np.quantile(values, [0.01, 0.1, 0.5, 0.9, 0.99], axis=0), rtol=1e-12, atol=0)


def test_versions_share_a_long_lineage_and_a_lost_part_is_noticed(shop, cli, monkeypatch):
    monkeypatch.setattr(packing, "MAX_WHOLE_LINEAGE", 3)
    for mark in (1, 2, 3):
        shop.add(mark, **ONE_CAMERA)
    assert (shop.build(layout="packed") / "meta/sim_assets/lineage.parquet").is_file()
    folders = []
    for mark in (4, 5):
        shop.add(mark, **ONE_CAMERA)
        folders.append(shop.build(layout="packed") / "meta/sim_assets/lineage.parquet")
    (whole,), (shared, added) = (sorted(folder.iterdir()) for folder in folders)
    assert shared.samefile(whole)
    names = [f"attempt_{mark:06d}_g0" for mark in range(1, 6)]
    assert pq.read_table(folders[1])["name"].to_pylist() == names
    assert [trace(shop.link, index)["name"] for index in range(5)] == names
    assert "2 added, 0 removed, 0 changed" in cli("versions", "diff", shop.link, 1, 3).out
    assert cli("publish", shop.link, shop.root / "out").code == 0

    added.unlink()
    assert not validate(shop.link).passed
    with pytest.raises(SimAssetsError, match=r"lineage\.parquet: is missing or damaged"):
        trace(shop.link, 0)
    assert trace(shop.build(layout="packed"), 4)["name"] == names[4]


def test_appends_join_their_small_files(shop):
    counts = []
    for mark in range(1, 5):
        shop.add(mark, **ONE_CAMERA)
        root = shop.build(layout="packed")
        counts.append(len(inodes(root, "videos")))
        assert_rows_show_themselves(root, range(1, mark + 1))
    assert counts == [1, 1, 2, 1]


@pytest.mark.parametrize("sizes", [[1] * 1000, range(45, 0, -1), [300, *[7, 1] * 90]])
def test_many_appends_leave_few_files_and_few_copies(sizes):
    files = []
    written = total = 0
    for size in sizes:
        room = Room(np.full(total + size, 1 / 200))
        groups = regroup([len(file) for file in files], [*range(total), *[None] * size], room)
        now = [file for group in groups for file in room.split(group, lambda episode: None)]
        written += sum(len(file) for file in now if file not in files)
        files = now
        total += size
        assert [index for file in files for index in file] == list(range(total))
        assert max(map(len, files)) <= 200 and len(files) <= total / 100 + 8
    assert written <= 6 * total


def test_videos_with_other_parameter_sets_get_a_file_of_their_own(shop):
    folders = [shop.add(mark, **ONE_CAMERA) for mark in (1, 2, 3, 4)]
    encode_again(folders[2], {"profile": "baseline", "crf": "5"})
    root = shop.build(layout="packed")
    assert len(inodes(root, "videos")) == 3
    assert_rows_show_themselves(root, [1, 2, 3, 4])


def test_a_video_with_too_few_frames_shifts_nothing(shop):
    faulty = shop.add(1, **ONE_CAMERA)
    shop.add(2, **ONE_CAMERA)
    encode_again(faulty, {}, frames=5)
    with pytest.raises(SimAssetsError, match=f"{faulty.name}.*does not hold just 6 frames"):
        shop.build(layout="packed")
    assert not shop.link.exists()


def test_a_damaged_pack_is_made_again_with_the_bytes_that_mend_older_versions(shop):
    for mark in (1, 2, 3):
        shop.add(mark, **ONE_CAMERA)
        shop.build(layout="packed")
    versions = Versions(shop.link)
    overwrite(readback.episodes(shop.link)[0]["videos"][f"observation.images.{CAMERAS[0]}"], 0)
    assert [file.version.name for file in mend_versions(versions)] == ["v0002", "v0003"]
    build_datasets(shop.link, shop.offer(), BuildOptions(Datasets(), layout="packed", anew=True))
    assert [file.mended for file in mend_versions(versions)] == [True, True]
    assert_rows_show_themselves(versions.named("2"), [1, 2])


def test_both_sides_of_a_split_are_packed(shop, cli):
    for mark in range(1, 7):
        shop.add(mark, **ONE_CAMERA)
    sides = cli(*shop.command("--layout", "packed", "--validation-fraction", 0.5, "--json")).json["datasets"]
    assert sorted(mark for side in sides for mark in readback.marks(side["path"])) == [1, 2, 3, 4, 5, 6]
    assert [len(inodes(Path(side["path"]), "videos")) for side in sides] == [1, 1]

"""What `validate` says of faults from public bug reports. `slow/` holds its verdicts against the real loaders."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from sim_assets.api import export, validate
from sim_assets_tests.datasets.conftest import Workshop
from sim_assets_tests.datasets.damaging import editing_json, editing_rows, encode_again
from sim_assets_tests.datasets.shaped import DEPTH, MASK, add_extras
from sim_assets_tests.factories import CAMERAS, edit_json, record_attempt, replace_dataset, write_demos
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.recipes import write_rich_demos

CAMERA = f"observation.images.{CAMERAS[0]}"


def without_hashes(root, copy):
    return shutil.copytree(root, copy, ignore=shutil.ignore_patterns("sim_assets"))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """By format. That of v3.0 is packed, and has every kind of feature."""
    shop = Workshop(tmp_path_factory.mktemp("sound"))
    folders = {mark: shop.add(mark, steps=8, cameras=CAMERAS[:1]) for mark in (1, 2)}
    older = without_hashes(shop.build(format="v2.1"), shop.root / "v2.1")
    shutil.rmtree(shop.link.parent)
    for mark, folder in folders.items():
        add_extras(folder, mark)
    return {"v2.1": older, "v3.0": without_hashes(shop.build(layout="packed"), shop.root / "v3.0")}


@pytest.fixture
def v21(sound, tmp_path):
    return shutil.copytree(sound["v2.1"], tmp_path / "v2.1")


@pytest.fixture
def v30(sound, tmp_path):
    return shutil.copytree(sound["v3.0"], tmp_path / "v3.0")


def said(root, severity):
    return "\n".join(finding.message for finding in validate(root).findings if finding.severity == severity)


def video(root):
    return min(root.glob(f"videos/**/{CAMERA}/**/*.mp4"))


def test_v20_is_checked_by_its_overall_statistics(v21):
    (v21 / "meta/episodes_stats.jsonl").unlink()
    edit_json(v21 / "meta/info.json", codebase_version="v2.0")
    assert validate(v21).findings == []
    with editing_json(v21 / "meta/stats.json") as stated:
        stated[CAMERA]["std"] = [[[0.006]]] * 3
    assert f"`std` of `{CAMERA}` is stale" in said(v21, "error")


def test_each_spoilt_picture_is_named(v30):
    with editing_rows(min(v30.glob("data/*/*"))) as rows:
        rows[2][MASK] = {"bytes": None, "path": "images/frame_000002.png"}
        rows[9][MASK]["bytes"] = rows[9][MASK]["bytes"][:60]
    errors = said(v30, "error")
    assert "frame 2 of episode 0 was never embedded" in errors and "frame 1 of episode 1 cannot be decoded" in errors


@pytest.mark.parametrize(("key", "name", "value"), [(CAMERA, "std", 0.006), (MASK, "mean", 0.5), (DEPTH, "mean", 2)])
def test_an_episodes_statistic_that_its_pixels_contradict(v30, key, name, value):
    with editing_rows(min(v30.glob("meta/episodes/*/*"))) as rows:
        rows[1][f"stats/{key}/{name}"] = np.full_like(rows[1][f"stats/{key}/{name}"], value).tolist()
    assert f"`{name}` of `{key}` in episode 1 is stale" in said(v30, "error")


def test_depth_that_reaches_the_last_code_still_has_a_least_mean(tmp_path):
    platform = Platform(tmp_path)
    write_rich_demos(platform.source / "jars.hdf5", {1: 4})
    platform.configure(recipes={"train": {"families": ["jars"], "features": ["depth"]}})
    platform.update(("source_episodes", "accepted_exports", "lerobot_datasets"))
    root = without_hashes(platform.dataset("train"), tmp_path / "copy")
    assert validate(root).passed
    with editing_json(root / "meta/stats.json") as stated:
        stated["observation.images.table_cam_depth"]["mean"] = [[[1.0]]]
    assert "`mean` of `observation.images.table_cam_depth` is stale" in said(root, "error")


def test_clips_that_overlap(v30):
    with editing_rows(min(v30.glob("meta/episodes/*/*"))) as rows:
        for name in ("from_timestamp", "to_timestamp"):
            rows[1][f"videos/{CAMERA}/{name}"] = rows[0][f"videos/{CAMERA}/{name}"]
    assert "episodes 0 and 1 share frames" in said(v30, "error")


def test_a_video_with_an_uneven_rate(v21):
    encode_again(video(v21), lambda frames: frames + frames[-2:], options={"bf": "0"}, pause=0.5)
    assert "uneven frame rate" in said(v21, "error")


def test_a_camera_without_names(v30):
    with editing_json(v30 / "meta/info.json") as info:
        info["features"][CAMERA]["names"] = None
    assert 'Set them to ["height", "width", "channels"]' in said(v30, "error")


def test_v21_files_that_a_later_datasets_package_wrote(v21):
    path = min(v21.glob("data/*/*"))
    described = {"info": {"features": {"action": {"feature": {"dtype": "float32", "_type": "Value"}, "_type": "List"}}}}
    pq.write_table(pq.read_table(path).replace_schema_metadata({"huggingface": json.dumps(described)}), path)
    assert "the type `List` of `datasets` 4" in said(v21, "error")


def test_any_file_among_the_rows_of_v21_is_loaded_as_rows(v21, v30):
    for root in (v21, v30):
        (root / "data/notes.txt").write_text("Second try.")
    assert "notes.txt: is a stray file" in said(v21, "error") and validate(v30).passed


def test_a_frozen_video_is_a_warning(v21):
    encode_again(video(v21), lambda frames: frames[:1] * len(frames))
    assert "is frozen from frame 0 of episode 0" in said(v21, "warning")


def test_a_modality_file_that_names_what_is_not_there_is_a_warning(v21):
    modality = {"state": {"arm": {"start": 0, "end": 99}}, "video": {"webcam": {}}}
    (v21 / "meta/modality.json").write_text(json.dumps(modality))
    warnings = said(v21, "warning")
    assert "`state.arm` takes the values 0 to 99" in warnings and "`observation.images.webcam`" in warnings


def test_missing_quantiles_are_a_warning(v30):
    with editing_json(v30 / "meta/stats.json") as stated:
        del stated["action"]["q01"]
    assert validate(v30).passed and "no `q01` and `q99` for `action`" in said(v30, "warning")


def test_a_dimension_that_only_jitters_is_a_warning(shop):
    def jitter(state):
        state[:, 2] = 1.569 + 5e-4 * np.sin(np.arange(len(state)))
        return state

    folder = shop.add(1, steps=8, cameras=CAMERAS[:1])
    (folder / "sim_assets.json").unlink()
    replace_dataset(folder / "traj.hdf5", "state", jitter)
    assert "nearly constant, so normalising magnifies its noise, in: arm_q2" in said(shop.build(), "warning")


@pytest.mark.parametrize("size", [(32, 32), (8, 8), (2, 16), (2, 2)])
def test_tiny_pictures_pass(shop, size):
    source = record_attempt(shop.root / "in", 1, cameras=CAMERAS[:1])
    export(source, shop.exports / "jars/task_0000/traj_000001_g0", resize=size, screen=False)
    assert said(shop.build(), "error") == ""


def test_a_regular_texture_does_not_mislead_the_sampling(shop):
    source = write_demos(shop.root / "in/demos.hdf5", {1: (4, True)}, camera=True)
    stripes = np.broadcast_to(np.uint8([40, 200] * 160)[:, None], (4, 32, 320, 3))
    replace_dataset(source, "data/demo_1/obs/images/table_cam", lambda frames: stripes)
    export(source, shop.exports / "jars/task_0000/traj_000001_g0", screen=False)
    assert said(shop.build(), "error") == ""

import json
import shutil

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sim_assets.api import validate
from sim_assets.datasets.validating import plausibility
from sim_assets_tests import readback
from sim_assets_tests.factories import CAMERAS, damage_jpeg, edit_json, record_attempt, replace_dataset, video_frames


def copy_without_lineage(shop, format):
    """So that each fault must be found by reading, as in anyone's dataset, and not by a hash."""
    for mark, steps in ((1, 8), (2, 12)):
        shop.add(mark, steps=steps, prompt=f"Task {mark}", cameras=CAMERAS[:1])
    root = shutil.copytree(shop.build(format=format), shop.root / "copy")
    shutil.rmtree(root / "meta/sim_assets")
    return root


def last(root, pattern):
    return max(root.glob(pattern))


def in_rows(name, change):
    def damage(root):
        path = last(root, "data/*/*.parquet")
        table = pq.read_table(path)
        values = pa.array(change(np.array(table[name].to_pylist())).tolist(), table[name].type)
        pq.write_table(table.set_column(table.column_names.index(name), name, values), path)

    return damage


def reencoded(change, *, rate=20, full_range=False):
    def damage(root):
        path = last(root, "videos/**/*.mp4")
        frames = change(video_frames(path))
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", rate, width=64, height=64)
            for rgb in frames:
                planes = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(
                    format="yuvj420p" if full_range else "yuv420p"
                )
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes.to_ndarray(), "yuv420p")))
            container.mux(stream.encode(None))

    return damage


def stale_overall(root):
    stats = json.loads((root / "meta/stats.json").read_text())
    edit_json(root / "meta/stats.json", action=stats["action"] | {"mean": [0] * 8})


FAULTS = {
    "shifted timestamps": (in_rows("timestamp", lambda values: values + 0.1), "timestamps"),
    "restarting index": (in_rows("index", lambda values: values - values[0]), "index"),
    "another task": (in_rows("task_index", lambda values: values * 0), "prompts"),
    "changed rows": (in_rows("action", lambda values: values * 2), "statistics"),
    "NaN": (in_rows("action", lambda values: values * np.nan), "values"),
    "stale overall statistics": (stale_overall, "statistics"),
    "short video": (reencoded(lambda frames: frames[:-1]), "video"),
    "video at another rate": (reencoded(list, rate=30), "video"),
    "untagged full range": (reencoded(list, full_range=True), "colour"),
    "other pictures": (reencoded(lambda frames: [frame // 2 for frame in frames]), "statistics"),
    "missing video": (lambda root: last(root, "videos/**/*.mp4").unlink(), "video"),
    "stray file": (lambda root: shutil.copy(last(root, "data/*/*"), root / "data/chunk-000/old.parquet"), "stray_file"),
    "no footer": (lambda root: last(root, "data/*/*").write_bytes(b"PAR1"), "data_file"),
    "totals": (lambda root: edit_json(root / "meta/info.json", total_frames=3), "metadata"),
    "cut info": (lambda root: (root / "meta/info.json").write_text("{"), "metadata"),
    "path outside": (lambda root: edit_json(root / "meta/info.json", data_path="../x.parquet"), "metadata"),
}


@pytest.mark.parametrize("format", ["v3.0", "v2.1"])
@pytest.mark.parametrize(("damage", "kind"), FAULTS.values(), ids=FAULTS)
def test_each_silent_fault_is_found(shop, format, damage, kind):
    root = copy_without_lineage(shop, format)
    damage(root)
    assert kind in {each.kind for each in validate(root).findings if each.severity == "error"}


@pytest.mark.parametrize("format", ["v3.0", "v2.1"])
def test_a_video_with_a_spare_frame_from_another_encoder_passes(shop, format):
    root = copy_without_lineage(shop, format)
    reencoded(lambda frames: frames + frames[-1:])(root)
    assert validate(root).findings == []


@pytest.mark.parametrize("change", [lambda table: table.take([1, 0]), lambda table: table.replace_schema_metadata()])
def test_a_tasks_table_that_loads_as_wrong_prompts_is_found(shop, cli, change):
    root = copy_without_lineage(shop, "v3.0")
    pq.write_table(change(pq.read_table(root / "meta/tasks.parquet")), root / "meta/tasks.parquet")
    result = cli("validate", root)
    assert result.code == 1 and "tasks.parquet" in result.out


def test_a_swapped_video_is_found_by_its_hash(shop):
    shop.add(1)
    root = shutil.copytree(shop.build(), shop.root / "copy")
    left, right = list(readback.episodes(root)[0]["videos"].values())[:2]
    shutil.copy(left, right)
    assert "changed_file" in {each.kind for each in validate(root).findings}


def test_implausible_motion_is_a_warning(shop, cli):
    def spoil(state):
        state[:, [2, 7]] = 0.5
        state[20:, 4] += 50
        return state

    folder = shop.add(1, steps=40, cameras=CAMERAS[:1])
    (folder / "sim_assets.json").unlink()
    replace_dataset(folder / "traj.hdf5", "state", spoil)
    result = cli("validate", shop.build())
    assert result.code == 0
    for warning in ("dead joints, which never change: arm_q2", "gripper never moves", "in arm_q4 at frame 20"):
        assert warning in result.out


def test_episodes_and_exports_are_validated_in_depth(shop, cli):
    folder = shop.add(1)
    assert [cli("validate", path, "--json").json["kind"] for path in ("in", "exports")] == ["episodes", "exports"]
    assert [cli("validate", path).code for path in ("in", "exports")] == [0, 0]
    damage_jpeg(shop.root / "in/jars/task_0000/attempt_000001_g0", "image_left", 2)
    (folder / "image_left.mp4").write_bytes(b"")
    for path, cause in (("in", "`image_left` at observation 2"), ("exports", "image_left.mp4")):
        result = cli("validate", path)
        assert result.code == 1 and cause in result.out


@pytest.mark.parametrize("feature", ["action", "observation.images.image_left"])
def test_missing_or_wrong_overall_statistics_are_errors(shop, tmp_path, feature):
    shop.add(1)
    root = shutil.copytree(shop.build(), tmp_path / "copy", ignore=shutil.ignore_patterns("sim_assets"))
    stated = json.loads((root / "meta/stats.json").read_text())
    flat = stated | {feature: stated[feature] | {"std": (np.array(stated[feature]["std"]) * 0).tolist()}}
    for document in (flat, {key: value for key, value in stated.items() if key != feature}):
        (root / "meta/stats.json").write_text(json.dumps(document))
        assert [each.kind for each in validate(root).findings if each.severity == "error"] == ["statistics"]


def test_a_recording_in_progress_is_a_warning_that_names_it(tmp_path, cli):
    unfinished = record_attempt(tmp_path / "in", 1, finish=False)
    alone = cli("validate", "in")
    assert alone.code == 1 and f"warning: {unfinished}" in alone.out and "Checked nothing" in alone.out
    record_attempt(tmp_path / "in", 2)
    result = validate("in")
    assert (result.passed, result.checked) == (True, 1)
    assert [(finding.severity, finding.kind) for finding in result.findings] == [("warning", "incomplete")]


def test_a_dataset_with_no_episodes_has_not_passed(shop):
    root = copy_without_lineage(shop, "v2.1")
    shutil.rmtree(root / "data")
    (root / "meta/episodes.jsonl").write_text("")
    edit_json(root / "meta/info.json", total_episodes=0, total_frames=0)
    result = validate(root)
    assert (result.passed, result.checked) == (False, 0)
    assert [finding.kind for finding in result.findings] == ["nothing_checked"]


@pytest.mark.parametrize("format", ["v3.0", "v2.1"])
def test_metadata_of_the_wrong_kind_is_a_finding(shop, format):
    root = copy_without_lineage(shop, format)
    info = readback.info(root)
    changes = [("info.json", {key: value}) for key in ("fps", "features", "video_path") for value in (None, "{x}", [0])]
    changes += [("info.json", {"features": info["features"] | {"index": value}}) for value in (1, {"dtype": "int64"})]
    changes += [("stats.json", {"action": value}) for value in (1, {"min": "low"}, {"min": [[1], []]}, {"mean": [1]})]
    for name, change in changes:
        path = root / "meta" / name
        before = path.read_bytes()
        edit_json(path, **change)
        assert not validate(root).passed, change
        path.write_bytes(before)


def test_our_own_error_is_not_blamed_on_the_dataset(shop, monkeypatch):
    shop.add(1)
    root = shop.build()
    monkeypatch.setattr(plausibility, "jump", None)
    with pytest.raises(TypeError):
        validate(root)

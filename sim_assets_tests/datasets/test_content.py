import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from ruamel.yaml import YAML

from sim_assets.api import to_lerobot, validate
from sim_assets.datasets.features import timing_refusal
from sim_assets.media import probe
from sim_assets_tests import readback
from sim_assets_tests.factories import (
    CAMERAS,
    action_at,
    edit_json,
    picture,
    read_code,
    replace_dataset,
    state_at,
    tree,
    video_frames,
)

FORMATS = ["v3.0", "v2.1"]


@pytest.mark.parametrize("format", FORMATS)
def test_every_row_has_its_own_picture_state_action_and_prompt(shop, format):
    plan = [(1, 5, "Öffne 罐"), (2, 12, "Close it."), (3, 7, "Öffne 罐")]
    for mark, steps, prompt in plan:
        shop.add(mark, steps=steps, prompt=prompt)
    root = shop.build(format=format)
    first_row = 0
    for index, (episode, (mark, steps, prompt)) in enumerate(zip(readback.episodes(root), plan, strict=True)):
        assert np.array_equal(episode["observation.state"], [state_at(mark, step) for step in range(steps)])
        assert np.array_equal(episode["action"], [action_at(mark, step) for step in range(steps)])
        assert episode["prompts"] == [prompt] * steps
        assert np.array_equal(episode["timestamp"], np.float32(np.arange(steps) / 20))
        assert np.allclose(episode["sim_time_s"], 5 + np.arange(steps) / 20)
        assert episode["index"].tolist() == list(range(first_row, first_row := first_row + steps))
        assert set(episode["episode_index"]) == {index}
        for number, camera in enumerate(CAMERAS):
            frames = video_frames(episode["videos"][f"observation.images.{camera}"])
            assert [read_code(frame) for frame in frames] == [(mark, step, number, -1) for step in range(steps)]
    assert [readback.info(root)[f"total_{what}"] for what in ("episodes", "frames", "tasks")] == [3, 24, 2]
    assert validate(root).findings == []


def test_videos_are_linked_or_across_file_systems_copied(shop, monkeypatch):
    source = shop.add(1) / "wrist_image.mp4"

    def video(**options):
        return readback.episodes(shop.build(**options))[0]["videos"]["observation.images.wrist_image"]

    assert video().samefile(source) and video(format="v2.1").samefile(source)
    monkeypatch.setattr(os, "link", lambda *_: (_ for _ in ()).throw(OSError(18, "Invalid cross-device link")))
    assert not video().samefile(source) and video().read_bytes() == source.read_bytes()


def test_building_loads_neither_opencv_nor_torch_nor_dagster(shop):
    shop.add(1)
    script = (
        "import sys\nfrom sim_assets.cli.main import main\ntry:\n    main()\nexcept SystemExit as stop:\n"
        "    print(stop.code, sorted({'cv2', 'torch', 'dagster', 'mujoco'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", script, *map(str, shop.command())], capture_output=True, text=True)
    assert output.stdout.splitlines()[-1] == "0 []"


def test_statistics_are_those_of_all_rows_and_pixels(shop):
    plan = [(1, 30), (90, 5), (40, 11)]
    for mark, steps in plan:
        shop.add(mark, steps=steps, prompt=f"Task {mark % 2}", size=(160, 160))
    root = shop.build()
    stats, episodes = json.loads((root / "meta/stats.json").read_text()), readback.episodes(root)
    table = pq.read_table(root / "meta/episodes/chunk-000/file-000.parquet")
    for feature in ("observation.state", "action", "task_index", "index", "timestamp"):
        rows = np.concatenate([episode[feature] for episode in episodes]).reshape(46, -1).astype(np.float64)
        for name, wanted in {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}.items():
            assert np.allclose(stats[feature][name], wanted)
        for name in ("q01", "q10", "q50", "q90", "q99"):
            assert np.allclose(stats[feature][name], np.quantile(rows, int(name[1:]) / 100, axis=0))
        assert stats[feature]["count"] == [46]
        assert np.allclose(table[f"stats/{feature}/q90"][1].as_py(), np.quantile(episodes[1][feature], 0.9, axis=0))
    pixels = np.array([picture(mark, step, 2) for mark, steps in plan for step in range(steps)]).reshape(-1, 3) / 255
    camera = stats["observation.images.image_left_shoulder"]
    assert np.shape(camera["mean"]) == (3, 1, 1)
    assert np.allclose(np.ravel(camera["mean"]), pixels.mean(0), atol=0.005)
    assert np.allclose(np.ravel(camera["std"]), pixels.std(0), atol=0.005)
    assert np.allclose(np.ravel(camera["q50"]), np.median(pixels, 0), atol=0.02)


def test_maniguard_names_give_its_features(shop):
    shop.add(1, boundaries=(2,), holds=(3,))
    root = shop.build(format="v2.1", names="maniguard")
    described = readback.info(root)
    assert list(described["features"]) == [
        *("image_opposite", "image_left", "image_right", "image_left_shoulder", "wrist_image"),
        *("state", "actions", "actions_commanded", "command_issued"),
        *("source_observation_id", "source_boundary_id", "target_observation_id", "sim_time_s"),
        *("timestamp", "frame_index", "episode_index", "index", "task_index"),
    ]
    assert described["robot_type"] == "FrankaPanda"
    assert described["features"]["actions"]["names"] == [*(f"arm_q{joint}_cmd" for joint in range(7)), "gripper_cmd"]
    (episode,) = readback.episodes(root)
    assert episode["source_boundary_id"].tolist() == [-1, -1, 0, -1, -1, -1]
    assert episode["command_issued"].tolist() == [True, True, True, False, True, True]
    modality = json.loads((root / "meta/modality.json").read_text())
    assert modality["action"] == {
        "single_arm": {"start": 0, "end": 7, "original_key": "actions"},
        "gripper": {"start": 7, "end": 8, "original_key": "actions"},
    }
    statistics = json.loads((root / "meta/stats.json").read_text())["state"]
    assert statistics.keys() >= {"q01", "q99", "mean", "std"}
    assert {len(values) for values in statistics.values()} == {8}  # GR00T indexes each by dimension


@pytest.mark.parametrize("odd", [{"state_mode": "eef_8d"}, {"cameras": CAMERAS[:2]}, {"size": (48, 64)}])
def test_maniguard_names_refuse_what_they_would_misname(shop, cli, odd):
    shop.add(1, **odd)
    result = cli(*shop.command("--format", "v2.1", "--names", "maniguard"))
    assert result.code == 2 and "--names lerobot" in result.err
    assert not shop.link.exists()


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"fps": 30}, "rate is 30 fps, not 20 fps"),
        ({"size": (48, 64)}, "size is 64 × 48"),
        ({"cameras": CAMERAS[:2]}, "set of cameras"),
        ({"state_mode": "eef_8d"}, "state is eef_8d"),
        ({"manifest": {"configuration": {"state_mode": "joint", "action_space": "delta"}}}, "action is delta"),
        ({"manifest": {"source_profile": {"name": "other"}}}, "render profile"),
    ],
)
def test_mixed_contracts_are_refused(shop, cli, odd, cause):
    shop.add(1)
    shop.add(2, **odd)
    result = cli(*shop.command())
    assert result.code == 2 and "traj_000002_g0" in result.err and cause in result.err
    assert not shop.link.exists()


def without_record(damage):
    return lambda folder: ((folder / "sim_assets.json").unlink(), damage(folder))


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "wrist_image.mp4").unlink(),
        lambda folder: edit_json(folder / "meta.json", n_steps=5),
        lambda folder: edit_json(folder / "meta.json", fps=30),
        lambda folder: (folder / "meta.json").write_text("{"),
        lambda folder: shutil.copy(folder / "image_left.mp4", folder / "image_right.mp4"),
        without_record(lambda folder: replace_dataset(folder / "traj.hdf5", "state", lambda values: values * np.nan)),
        without_record(lambda folder: shutil.copy(folder.parent / "traj_000001_g0/image_left.mp4", folder)),
        without_record(lambda folder: os.truncate(video := folder / "image_left.mp4", video.stat().st_size - 30)),
        without_record(lambda folder: edit_json(folder / "meta.json", fps=30)),
        without_record(lambda folder: edit_json(folder / "meta.json", resolution=128)),
    ],
)
def test_a_damaged_export_is_left_out_and_reported(shop, cli, damage):
    shop.add(1, steps=4)
    damage(shop.add(2))
    result = cli(*shop.command())
    assert result.code == 1 and "traj_000002_g0" in result.out
    assert readback.marks(shop.link) == [1]
    assert len(list(shop.link.rglob("*.mp4"))) == 5


def test_failures_partial_folders_and_the_limit(shop):
    shop.add(1, success=False)
    shutil.copytree(shop.add(2), shop.exports / "jars/task_0000/traj_000000_g0.partial")
    shop.add(3)
    shop.add(4)
    before = tree(shop.exports)
    conversion = shop.convert(limit=3)
    assert readback.marks(conversion.datasets[0].path) == [2, 3]
    assert [each.kind for each in conversion.left_out.values()] == ["Unsuccessful"]
    assert tree(shop.exports) == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--dataset", "in"], "export --accepted-datagen"),
        (["--dataset", "absent"], "no such folder"),
        (["--family", "lids"], "--name"),
    ],
)
def test_other_refusals(shop, cli, change, cause):
    shop.add(1)
    result = cli(*shop.command(*change))
    assert result.code == 2 and cause in result.err


def test_an_episode_too_long_for_float32_timestamps_is_refused():
    assert timing_refusal(30 * 1000, 30, "v2.1") is None
    assert "too long" in timing_refusal(30 * 1100, 30, "v2.1")
    assert timing_refusal(30 * 2000, 30, "v3.0") is None
    assert "too long" in timing_refusal(30 * 2100, 30, "v3.0")


def test_the_card_counts_and_keeps_text_as_text(shop):
    shop.add(1, prompt="<script>x</script> | [a](b)\n# c")
    shop.add(2, success=False)
    root = shop.build(repo_id='team/"jars": 1')
    _, front, body = (root / "README.md").read_text().split("---\n", 2)
    assert YAML().load(front)["pretty_name"] == 'team/"jars": 1'
    assert r"| 0 | \<script\>x\</script\> \| \[a\](b) \# c | 1 | 6 |" in body
    assert "| Unsuccessful | 1 | 50% |" in body and "panda_joint7" in body
    assert (root / "meta/preview.jpg").read_bytes().startswith(b"\xff\xd8")


def test_exports_of_the_original_convert_and_are_decoded_only_once(tmp_path, samples, monkeypatch):
    exports = samples / "source-collection-export"
    (dataset,) = to_lerobot(exports, "jar_transport", tmp_path, format="v2.1", names="maniguard").datasets
    assert [len(each["state"]) for each in readback.episodes(dataset.path)] == [24, 13]
    assert (readback.info(dataset.path)["fps"], readback.info(dataset.path)["total_tasks"]) == (20, 2)
    assert validate(dataset.path).passed
    monkeypatch.setattr(probe, "decode", None)
    assert not to_lerobot(exports, "jar_transport", tmp_path, format="v2.1", names="maniguard").datasets[0].published

import json
import shutil

import h5py
import numpy as np
import pytest

from sim_assets.api import SimAssetsError, export
from sim_assets.exports import videos, writer
from sim_assets_tests.factories import (
    CAMERAS,
    SWATCHES,
    action_at,
    cell_centres,
    edit_json,
    picture,
    record_attempt,
    record_episode,
    state_at,
    tree,
    video_frames,
    write_demos,
)


def outcomes(tmp_path, **options):
    return [each.outcome for each in export(tmp_path / "in", tmp_path / "out", accepted_datagen=True, **options)]


def test_the_flags_choose_cameras_state_and_action(tmp_path, cli):
    source = record_episode(tmp_path / "e", success=False)
    flags = ["--cameras", "wrist_image", "image_left", "--state-field", "q", "--action-source", "raw"]
    assert cli("export", source, tmp_path / "out", *flags).code == 0
    meta = json.loads((tmp_path / "out/meta.json").read_text())
    assert meta["video_keys"] == ["wrist_image", "image_left"]
    assert (meta["state_space"], meta["action_source"], meta["success"], meta["resolution"]) == ("q", "raw", False, 64)
    assert sorted(path.stem for path in (tmp_path / "out").glob("*.mp4")) == ["image_left", "wrist_image"]
    with h5py.File(tmp_path / "out/traj.hdf5") as table:
        assert np.array_equal(table["state"][2], [*state_at(1, 2), 9])
        assert np.array_equal(table["actions"][2], action_at(1, 2)[:7] * 2)
        assert np.array_equal(table["actions_commanded"][2], action_at(1, 2))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in", "out"], "--accepted-datagen"),
        (["in", "in/out", "--accepted-datagen"], "inside the source"),
        (["in", "out", "--accepted-datagen", "--cameras", "nose"], "no camera `nose`"),
        (["in", "out", "--accepted-datagen", "--cameras", "image_left", "image_left"], "twice"),
        (["in", "out", "--accepted-datagen", "--state-field", "x"], "Choose among policy_state, q"),
        (["in", "out", "--accepted-datagen", "--accept", ".a =="], "not a jq expression"),
        (["in", "out", "--accepted-datagen", "--resize", "63", "64"], "even"),
        (["in/jars/task_0000/attempt_000001_g0", "out"], "partial"),
        (["in/jars/task_0000/attempt_000002_g0", "out"], "status `failed`"),
        (["absent", "out"], "no such file"),
    ],
)
def test_refusals_write_nothing(tmp_path, cli, arguments, cause):
    record_attempt(tmp_path / "in", 0)
    record_attempt(tmp_path / "in", 1, finish=False)
    record_attempt(tmp_path / "in", 2, safety=lambda step: {"monitor_valid": False})
    before = set(tmp_path.rglob("*"))
    result = cli("export", *arguments)
    assert result.code == 2 and cause in result.err
    assert set(tmp_path.rglob("*")) == before


def test_bad_episodes_never_stop_the_others(tmp_path, cli):
    (record_attempt(tmp_path / "in", 0) / "episode.json").write_text("{")
    record_attempt(tmp_path / "in", 1, manifest={"configuration": {"policy": "pi0"}})
    record_attempt(tmp_path / "in", 2, finish=False)
    shutil.copytree(record_attempt(tmp_path / "in", 3), tmp_path / "in/jars/task_0000/attempt_000004_g0")
    before = tree(tmp_path / "in")
    result = cli("export", "in", "out", "--accepted-datagen", "--json")
    assert result.code == 1
    assert [each["outcome"] for each in result.json["episodes"]] == [
        "invalid",
        "rejected",
        "incomplete",
        "exported",
        "invalid",
    ]
    assert "duplicate" in result.json["episodes"][4]["reason"]
    assert [path.name for path in (tmp_path / "out/jars/task_0000").iterdir()] == ["traj_000003_g0"]
    assert tree(tmp_path / "in") == before


def test_a_repeat_notices_everything_and_overwrites_nothing(tmp_path):
    sources = [record_attempt(tmp_path / "in", draw) for draw in range(6)]
    assert outcomes(tmp_path) == ["exported"] * 6
    task = tmp_path / "out/jars/task_0000"
    (task / "traj_000001_g0/image_left.mp4").write_bytes(b"")
    video = task / "traj_000002_g0/image_left.mp4"
    video.write_bytes(video.read_bytes()[:-9] + b"123456789")
    edit_json(sources[3] / "episode.json", scene={"prompt": "Changed."})
    edit_json(sources[4] / "episode.json", result={"success": False})
    edit_json(sources[5] / "episode.json", episode_id="another")
    before = tree(tmp_path / "out")
    assert outcomes(tmp_path) == ["kept", "damaged", "damaged", "outdated", "withdrawn", "conflict"]
    assert tree(tmp_path / "out") == before

    assert outcomes(tmp_path, update=True) == ["kept", "exported", "exported", "exported", "rejected", "conflict"]
    assert json.loads((task / "traj_000003_g0/meta.json").read_text())["prompt"] == "Changed."
    assert len(video_frames(task / "traj_000001_g0/image_left.mp4")) == 6
    assert not (task / "traj_000004_g0").exists()


def test_a_failure_leaves_nothing_visible_and_the_next_run_finishes(tmp_path, monkeypatch):
    record_attempt(tmp_path / "in", 0)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(writer, "meta_document", lambda *_: (_ for _ in ()).throw(OSError(28, "No space left")))
        outcomes(tmp_path)
    assert tree(tmp_path / "out") == {}
    leftover = tmp_path / "out/jars/task_0000/.traj_000000_g0.staging/new"  # as a kill leaves it
    leftover.mkdir(parents=True)
    (leftover / "image_left.mp4").write_bytes(b"half")
    assert outcomes(tmp_path) == ["exported"]
    assert [path.name for path in (tmp_path / "out/jars/task_0000").iterdir()] == ["traj_000000_g0"]


def test_a_source_that_changes_meanwhile_is_not_published(tmp_path, monkeypatch):
    source, encode = record_episode(tmp_path / "e"), videos.encode_video
    monkeypatch.setattr(videos, "encode_video", lambda *given: (source / "events.jsonl").touch() or encode(*given))
    with pytest.raises(SimAssetsError, match="changed while"):
        export(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def faulty(make):
    return lambda mark, step, camera, boundary, size: make(step) if camera == 1 else picture(mark, step, camera)


def noisy(image, seed):
    return (image + np.random.default_rng(seed).normal(0.5, 1, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("make", "finding"),
    [
        (lambda step: noisy(np.zeros((64, 64, 3)), step), "`image_right` is black throughout"),
        (lambda step: picture(0, 0, 1), "`image_right` is frozen"),
        (lambda step: picture(0, step, 1) * np.uint8(step > 0), None),
    ],
)
def test_the_frame_screen(tmp_path, make, finding):
    record_attempt(tmp_path / "in", 0, paint=faulty(make))
    (result,) = export(tmp_path / "in", tmp_path / "out", accepted_datagen=True)
    assert result.path.exists() == (finding is None)
    assert finding is None or (result.outcome == "rejected" and finding in result.reason)
    assert outcomes(tmp_path, screen=False) == ["exported" if finding else "kept"]


def test_the_sample_collection_exports_as_the_original_does(tmp_path, samples):
    results = export(samples / "source-collection", tmp_path / "out", accepted_datagen=True)
    reference = samples / "source-collection-export"
    exported = [each.path.relative_to(tmp_path / "out") for each in results if each.outcome == "exported"]
    assert exported == sorted(path.relative_to(reference) for path in reference.glob("*/*/traj_*"))
    for name in exported:
        ours, theirs = (json.loads((root / name / "meta.json").read_text()) for root in (tmp_path / "out", reference))
        assert list((ours | {"alignment": ""}).items()) == list((theirs | {"alignment": ""}).items())
        with (
            h5py.File(tmp_path / "out" / name / "traj.hdf5") as table,
            h5py.File(reference / name / "traj.hdf5") as wanted,
        ):
            assert set(table) == set(wanted)
            assert all(
                table[key].dtype == wanted[key].dtype and np.array_equal(table[key], wanted[key]) for key in wanted
            )
            boundaries = wanted["source_boundary_id"][()].tolist()
        colours = [*SWATCHES[:5], (255, 255, 0), (255, 0, 255), (128, 128, 128)]
        for index, camera in enumerate(CAMERAS):
            grids = [cell_centres(frame) for frame in video_frames(tmp_path / "out" / name / f"{camera}.mp4")]
            codes = [np.packbits(grid[:2, :, 1] > 127, axis=1).ravel().tolist() for grid in grids]
            assert codes == [[step, index << 5 | boundary + 1] for step, boundary in enumerate(boundaries)]
            assert max(np.abs(grid[7] - colours).max() for grid in grids) <= 10


def test_exports_of_the_original_are_recognised_and_kept(tmp_path, samples):
    shutil.copytree(samples / "source-collection-export", tmp_path / "out")
    results = export(samples / "source-collection", tmp_path / "out", accepted_datagen=True)
    assert [each.outcome for each in results].count("kept") == 5


def test_a_second_file_of_the_same_name_takes_no_folder_from_the_first(tmp_path):
    write_demos(tmp_path / "in/day2/demos.hdf5", {0: (4, True)})
    (first,) = export(tmp_path / "in", "out", accepted_datagen=True)
    write_demos(tmp_path / "in/day1/demos.hdf5", {0: (5, True)})
    newcomer, kept = export(tmp_path / "in", "out", accepted_datagen=True)
    assert (newcomer.outcome, kept.outcome, kept.path) == ("exported", "kept", first.path)
    assert [each.outcome for each in export(tmp_path / "in", "out", accepted_datagen=True)] == ["kept", "kept"]


def test_our_own_error_stops_no_other_episode_and_keeps_the_earlier_export(tmp_path, cli, monkeypatch, caplog):
    source = record_attempt(tmp_path / "in", 1, cameras=["front"])
    (first,) = export("in", "out", accepted_datagen=True)
    before = tree(first.path)
    edit_json(source / "episode.json", scene={"prompt": "Changed."})
    record_attempt(tmp_path / "in", 2)
    encode = videos.encode_video

    def failing(frames, camera, *rest):
        if camera.name == "front":
            raise AttributeError("no such codec option")
        return encode(frames, camera, *rest)

    monkeypatch.setattr(videos, "encode_video", failing)
    result = cli("export", "in", "out", "--accepted-datagen", "--update", "--json")
    assert result.code == 1 and [episode["outcome"] for episode in result.json["episodes"]] == ["error", "exported"]
    assert tree(first.path) == before
    assert "Traceback" in caplog.text and "in failing" in caplog.text
    with pytest.raises(AttributeError):
        export(source, "single")


def test_a_recording_that_is_in_progress_again_keeps_its_export(tmp_path):
    source = record_attempt(tmp_path / "in", 1)
    (first,) = export("in", "out", accepted_datagen=True)
    shutil.rmtree(source)
    record_attempt(tmp_path / "in", 1, finish=False)
    assert outcomes(tmp_path, update=True) == ["incomplete"] and first.path.is_dir()


def test_update_follows_a_source_that_has_moved(tmp_path):
    record_attempt(tmp_path / "elsewhere", 1)
    (first,) = export("elsewhere", "out", accepted_datagen=True)
    (tmp_path / "elsewhere").rename(tmp_path / "in")
    assert outcomes(tmp_path, update=True) == ["kept"]
    origin = json.loads((first.path / "sim_assets.json").read_text())["origin"]
    assert origin["path"] == str(tmp_path / "in/jars/task_0000/attempt_000001_g0")

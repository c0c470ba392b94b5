"""LeRobot datasets as sources."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sim_assets.api import ReadOptions, SimAssetsError, export, find_episodes, read_episode, to_lerobot, validate
from sim_assets.episodes.acceptance import rejection
from sim_assets.episodes.formats import episode_fingerprint, source_stamp
from sim_assets.episodes.formats.lerobot import tables
from sim_assets_tests import readback
from sim_assets_tests.factories import action_at, edit_json, read_code, record_attempt, state_at, tree, video_frames
from sim_assets_tests.lerobot_sources import (
    JOINTS,
    TOP,
    WRIST,
    edit_column,
    packets,
    prompt_at,
    write_dataset,
    write_lines,
    write_robocasa,
    write_table,
    write_video,
)

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 1234\n"
V2_DATA = "data/chunk-000/episode_000000.parquet"
V2_VIDEO = f"videos/chunk-000/{TOP}/episode_000000.mp4"
V3_EPISODES = "meta/episodes/chunk-000/file-000.parquet"


def read_all(root, **options):
    episodes = [read_episode(location, ReadOptions(**options)) for location in find_episodes(root)]
    for episode in episodes:
        episode.content_digest()
    return episodes


def outcomes(root):
    """For each episode, None if it reads, or else the message."""
    found = []
    for location in find_episodes(root):
        try:
            read_episode(location).content_digest()
            found.append(None)
        except SimAssetsError as error:
            found.append(str(error))
    return found


@pytest.mark.parametrize(("version", "codec"), [("v2.0", "av1"), ("v2.1", "h264"), ("v3.0", "av1"), ("v3.0", "hevc")])
def test_every_row_reaches_the_dataset(tmp_path, version, codec):
    plan = {7: 6, 3: 5, 9: 4}  # in a shared video, the last starts on no key frame
    source = write_dataset(tmp_path / "cups", version, plan, codec=codec, images=True)
    before = tree(source)
    assert not any(result.failed for result in export(source, "exports", accepted_datagen=True))
    root = to_lerobot("exports", "cups", "out").datasets[0].path
    for rows, (mark, steps) in zip(readback.episodes(root), plan.items(), strict=True):
        assert np.array_equal(rows["observation.state"], [state_at(mark, step) for step in range(steps)])
        assert np.array_equal(rows["action"], [action_at(mark, step) for step in range(steps)])
        assert rows["prompts"] == [prompt_at(version, step) for step in range(steps)]
        for camera, key in enumerate((TOP, WRIST)):
            shown = [read_code(frame)[:3] for frame in video_frames(rows["videos"][key])]
            assert shown == [(mark, step, camera) for step in range(steps)]
    info = readback.info(root)
    features = info["features"]
    assert (info["robot_type"], features["observation.state"]["names"], features["action"]["names"]) == (
        "so100",
        JOINTS,
        JOINTS,
    )
    assert [features[key]["info"]["video.codec"] for key in (TOP, WRIST)] == [codec, "h264"]
    assert packets(readback.episodes(root)[0]["videos"][TOP]) == packets(min(source.rglob("*.mp4")))[:6]
    assert tree(source) == before
    assert {path.stat().st_nlink for path in source.rglob("*.mp4")} == {1}


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_an_append_redoes_nothing(tmp_path, cli, version):
    source = write_dataset(tmp_path / "cups", version, {1: 6, 2: 6})
    assert cli("run", source).code == 0
    (exports,) = tmp_path.glob("*/exports/cups/cups")
    before = tree(exports)
    stamps = [source_stamp(location) for location in find_episodes(source)]
    longer = write_dataset(tmp_path / "longer", version, {1: 6, 2: 6, 3: 4})
    for path in tree(longer):
        if version == "v3.0" or path.parts[0] == "meta" or not (source / path).exists():
            shutil.copyfile(longer / path, source / path)
    if version == "v2.1":
        assert [source_stamp(location) for location in find_episodes(source)][:2] == stamps
    assert cli("run").code == 0
    assert before.items() < tree(exports).items()
    assert readback.marks(exports.parents[2] / "datasets/cups") == [1, 2, 3]


def test_a_home_does_not_read_its_own_dataset(tmp_path, cli):
    assert cli("run", write_dataset(tmp_path / "cups", "v2.1", {1: 2}), "--home", "home").code == 0
    result = cli("run", "home/datasets/cups", "--home", "home")
    assert (result.code, "was built by this home" in result.err) == (2, True)


@pytest.mark.parametrize("built_here", [True, False])
def test_poses_are_features_only_where_their_convention_is_known(tmp_path, built_here):
    source = write_dataset(tmp_path / "cups", "v2.1", {1: 2})
    names = ["x", "y", "z", "qx", "qy", "qz", "qw"]
    declared = {
        "observation.eef_pose": {"dtype": "float64", "shape": [7], "names": names},
        "object_pose.cup": {"dtype": "float64", "shape": [7], "names": names if built_here else None},
        "camera.top.extrinsics": {"dtype": "float64", "shape": [4, 4], "names": None},
    }
    edit_json(source / "meta/info.json", features=readback.info(source)["features"] | declared)
    for name, feature in declared.items():
        edit_column(source / V2_DATA, name, lambda _, shape=feature["shape"]: np.ones((2, *shape)).tolist())
    if built_here:
        (source / "meta/sim_assets").mkdir()
    shapes = {key: series.read().shape for key, series in read_all(source)[0].features.items()}
    ours = {"object_pose/cup": (2, 7), "extrinsics/top": (2, 4, 4)} if built_here else {}
    assert shapes == {"reward": (2,), "eef_pose/arm": (2, 7), **ours}


def test_a_corrected_task_is_noticed(tmp_path):
    source = write_dataset(tmp_path / "cups", "v2.0", {1: 3})
    (location,) = find_episodes(source)
    seen = set()
    for text in ("Reach.", "Reach out.", "Reach further."):
        write_lines(source / "meta/tasks.jsonl", [{"task_index": 0, "task": text}])
        episode = read_episode(location)
        assert episode.instruction == text
        seen |= {source_stamp(location), episode_fingerprint(episode)}
    assert len(seen) == 6


def test_a_shared_row_group_is_read_once(tmp_path, monkeypatch):
    source = write_dataset(tmp_path / "cups", "v3.0", dict.fromkeys(range(20), 2))
    read, original = [], tables._read_group
    monkeypatch.setattr(tables, "_read_group", lambda *arguments: read.append(arguments[2]) or original(*arguments))
    assert len(read_all(source)) == 20
    assert read.count("action") == 1


def test_signals_and_features(tmp_path):
    source = write_dataset(tmp_path / "cups", "v2.1", {1: 4}, images=True)
    matrices = np.arange(36.0).reshape(4, 3, 3)
    notes = [
        {"style": style, "content": text, "timestamp": at}
        for style, text, at in [("subtask", "grasp", 0.04), ("plan", "all", 0.06), ("subtask", "lift", 0.14)]
    ]
    added = {
        "camera.top.intrinsics": matrices.tolist(),
        "observation.effort": [[1, 2]] * 4,
        "language_persistent": [notes] * 4,
    }
    for name, values in added.items():
        edit_column(source / V2_DATA, name, lambda _, values=values: values)
    write_table(
        source / "scores/sarm.parquet", pa.table({"episode_index": [0, 0], "frame_index": [1, 3], "progress": [0.5, 1]})
    )
    (episode,) = read_all(source, skip_rows=1)
    assert episode.signals.keys() == {*pq.read_schema(source / V2_DATA).names, TOP, "scores/sarm/progress"}
    assert [read_code(frame)[1] for key in (TOP, WRIST) for frame in episode.signals[key].rows()] == [1, 2, 3] * 2
    assert np.array_equal(episode.signals["scores/sarm/progress"].read(), [0.5, np.nan, 1], equal_nan=True)
    assert episode.signals["action"].names == tuple(JOINTS)
    assert episode.features["reward"].read().tolist() == [0.125, 0.25, 0.375]
    assert episode.features["subtask"].read().tolist() == ["grasp", "grasp", "lift"]
    assert np.array_equal(episode.features["intrinsics/top"].read(), matrices[1:])
    assert any("without `observation.effort`" in warning for warning in episode.warnings)
    (wider,) = read_all(source, state=["observation.state", "observation.effort"], cameras=["wrist"])
    assert (wider.state.names[-1], [camera.name for camera in wider.cameras]) == ("effort_1", ["wrist"])
    assert wider.episode_id == episode.episode_id


@pytest.mark.parametrize(
    ("column", "values", "success"),
    [
        ("next.success", [False, True, False], True),
        ("next.success", [False] * 3, False),
        ("next.done", [False, False, True], None),
    ],
)
def test_only_a_known_failure_is_rejected(tmp_path, column, values, success):
    source = write_dataset(tmp_path / "cups", "v2.1", {1: 3})
    edit_column(source / V2_DATA, column, lambda _: values)
    (episode,) = read_all(source)
    assert (episode.outcome.success, rejection(episode)) == (success, "Unsuccessful." if success is False else None)


DAMAGE = {
    "a short video": (lambda root: write_video(root / V2_VIDEO, "h264", [(1, 0)] * 3), "1 short of the frames"),
    "no video": (lambda root: (root / V2_VIDEO).unlink(), "episode_000000.mp4: the file is missing"),
    "late times": (lambda root: edit_column(root / V2_DATA, "timestamp", lambda old: np.add(old, 0.1)), "2 short"),
    "other times": (
        lambda root: edit_column(root / V2_DATA, "timestamp", lambda old: np.divide(old, 2)),
        "has no frame at",
    ),
    "shuffled": (lambda root: edit_column(root / V2_DATA, "frame_index", lambda _: [0, 2, 1, 3]), "out of order"),
    "another's rows": (lambda root: edit_column(root / V2_DATA, "episode_index", lambda _: [1] * 4), "has 0 rows"),
    "an unknown task": (lambda root: edit_column(root / V2_DATA, "task_index", lambda _: [5] * 4), "has no task 5"),
    "ragged": (lambda root: edit_column(root / V2_DATA, "action", lambda old: [[1.0], *old[1:]]), "differ in length"),
    "unfinished": (lambda root: (root / V2_DATA).write_bytes((root / V2_DATA).read_bytes()[:-9]), "finalize()"),
    "a lost line": (
        lambda root: write_lines(root / "meta/episodes.jsonl", readback.lines(root, "episodes")[1:]),
        "lists no episode 0",
    ),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_and_spares_the_other_episodes(tmp_path, kind):
    source = write_dataset(tmp_path / "cups", "v2.1", {1: 4, 2: 2})
    damage, message = DAMAGE[kind]
    damage(source)
    first, second = outcomes(source)
    assert message in first
    assert second is None


def test_an_episode_never_takes_the_frames_of_the_next(tmp_path):
    """As after LeRobot's streaming encoder has dropped a frame."""
    source = write_dataset(tmp_path / "cups", "v3.0", {1: 4, 2: 4})
    edit_column(source / V3_EPISODES, f"videos/{TOP}/to_timestamp", lambda old: [0.15, old[1]])
    assert "1 short of the frames" in outcomes(source)[0]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_git_lfs_pointer_is_named_in_any_files_place(tmp_path, version):
    source = write_dataset(tmp_path / "cups", version, {1: 2})
    for path in (source / name for name in tree(source)):
        whole = path.read_bytes()
        path.write_text(POINTER)
        assert outcomes(source)[0].startswith(f"{path}: is a Git LFS pointer")
        if path.suffix == ".mp4":
            assert read_all(source, cameras=[])[0].length == 2
        path.write_bytes(whole)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"codebase_version": "v1.6"}, "only v2.0, v2.1, v3.0 are read"),
        ({"storage_format": "lance"}, "'lance'"),
        ({"data_path": "../{episode_index}.parquet"}, "leads out of the dataset's folder"),
        ({"data_path": "{episode_index.real}"}, "is not a path with the fields"),
        ({"fps": 29.97}, "Give the nearest with --fps"),
    ],
)
def test_a_dataset_that_cannot_be_read_says_why(tmp_path, change, message):
    source = write_dataset(tmp_path / "cups", "v2.1", {1: 2})
    edit_json(source / "meta/info.json", **change)
    assert message in outcomes(source)[0]


def test_text_files_as_windows_saves_them(tmp_path):
    source = write_dataset(tmp_path / "cups", "v2.1", {1: 3})
    (clean,) = read_all(source)
    for path in (source / "meta").iterdir():
        path.write_text(path.read_text("utf-8").replace("\n", "\r\n") + "\r\n", "utf-8-sig")
    assert episode_fingerprint(read_all(source)[0]) == episode_fingerprint(clean)


def test_a_dataset_built_here_is_a_source_only_by_name(tmp_path):
    record_attempt(tmp_path / "in", 4, steps=3, cameras=["front"])
    export("in", "exports", accepted_datagen=True)
    (dataset,) = to_lerobot("exports", "jars", "in/out").datasets
    shutil.copytree(dataset.path, "in/copy")
    assert [location.format for location in find_episodes("in")] == ["maniguard"]
    (episode,) = read_all(dataset.link)
    assert (episode.location.family, episode.instruction) == ("jars", "Lift the cube.")
    assert [read_code(frame)[:2] for frame in episode.frames("front")] == [(4, 0), (4, 1), (4, 2)]


def test_recordings_inside_a_datasets_folder_are_still_found(tmp_path):
    source = write_dataset(tmp_path / "CloseFridge/20250819/lerobot", "v2.1", {1: 2})
    record_attempt(source / "raw", 4, steps=2, cameras=["front"])
    assert [location.family for location in find_episodes(tmp_path)] == ["CloseFridge", "jars"]


def test_robocasa_states_are_rendered_for_their_rows(tmp_path, cli):
    source = write_robocasa(tmp_path / "kitchen", {0: 12})
    (episode,) = read_all(source)
    assert episode.metadata["ep_meta"]["layout_id"] == 7
    assert np.array_equal(episode.features["eef_pose/arm"].read(), episode.state.values[:, 1:])
    home = tmp_path / "home"
    home.mkdir()
    rerender = {"cameras": ["top"], "resolution": [256, 256]}
    (home / "sim_assets.yaml").write_text(json.dumps({"sources": [{"path": str(source), "rerender": rerender}]}))
    result = cli("run", "--home", home)
    assert result.code == 0, result
    (rows,) = readback.episodes(home / "datasets/kitchen")
    centres = [np.nonzero(frame[..., 0] > 60)[1].mean() for frame in video_frames(rows["videos"][TOP])]
    pixels_per_metre = 128 / np.tan(np.radians(22.5)) / 2
    assert np.allclose(centres, 127.5 + rows["observation.state"][:, 0] * pixels_per_metre, atol=1)
    assert cli("render", source, "rendered", "--episode", 0).code == 0
    assert Path("rendered/top").is_dir()


@pytest.mark.parametrize(
    ("change", "message"), [(lambda rows: rows[1:], "3 states for"), (lambda rows: np.roll(rows, 1, 0), "shifted")]
)
def test_states_that_are_not_the_rows_are_not_rendered(tmp_path, cli, change, message):
    source = write_robocasa(tmp_path / "kitchen", {0: 4})
    path = source / "extras/episode_000000/states.npz"
    with np.load(path) as stored:
        states = stored["states"]
    np.savez(path, states=change(states))
    assert any(message in warning for warning in read_all(source)[0].warnings)
    result = cli("render", source, "rendered")
    assert result.code != 0
    assert message in result.err


def test_validate_takes_a_dataset_among_other_recordings(tmp_path):
    write_dataset(tmp_path / "cups", "v3.0", {1: 3, 2: 3})
    with pytest.raises(SimAssetsError, match="is a folder of datasets"):
        validate(tmp_path)
    record_attempt(tmp_path, 3)
    result = validate(tmp_path)
    assert (result.kind, result.checked, result.passed) == ("episodes", 3, True)

import h5py
import numpy as np
import pytest

from sim_assets.api import ReadOptions, find_episodes, read_episode
from sim_assets.common.errors import IncompleteEpisode, InvalidEpisode, RejectedEpisode
from sim_assets.episodes.acceptance import BrokenRule, rejection
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.media import jpeg
from sim_assets_tests.factories import (
    BOUNDARY_SHIFT,
    CAMERAS,
    action_at,
    damage_jpeg,
    edit_json,
    read_code,
    record_episode,
    replace_dataset,
    state_at,
)


def read(folder, **options):
    (location,) = find_episodes(folder)
    episode = read_episode(location, ReadOptions(**options))
    episode.content_digest()
    return episode


def test_each_command_is_paired_with_what_was_seen_before_it(tmp_path):
    episode = read(record_episode(tmp_path / "e", mark=3, boundaries=(0, 2, 2), holds=(4,)))
    in_force = [0, -1, 2, -1, -1, -1]  # of two boundaries at one observation, the last counts
    assert episode.columns["source_boundary_id"].tolist() == in_force
    assert episode.columns["command_issued"].tolist() == [True, True, True, True, False, True]
    assert np.allclose(episode.columns["sim_time_s"], 5 + np.arange(6) / 20)
    for step, boundary in enumerate(in_force):
        assert np.array_equal(episode.action.values[step], action_at(3, step))
        assert np.allclose(episode.state.values[step], state_at(3, step) + BOUNDARY_SHIFT * (boundary + 1))
    for index, camera in enumerate(CAMERAS):
        shown = [read_code(jpeg.decode_rgb(data, (64, 64))) for data in episode.frames(camera)]
        assert shown == [(3, step, index, boundary) for step, boundary in enumerate(in_force)]


@pytest.mark.parametrize(
    ("mode", "field", "first", "last"),
    [
        ("joint", "policy_state", "arm_q0", "gripper"),
        ("eef_8d_axisangle", "policy_state", "eef_x", "finger_1"),
        (None, "policy_state", "state_0", "state_7"),
        ("joint", "q", "panda_joint1", "panda_joint9"),
    ],
)
def test_names_follow_the_declared_meaning(tmp_path, mode, field, first, last):
    names = read(record_episode(tmp_path / "e", state_mode=mode), state_field=field).state.names
    assert (names[0], names[-1]) == (first, last)


def manifest(**changes):
    return lambda folder: edit_json(folder / "episode.json", **changes)


def column(name, change, file="trajectory.hdf5"):
    return lambda folder: replace_dataset(folder / file, name, change)


def setting(index, value):
    def change(values):
        values[index] = value
        return values

    return change


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:200])


def appending(text):
    return lambda folder: (folder / "events.jsonl").write_text((folder / "events.jsonl").read_text() + text)


def linking_outside(folder):
    with h5py.File(folder / "trajectory.hdf5", "r+") as file:
        del file["robot"]
        file["robot"] = h5py.ExternalLink("other.hdf5", "/robot")


BREACHES = {
    "schema": (manifest(schema_version=2), "episode.json", "schema_version"),
    "cut manifest": (cut("episode.json"), "episode.json", "not valid JSON"),
    "no manifest": (lambda folder: (folder / "episode.json").unlink(), "episode.json", "missing"),
    "count as text": (manifest(transitions="6"), "episode.json", "`transitions`"),
    "counts": (manifest(observations=9), "episode.json", "9 observations"),
    "both counts": (manifest(observations=9, transitions=8), "trajectory.hdf5", "instead of 9"),
    "camera outside": (manifest(camera_keys=["../x"]), "episode.json", "camera_keys"),
    "cameras": (manifest(camera_keys=list(CAMERAS[:4])), "trajectory.hdf5", "its cameras"),
    "size": (manifest(resolution=[32, 32]), "trajectory.hdf5", "not the declared 32 × 32"),
    "fractional rate": (manifest(action_hz=19.5), "episode.json", "whole"),
    "wrong rate": (manifest(action_hz=30), "trajectory.hdf5", "lasts 0.05 s"),
    "cut file": (cut("trajectory.hdf5"), "trajectory.hdf5", "damaged"),
    "offsets": (column("images/image_left/offsets", setting(2, 0)), "trajectory.hdf5", "offsets"),
    "short column": (column("robot/q", lambda values: values[:-1]), "trajectory.hdf5", "`robot/q` has 6 rows"),
    "ids": (column("time/observation_id", setting(2, 7)), "trajectory.hdf5", "observation_id"),
    "time": (column("time/sim_time_s", setting(3, 0)), "trajectory.hdf5", "sim_time_s"),
    "tick": (column("time/physics_tick", setting(3, 0)), "trajectory.hdf5", "physics_tick"),
    "short commands": (column("commands/raw", lambda values: values[1:]), "trajectory.hdf5", "commands/raw"),
    "command ids": (column("commands/target_observation_id", setting(0, 0)), "trajectory.hdf5", "target_observation"),
    "snapshot count": (manifest(snapshots=3), "snapshots.hdf5", "instead of 3"),
    "snapshot ids": (column("observation_id", setting(6, 9), "snapshots.hdf5"), "snapshots.hdf5", "observation_id"),
    "no events": (lambda folder: (folder / "events.jsonl").unlink(), "events.jsonl", "missing"),
    "blank event": (appending("\n{}\n"), "events.jsonl", "blank"),
    "cut event": (appending('{"type": '), "events.jsonl", "not valid JSON"),
    "task file outside": (appending('{"type": "source_file", "path": "../x"}'), "events.jsonl", "outside"),
    "no task file": (lambda folder: (folder / "task_scene.json").unlink(), "task_scene.json", "missing"),
    "other task file": (lambda folder: (folder / "task_scene.json").write_text("{}"), "task_scene.json", "changed"),
    "boundary count": (manifest(boundaries=2), "trajectory.hdf5", "`boundaries` holds 1"),
    "boundary bytes": (column("boundaries/bytes", setting(slice(9, 30), 0)), "trajectory.hdf5", "record 0"),
    "boundary time": (column("time/sim_time_s", lambda values: values + 1), "trajectory.hdf5", "time of observation 2"),
    "no such boundary": (column("commands/source_boundary_id", setting(2, 4)), "trajectory.hdf5", "does not exist"),
    "foreign boundary": (column("commands/source_boundary_id", setting(3, 0)), "trajectory.hdf5", "belongs to"),
    "NaN state": (column("robot/policy_state", setting((4, 1), np.nan)), "", "NaN or infinity, first in row 4"),
    "infinite action": (column("commands/applied", setting((1, 1), np.inf)), "trajectory.hdf5", "NaN or infinity"),
    "last picture": (lambda folder: damage_jpeg(folder, "wrist_image", 6), "trajectory.hdf5", "damaged JPEG"),
    "external link": (linking_outside, "trajectory.hdf5", "not followed"),
}


@pytest.mark.parametrize(("damage", "file", "cause"), BREACHES.values(), ids=BREACHES)
def test_each_breach_names_its_file_and_cause(tmp_path, damage, file, cause):
    folder = record_episode(tmp_path / "e", boundaries=(2,), cameras=CAMERAS)
    damage(folder)
    with pytest.raises(InvalidEpisode) as error:
        read(folder)
    assert str(error.value).startswith(str(folder / file))
    assert cause in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_saved_on_windows_reads_the_same(tmp_path, encoding):
    folder = record_episode(tmp_path / "e", prompt="Öffne das Glas\u2028罐")
    for name, how in (("episode.json", encoding), ("events.jsonl", encoding), ("task_scene.json", "utf-8-sig")):
        (folder / name).write_bytes((folder / name).read_text("utf-8").replace("\n", "\r\n").encode(how))
    assert read(folder).instruction == "Öffne das Glas\u2028罐"


def test_optional_parts_may_be_absent(tmp_path):
    folder = record_episode(tmp_path / "e")
    with h5py.File(folder / "trajectory.hdf5", "r+") as file:
        for name in ("commands/issued", "commands/source_boundary_id", "safety"):
            del file[name]
    edit_json(folder / "episode.json", action_hz=None, scene=None, unknown_key=1)
    episode = read(folder)
    assert episode.fps == 20
    assert episode.columns["command_issued"].all()
    assert episode.instruction == episode.location.task
    assert "--prompt" in episode.warnings[0]


def test_options_never_replace_what_is_recorded(tmp_path):
    episode = read(record_episode(tmp_path / "e"), fps=30, prompt="Other.")
    assert (episode.fps, episode.instruction, len(episode.warnings)) == (20, "Lift the cube.", 2)


def test_unfinished_and_empty_episodes_are_not_invalid(tmp_path):
    with pytest.raises(IncompleteEpisode):
        read(record_episode(tmp_path / "a", finish=False))
    with pytest.raises(RejectedEpisode, match="Empty"):
        read(record_episode(tmp_path / "b", steps=0))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, None),
        ({"success": False}, "Unsuccessful: timeout"),
        ({"success": 1}, "Outcome unknown"),
        ({"success": "true"}, "Outcome unknown"),
        ({"manifest": {"configuration": {"policy": "pi0"}}}, "Not a scripted attempt"),
        ({"safety": lambda step: {"monitor_valid": True, "monitor_rejected": step > 3}}, "Unsafe"),
        ({"safety": lambda step: {"monitor_valid": step < 3}}, "status `failed`"),
    ],
)
def test_the_default_rule(tmp_path, options, reason):
    verdict = rejection(read(record_episode(tmp_path / "e", **options)))
    assert verdict is None if reason is None else reason in verdict


def test_a_rule_of_the_user(tmp_path):
    episode = read(record_episode(tmp_path / "e", success=False))
    assert rejection(episode, '.result.termination_reason == "timeout" and .episode.length == 6') is None
    assert ".episode.length > 6" in rejection(episode, ".episode.length > 6")
    for broken in (".nothing", "true, true", "empty", ".status + 1", "repeat(true)"):
        with pytest.raises(BrokenRule):
            rejection(episode, broken)


def test_the_records_of_the_original_recorder_are_read(samples):
    recording = Recording(samples / "source-collection/jar_transport/task_0001/attempt_000003_g2")
    first, last = recording.snapshots([0, 13])
    assert type(first["checkpoint"]["rng"]["numpy"]) is tuple
    assert first["checkpoint"]["rng"]["numpy"][1].dtype == np.uint32
    for snapshot, rows in ((first, 6), (last, 0)):
        (system,) = snapshot["state"]["registry"]["system_registry"].values()
        (particles,) = system["particle_states"].values()
        assert particles["particle_positions"].shape == (rows, 3)
    assert sum(event["type"] == "action_attempt" for event in recording.events()) == 13


def test_a_rate_that_is_not_whole_follows_fps(tmp_path):
    (location,) = find_episodes(record_episode(tmp_path / "episode", fps=29.97))
    episode = read_episode(location, ReadOptions(fps=30))
    assert episode.fps == 30 and "29.97 is not whole" in episode.warnings[0]

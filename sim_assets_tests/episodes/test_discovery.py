import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import Episode, SimAssetsError, find_episodes, read_episode
from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import file_sha256
from sim_assets.episodes import formats
from sim_assets.episodes.discovery import search, watched_files
from sim_assets.episodes.formats.base import Format
from sim_assets.episodes.model import Camera, Location, Outcome, Signal, tracing_columns
from sim_assets_tests.factories import picture, record_episode, write_demos
from sim_assets_tests.recordings import write_raw, write_robolab, write_robosuite, write_teleop


class ToyFormat(Format):
    """One episode a file: `{"won": true, "actions": [[...], ...]}`."""

    name = "toy"
    described_as = "toy files (.toy)"
    suffixes = (".toy",)
    accept = ".won"

    def locate_in_file(self, path):
        return [Location(self.name, path, "toys", "play")]

    def files(self, location):
        return [location.path]

    def read(self, location, options):
        document = json.loads(location.path.read_bytes())
        actions = np.array(document["actions"], np.float32)
        return Episode(
            location=location,
            episode_id=location.name,
            content_digest=lambda: file_sha256(location.path),
            fps=10,
            instruction="Play.",
            outcome=Outcome(document["won"]),
            state=Signal(-actions, ("x", "y"), None, "state"),
            action=Signal(actions, ("x", "y"), None, "actions"),
            cameras=(Camera("front", 64, 64),),
            frames=lambda camera: (picture(0, step, 0) for step in range(len(actions))),
            pictures_file=str(location.path),
            columns=tracing_columns(actions, 10),
            metadata=document,
            provenance={"simulator": "toy"},
        )


def test_a_new_format_is_its_own_class_and_one_line(cli, monkeypatch):
    monkeypatch.setattr(formats, "REGISTERED", (*formats.REGISTERED, f"{__name__}:ToyFormat"))
    Path("in").mkdir()
    assert "or toy files (.toy)" in cli("export", "in", "out", "--accepted-datagen").err
    actions = [[step, 2 * step] for step in range(4)]
    for name, won in (("good", True), ("bad", False)):
        Path(f"in/{name}.toy").write_text(json.dumps({"won": won, "actions": actions}))
    result = cli("export", "in", "out", "--accepted-datagen")
    assert result.code == 0, result.err
    (table,) = Path("out").glob("toys/play/*/traj.hdf5")
    assert "good" in table.parent.name and (table.parent / "front.mp4").is_file()
    with h5py.File(table) as file:
        assert file["actions"][()].tolist() == actions


def test_each_format_recognises_its_own_files(tmp_path):
    record_episode(tmp_path / "jars/task_0001/attempt", steps=3, cameras=["front"], size=(16, 16))
    write_raw(tmp_path, 0, 3)
    write_robolab(tmp_path / "run", {0: (3, True)})
    write_demos(tmp_path / "isaaclab.hdf5", {0: (3, True)})
    write_teleop(tmp_path / "teleop.h5", 0, 3)
    for name in ("libero", "robomimic", "robosuite"):
        write_robosuite(tmp_path / f"{name}.hdf5", name, {0: 1}, 3)
    assert {location.path.stem: location.format for location in find_episodes(tmp_path)} == {
        "attempt": "maniguard",
        "traj_000": "maniguard-raw",
        "run_0": "robolab",
        "teleop": "maniguard-teleop",
        **{name: name for name in ("isaaclab", "libero", "robomimic", "robosuite")},
    }


def test_a_damaged_file_is_named_and_is_one_invalid_episode(tmp_path):
    path = write_demos(tmp_path / "a.hdf5", {0: (3, True), 1: (3, True)})
    assert not search(tmp_path).damaged
    path.write_bytes(path.read_bytes()[:3000])
    found = search(tmp_path)
    assert list(found.damaged) == [path] and "cut short" in found.damaged[path]
    (location,) = found.locations
    with pytest.raises(InvalidEpisode, match="cut short"):
        read_episode(location)


def test_watching_unchanged_files_opens_none(tmp_path, monkeypatch):
    record_episode(tmp_path / "attempt", steps=3, cameras=["front"], size=(16, 16))
    write_demos(tmp_path / "demos.hdf5", {0: (3, True), 1: (3, True)})
    h5py.File(tmp_path / "other.hdf5", "w").close()
    search(tmp_path)
    monkeypatch.delattr(h5py, "File")
    names = ["attempt/episode.json", "attempt/trajectory.hdf5", "demos.hdf5"]
    assert watched_files(search(tmp_path).items) == [f"{tmp_path}/{name}" for name in names]


def test_a_link_loop_is_unreadable_and_hides_nothing_else(tmp_path):
    write_demos(tmp_path / "a.hdf5", {0: (3, True)})
    (tmp_path / "loop").symlink_to("loop")
    found = search(tmp_path)
    assert len(found.locations) == 1 and "in a loop" in found.unreadable[tmp_path / "loop"]
    assert list(search(tmp_path / "loop").unreadable) == [tmp_path / "loop"]
    with pytest.raises(SimAssetsError, match="loop: its symbolic links lead round in a loop"):
        find_episodes("loop")

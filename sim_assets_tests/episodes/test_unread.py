"""Formats that have no reader are named, by every command."""

import json

import h5py
import numpy as np
import pytest

from sim_assets.api import find_episodes
from sim_assets_tests.factories import write_demos
from sim_assets_tests.trajectories import write_aloha, write_maniskill, write_robotwin

FILES = {
    "RLDS": ["1.0.0/dataset_info.json", "1.0.0/bridge-train.tfrecord-00000-of-00002"],
    "zarr": ["replay/.zgroup", "replay/data/action/0.0"],
    "zarr store": ["cup.zarr.zip"],
    "RLDS (TFRecord)": ["1.0.0/bridge-train.array_record-00000-of-00002"],
    "a zarr store": ["cup.zarr.tar.gz"],
    "MCAP": ["run/run_0.mcap", "run/metadata.yaml"],
    "ROS bag": ["run/run_0.db3", "old.bag"],
    "RLBench": ["variation0/episodes/episode0/low_dim_obs.pkl", "variation0/episodes/episode1/low_dim_obs.pkl"],
    "MolmoSpaces": ["house_1/trajectories_batch_1_of_1.h5"],
}


def write(folder, kind):
    for name in FILES[kind]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    if kind == "MolmoSpaces":  # as in `docs/data_format.md` of allenai/molmospaces
        rows = np.array([list(json.dumps({"arm": [0.1 * step]}).encode().ljust(64, b"\0")) for step in range(3)], "u1")
        with h5py.File(folder / FILES[kind][0], "w") as file:
            file["traj_0/actions/joint_pos"] = file["traj_0/obs/agent/qpos"] = rows
    return folder


@pytest.mark.parametrize("kind", FILES)
def test_alone_it_is_refused_by_name(tmp_path, cli, kind):
    folder = write(tmp_path / "in", kind)
    for command in (["export", folder, "out"], ["validate", folder], ["run", folder]):
        result = cli(*command)
        said = " ".join(result.err.split())
        assert result.code == 2 and kind in said and "no reader" in said and "LeRobot" in said
        assert said.count("no reader") == 1


def test_among_episodes_each_is_named_once(tmp_path, cli):
    write_aloha(tmp_path / "in/aloha/episode_0.hdf5", 1)
    for kind in ("RLBench", "MolmoSpaces"):
        write(tmp_path / "in", kind)
    for command in (["export", "in", "out", "--accepted-datagen"], ["validate", "in"]):
        result = cli(*command)
        said = " ".join((result.out + result.err).split())
        assert result.code == 0 and said.count("no reader") == 2
        assert "(and 1 more like it): is an RLBench" in said and "is a MolmoSpaces file" in said


def test_recognising_a_file_opens_it_once(tmp_path, monkeypatch):
    paths = [write_aloha(tmp_path / "a/episode_0.hdf5", 1), write_robotwin(tmp_path / "b", 1)]
    paths += [write_maniskill(tmp_path / "c.h5", {1: True}), write_demos(tmp_path / "d.hdf5", {0: (3, True)})]
    opened = []
    original = h5py.File.__init__

    def noting(self, name, *arguments, **options):
        opened.append(name)
        original(self, name, *arguments, **options)

    monkeypatch.setattr(h5py.File, "__init__", noting)
    assert len(find_episodes(tmp_path)) == len(find_episodes(tmp_path)) == 4
    assert [opened.count(path) for path in paths] == [1, 1, 1, 1]

"""Whatever bytes change, a recording reads or is refused with a message."""

import re
import subprocess
import sys

import h5py
import numpy as np
import pytest

from sim_assets.api import ReadOptions, SimAssetsError, find_episodes, read_episode
from sim_assets.exports.probe import probe
from sim_assets_tests.episodes.mutating import read_mutated, recordings
from sim_assets_tests.factories import write_demos
from sim_assets_tests.recordings import write_raw, write_teleop


def test_seeded_mutations(tmp_path):
    files = recordings(tmp_path)
    outcomes = [read_mutated(files, seed) for seed in range(300)]
    assert 30 < sum(outcomes) < 270


def read(path):
    return [read_episode(location, ReadOptions(fps=20)) for location in find_episodes(path)]


def test_an_attribute_of_a_type_that_crashes_hdf5_when_damaged_is_left_unread(tmp_path):
    write_teleop(tmp_path / "a.hdf5", 0, 3)
    with h5py.File(tmp_path / "a.hdf5", "r+") as file:
        ragged = np.array([np.arange(2), np.arange(3)], h5py.vlen_dtype(np.int64))
        file["data"].attrs["controller_mode"] = ragged
    with pytest.raises(SimAssetsError, match=r"a\.hdf5.*neither text nor a number"):
        read(tmp_path / "a.hdf5")


@pytest.mark.parametrize("length", [0, 9, 2**64 - 16])
def test_a_wrong_length_of_stored_text_is_damage_and_no_endless_loop(tmp_path, length):
    write_teleop(tmp_path / "a.hdf5", 0, 3)
    data = bytearray((tmp_path / "a.hdf5").read_bytes())
    at = data.index(b"GCOL") + 24
    data[at : at + 8] = length.to_bytes(8, "little")
    (tmp_path / "a.hdf5").write_bytes(data)
    command = [sys.executable, "-m", "sim_assets", "export", "a.hdf5", "out", "--fps", "20"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)  # the loop ignores signals
    assert re.search(r"a\.hdf5.*damaged.*wrong length", result.stdout + result.stderr)


def test_a_float_type_that_numpy_lacks(tmp_path):
    write_demos(tmp_path / "a.hdf5", {0: (3, True)})
    with h5py.File(tmp_path / "a.hdf5", "r+") as file:
        demo, odd = file["data/demo_0"], h5py.h5t.IEEE_F32LE.copy()
        odd.set_ebias(1 << 30)
        space = h5py.h5s.create_simple(demo["actions"].shape)
        del demo["actions"]
        h5py.h5d.create(demo.id, b"actions", odd, space)
    with pytest.raises(SimAssetsError, match=r"a\.hdf5.*damaged"):
        read(tmp_path / "a.hdf5")


def test_odd_codecs_and_tags(tmp_path):
    write_raw(tmp_path, 0, 3)
    video = next(tmp_path.rglob("*.mp4"))
    whole, frames = video.read_bytes(), len(probe(video).times_s)
    video.write_bytes(whole.replace(b"VideoHandler", b"Vi\xffeoHandler"))
    assert len(probe(video).times_s) == frames
    video.write_bytes(whole.replace(b"avc1", b"zzzz"))
    with pytest.raises(SimAssetsError, match="no video that can be decoded"):
        probe(video)

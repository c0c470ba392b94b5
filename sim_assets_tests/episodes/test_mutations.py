"""Whatever bytes change, a recording reads or is refused with a message."""

import json
import re
import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import ReadOptions, SimAssetsError, find_episodes, read_episode
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.attributes import plain
from sim_assets.media.probe import probe
from sim_assets_tests.episodes.mutating import read_mutated, recordings
from sim_assets_tests.factories import record_episode, write_demos
from sim_assets_tests.recordings import write_raw, write_robosuite, write_teleop
from sim_assets_tests.trajectories import opencv_jpeg, pictures, write_aloha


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


@pytest.mark.parametrize(("index", "length"), [(0, 0), (1, 2**64 - 16)])
def test_a_wrong_length_of_stored_text_is_damage_and_no_endless_loop(tmp_path, index, length):
    write_teleop(tmp_path / "a.hdf5", 0, 3)
    data = bytearray((tmp_path / "a.hdf5").read_bytes())
    struct.pack_into("<H6xQ", data, data.index(b"GCOL") + 16, index, length)
    (tmp_path / "a.hdf5").write_bytes(data)
    command = [sys.executable, "-m", "sim_assets", "export", "a.hdf5", "out", "--fps", "20"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)  # the loop ignores signals
    assert re.search(r"a\.hdf5.*damaged.*wrong length", result.stdout + result.stderr)


@pytest.mark.parametrize(("layout", "others"), [("earliest", 0), ("earliest", 40), ("latest", 0), ("latest", 40)])
def test_text_that_claims_gigabytes_is_refused_unread(tmp_path, layout, others):
    """With many attributes, they are kept outside their object's header."""
    path, text = tmp_path / "a.hdf5", "é" * 4321
    with h5py.File(path, "w", libver=layout) as file:
        file.create_group("data").attrs.update({f"other_{n}": "x" for n in range(others)} | {"env": text})
    with hdf5.opened(path) as file:
        assert hdf5.attribute(file["data"], "env") == text
    data = bytearray(path.read_bytes())
    data[data.index(struct.pack("<I", 2 * 4321), data.index(b"env\0")) + 3] = 255
    path.write_bytes(data)
    with (
        pytest.raises(SimAssetsError, match="wrong length" if layout == "earliest" else "checksum"),
        hdf5.opened(path) as file,
    ):
        hdf5.attribute(file["data"], "env")


def test_one_text_reads_in_any_shape(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.attrs.update(a="x", b=["x"], c=[["x"]], d=["x", "y"])
    with hdf5.opened(tmp_path / "a.hdf5") as file:
        assert [plain(hdf5.attribute(file, name)) for name in "abcd"] == ["x", "x", "x", None]


def test_a_task_file_whose_name_no_file_can_have(tmp_path):
    record_episode(tmp_path / "episode", steps=3, cameras=["front"], size=(16, 16))
    with (tmp_path / "episode/events.jsonl").open("a") as events:
        events.write('{"type": "source_file", "path": "\\ud800"}\n')
    with pytest.raises(SimAssetsError, match=r"events\.jsonl: task file"):
        read(tmp_path)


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


def test_only_what_h5py_raises_is_blamed_on_the_file(tmp_path):
    path = write_demos(tmp_path / "a.hdf5", {0: (3, True)})
    with pytest.raises(SimAssetsError, match="damaged"), hdf5.opened(path) as file:
        file["absent"]
    with pytest.raises(KeyError), hdf5.opened(path):
        {}["our own slip"]
    with pytest.raises(OSError, match="No space"), hdf5.opened(path):
        Path("/dev/full").write_text("an output")


@pytest.mark.parametrize("settings", [{"robots": [["a"], "b"]}, {"control_freq": 10**400}, {"controller_configs": [1]}])
def test_odd_settings_are_read_or_refused(tmp_path, settings):
    path = write_robosuite(tmp_path / "a.hdf5", "robomimic", {0: 1}, 3)
    with h5py.File(path, "r+") as file:
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": settings})
        file[b"data/demo_0/obs/caf\xe9"] = [1, 2, 3]
    if "control_freq" in settings:
        with pytest.raises(SimAssetsError, match="`control_freq` is not a finite number"):
            read(path)
    else:
        assert read(path)[0].length == 3


def test_a_video_whose_header_claims_gigabytes_is_damaged(tmp_path):
    video = write_raw(tmp_path, 0, 3) / "wrist_image.mp4"
    data = bytearray(video.read_bytes())
    data[data.rindex(b"stts") + 8] = 255
    video.write_bytes(data)
    with pytest.raises(SimAssetsError, match=r"wrist_image\.mp4: is not a readable MP4"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["instruction", "observations/images/side"])
def test_an_instruction_or_a_jpeg_that_claims_gigabytes_is_refused_unread(tmp_path, name):
    path = write_aloha(tmp_path / "episode_0.hdf5", 0, 3)
    with h5py.File(path, "r+") as file:
        file["instruction"] = "Wipe."
        jpegs = file.create_dataset("observations/images/side", (3,), h5py.vlen_dtype(np.uint8))
        for row, frame in enumerate(pictures(0, 3)):
            jpegs[row] = np.frombuffer(opencv_jpeg(frame), np.uint8)
        offset = file[name].id.get_offset()
    (episode,) = read(path)
    assert episode.instruction == "Wipe." and len(list(episode.frames("side"))) == 3
    data = bytearray(path.read_bytes())
    data[offset + 3] = 255
    path.write_bytes(data)
    with pytest.raises(SimAssetsError, match=f"{name}` has a wrong length"):
        read(path)


def test_odd_codecs_and_tags(tmp_path):
    write_raw(tmp_path, 0, 3)
    video = next(tmp_path.rglob("*.mp4"))
    whole, frames = video.read_bytes(), len(probe(video).times_s)
    video.write_bytes(whole.replace(b"VideoHandler", b"Vi\xffeoHandler"))
    assert len(probe(video).times_s) == frames
    video.write_bytes(whole.replace(b"avc1", b"zzzz"))
    with pytest.raises(SimAssetsError, match="no video that can be decoded"):
        probe(video)
    sizeless = bytearray(whole)
    for box, offset, count in ((b"avc1", 28, 4), (b"avcC", 12, 12)):
        at = whole.rindex(box) + offset
        sizeless[at : at + count] = bytes(count)
    video.write_bytes(sizeless)
    with pytest.raises(SimAssetsError, match="how large its frames are"):
        probe(video)

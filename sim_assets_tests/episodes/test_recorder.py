import io
import json

import h5py
import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

from sim_assets.api import Observation, Recorder, SimAssetsError, validate
from sim_assets.episodes.formats.source import tables
from sim_assets.episodes.formats.source.recorder import RecordingTooLarge
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets_tests.factories import picture, read_code, record_episode


def manifest(folder):
    return json.loads((folder / "episode.json").read_text())


def recorder(folder, **options):
    return Recorder(folder, resolution=(64, 64), action_hz=10, cameras=["front"], **options)


def seen(step, width=2, size=(64, 64)):
    return Observation(step / 10, step, {"front": picture(0, step, 0, size=size)}, {"policy_state": np.ones(width)})


def test_everything_recorded_reads_back(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BUFFER_ROWS", 4)  # so that the files grow several times
    recording = Recording(record_episode(tmp_path / "e", steps=10, boundaries=(5,)))
    counts = [manifest(recording.folder)[key] for key in ("observations", "transitions", "snapshots", "boundaries")]
    assert counts == [11, 10, 11, 1]
    images = [Image.open(io.BytesIO(data)) for data in recording.jpegs("image_right", range(11))]
    assert [read_code(np.asarray(image)) for image in images] == [(1, step, 1, -1) for step in range(11)]
    assert JpegImagePlugin.get_sampling(images[0]) == 0  # 4:4:4
    assert [each["state"]["step"][0] for each in recording.snapshots([2, 9])] == [2, 9]
    assert [each["render_metadata"]["step"] for each in recording.observation_records([10])] == [10]
    assert [event["type"] for event in recording.events()].count("state_boundary") == 1


def test_datasets_have_the_types_of_the_original_recorder(tmp_path, samples):
    ours = record_episode(tmp_path / "e", boundaries=(2,)) / "trajectory.hdf5"
    theirs = samples / "source-collection/lid_transport/task_0000/attempt_000000_g0/trajectory.hdf5"

    def types(path):
        found = {}
        with h5py.File(path) as file:
            file.visititems(
                lambda name, node: found.update({name: (node.dtype, node.ndim)} if hasattr(node, "dtype") else {})
            )
        return found

    assert types(ours).items() <= types(theirs).items()
    assert {name for name in types(theirs) if not name.startswith(("robot", "objects", "safety"))} <= types(ours).keys()


def test_it_is_partial_until_finalised(tmp_path):
    with recorder(tmp_path / "e") as out:
        out.observe(seen(0))
        assert (manifest(out.folder)["status"], manifest(out.folder)["observations"]) == ("partial", 0)
        assert "result" not in manifest(out.folder)
        assert out.finish({"success": False}) == "complete"
    assert manifest(out.folder)["status"] == "complete"


def test_the_byte_limit_keeps_what_came_before(tmp_path):
    with pytest.raises(RecordingTooLarge), recorder(tmp_path / "e", max_bytes=12_000) as out:
        out.observe(seen(0))
        for step in range(1, 100):
            out.command(np.ones(2))
            out.observe(seen(step))
    written = manifest(out.folder)
    assert written["status"] == "failed"
    assert "12,000 bytes" in written["result"]["error"]
    assert 2 < written["observations"] == written["transitions"] + 1 < 12
    assert validate(out.folder).findings == []


def test_a_pending_command_fails_the_recording(tmp_path):
    with recorder(tmp_path / "e") as out:
        out.observe(seen(0))
        out.command(np.ones(2))
        assert out.finish({"success": True}) == "failed"


@pytest.mark.parametrize(
    "misuse",
    [
        lambda out: out.observe(seen(1)),
        lambda out: out.command(np.array([np.nan])),
        lambda out: out.boundary(seen(1), "later"),
        lambda out: (out.command(np.ones(2)), out.command(np.ones(2))),
        lambda out: (out.command(np.ones(2)), out.observe(seen(1, width=3))),
        lambda out: (out.command(np.ones(2)), out.observe(seen(1, size=(32, 32)))),
    ],
)
def test_misuse_is_an_error_and_fails_the_recording(tmp_path, misuse):
    with pytest.raises(ValueError), recorder(tmp_path / "e") as out:
        out.observe(seen(0))
        misuse(out)
    assert manifest(out.folder)["status"] == "failed"


def test_an_existing_folder_is_never_overwritten(tmp_path):
    with pytest.raises(SimAssetsError, match="already exists"):
        recorder(tmp_path)

"""What a controller changes of the model shows in the recording, and again in a render of it."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import SimAssetsError, render, replay
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.records import decode_record, encode_record
from sim_assets.media import jpeg
from sim_assets_tests.simulation.conftest import SCENE

ASSETS = """<asset>
  <texture name="red" type="2d" builtin="flat" rgb1="1 0 0" rgb2="1 0 0" width="256" height="256"/>
  <texture name="green" type="2d" builtin="flat" rgb1="0 1 0" rgb2="0 1 0" width="4" height="4"/>
  <material name="red" texture="red"/><material name="green" texture="green"/>
  <mesh name="small" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .1"/><mesh name="large" vertex="0 0 0 .2 0 0 0 .2 0 0 0 .2"/>
  <hfield name="hill" nrow="3" ncol="3" size=".1 .1 .2 .01"/>
</asset><worldbody>
  <geom name="rock" type="mesh" mesh="small" pos="0 0.3 0"/><geom type="hfield" hfield="hill" pos="0.4 0.3 0"/>"""
FURNISHED = SCENE.replace("<worldbody>", ASSETS).replace('type="plane"', 'type="plane" material="red"')
CHANGES = [
    'model.geom("floor").matid[:] = model.material("green").id',
    "model.mat_texid[1] = model.mat_texid[0]",
    "model.tex_data[:] = self.random.integers(0, 255, model.tex_data.shape)",
    "model.vis.headlight.ambient[:] = 0.5",
    "model.hfield_data[4] = 1",
    "model.mesh_vert[:4] *= 1.5",
    'model.geom("rock").dataid[:] = 1',
]
IN_TURN = "    def plan(self):\n        model = self.model\n        yield Chunk([[0]] * 2)\n" + "".join(
    f"        {change}\n        yield Chunk([[0]] * 2)\n" for change in CHANGES
)
PAINT = (
    "    def reset(self):\n        self.model.texture('red').data[..., 2] = self.random.integers(200, 255, (256, 256))"
)


def rendered(folder, observation):
    return np.asarray(Image.open(f"{folder}/front/rgb/rgb_{observation:04d}.png"))


def test_each_kind_of_change_shows_and_renders_again(push):
    (episode,) = push(IN_TURN, scene=FURNISHED)
    recording = Recording(episode.path)
    assert recording.manifest.boundaries == len(CHANGES) and "unrecorded_changes" not in recording.manifest.result
    after_each = list(range(2, episode.steps + 1, 2))
    recorded = list(recording.jpegs("front", after_each))
    pictures = np.array([recording.decode(picture, "") for picture in recorded], int)
    assert (np.abs(np.diff(pictures, axis=0)).max(axis=(1, 2, 3)) > 30).all()
    render(episode.path, "frames", observations=after_each)
    assert [jpeg.encode(rendered("frames", at), 95) for at in after_each] == recorded
    report = replay(episode.path, "again", controller="push.py", validate_states=True)
    assert report["drift"]["max_drift"] == 0


def test_a_texture_that_reset_paints_is_stored_once(push):
    (episode,) = push(PAINT, scene=FURNISHED)
    recording = Recording(episode.path)
    render(episode.path, "frames", observations=[9, 20])
    assert [jpeg.encode(rendered("frames", at), 95) for at in (9, 20)] == list(recording.jpegs("front", [9, 20]))
    red, green, blue = rendered("frames", 9)[60, 32].tolist()
    assert min(red, blue) > green + 80
    assert (episode.path / "snapshots.hdf5").stat().st_size < 2 * 256 * 256 * 3


def test_a_change_outside_the_plan_renders_again_too(push):
    (episode,) = push("    def subtasks(self):\n        self.model.geom_rgba[2, 0] += 0.03\n        return {}")
    render(episode.path, "frames", observations=[25])
    assert [jpeg.encode(rendered("frames", 25), 95)] == list(Recording(episode.path).jpegs("front", [25]))


def test_a_change_that_cannot_be_kept_is_named(push, capsys):
    (episode,) = push(
        "    def reset(self):\n        self.model.geom_type[2] = 2\n        self.model.vis.map.znear = 0.1"
    )
    assert Recording(episode.path).manifest.result["unrecorded_changes"] == ["geom_type", "vis.map"]
    assert "changed `model.geom_type`, `model.vis.map`, which a recording cannot keep" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            {"model": {"geom_matid": {"indices": np.array([0]), "values": np.array([99])}}},
            "something that is not there",
        ),
        ({"assets": {"tex_data/0": np.zeros(3, np.uint8)}}, "has no place"),
        ({"assets_as_in": 99}, "lacks observation 99"),
    ],
)
def test_a_damaged_change_is_refused(push, damage, cause):
    (episode,) = push("    max_steps = 0", scene=FURNISHED)
    with h5py.File(episode.path / "snapshots.hdf5", "r+") as file:
        record = decode_record(file["records/bytes"][()].tobytes())
        record["state"] |= damage
        damaged = np.frombuffer(encode_record(record), np.uint8)
        file["records/bytes"].resize(damaged.shape)
        file["records/bytes"][:] = damaged
        file["records/offsets"][1] = len(damaged)
    with pytest.raises(SimAssetsError, match=cause):
        render(episode.path, "frames")
    assert not Path("frames").exists()

"""The whole protocol, for the back ends that run here, on a scene whose geometry is known.

A camera 2 m above a floor looks straight down with a 90° lens, so at 64 × 64 pixels one pixel is 1/32 of the depth.
A box, 0.5 m on a side, slides along x with its top at 0.75 m; a ball of radius 0.4 m lies at (-1, 1).
"""

from contextlib import closing
from itertools import islice

import numpy as np
import pytest

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.registry import backend_named
from sim_assets.simulation.draws import resolve_controller
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import DEPTH, KINDS, RGB, SEGMENTATION, VIEWS
from sim_assets.simulation.worker.protocol import (
    CollectService,
    RenderService,
    ReplayService,
    SettleService,
    ViewService,
)

SCENE = """<mujoco><statistic extent="2"/><visual><quality numquads="1"/></visual><worldbody>
      <light pos="0 0 3"/><camera name="top" pos="0 0 2" fovy="90"/><camera name="up" pos="0 0 2" euler="180 0 0"/>
      <camera name="tilted" pos="0 -2 2" euler="45 0 20"/><geom name="floor" type="plane" size="3 3 3"/>
      <geom name="hidden" type="box" size=".1 .1 .1" pos="0 0 .1" contype="0" conaffinity="0"/>
      <body name="ball" pos="-1 1 0"><geom size=".4" rgba="0 1 0 1"/></body>
      <body name="box" pos="0 0 .5"><joint name="x" type="slide" axis="1 0 0"/>
        <geom type="box" size=".25 .25 .25" rgba="1 0 0 1" mass="1"/></body>
    </worldbody><actuator><velocity joint="x" kv="200"/></actuator></mujoco>"""
CONTROLLER = """
from sim_assets.controller import Chunk, Controller

class Slide(Controller):
    def plan(self):
        yield Chunk([[0.3]] * 20)

    def success(self):
        return self.data.qpos[0] > 0.25
"""
STEP_M = 0.015
CENTRE, FLOOR, BALL = (32, 32), (56, 56), (12, 12)


class Rig:
    def __init__(self, name, worker, folder):
        (folder / "slide.py").write_text(CONTROLLER)
        self.worker = worker
        self.scene = MjcfScene(SCENE, "known scene").located()
        self.profile = backend_named(name).profile(resolution=[64, 64], camera_keys=["top", "up"]).model_dump()
        controller = resolve_controller(str(folder / "slide.py"))
        self.script = {"family": "slide", "task": 0, "draw": 0, "seed": 0, "controller": controller}
        *self.items, self.result = self.run(
            CollectService.attempt, scene=self.scene, profile=self.profile, script=self.script
        )
        self.seen = [item["observed"] for item in self.items if item["type"] == "observation"]

    def run(self, method, **arguments):
        """The items and, last, the result."""
        with self.worker.stream(method, **arguments) as items:
            return [*items, items.result()]

    def open(self, **changes):
        return self.worker.call(RenderService.open, scene=self.scene, profile=self.profile | changes, moved_lights=[])

    def snapshots(self, *steps):
        return [self.seen[step]["snapshot"] for step in steps]


@pytest.fixture(scope="module", params=["mujoco", "mitsuba"])
def rig(request, tmp_path_factory):
    with closing(Simulators({})) as simulators:
        yield Rig(request.param, simulators.worker(backend_named(request.param)), tmp_path_factory.mktemp("rig"))


@pytest.fixture(scope="module")
def views(rig):
    rig.open()
    *made, end = rig.run(ViewService.debug_views, snapshots=rig.snapshots(5, 6, 7), views=list(VIEWS))
    assert sorted({each["view"] for each in made} | set(end["unavailable"])) == sorted(VIEWS)
    assert [each["frame"] for each in made] == sorted(each["frame"] for each in made)
    return {(each["view"], each["frame"]): each["picture"].astype(int) for each in made}


def test_an_attempt_alternates_commands_and_observations_on_an_even_clock(rig):
    assert [item["type"] for item in rig.items] == [
        "start",
        "observation",
        "proposal",
        *["command", "observation"] * 20,
    ]
    assert np.allclose([each["sim_time_s"] for each in rig.seen], np.arange(21) / 20)
    assert rig.seen[-1]["robot"]["q"] == pytest.approx([0.3], abs=0.005)  # 1 s at 0.3 m/s: rendering took no time
    assert rig.result["success"] is True


def test_snapshots_render_as_recorded_in_any_order(rig):
    rig.open()
    *frames, _ = rig.run(RenderService.render, snapshots=rig.snapshots(20, 0, 20), kinds=[RGB])
    for frame, step in zip(frames, (20, 0, 20), strict=True):
        assert np.array_equal(frame[RGB]["top"], rig.seen[step]["images"]["top"])
    moved, start = frames[0][RGB]["top"].astype(int), frames[1][RGB]["top"].astype(int)
    assert start[32, 28, 0] > start[32, 28, 2] + 100 and moved[32, 44, 0] > moved[32, 44, 2] + 100
    assert abs(moved[32, 28, 0] - moved[32, 28, 2]) <= 3  # grey, but for any light that the box throws on it
    assert start[BALL][1] > start[BALL][0] + 50  # upright, and not mirrored


def test_depth_and_segmentation_match_the_geometry(rig):
    labels = rig.open()["labels"]
    frame, _ = rig.run(RenderService.render, snapshots=rig.snapshots(0), kinds=list(KINDS))
    depth, classes = frame[DEPTH]["top"], frame[SEGMENTATION]["top"]
    assert depth.dtype == np.float32 and [depth[CENTRE], depth[FLOOR]] == pytest.approx([1.25, 2], abs=1e-4)
    assert [labels[classes[at]] for at in (CENTRE, FLOOR, BALL)] == ["box", "floor", "ball"]
    assert np.array_equal(np.abs(depth - 1.25) < 1e-3, classes == labels.index("box"))
    assert (classes == labels.index("box")).sum() == 12 * 12
    assert np.isposinf(frame[DEPTH]["up"]).all() and (frame[SEGMENTATION]["up"] == labels.index("BACKGROUND")).all()
    stated = rig.seen[0]["metadata"]["camera_metadata"]["top"]["intrinsic_matrix"]
    assert np.allclose(stated, [[32, 0, 32], [0, 32, 32], [0, 0, 1]], atol=1e-4)


def test_recorded_actions_reproduce_the_states(rig):
    rig.open()
    configuration = rig.worker.call(ReplayService.prepare, script=rig.script, start=rig.snapshots(0)[0])
    assert configuration == rig.items[0]["env_config"]
    actions = np.stack([item["applied"] for item in rig.items if item["type"] == "command"])
    *steps, end = rig.run(ReplayService.play, configuration=configuration, actions=actions, changes=[], subtasks=True)
    for step, seen in zip(steps, rig.seen, strict=True):
        assert all(np.array_equal(row, step["fields"][name]) for name, row in seen["snapshot"]["fields"].items())
    assert end["success"] is True


def test_a_refusal_and_a_stopped_call_leave_the_worker_usable(rig):
    with pytest.raises(SimAssetsError, match="no camera `nose`"):
        rig.open(camera_keys=["nose"])
    rig.open()
    with rig.worker.stream(SettleService.settle, frames=10**7, seconds_per_frame=0.1) as items:
        assert len(list(islice(items, 3))) == 3
    assert len(rig.run(SettleService.settle, frames=2, seconds_per_frame=0)) == 3


def test_depth_and_position_views(views):
    assert views["depth", 0][CENTRE].tolist() == [64] * 3 and views["depth", 0][FLOOR].tolist() == [102] * 3
    # The pixel (56, 56) is 24.5 pixels right of and below the centre, 2 m away.
    assert views["worldPosition", 0][FLOOR] / 255 == pytest.approx([49 / 32 % 1, -49 / 32 % 1, 0], abs=0.005)
    assert views["worldPosition", 0][CENTRE][2] / 255 == pytest.approx(0.75, abs=0.005)


def test_normal_views(views):
    for view in ("normal", "triangleNormal"):
        assert np.abs(views[view, 0][[32, 56], [32, 56]] - [128, 128, 255]).max() <= 1
    patch = np.s_[13:18, 13:18]
    radial = (views["worldPosition", 0][patch] / 255 + 0.5) % 1 - 0.5
    smooth, flat = (views[view, 0][patch] / 127.5 - 1 for view in ("normal", "triangleNormal"))
    assert np.abs(smooth - radial / 0.4).max() < 0.04 < np.abs(flat - radial / 0.4).max() < 0.2


def test_normals_are_in_world_axes_whichever_way_the_camera_looks(rig):
    rig.open(camera_keys=["tilted"])
    for made in rig.run(ViewService.debug_views, snapshots=rig.snapshots(0), views=["normal", "triangleNormal"])[:2]:
        assert np.abs(made["picture"][60, 32].astype(int) - [128, 128, 255]).max() <= 1


def test_id_views(views):
    for view in ("instanceId", "stableId"):
        picture = views[view, 0]
        assert len(np.unique(picture.reshape(-1, 3), axis=0)) == 3
        assert (picture[28:36, 30:38] == picture[CENTRE]).all()


def test_wire_shows_the_edges_that_are_in_sight(views):
    lines = views["wire", 0][..., 0] > 0
    assert lines[25:27, 30:38].any(axis=0).all() and lines[37:39, 30:38].any(axis=0).all()
    assert lines[28:36, 29:38].mean() < 0.3  # at most a diagonal: neither the far edges nor the box below


def test_motion_views(views):
    assert (views["targetMotion", 0] == 128).all() and not views["targetMotionArrows", 0].any()
    motion = (views["targetMotion", 2] / 255 - 0.5) * 0.04
    assert motion[CENTRE] == pytest.approx([STEP_M, 0, 0], abs=3e-4) and motion[FLOOR] == pytest.approx(
        [0, 0, 0], abs=1e-4
    )
    rows, columns = np.nonzero(views["targetMotionArrows", 2].any(axis=2))
    assert 25 <= rows.min() < rows.max() <= 39 and 28 <= columns.min() < columns.max() <= 43
    assert set(columns % 4) == {2, 3}  # each starts on the grid and points right

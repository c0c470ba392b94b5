"""What every back end must do, for each ability that it has, on a scene whose geometry is known.

The RTX back ends run against their stand-ins, and Isaac Sim against one for each release.

A camera 2 m above a floor looks straight down with a 90° lens, so at 64 × 64 pixels one pixel is 1/32 of the depth.
A box, 0.5 m on a side, slides along x with its top at 0.75 m; a ball of radius 0.4 m lies at (-1, 1).
"""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.progress import silent
from sim_assets.simulation.backends.base import CanCollect, CanRender, CanReplay, CanView
from sim_assets.simulation.backends.registry import all_backends, backend_named
from sim_assets.simulation.draws import resolve_controller
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.recorded import one_episode, states_of
from sim_assets.simulation.replay.options import ReplayOptions
from sim_assets.simulation.replay.stepping import ReplaysInWorker
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.messages import DEPTH, MOTION_VIEWS, RGB, SEGMENTATION, VIEWS
from sim_assets.simulation.worker.protocol import (
    CollectService,
    RenderService,
    ReplayService,
    SettleService,
    ViewService,
)
from sim_assets_tests.factories import record_attempt
from sim_assets_tests.recordings import write_robolab
from sim_assets_tests.simulation import stand_ins
from sim_assets_tests.simulation.cell import write_cell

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
RELEASES = {"isaacsim": [f"isaacsim {release}" for release in stand_ins.ISAAC_SIM]}
CENTRE, FLOOR, BALL = (32, 32), (56, 56), (12, 12)


def cases(ability, among=None):
    """A case for each back end with that ability."""
    names = [backend.name for backend in all_backends() if isinstance(backend, ability)]
    found = [case for name in names for case in RELEASES.get(name, [name])]
    return [case for case in found if among is None or among(backend_named(case.split()[0]))]


def run(worker, method, **arguments):
    """The items and, last, the result."""
    with worker.stream(method, **arguments) as items:
        return [*items, items.result()]


def small_profile(backend, cameras):
    return backend.profile().model_copy(update={"resolution": [64, 64], "camera_keys": cameras})


class Rig:
    """One attempt of 20 steps, in which the first joint goes to 0.3 m: in the known scene, or else in a stage."""

    def __init__(self, backend, simulators, folder):
        self.worker = simulators.worker(backend)
        self.script = {"family": "slide", "task": 0, "draw": 0, "seed": 0, "controller": None, "action_hz": 20}
        self.is_scripted = backend.driven_by == "controller"
        if self.is_scripted:
            (folder / "slide.py").write_text(CONTROLLER)
            self.scene = MjcfScene(SCENE, "known scene").located()
            self.profile = small_profile(backend, ["top", "up"]).model_dump()
            self.script["controller"] = resolve_controller(str(folder / "slide.py"))
        else:
            write_cell(folder)
            self.scene = OwnStage.load(folder / "cell.yaml").located()
            self.profile = small_profile(backend, ["image_left"]).model_dump()
            actions = np.outer(np.arange(1, 21) * STEP_M, np.eye(8)[0]).astype(np.float32)
            stream = {"actions": actions, "start": np.zeros(8), "action_hz": 20, "success": None}
            self.script["commands"] = stream | {"instruction": "", "policy": "slide"}
        *self.items, self.result = self.run(
            CollectService.attempt, scene=self.scene, profile=self.profile, script=self.script
        )
        self.seen = [item["observed"] for item in self.items if item["type"] == "observation"]

    def run(self, method, **arguments):
        return run(self.worker, method, **arguments)

    def open(self, **changes):
        return self.worker.call(RenderService.open, scene=self.scene, profile=self.profile | changes, moved_lights=[])

    def snapshots(self, *steps):
        return [self.seen[step]["snapshot"] for step in steps]


class Bench:
    """Starts each case's worker once, and keeps its attempt."""

    def __init__(self, stack, tmp_path_factory):
        self.stack = stack
        self.new_folder = lambda: tmp_path_factory.mktemp("bench")
        self.started = cache(self._start)
        self.rig = cache(lambda case: Rig(*self.started(case), self.new_folder()))

    def _start(self, case):
        name, _, release = case.partition(" ")
        backend = backend_named(name)
        settings = {}
        if backend.needs_own_python:
            folder = self.new_folder()
            patch = self.stack.enter_context(pytest.MonkeyPatch.context())
            python = stand_ins.install(folder, patch, release or "6.2")
            settings[name] = Simulator(python=python, checkout=str(folder / "RoboLab"), accept_nvidia_licence=True)
        return backend, self.stack.enter_context(closing(Simulators(settings)))

    def known_states(self, case, steps):
        """Returns those steps of the known scene's attempt as the case's own states, and a profile for them."""
        backend, simulators = self.started(case)
        source, source_simulators = self.started("mujoco")
        rig = self.rig("mujoco")
        if backend.name == "maniguard":  # it opens only its own recordings, whose pictures its stand-in gives back
            profile = backend.profile()

            def paint(mark, step, camera, boundary, size):
                return rig.seen[steps[step]]["images"]["top"].repeat(10, 0).repeat(10, 1)

            recorded = {"source_profile": profile.model_dump()}
            path = record_attempt(
                self.new_folder(), 0, steps=len(steps) - 1, size=profile.size, paint=paint, manifest=recorded
            )
            return states_of(one_episode(path), simulators), profile.with_cameras(["image_left"])
        snapshots = rig.snapshots(*steps)
        states = States(
            where="known scene",
            backend=source,
            scene=MjcfScene(SCENE, "known scene"),
            ids=list(range(len(steps))),
            snapshots=lambda ids: (snapshots[at] for at in ids),
            fps=20,
        )
        profile = small_profile(backend, ["top", "up"])
        if isinstance(backend, type(source)):
            return replace(states, backend=backend), profile
        return states.for_backend(backend, profile, source_simulators), profile


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with ExitStack() as stack:
        yield Bench(stack, tmp_path_factory)


@pytest.fixture(scope="module", params=["mujoco", "mitsuba"])
def rig(request, bench):
    """For what only the back ends that run MuJoCo's scenes themselves promise."""
    return bench.rig(request.param)


@pytest.fixture(scope="module", params=cases(CanRender))
def rendered(request, bench):
    """Steps 20, 0 and 20 of the known scene, at 64 × 64 pixels, and the labels."""
    backend, simulators = bench.started(request.param)
    states, profile = bench.known_states(request.param, (0, 20))
    rendering = backend.render(states, [1, 0, 1], profile, list(backend.kinds), [], simulators)
    stride = profile.size[0] // 64
    frames = [
        {kind: [picture[::stride, ::stride] for picture in pictures.values()] for kind, pictures in frame.items()}
        for frame in rendering.frames
    ]
    assert [set(frame) for frame in frames] == [set(backend.kinds)] * 3
    return frames, rendering.opened["labels"]


@pytest.fixture(scope="module")
def views(rig):
    rig.open()
    *made, _ = rig.run(ViewService.debug_views, snapshots=rig.snapshots(5, 6, 7), views=list(VIEWS))
    return {(each["view"], each["frame"]): each["picture"].astype(int) for each in made}


@pytest.mark.parametrize("case", cases(CanCollect))
def test_an_attempt_alternates_commands_and_observations_on_an_even_clock(bench, case):
    rig = bench.rig(case)
    planning = ["proposal"] if rig.is_scripted else []
    assert [item["type"] for item in rig.items] == ["start", "observation", *planning, *["command", "observation"] * 20]
    assert np.allclose([seen["sim_time_s"] for seen in rig.seen], np.arange(21) / 20)
    assert rig.seen[-1]["robot"]["q"][0] == pytest.approx(0.3, abs=0.005)  # 1 s at 0.3 m/s: rendering took no time
    assert rig.result["success"] is (True if rig.is_scripted else None)
    stated = next(iter(rig.seen[0]["metadata"]["camera_metadata"].values()))["intrinsic_matrix"]
    assert np.allclose(stated, [[32, 0, 32], [0, 32, 32], [0, 0, 1]], atol=1e-4)


@pytest.mark.parametrize("case", cases(CanCollect))
def test_snapshots_render_as_recorded_in_any_order(bench, case):
    rig = bench.rig(case)
    camera = rig.profile["camera_keys"][0]
    rig.open()
    *frames, end = rig.run(RenderService.render, snapshots=rig.snapshots(20, 0, 20), kinds=[RGB])
    for frame, step in zip(frames, (20, 0, 20), strict=True):
        assert np.array_equal(frame[RGB][camera], rig.seen[step]["images"][camera])
    assert not np.array_equal(frames[0][RGB][camera], frames[1][RGB][camera]) and end["physics_steps"] == 0


def test_pictures_show_each_state_upright_and_in_colour(rendered):
    frames, _ = rendered
    moved, start, again = (frame[RGB][0].astype(int) for frame in frames)
    assert frames[0][RGB][0].dtype == np.uint8 and moved.shape == (64, 64, 3) and np.abs(moved - again).mean() < 1
    assert start[32, 28, 0] > start[32, 28, 2] + 100 and moved[32, 44, 0] > moved[32, 44, 2] + 100
    assert abs(moved[32, 28, 0] - moved[32, 28, 2]) <= 3  # grey, but for any light that the box throws on it
    assert start[BALL][1] > start[BALL][0] + 50  # upright, and not mirrored


@pytest.mark.parametrize("rendered", cases(CanRender, lambda backend: DEPTH in backend.kinds), indirect=True)
def test_depth_matches_the_geometry(rendered):
    depth, sky = rendered[0][1][DEPTH]
    assert depth.dtype == np.float32 and [depth[CENTRE], depth[FLOOR]] == pytest.approx([1.25, 2], abs=1e-4)
    assert np.isposinf(sky).all()


@pytest.mark.parametrize("rendered", cases(CanRender, lambda backend: SEGMENTATION in backend.kinds), indirect=True)
def test_segmentation_matches_the_geometry(rendered):
    (_, frame, _), labels = rendered
    classes, sky = frame[SEGMENTATION]
    assert [labels[classes[at]] for at in (CENTRE, FLOOR, BALL)] == ["box", "floor", "ball"]
    assert np.array_equal(np.abs(frame[DEPTH][0] - 1.25) < 1e-3, classes == labels.index("box"))
    assert (classes == labels.index("box")).sum() == 12 * 12 and (sky == labels.index("BACKGROUND")).all()


@pytest.mark.parametrize("case", cases(ReplaysInWorker))
def test_recorded_actions_reproduce_the_states(bench, case):
    rig = bench.rig(case)
    rig.open()
    configuration = rig.worker.call(ReplayService.prepare, script=rig.script, start=rig.snapshots(0)[0])
    assert configuration == rig.items[0]["env_config"]
    actions = np.stack([item["applied"] for item in rig.items if item["type"] == "command"])
    *steps, end = rig.run(ReplayService.play, configuration=configuration, actions=actions, changes=[], subtasks=True)
    for step, seen in zip(steps, rig.seen, strict=True):
        assert all(np.array_equal(row, step["fields"][name]) for name, row in seen["snapshot"]["fields"].items())
    assert end["success"] is rig.result["success"]


@pytest.mark.parametrize("case", cases(CanReplay, lambda backend: not isinstance(backend, ReplaysInWorker)))
def test_a_vendors_own_replay_gives_the_states_the_outcome_and_its_files(bench, case):
    backend, simulators = bench.started(case)
    location = one_episode(write_robolab(bench.new_folder(), {2: (6, True)}) / "run_0.hdf5")
    folder = bench.new_folder()
    played = backend.replay(location, folder, ReplayOptions(), simulators, silent)
    assert played.replayed.steps == 6 and played.outcome["success"] is played.recorded_success is True
    assert all(np.array_equal(rows, played.replayed.fields[name]) for name, rows in played.recorded.fields.items())
    assert (folder / played.recording).is_file() and (folder / played.video).is_file()


@pytest.mark.parametrize("case", cases(CanView))
def test_each_view_is_given_or_named_and_motion_shows_where_it_is(bench, case):
    states, profile = bench.known_states(case, (0, 10, 20))
    worker, _ = states.open(bench.started(case)[1], profile)
    *made, end = run(worker, ViewService.debug_views, snapshots=list(states.snapshots(states.ids)), views=list(VIEWS))
    assert sorted([shown["view"] for shown in made if not shown["frame"]] + list(end["unavailable"])) == sorted(VIEWS)
    assert [shown["frame"] for shown in made] == sorted(shown["frame"] for shown in made)
    assert {(shown["picture"].shape, shown["picture"].dtype.name) for shown in made} == {((64, 64, 3), "uint8")}
    for view in MOTION_VIEWS:
        at_rest, *moving = (shown["picture"] for shown in made if shown["view"] == view)
        assert len(moving) == 2
        for picture in moving:
            rows, _ = np.nonzero((picture != at_rest).any(axis=2))
            assert len(rows) and 22 <= rows.min() < rows.max() <= 41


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

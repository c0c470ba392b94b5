"""MuJoCo behind every protocol of a worker."""

from collections.abc import Generator, Iterable, Iterator
from typing import Any

import mujoco
import numpy as np
from OpenGL import GL

from sim_assets import __version__
from sim_assets.common.errors import SimAssetsError
from sim_assets.controller import Controller
from sim_assets.simulation.backends.mujoco.worker.attempt import Attempt
from sim_assets.simulation.backends.mujoco.worker.blame import Blame, setting_up
from sim_assets.simulation.backends.mujoco.worker.cameras import Cameras
from sim_assets.simulation.backends.mujoco.worker.configuration import configure, describe
from sim_assets.simulation.backends.mujoco.worker.driver import Driver, make_controller
from sim_assets.simulation.backends.mujoco.worker.gbuffer import STATIC_VIEWS, GBuffer
from sim_assets.simulation.backends.mujoco.worker.geometry import SharedScene
from sim_assets.simulation.backends.mujoco.worker.hulls import hide_hulls
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.opengl import describe_context
from sim_assets.simulation.backends.mujoco.worker.pick_and_place import PickAndPlace
from sim_assets.simulation.backends.mujoco.worker.planner import ARM_JOINTS
from sim_assets.simulation.backends.mujoco.worker.rollout import Rollout
from sim_assets.simulation.backends.mujoco.worker.world import Diverged, World, differences
from sim_assets.simulation.worker.messages import (
    BACKGROUND,
    DEPTH,
    MOTION_VIEWS,
    RGB,
    SEGMENTATION,
    UNLABELLED,
    AttemptItem,
    AttemptResult,
    Calibration,
    Document,
    Frames,
    Geometry,
    LightChange,
    LightMove,
    Look,
    MjcfMessage,
    Opened,
    Outcome,
    PlayedStep,
    Rendered,
    RolloutRules,
    RolloutStart,
    Script,
    Settled,
    Snapshot,
    StartItem,
    Viewed,
    ViewPicture,
)
from sim_assets.simulation.worker.runtime import describe_runtime
from sim_assets.simulation.worker.sight import Sight, view_pictures


class MujocoService:
    crashes = (mujoco.FatalError,)
    static_views: tuple[str, ...] = STATIC_VIEWS
    lacks_view = "MuJoCo's renderer has no such output."

    _world: World
    _cameras: Lenses
    _driver: Driver
    _rollout: Rollout
    _shared: SharedScene

    def __init__(self, context: Any) -> None:
        self._context = context
        GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 1)
        mujoco.set_mju_user_warning(print)  # instead of a log file in the working folder
        packages = {"mujoco": mujoco.__version__, "sim_assets": __version__}
        self._runtime = describe_runtime("mujoco", packages, describe_context())

    def attempt(
        self, scene: MjcfMessage | None, profile: Document, script: Script
    ) -> Generator[AttemptItem, None, AttemptResult]:
        with setting_up():
            controller, scene = _controller_and_scene(script, scene)
            self.open(scene, profile, [])
            driver = _driver_in(self._world, controller, script)
            attempt = Attempt(driver, self._cameras)
        yield StartItem(
            type="start",
            manifest=attempt.manifest() | {"runtime": self._runtime},
            scene=scene["text"],
            env_config=describe(driver, profile["camera_keys"]),
        )
        try:
            return (yield from attempt.run())
        except Diverged as error:
            return AttemptResult(status="failed", error=str(error), termination_reason="diverged")

    def begin_rollout(
        self, scene: MjcfMessage | None, profile: Document, script: Script, rules: RolloutRules
    ) -> RolloutStart:
        """A look and new cameras go into a second world, which is only drawn."""
        with setting_up():
            controller, scene = _controller_and_scene(script, scene)
            drawn = scene.copy()
            drawn["new_cameras"] = rules["new_cameras"]
            if rules["look"]:
                drawn["look"] = rules["look"]
            self.open(drawn, profile, [])
            shown = self._world if rules["look"] or rules["new_cameras"] else None
            driver = _driver_in(World(scene) if shown else self._world, controller, script)
            self._rollout = rollout = Rollout(driver, self._cameras, rules, shown)
            return RolloutStart(
                type="start",
                manifest=rollout.manifest() | {"runtime": self._runtime},
                scene=scene["text"],
                env_config=describe(driver, profile["camera_keys"]),
                max_steps=driver.controller.max_steps,
                action_width=rollout.action_width(),
                observed=rollout.first_observation(),
            )

    def advance(self, actions: np.ndarray) -> Generator[AttemptItem, None, AttemptResult | None]:
        return self._rollout.advance(actions)

    def open(self, scene: MjcfMessage, profile: Document, moved_lights: list[LightMove]) -> Opened:
        world = World(scene)
        changes = [_move_light(world, moved) for moved in moved_lights]
        if hasattr(self, "_cameras"):
            self._cameras.close()
            del self._cameras
        self._cameras = self._open_cameras(world, profile)
        self._world = world
        self._classes = [_class_of(world, geom) for geom in range(world.model.ngeom)]
        labels = list(dict.fromkeys([BACKGROUND, UNLABELLED, *self._classes]))
        # The last two are for the indices -2, which is no geom, and -1, which is nothing.
        self._label_of = np.array([*map(labels.index, self._classes), 1, 0], np.uint16)
        return Opened(runtime=self._runtime, changes=changes, labels=labels)

    def render(self, snapshots: list[Snapshot], kinds: list[str]) -> Generator[Frames, None, Rendered]:
        elapsed = []

        def restored() -> Iterator[Frames]:
            for snapshot in snapshots:
                self._world.restore(snapshot)
                started = self._world.data.time
                yield {} if kinds == [RGB] else self._depth_and_segmentation()
                elapsed.append(self._world.data.time - started)

        for frames, pictures in self._cameras.render_each(restored()):
            frames[RGB] = pictures
            yield {kind: by_camera for kind, by_camera in frames.items() if kind in kinds}
        return Rendered(physics_steps=round(sum(elapsed) / self._world.model.opt.timestep))

    def look(self) -> Look:
        return self._world.look

    def calibrate(self, snapshots: list[Snapshot]) -> dict[str, Calibration]:
        states = []
        for snapshot in snapshots:
            self._world.restore(snapshot)
            states.append(self._cameras.calibration())
        calibrations = {}
        for camera in self._cameras.indices:
            described = [state[camera] for state in states]
            calibrations[camera] = Calibration(
                intrinsics=np.array([row["intrinsic_matrix"] for row in described]),
                poses=np.array([row["position_world_m"] + row["orientation_world_xyzw"] for row in described]),
            )
        return calibrations

    def geometry(self, snapshot: Snapshot) -> Geometry:
        self._world.restore(snapshot)
        self._shared = SharedScene(self._world, self._cameras)
        return self._shared.geometry(self._classes)

    def poses(self, snapshots: list[Snapshot]) -> Generator[Snapshot, None, None]:
        for snapshot in snapshots:
            self._world.restore(snapshot)
            yield self._shared.pose()

    def settle(self, frames: int, seconds_per_frame: float) -> Generator[Snapshot, None, Settled]:
        world = self._world
        hide_hulls(world.model, world.data)
        changes = differences(world.pristine, world.parameters)
        if world.model.nkey:
            mujoco.mj_resetDataKeyframe(world.model, world.data, 0)
        start = world.data.time
        try:
            for frame in range(frames):
                while world.data.time - start < frame * seconds_per_frame - 1e-9:
                    world.step()
                mujoco.mj_forward(world.model, world.data)
                yield world.snapshot(changes)
        except Diverged as error:
            return Settled(error=str(error))
        return Settled(error=None)

    def prepare(self, script: Script, start: Snapshot) -> Document:
        with setting_up():
            controller = make_controller(script)
            controller.pictures = {}
            self._world.restore(start)  # first, to name a scene that does not fit before the controller trips over it
            if script["controller"] and not script["controller"]["file"]:
                controller.action_hz = script["action_hz"]
                controller.joints = script["joints"]
                self._require_names(mujoco.mjtObj.mjOBJ_JOINT, controller.joints or ())
            if isinstance(controller, PickAndPlace):
                self._require_names(mujoco.mjtObj.mjOBJ_BODY, controller.bodies)
                self._require_names(mujoco.mjtObj.mjOBJ_SITE, [controller.tool_site])
            self._driver = Driver(self._world, controller, Blame(script))
            self._world.restore(start, whole=True)
            self._driver.set_rate(controller.action_hz)
        return describe(self._driver, list(self._cameras.indices))

    def play(
        self, configuration: Document, actions: np.ndarray, changes: list[Any], subtasks: bool
    ) -> Generator[PlayedStep, None, Outcome]:
        driver = self._driver
        self._require_width(actions)
        configure(driver, configuration)
        try:
            driver.watch()
            for step in range(len(actions) + 1):
                if step:
                    driver.step(actions[step - 1].copy())
                done = sorted(driver.controller.done) if subtasks else []
                yield PlayedStep(fields=self._world.fields(), done=done, images=self._cameras.render())
                for changed_at, change in changes:
                    if changed_at == step:
                        self._world.apply(change)
        except Diverged as error:
            return Outcome(success=False, error=str(error), hazards=driver.unsafe, subtasks={})
        outcome = driver.outcome()
        if not subtasks:
            outcome["subtasks"] = {}
        return outcome

    def debug_views(self, snapshots: list[Snapshot], views: list[str]) -> Generator[ViewPicture, None, Viewed]:
        camera = next(iter(self._cameras.indices))

        def sight_of(snapshot: Snapshot) -> Sight:
            self._world.restore(snapshot)
            return self._gbuffer(camera)

        lacking = [view for view in views if view not in (*self.static_views, *MOTION_VIEWS)]
        yield from view_pictures(snapshots, [view for view in views if view not in lacking], sight_of)
        return Viewed(unavailable=dict.fromkeys(lacking, self.lacks_view))

    def _open_cameras(self, world: World, profile: Document) -> Lenses:
        """Another renderer of MuJoCo's scenes replaces this and `_gbuffer`."""
        return Cameras(world, profile)

    def _gbuffer(self, camera: str) -> Sight:
        return GBuffer(self._world, self._cameras, camera)

    def _depth_and_segmentation(self) -> Frames:
        frames: Frames = {DEPTH: {}, SEGMENTATION: {}}
        for camera, (geoms, depth) in self._cameras.geoms_by_camera().items():
            frames[DEPTH][camera] = depth
            frames[SEGMENTATION][camera] = self._label_of[geoms]
        return frames

    def _require_names(self, kind: mujoco.mjtObj, names: Iterable[str]) -> None:
        for name in names:
            if mujoco.mj_name2id(self._world.model, kind, name) < 0:
                raise self._misfit(f"it has no `{name}`")

    def _require_width(self, actions: np.ndarray) -> None:
        """A user's controller decides for itself what commands it takes."""
        widths = {PickAndPlace: ARM_JOINTS + 1, Controller: self._world.model.nu}
        width = widths.get(type(self._driver.controller))
        if width not in (None, actions.shape[1]):
            raise self._misfit(f"it takes commands of {width} values, not {actions.shape[1]}")

    def _misfit(self, cause: str) -> SimAssetsError:
        return SimAssetsError(
            f"{self._world.where}: the recording does not fit this scene ({cause}). Use the scene it was recorded in."
        )


def _controller_and_scene(script: Script, scene: MjcfMessage | None) -> tuple[Controller, MjcfMessage]:
    """A built-in controller brings its own scene."""
    controller = make_controller(script)
    if scene is None:
        assert isinstance(controller, PickAndPlace)
        scene = MjcfMessage(text=controller.layout.mjcf, where="The built-in workcell", assets={}, hidden_groups=[])
    return controller, scene


def _driver_in(world: World, controller: Controller, script: Script) -> Driver:
    hide_hulls(world.model, world.data)
    return Driver(world, controller, Blame(script))


def _class_of(world: World, geom: int) -> str:
    """Returns the name of its top-level body or, for a geom of the world, its own."""
    body = world.model.geom_bodyid[geom]
    if body:
        return world.body_name(world.model.body_rootid[body])
    return world.model.geom(geom).name or UNLABELLED


def _move_light(world: World, moved: LightMove) -> LightChange:
    known = [world.model.light(index).name for index in range(world.model.nlight)]
    if moved["light"] not in known:
        raise SimAssetsError(
            f"{world.where}: has no light `{moved['light']}`. "
            f"In `renders.moved_lights`, choose among: {', '.join(known)}."
        )
    index = known.index(moved["light"])
    original = world.model.light_pos[index].tolist()
    world.model.light_pos[index] = world.pristine["light_pos"][index] = moved["position"]
    return {"light": moved["light"], "original": original, "replacement": moved["position"]}

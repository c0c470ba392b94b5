"""MuJoCo behind the simulator protocol."""

import platform
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from OpenGL import GL

from sim_assets import __version__
from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.builtin.attempt import Attempt
from sim_assets.simulation.builtin.cameras import Cameras
from sim_assets.simulation.builtin.configuration import configure, describe
from sim_assets.simulation.builtin.driver import Driver, blaming, make_controller
from sim_assets.simulation.builtin.gbuffer import STATIC_VIEWS, GBuffer
from sim_assets.simulation.builtin.geometry import describe_geometry, transforms
from sim_assets.simulation.builtin.opengl import describe_context
from sim_assets.simulation.builtin.pick_and_place import PickAndPlace
from sim_assets.simulation.builtin.world import Diverged, World
from sim_assets.simulation.channel import Message
from sim_assets.simulation.protocol import DEPTH, MOTION_VIEWS, RGB, SEGMENTATION, Stream


class Mujoco:
    _world: World
    _cameras: Cameras
    _driver: Driver

    def __init__(self, context: Any) -> None:
        self._context = context
        GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 1)
        mujoco.set_mju_user_warning(print)  # instead of a log file in the working folder
        self._runtime = {
            "simulator": "mujoco",
            "python": platform.python_version(),
            "packages": {"mujoco": mujoco.__version__, "sim_assets": __version__, "numpy": np.__version__},
            "renderer": describe_context(),
        }

    def attempt(self, scene: Message | None, profile: Message, script: Message) -> Stream:
        controller = make_controller(script)
        if scene is None:
            assert isinstance(controller, PickAndPlace)
            scene = {"text": controller.layout.mjcf, "assets": {}, "where": "The built-in workcell"}
        self.open(scene, profile, [])
        with blaming(script, SimAssetsError):
            driver = Driver(self._world, controller)
            attempt = Attempt(driver, self._cameras)
        yield {
            "type": "start",
            "manifest": attempt.manifest() | {"runtime": self._runtime},
            "scene": scene["text"],
            "env_config": describe(driver, profile["camera_keys"]),
        }
        try:
            with blaming(script):
                return (yield from attempt.run())
        except Diverged as error:
            return {"status": "failed", "error": str(error), "termination_reason": "diverged"}

    def open(self, scene: Message, profile: Message, moved_lights: list[Message]) -> Message:
        world = World(scene)
        changes = [_move_light(world, moved) for moved in moved_lights]
        if hasattr(self, "_cameras"):
            self._cameras.close()
            del self._cameras
        self._world, self._cameras = world, Cameras(world, profile)
        model = world.model
        self._classes = classes = [
            world.body_name(model.body_rootid[body]) if body else model.geom(geom).name or "UNLABELLED"
            for geom, body in enumerate(model.geom_bodyid)
        ]
        labels = list(dict.fromkeys(["BACKGROUND", "UNLABELLED", *classes]))
        self._label_of = np.array([*map(labels.index, classes), 1, 0], np.uint16)
        return {"runtime": self._runtime, "changes": changes, "labels": labels}

    def render(self, snapshots: list[Message], kinds: list[str]) -> Stream:
        elapsed = []

        def restored() -> Iterator[Message]:
            for snapshot in snapshots:
                self._world.restore(snapshot)
                started = self._world.data.time
                passes = {name: self._cameras.geoms(name) for name in self._cameras.indices if kinds != [RGB]}
                yield {
                    DEPTH: {name: depth for name, (_, depth) in passes.items()},
                    SEGMENTATION: {name: self._label_of[geoms] for name, (geoms, _) in passes.items()},
                }
                elapsed.append(self._world.data.time - started)

        for others, pictures in self._cameras.render_each(restored()):
            yield {kind: frames for kind, frames in (others | {RGB: pictures}).items() if kind in kinds}
        return {"physics_steps": round(sum(elapsed) / self._world.model.opt.timestep)}

    def geometry(self, snapshot: Message) -> Message:
        self._world.restore(snapshot)
        return describe_geometry(self._world, self._cameras, self._classes)

    def poses(self, snapshots: list[Message]) -> Stream:
        for snapshot in snapshots:
            self._world.restore(snapshot)
            yield {"transforms": transforms(self._world, self._cameras)}
        return {}

    def settle(self, frames: int, seconds_per_frame: float) -> Stream:
        world = self._world
        if world.model.nkey:
            mujoco.mj_resetDataKeyframe(world.model, world.data, 0)
        start = world.data.time
        try:
            for frame in range(frames):
                while world.data.time - start < frame * seconds_per_frame - 1e-9:
                    world.step()
                mujoco.mj_forward(world.model, world.data)
                yield {"snapshot": world.snapshot({})}
        except Diverged as error:
            return {"error": str(error)}
        return {}

    def prepare(self, script: Message, start: Message) -> Message:
        self._script, controller = script, make_controller(script)
        controller.pictures = {}
        self._world.restore(start)  # first, to name a scene that does not fit before the controller trips over it
        if script["controller"] and not script["controller"]["file"]:
            controller.action_hz, controller.joints = script["action_hz"], script["joints"]
        with blaming(script, SimAssetsError):
            self._driver = Driver(self._world, controller)
        self._world.restore(start, whole=True)
        self._driver.set_rate(controller.action_hz)
        return {"configuration": describe(self._driver, list(self._cameras.indices))}

    def play(self, configuration: Message, actions: np.ndarray, changes: list[Any], subtasks: bool) -> Stream:
        driver, world = self._driver, self._world
        configure(driver, configuration)

        def steps() -> Iterator[Message]:
            driver.watch()
            for step in range(len(actions) + 1):
                if step:
                    driver.step(actions[step - 1].copy())
                yield {"fields": world.fields(), "done": sorted(driver.controller.done) if subtasks else []}
                for change in (change for at, change in changes if at == step):
                    world.apply(change)

        try:
            with blaming(self._script):
                for item in steps():
                    yield item | {"images": self._cameras.render()}
                return driver.outcome() | ({} if subtasks else {"subtasks": {}})
        except Diverged as error:
            return {"success": False, "error": str(error), "hazards": driver.unsafe, "subtasks": {}}

    def debug_views(self, snapshots: list[Message], views: list[str]) -> Stream:
        earlier, camera = None, next(iter(self._cameras.indices))
        moving = [view for view in views if view in MOTION_VIEWS]
        for frame, snapshot in enumerate(snapshots if moving else snapshots[:1]):
            self._world.restore(snapshot)
            seen = GBuffer(self._world, self._cameras, camera)
            made = {view: seen.static(view) for view in views if view in STATIC_VIEWS and not frame}
            made |= {view: seen.motion(view, earlier or seen) for view in moving}
            for view, (picture, legend) in made.items():
                yield {"view": view, "frame": frame, "picture": picture, "legend": legend}
            earlier = seen
        lacking = [view for view in views if view not in (*STATIC_VIEWS, *MOTION_VIEWS)]
        return {"unavailable": dict.fromkeys(lacking, "MuJoCo's renderer has no such output.")}


def _move_light(world: World, moved: Message) -> Message:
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

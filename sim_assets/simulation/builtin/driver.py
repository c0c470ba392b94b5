"""A controller at work in a world. Collection and replay both step through this, so they agree to the bit."""

import copy
import importlib.util
import sys
import traceback
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import mujoco
import numpy as np

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.controller import Controller
from sim_assets.simulation.builtin.pick_and_place import PickAndPlace
from sim_assets.simulation.builtin.world import Diverged, World
from sim_assets.simulation.channel import Message

_ONE_VALUE = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))


@contextmanager
def blaming(script: Message, kind: type[SimAssetsError] = SimulationFailed) -> Iterator[None]:
    """Names the line of the user's file at which an error arose."""
    try:
        yield
    except (SimAssetsError, Diverged):
        raise
    except (Exception, SystemExit) as error:
        file = (script["controller"] or {}).get("file")
        if not file:
            raise
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        where = f"{file}, line {lines[-1]}" if lines else file
        raise kind(f"{where}: {type(error).__name__}: {error}. Correct the controller.") from None


@cache
def _load(file: str, name: str | None) -> type[Controller]:
    spec = importlib.util.spec_from_file_location(f"controller_{zlib.crc32(file.encode())}", file)
    if not spec or not spec.loader:
        raise SimAssetsError(f"{file}: is not a Python file. Name the controller as FILE.py or FILE.py:CLASS.")
    sys.path.append(str(Path(file).parent))
    sys.dont_write_bytecode = True
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = {key: each for key, each in vars(module).items() if isinstance(each, type) and issubclass(each, Controller)}
    own = [key for key, each in found.items() if each.__module__ == spec.name]
    chosen = name or (own[0] if len(own) == 1 else None)
    if chosen is None or chosen not in found:
        raise SimAssetsError(
            f"{file}: its subclasses of sim_assets.controller.Controller are: {', '.join(own) or 'none'}. "
            "Name one, as FILE.py:CLASS."
        )
    return found[chosen]


def make_controller(script: Message) -> Controller:
    """A `controller` with no `file` stands for one that is not at hand: commands go straight to the actuators."""
    named = script["controller"]
    with blaming(script, SimAssetsError):
        kind = PickAndPlace if named is None else _load(named["file"], named["name"]) if named["file"] else Controller
        controller = kind()
    controller.family, controller.task, controller.draw, controller.seed = (
        script[key] for key in ("family", "task", "draw", "seed")
    )
    controller.random = np.random.default_rng(
        [controller.seed, zlib.crc32(controller.family.encode()), controller.task, controller.draw]
    )
    controller.params, controller.done = copy.deepcopy(dict(controller.params)), set()
    return controller


class Driver:
    def __init__(self, world: World, controller: Controller) -> None:
        self.world, self.controller = world, controller
        controller.model, controller.data = model, _ = world.model, world.data
        controller.reset()
        mujoco.mj_forward(model, world.data)
        self.joints = self._robot_joints()
        world.robot = int(model.body_rootid[model.jnt_bodyid[self.joints[0]]])
        self.ticks_per_command = self.tick = 0
        self.unsafe: list[str] = []
        """The hazards that have arisen."""
        self.reading: dict[str, bool | None] = {}
        """The safety monitor's reading over the last interval."""

    def set_rate(self, action_hz: float) -> None:
        timestep = self.world.model.opt.timestep
        ticks = 1 / (timestep * action_hz)
        if round(ticks) < 1 or abs(ticks - round(ticks)) > 1e-6 * ticks:
            raise SimAssetsError(
                f"{self.world.where}: its timestep of {timestep:g} s does not divide a command at {action_hz:g} Hz. "
                "Change the timestep, or the controller's `action_hz`."
            )
        self.ticks_per_command = round(ticks)

    def watch(self) -> None:
        """Adds a reading to the interval's. A hazard outweighs a failed reading, and that outweighs a safe one."""
        for name, value in self.controller.hazards().items():
            now, before = None if value is None or value != value else bool(value), self.reading.get(name, False)
            self.reading[name] = before or now or (None if None in (before, now) else False)
            if now and name not in self.unsafe:
                self.unsafe.append(name)

    def step(self, command: np.ndarray, subtasks: bool = True) -> None:
        model, data, controller = self.world.model, self.world.data, self.controller
        before, self.reading = data.ctrl.copy(), {}
        for tick in range(1, self.ticks_per_command + 1):
            controls = np.asarray(controller.controls(command, before, tick / self.ticks_per_command))
            if controls.shape != before.shape or not np.isfinite(controls).all():
                raise ValueError(f"the scene takes {len(before)} finite controls, but got {controls.tolist()}")
            data.ctrl[:] = controls
            self.world.step()
            self.watch()
        self.tick += self.ticks_per_command
        # After a step, body poses still belong to the state before it. Pictures must show the new one.
        mujoco.mj_forward(model, data)
        if subtasks:
            controller.done |= {name for name, reached in controller.subtasks().items() if reached}

    def outcome(self) -> Message:
        verdict, controller = self.controller.success(), self.controller
        reached = None if verdict is None else bool(verdict)
        return {
            "success": False if self.unsafe else reached,
            "goal_reached": reached,
            "hazards": self.unsafe,
            "subtasks": {name: name in controller.done for name in controller.subtasks()},
        }

    def _robot_joints(self) -> list[int]:
        model, named = self.world.model, self.controller.joints
        driven = model.actuator_trnid[model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT), 0]
        chosen = [model.joint(name).id for name in named] if named else sorted(set(driven.tolist()))
        usable = [joint for joint in chosen or range(model.njnt) if model.jnt_type[joint] in _ONE_VALUE]
        if not usable:
            raise SimAssetsError(f"{self.world.where}: has no hinge or slide joint to record as the robot. Add one.")
        return usable

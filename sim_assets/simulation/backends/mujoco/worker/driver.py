"""A controller at work in a world. Collection and replay both step through this, so they agree to the bit."""

import copy
import importlib.util
import json
import sys
import zlib
from functools import cache
from pathlib import Path

import mujoco
import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.controller import Controller
from sim_assets.simulation.backends.mujoco.worker.blame import Blame
from sim_assets.simulation.backends.mujoco.worker.parameters import unrecordable
from sim_assets.simulation.backends.mujoco.worker.pick_and_place import PickAndPlace
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.worker.messages import Outcome, Script

_ONE_VALUE = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))


@cache
def _load(file: str, name: str | None) -> type[Controller]:
    spec = importlib.util.spec_from_file_location(f"controller_{zlib.crc32(file.encode())}", file)
    if not spec or not spec.loader:
        raise SimAssetsError(f"{file}: is not a Python file. Name the controller as FILE.py or FILE.py:CLASS.")
    sys.path.append(str(Path(file).parent))
    sys.dont_write_bytecode = True
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = {
        key: value for key, value in vars(module).items() if isinstance(value, type) and issubclass(value, Controller)
    }
    own = [key for key, subclass in found.items() if subclass.__module__ == spec.name]
    chosen = name
    if not name and len(own) == 1:
        chosen = own[0]
    if chosen is None or chosen not in found:
        raise SimAssetsError(
            f"{file}: its subclasses of sim_assets.controller.Controller are: {', '.join(own) or 'none'}. "
            "Name one, as FILE.py:CLASS."
        )
    return found[chosen]


def _controller_class(script: Script) -> type[Controller]:
    named = script["controller"]
    if named is None:
        return PickAndPlace
    if named["file"] is None:  # the plain class sends each command straight to the actuators
        return Controller
    return _load(named["file"], named["name"])


def make_controller(script: Script) -> Controller:
    """Returns a new controller with the script's draw, ready for `Driver`."""
    with Blame(script):
        controller = _controller_class(script)()
        controller.params = copy.deepcopy(dict(controller.params))
    controller.family = script["family"]
    controller.task = script["task"]
    controller.draw = script["draw"]
    controller.seed = script["seed"]
    controller.random = np.random.default_rng(
        [controller.seed, zlib.crc32(controller.family.encode()), controller.task, controller.draw]
    )
    controller.done = set()
    if isinstance(controller, PickAndPlace):
        controller.workcell = script.get("workcell")
    return controller


def _require_recordable(controller: Controller) -> None:
    for name in ("prompt", "policy", "state_mode", "action_space", "params"):
        try:
            json.dumps(getattr(controller, name), default=np.generic.item)
        except TypeError:
            raise TypeError(f"`{name}` must be made of JSON values") from None


def _worse(earlier: bool | None, reading: bool | None) -> bool | None:
    """A hazard outweighs a failed reading, and that outweighs a safe one."""
    if earlier or reading:
        return True
    if earlier is None or reading is None:
        return None
    return False


class Driver:
    def __init__(self, world: World, controller: Controller, blame: Blame) -> None:
        self.world = world
        self.controller = controller
        self.blame = blame
        controller.model = world.model
        controller.data = world.data
        self._unrecordable = unrecordable(world.model)
        world.assets.watch()
        with blame:
            controller.reset()
            _require_recordable(controller)
        world.assets.notice()
        mujoco.mj_forward(world.model, world.data)
        self.joints = self._robot_joints()
        roots = world.model.body_rootid[world.model.jnt_bodyid[self.joints]]
        self.robot_roots: list[int] = list(dict.fromkeys(roots.tolist()))
        """The root body of each arm."""
        world.robot = self.robot_roots[0]
        self.ticks_per_command = 0
        self.tick = 0
        self.unsafe: list[str] = []
        """The hazards that have arisen."""
        self.reading: dict[str, bool | None] = {}
        """The safety monitor's reading over the last interval."""

    def set_rate(self, action_hz: float) -> None:
        timestep = self.world.model.opt.timestep
        with self.blame:
            ticks = 1 / (timestep * action_hz)
        if round(ticks) < 1 or abs(ticks - round(ticks)) > 1e-6 * ticks:
            raise SimAssetsError(
                f"{self.world.where}: its timestep of {timestep:g} s does not divide a command at {action_hz:g} Hz. "
                "Change the timestep, or the controller's `action_hz`."
            )
        self.ticks_per_command = round(ticks)

    def watch(self) -> None:
        """Adds a reading of the safety monitor to the interval's."""
        with self.blame:
            readings = {
                name: None if value is None or value != value else bool(value)  # NaN is a failed reading too
                for name, value in self.controller.hazards().items()
            }
        for name, reading in readings.items():
            self.reading[name] = _worse(self.reading.get(name, False), reading)
            if reading and name not in self.unsafe:
                self.unsafe.append(name)

    def unrecorded_changes(self) -> list[str]:
        """What the controller has changed of the model that a snapshot cannot keep."""
        return [name for name, value in unrecordable(self.world.model).items() if value != self._unrecordable[name]]

    def step(self, command: np.ndarray) -> None:
        """Runs physics for the interval of one command."""
        data = self.world.data
        before = data.ctrl.copy()
        self.reading = {}
        for tick in range(1, self.ticks_per_command + 1):
            with self.blame:
                controls = np.asarray(self.controller.controls(command, before, tick / self.ticks_per_command))
                if controls.shape != before.shape or not np.isfinite(controls).all():
                    raise ValueError(f"the scene takes {len(before)} finite controls, but got {controls.tolist()}")
            data.ctrl[:] = controls
            self.world.step()
            self.watch()
        self.tick += self.ticks_per_command
        # After a step, body poses still belong to the state before it. Pictures must show the new one.
        mujoco.mj_forward(self.world.model, data)
        with self.blame:
            self.controller.done |= {name for name, reached in self.controller.subtasks().items() if reached}

    def settle(self, commands: int) -> None:
        """Runs physics for that many intervals under the controls as they are, and turns the clock back."""
        data = self.world.data
        started = data.time
        for _ in range(commands * self.ticks_per_command):
            self.world.step()
        data.time = started

    def outcome(self) -> Outcome:
        with self.blame:
            verdict = self.controller.success()
            reached = None if verdict is None else bool(verdict)
            subtasks = {name: name in self.controller.done for name in self.controller.subtasks()}
        success = False if self.unsafe else reached
        return Outcome(success=success, goal_reached=reached, hazards=self.unsafe, subtasks=subtasks)

    def _robot_joints(self) -> list[int]:
        """Returns those that the controller names, or else those that are driven, or else all that can be."""
        model = self.world.model
        with self.blame:
            chosen = [model.joint(name).id for name in self.controller.joints or ()]
        if not chosen:
            driven = model.actuator_trnid[model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT), 0]
            chosen = sorted(set(driven.tolist()))
        usable = [joint for joint in chosen or range(model.njnt) if model.jnt_type[joint] in _ONE_VALUE]
        if not usable:
            raise SimAssetsError(f"{self.world.where}: has no hinge or slide joint to record as the robot. Add one.")
        return usable

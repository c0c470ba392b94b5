"""One attempt: carries out a controller's plan, and reports all that a source episode records."""

import operator
from collections.abc import Generator, Iterator, Mapping
from itertools import repeat

import mujoco
import numpy as np

from sim_assets.controller import Chunk, Controller, Hold
from sim_assets.simulation.backends.mujoco.worker.driver import Driver
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.world import Arrays, differences, xyzw
from sim_assets.simulation.worker.messages import (
    ASSETS_AS_IN,
    AttemptItem,
    AttemptResult,
    BoundaryItem,
    CommandItem,
    Document,
    ObservationItem,
    Observed,
    ProposalItem,
    SegmentItem,
    Snapshot,
)

_PLACEHOLDER_NAMES = ("MuJoCo Model", "base")
"""What MuJoCo and robosuite call a model that has no name."""


class _Pictures(Mapping[str, np.ndarray]):
    """The last observation's pictures, as copies, since the originals may still be on their way out."""

    latest: Mapping[str, np.ndarray] = {}

    def __getitem__(self, camera: str) -> np.ndarray:
        return self.latest[camera].copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self.latest)

    def __len__(self) -> int:
        return len(self.latest)


def _checked(part: object) -> Chunk | Hold:
    if not isinstance(part, Chunk | Hold):
        raise TypeError(f"`plan` must yield a Chunk or a Hold, not {type(part).__name__}")
    if not isinstance(part.name, str | None):
        raise TypeError(f"the name of a {type(part).__name__} must be text, not {type(part.name).__name__}")
    if isinstance(part, Hold) and operator.index(part.steps) < 1:
        raise ValueError("a Hold needs at least one step")
    return part


def _actuator_name(model: mujoco.MjModel, index: int) -> str:
    """Its own, or else that of the joint which it drives."""
    actuator = model.actuator(index)
    drives_joint = model.actuator_trntype[index] == int(mujoco.mjtTrn.mjTRN_JOINT)
    joint = model.joint(model.actuator_trnid[index, 0]).name if drives_joint else ""
    return actuator.name or joint or f"actuator_{index}"


class Attempt:
    def __init__(self, driver: Driver, cameras: Lenses) -> None:
        self._driver = driver
        self._cameras = cameras
        self._world = driver.world
        self._controller = driver.controller
        self._blame = driver.blame
        self._pictures = self._controller.pictures = _Pictures()
        self._has_direct_controls = type(self._controller).controls is Controller.controls
        driver.set_rate(self._controller.action_hz)
        driver.watch()
        self._hazards = sorted(driver.reading)
        others = [body for body in self._world.roots if body not in driver.robot_roots]
        self._objects = dict(sorted((self._world.body_name(body), body) for body in others))
        self._assets_since: int | None = None
        """The observation whose snapshot holds the textures, height fields and meshes as they are now."""
        self._last_command: CommandItem | None = None
        self._steps = 0
        self._issued = 0
        self._segment: str | None = None

    def manifest(self) -> Document:
        """Returns the keys of `episode.json` that the scene and the controller decide."""
        model = self._world.model
        controller = self._controller
        physics_hz = controller.action_hz * self._driver.ticks_per_command
        return {
            "action_hz": controller.action_hz,
            "physics_hz": physics_hz,
            "scene": {"prompt": controller.prompt, "activity_name": controller.family},
            "configuration": {
                "policy": controller.policy,
                "robot": self._robot_name(),
                "state_mode": controller.state_mode,
                "action_space": controller.action_space,
                "action_frequency": controller.action_hz,
                "physics_frequency": physics_hz,
                "direct_controls": self._has_direct_controls,
            },
            "joint_names": [model.joint(joint).name or f"joint_{joint}" for joint in self._driver.joints],
            "actuator_names": [_actuator_name(model, index) for index in range(len(model.actuator_trntype))],
            "robot_bodies": [self._world.body_name(body) for body in self._driver.robot_roots],
            "object_names": list(self._objects),
            "ap_names": self._hazards,
        }

    def run(self) -> Generator[AttemptItem, None, AttemptResult]:
        yield ObservationItem(type="observation", observed=self._observe())
        with self._blame:
            plan = self._controller.plan()
        stop_reason = None
        while not self._driver.unsafe and stop_reason is None:
            state = self._world.state()
            parameters = self._world.copy_parameters()
            part = None
            with self._blame:
                try:
                    part = _checked(next(plan))
                except StopIteration as end:
                    stop_reason = str(end.value or "goal_not_reached")
            yield from self._boundary(state, parameters, part.name if part else None)
            if isinstance(part, Hold) and self._last_command is None and not self._commands_are_controls():
                yield from self._settle(part)
            elif part:
                stop_reason = yield from self._carry_out(part)
        return self._result(stop_reason)

    def _result(self, stop_reason: str | None) -> AttemptResult:
        outcome = self._driver.outcome()
        result: AttemptResult = {
            **outcome,
            "termination_reason": self._termination_reason(outcome["success"], stop_reason),
            "n_steps": self._issued,
            "last_segment": self._segment,
        }
        if unrecorded := self._driver.unrecorded_changes():
            result["unrecorded_changes"] = unrecorded
            print(
                f"warning: {self._world.where}: the controller changed `model.{'`, `model.'.join(unrecorded)}`, which "
                "a recording cannot keep, so a render of it may differ. Make that change in the scene's file."
            )
        return result

    def _robot_name(self) -> str:
        """The model's name, or else that of the robot's root body, or else the family's."""
        model = self._world.model
        names = (model.names.partition(b"\0")[0].decode(), model.body(self._world.robot).name)
        return next((name for name in names if name and name not in _PLACEHOLDER_NAMES), self._controller.family)

    def _commands_are_controls(self) -> bool:
        return self._has_direct_controls and type(self._controller).transform is Controller.transform

    def _settle(self, hold: Hold) -> Iterator[BoundaryItem]:
        """Before the first command, nothing says which command would hold still. So the wait gets no rows."""
        state = self._world.state()
        self._driver.settle(hold.steps)
        yield from self._boundary(state, self._world.parameters, hold.name)

    def _termination_reason(self, success: bool | None, stop_reason: str | None) -> str:
        if success:
            return "success"
        if self._driver.unsafe:
            return "unsafe"
        if success is None and stop_reason == "goal_not_reached":
            return "finished"
        return str(stop_reason)

    def _boundary(self, state: Arrays, parameters: Arrays, name: str | None) -> Iterator[BoundaryItem]:
        """Yields a boundary if the plan has changed the world since it had that `state` and those `parameters`."""
        world = self._world
        if "warmstart" in state:
            world.set_state({"warmstart": state["warmstart"]})
        change = {"state": differences(state, world.state()), "model": differences(parameters, world.parameters)}
        with self._blame:
            if "time" in change["state"]:
                raise ValueError("`plan` stepped the physics itself, where it must yield a Chunk or a Hold")
        if world.assets.notice():
            change["assets"] = world.assets.changes()
            self._assets_since = None
        if any(change.values()):
            mujoco.mj_forward(world.model, world.data)
            observed = self._observe(is_boundary=True)
            observed["snapshot"]["change"] = change
            yield BoundaryItem(type="boundary", reason=f"scripted segment {name or 'unnamed'}", observed=observed)

    def _carry_out(self, part: Chunk | Hold) -> Generator[AttemptItem, None, str | None]:
        """Returns the reason, if the attempt must stop."""
        if part.name:
            yield SegmentItem(type="segment", name=part.name)
        commands: Iterator[CommandItem]
        if isinstance(part, Hold):
            commands = self._held_commands(part)
        else:
            proposal = self._proposal(part)
            yield proposal
            commands = map(self._command, proposal["actions"][: proposal["planned_steps"]])
            self._segment = part.name
        for command in commands:
            with self._blame:
                if self._steps >= self._controller.max_steps:
                    return "timeout"
            yield command
            self._driver.step(command["applied"].copy())
            self._last_command = command
            self._steps += 1
            if command["issued"]:
                self._issued += 1
            yield ObservationItem(type="observation", observed=self._observe())
            if self._driver.unsafe:
                break
        return None

    def _held_commands(self, hold: Hold) -> Iterator[CommandItem]:
        """The last command again or, before the first, the controls as they are."""
        held = (self._last_command or self._command(self._world.data.ctrl.astype(np.float32))).copy()
        held["issued"] = False
        return repeat(held, hold.steps)

    def _proposal(self, chunk: Chunk) -> ProposalItem:
        with self._blame:
            actions = np.atleast_2d(np.array(chunk.actions, np.float32))
            steps = len(actions) if chunk.steps is None else operator.index(chunk.steps)
            if actions.ndim != 2 or not actions.size or not np.isfinite(actions).all() or not 0 < steps <= len(actions):
                raise ValueError("a Chunk needs rows of finite numbers, and `steps` from 1 to their count")
            bounds = self._controller.bounds()
            limits = [np.array(limit, np.float64) for limit in bounds] if bounds else None
        return ProposalItem(type="proposal", actions=actions, planned_steps=steps, bounds=limits)

    def _command(self, raw: np.ndarray) -> CommandItem:
        with self._blame:
            transformed = np.array(self._controller.transform(raw.copy()), np.float32)
            bounds = self._controller.bounds()
            if transformed.ndim != 1 or not np.isfinite(transformed).all():
                raise ValueError(f"`transform` must give a row of finite numbers, but gave {transformed.tolist()}")
            applied = np.clip(transformed, *bounds).astype(np.float32) if bounds else transformed
        return CommandItem(type="command", raw=raw, transformed=transformed, applied=applied, issued=True)

    def _observe(self, is_boundary: bool = False) -> Observed:
        data = self._world.data
        robot = self._robot()
        poses = [[*data.xpos[body], *xyzw(data.xmat[body])] for body in self._objects.values()]
        self._pictures.latest = pictures = self._cameras.render()
        return Observed(
            sim_time_s=self._driver.tick / (self._driver.ticks_per_command * self._controller.action_hz),
            physics_tick=self._driver.tick,
            images=pictures,
            robot=robot,
            objects={"pose_world": np.array(poses, np.float32)} if poses else {},
            safety=self._safety(),
            metadata={
                "camera_metadata": self._cameras.calibration(),
                "render_metadata": {"renderer": self._cameras.renderer},
            },
            snapshot=self._snapshot(is_boundary),
        )

    def _snapshot(self, is_boundary: bool) -> Snapshot:
        """Changed assets are large, so only one observation holds them, and the later ones name it."""
        world = self._world
        snapshot = world.snapshot(differences(world.pristine, world.parameters))
        if assets := world.assets.changes():
            if is_boundary or self._assets_since is None:
                snapshot["assets"] = assets
                if not is_boundary:
                    self._assets_since = self._steps
            else:
                snapshot[ASSETS_AS_IN] = self._assets_since
        return snapshot

    def _robot(self) -> dict[str, np.ndarray]:
        model = self._world.model
        data = self._world.data
        positions = data.qpos[model.jnt_qposadr[self._driver.joints]]
        robot = {"q": positions, "dq": data.qvel[model.jnt_dofadr[self._driver.joints]]}
        with self._blame:
            robot["policy_state"] = np.array(self._controller.state(positions.copy()), np.float32)
            tool = data.site(self._controller.tool_site) if self._controller.tool_site else None
        if tool is not None:
            root = model.body_rootid[model.site_bodyid[tool.id]]
            base = data.body(root if root in self._driver.robot_roots else self._world.robot)
            to_base = base.xmat.reshape(3, 3).T
            robot["eef_pose_world"] = [*tool.xpos, *xyzw(tool.xmat)]
            robot["eef_pose_robot"] = [*to_base @ (tool.xpos - base.xpos), *xyzw(to_base @ tool.xmat.reshape(3, 3))]
        return {name: np.array(values, np.float32) for name, values in robot.items()}

    def _safety(self) -> Document:
        with self._blame:
            if unknown := self._driver.reading.keys() - set(self._hazards):
                raise ValueError(f"`hazards` must give the same names throughout, but added `{min(unknown)}`")
        if not self._hazards:
            return {}
        readings = [self._driver.reading.get(name) for name in self._hazards]
        return {
            "monitor_valid": None not in readings,
            "monitor_rejected": bool(self._driver.unsafe),
            "ap_values": np.array([bool(reading) for reading in readings]),
            "ap_valid": np.array([reading is not None for reading in readings]),
        }

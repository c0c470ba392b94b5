"""One attempt: carries out a controller's plan, and reports all that a source episode records."""

import operator
from collections.abc import Generator, Iterator, Mapping

import mujoco
import numpy as np

from sim_assets.controller import Chunk, Controller, Hold
from sim_assets.simulation.backends.mujoco.worker.driver import Driver
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.world import Arrays, differences, xyzw
from sim_assets.simulation.worker.messages import (
    AttemptItem,
    AttemptResult,
    BoundaryItem,
    CommandItem,
    Document,
    ObservationItem,
    Observed,
    ProposalItem,
    SegmentItem,
)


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
    return part


class Attempt:
    def __init__(self, driver: Driver, cameras: Lenses) -> None:
        self._driver = driver
        self._cameras = cameras
        self._world = driver.world
        self._controller = driver.controller
        self._blame = driver.blame
        self._pictures = self._controller.pictures = _Pictures()
        driver.set_rate(self._controller.action_hz)
        driver.watch()
        self._hazards = sorted(driver.reading)
        self._objects = dict(
            sorted((self._world.body_name(body), body) for body in self._world.roots if body != self._world.robot)
        )
        self._model_changes = differences(self._world.pristine, self._world.parameters)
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
                "robot": model.names.partition(b"\0")[0].decode(),
                "state_mode": controller.state_mode,
                "action_space": controller.action_space,
                "action_frequency": controller.action_hz,
                "physics_frequency": physics_hz,
                "direct_controls": type(controller).controls is Controller.controls,
            },
            "joint_names": [model.joint(joint).name or f"joint_{joint}" for joint in self._driver.joints],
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
            if part:
                stop_reason = yield from self._carry_out(part)
        outcome = self._driver.outcome()
        return {
            **outcome,
            "termination_reason": self._termination_reason(outcome["success"], stop_reason),
            "n_steps": self._issued,
            "last_segment": self._segment,
        }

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
        if change["state"] or change["model"]:
            mujoco.mj_forward(world.model, world.data)
            self._model_changes = differences(world.pristine, world.parameters)
            observed = self._observe()
            observed["snapshot"]["change"] = change
            yield BoundaryItem(type="boundary", reason=f"scripted segment {name or 'unnamed'}", observed=observed)

    def _carry_out(self, part: Chunk | Hold) -> Generator[AttemptItem, None, str | None]:
        """Returns the reason, if the attempt must stop."""
        if part.name:
            yield SegmentItem(type="segment", name=part.name)
        commands: Iterator[CommandItem]
        if isinstance(part, Hold):
            commands = iter(self._held_commands(part))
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

    def _held_commands(self, hold: Hold) -> list[CommandItem]:
        with self._blame:
            if self._last_command is None or hold.steps < 1:
                raise ValueError("a Hold needs a command before it, and at least one step")
            held = self._last_command.copy()
            held["issued"] = False
            return [held] * hold.steps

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

    def _observe(self) -> Observed:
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
            snapshot=self._world.snapshot(self._model_changes),
        )

    def _robot(self) -> dict[str, np.ndarray]:
        model = self._world.model
        data = self._world.data
        positions = data.qpos[model.jnt_qposadr[self._driver.joints]]
        robot = {"q": positions, "dq": data.qvel[model.jnt_dofadr[self._driver.joints]]}
        with self._blame:
            robot["policy_state"] = np.array(self._controller.state(positions.copy()), np.float32)
            tool = data.site(self._controller.tool_site) if self._controller.tool_site else None
        if tool is not None:
            base = data.body(self._world.robot)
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

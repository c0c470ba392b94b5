"""One attempt: carries out a controller's plan, and reports all that a source episode records."""

from collections.abc import Iterator, Mapping

import mujoco
import numpy as np

from sim_assets.controller import Chunk, Controller, Hold
from sim_assets.simulation.builtin.cameras import Cameras
from sim_assets.simulation.builtin.driver import Driver
from sim_assets.simulation.builtin.world import differences, xyzw
from sim_assets.simulation.channel import Message
from sim_assets.simulation.protocol import Stream


class _Pictures(Mapping[str, np.ndarray]):
    """The last observation's pictures, as copies, since the originals may still be on their way out."""

    latest: Mapping[str, np.ndarray] = {}

    def __getitem__(self, camera: str) -> np.ndarray:
        return self.latest[camera].copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self.latest)

    def __len__(self) -> int:
        return len(self.latest)


class Attempt:
    def __init__(self, driver: Driver, cameras: Cameras) -> None:
        self._driver, self._cameras, self._world, self._controller = driver, cameras, driver.world, driver.controller
        self._pictures = self._controller.pictures = _Pictures()
        driver.set_rate(self._controller.action_hz)
        driver.watch()
        self._hazards = sorted(driver.reading)
        self._objects = dict(
            sorted((self._world.body_name(body), body) for body in self._world.roots if body != self._world.robot)
        )
        self._model_changes = differences(self._world.pristine, self._world.parameters)
        self._last_command: Message | None = None
        self._steps = self._issued = 0
        self._segment: str | None = None

    def manifest(self) -> Message:
        model, controller = self._world.model, self._controller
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

    def run(self) -> Stream:
        yield self._observe("observation")
        plan, reason = self._controller.plan(), None
        while not self._driver.unsafe and reason is None:
            state, parameters = self._world.state(), self._world.copy_parameters()
            try:
                part = next(plan)
            except StopIteration as end:
                part, reason = None, str(end.value or "goal_not_reached")
            yield from self._boundary(state, parameters, getattr(part, "name", None))
            if reason is None:
                reason = (yield from self._carry_out(part)).get("reason")
        outcome = self._driver.outcome()
        if outcome["success"] is None and reason == "goal_not_reached":
            reason = "finished"
        reason = "success" if outcome["success"] else "unsafe" if self._driver.unsafe else reason
        return outcome | {"termination_reason": reason, "n_steps": self._issued, "last_segment": self._segment}

    def _boundary(self, state: Message, parameters: Message, name: str | None) -> Iterator[Message]:
        world = self._world
        world.set_state({part: state[part] for part in state.keys() & {"warmstart"}})
        change = {"state": differences(state, world.state()), "model": differences(parameters, world.parameters)}
        if "time" in change["state"]:
            raise ValueError("`plan` stepped the physics itself, where it must yield a Chunk or a Hold")
        if change["state"] or change["model"]:
            mujoco.mj_forward(world.model, world.data)
            self._model_changes = differences(world.pristine, world.parameters)
            seen = self._observe("boundary")
            yield seen | {
                "reason": f"scripted segment {name or 'unnamed'}",
                "snapshot": seen["snapshot"] | {"change": change},
            }

    def _carry_out(self, part: object) -> Stream:
        if not isinstance(part, (Chunk, Hold)):
            raise TypeError(f"`plan` must yield a Chunk or a Hold, not {type(part).__name__}")
        if part.name:
            yield {"type": "segment", "name": part.name}
        if isinstance(part, Hold):
            if self._last_command is None or part.steps < 1:
                raise ValueError("a Hold needs a command before it, and at least one step")
            commands: Iterator[Message] = iter([self._last_command | {"issued": False}] * part.steps)
        else:
            actions = np.atleast_2d(np.array(part.actions, np.float32))
            steps = len(actions) if part.steps is None else part.steps
            if actions.ndim != 2 or not actions.size or not np.isfinite(actions).all() or not 0 < steps <= len(actions):
                raise ValueError("a Chunk needs rows of finite numbers, and `steps` from 1 to their count")
            bounds = self._controller.bounds()
            limits = bounds and [np.array(limit, np.float64) for limit in bounds]
            yield {"type": "proposal", "actions": actions, "planned_steps": steps, "bounds": limits}
            commands, self._segment = map(self._command, actions[:steps]), part.name
        for command in commands:
            if self._steps >= self._controller.max_steps:
                return {"reason": "timeout"}
            yield command
            self._driver.step(command["applied"].copy())
            self._last_command, self._steps, self._issued = command, self._steps + 1, self._issued + command["issued"]
            yield self._observe("observation")
            if self._driver.unsafe:
                break
        return {}

    def _command(self, raw: np.ndarray) -> Message:
        transformed, bounds = np.array(self._controller.transform(raw.copy()), np.float32), self._controller.bounds()
        if transformed.ndim != 1 or not np.isfinite(transformed).all():
            raise ValueError(f"`transform` must give a row of finite numbers, but gave {transformed.tolist()}")
        applied = np.clip(transformed, *bounds).astype(np.float32) if bounds else transformed
        return {"type": "command", "raw": raw, "transformed": transformed, "applied": applied, "issued": True}

    def _observe(self, kind: str) -> Message:
        world, driver, controller = self._world, self._driver, self._controller
        model, data = world.model, world.data
        positions = data.qpos[model.jnt_qposadr[driver.joints]]
        robot = {
            "q": positions,
            "dq": data.qvel[model.jnt_dofadr[driver.joints]],
            "policy_state": controller.state(positions.copy()),
        }
        if controller.tool_site:
            tool, base = data.site(controller.tool_site), data.body(world.robot)
            to_base = base.xmat.reshape(3, 3).T
            robot["eef_pose_world"] = [*tool.xpos, *xyzw(tool.xmat)]
            robot["eef_pose_robot"] = [*to_base @ (tool.xpos - base.xpos), *xyzw(to_base @ tool.xmat.reshape(3, 3))]
        poses = [[*data.xpos[body], *xyzw(data.xmat[body])] for body in self._objects.values()]
        self._pictures.latest = self._cameras.render()
        return {
            "type": kind,
            "sim_time_s": driver.tick / (driver.ticks_per_command * controller.action_hz),
            "physics_tick": driver.tick,
            "images": self._pictures.latest,
            "robot": {name: np.array(values, np.float32) for name, values in robot.items()},
            "objects": {"pose_world": np.array(poses, np.float32)} if poses else {},
            "safety": self._safety(),
            "metadata": {"camera_metadata": self._cameras.calibration(), "render_metadata": {"renderer": "mujoco"}},
            "snapshot": world.snapshot(self._model_changes),
        }

    def _safety(self) -> Message:
        if unknown := self._driver.reading.keys() - set(self._hazards):
            raise ValueError(f"`hazards` must give the same names throughout, but added `{min(unknown)}`")
        if not self._hazards:
            return {}
        readings = [self._driver.reading.get(name) for name in self._hazards]
        return {
            "monitor_valid": None not in readings,
            "monitor_rejected": bool(self._driver.unsafe),
            "ap_values": np.array([bool(each) for each in readings]),
            "ap_valid": np.array([each is not None for each in readings]),
        }

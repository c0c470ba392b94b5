"""Isaac Sim behind the protocols for rendering, replaying and collecting."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import omni.usd
from isaacsim.core.simulation_manager import SimulationManager
from isaacsim.core.version import get_version
from isaacsim.simulation_app import SimulationApp
from pxr import Gf, UsdGeom

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.isaacsim.worker.bodies import Bodies
from sim_assets.simulation.backends.isaacsim.worker.cameras import Cameras
from sim_assets.simulation.backends.isaacsim.worker.glass import glass_without_shadows
from sim_assets.simulation.backends.isaacsim.worker.labels import Labels
from sim_assets.simulation.backends.isaacsim.worker.release import release_of
from sim_assets.simulation.worker.messages import (
    RGB,
    AttemptItem,
    AttemptResult,
    CommandItem,
    Document,
    Frames,
    LightMove,
    ObservationItem,
    Observed,
    Opened,
    Outcome,
    PlayedStep,
    Rendered,
    Renderer,
    Script,
    Snapshot,
    StageMessage,
    StartItem,
)
from sim_assets.simulation.worker.runtime import describe_runtime


class IsaacSimService:
    """Nothing here keeps the stage, which would then open again with the poses and labels of its last use."""

    _bodies: Bodies

    def __init__(self, application: SimulationApp, card: Renderer) -> None:
        self._application = application
        self._opened = ExitStack()
        version = get_version()[0]
        self._release = release_of(version)
        self._runtime = describe_runtime("isaacsim", {"isaacsim": version}, card)

    def open(self, scene: StageMessage, profile: Document, moved_lights: list[LightMove]) -> Opened:
        self._opened.close()
        self._scene = scene
        stage = self._load(scene["usd"])
        labels = Labels(self._release, stage, scene["labels"])
        glass = []
        if profile["glass_shadows"] == "exclude_omniglass":
            glass = self._opened.enter_context(glass_without_shadows(stage))
        prims = {name: scene["cameras"][name] for name in profile["camera_keys"]}
        self._cameras = self._opened.enter_context(closing(Cameras(self._release, stage, prims, profile, labels)))
        self._application.update()  # before physics starts, which an update may step
        settings = {
            "requested": self._cameras.requested,
            "actual": self._cameras.read_back(),
            "material_overrides": glass,
            "method": "subframes",
        }
        if scene["articulations"] or scene["objects"]:
            self._bodies = self._opened.enter_context(closing(Bodies(self._release, stage, scene)))
        self._cameras.warm_up()
        return Opened(runtime={**self._runtime, "render_settings": settings}, changes=[], labels=labels.names)

    def render(self, snapshots: list[Snapshot], kinds: list[str]) -> Generator[Frames, None, Rendered]:
        before = SimulationManager.get_num_physics_steps()
        moving = [omni.usd.get_context().get_stage().GetPrimAtPath(path) for path in self._scene["moving"]]
        for snapshot in snapshots:
            if "transforms" in snapshot:
                for prim, matrix in zip(moving, snapshot["transforms"], strict=True):
                    operation = UsdGeom.Xformable(prim).GetOrderedXformOps()[0]
                    operation.Set(Gf.Matrix4d(matrix.tolist()))
            else:
                self._bodies.restore(snapshot["fields"])
            yield self._cameras.render(kinds)
        return {"physics_steps": SimulationManager.get_num_physics_steps() - before}

    def prepare(self, script: Script, start: Snapshot) -> Document:
        self._bodies.restore(start["fields"])
        return self._configuration(script["action_hz"], instruction="")

    def play(
        self, configuration: Document, actions: np.ndarray, changes: list[Any], subtasks: bool
    ) -> Generator[PlayedStep, None, Outcome]:
        self._bodies.set_step(configuration["sim"]["dt"])
        joints, targets = self._targets(actions)
        for step in range(len(actions) + 1):
            if step:
                self._bodies.step(joints, targets[step - 1], configuration["decimation"])
            yield {"fields": self._bodies.fields(), "done": [], "images": self._cameras.render([RGB])[RGB]}
        return {"success": None, "hazards": [], "subtasks": {}}

    def attempt(
        self, scene: StageMessage, profile: Document, script: Script
    ) -> Generator[AttemptItem, None, AttemptResult]:
        """Steps the script's `commands`. A stage holds no success check, so the outcome is unknown."""
        runtime = self.open(scene, profile, [])["runtime"]
        commands = script["commands"]
        actions = commands["actions"]
        configuration = self._configuration(commands["action_hz"], commands["instruction"])
        joints, targets = self._targets(actions)
        arm = len(scene["joints"])
        ticks = configuration["decimation"]
        positions = self._bodies.fields()["articulation/robot/joint_position"]
        positions[joints] = [*commands["start"][:arm], *targets[0, arm:]]
        self._bodies.restore({"articulation/robot/joint_position": positions})
        manifest = {
            "action_hz": commands["action_hz"],
            "physics_hz": scene["physics_hz"],
            "scene": {"prompt": commands["instruction"]},
            "configuration": {"policy": commands["policy"], "state_mode": "joint", "action_space": "joint"},
            "joint_names": self._bodies.robot.dof_names,
            "object_names": sorted(scene["objects"]),
            "render_settings": runtime["render_settings"],
            "runtime": runtime,
        }
        yield StartItem(type="start", manifest=manifest, scene=None, env_config=configuration)
        for step in range(len(actions) + 1):
            if step:
                yield CommandItem(type="command", raw=None, transformed=None, applied=actions[step - 1], issued=True)
                self._bodies.step(joints, targets[step - 1], ticks)
            yield ObservationItem(type="observation", observed=self._observe(joints, arm, step * ticks))
        return {
            "success": None,
            "termination_reason": "finished",
            "n_steps": len(actions),
            "source_success": commands["success"],
        }

    def close(self) -> None:
        self._opened.close()
        self._application.close(wait_for_replicator=False)

    def _load(self, path: str) -> Any:
        context = omni.usd.get_context()
        if not context.open_stage(path):
            raise SimAssetsError(f"{path}: Isaac Sim cannot open it. Check the file and what it refers to.")
        for _ in range(2):  # only then has it begun to load
            self._application.update()
        while context.get_stage_loading_status()[2]:
            self._application.update()
        self._application.reset_render_settings()
        return context.get_stage()

    def _configuration(self, action_hz: float, instruction: str) -> Document:
        ticks = self._scene["physics_hz"] / action_hz
        if ticks != round(ticks):
            raise SimAssetsError(f"{self._scene['where']}: `physics_hz` is no multiple of {action_hz} Hz. Change it.")
        return {
            "format_version": 1,
            "instruction": instruction,
            "decimation": round(ticks),
            "sim": {"dt": 1 / self._scene["physics_hz"]},
            "scene": {},
        }

    def _targets(self, actions: np.ndarray) -> tuple[list[int], np.ndarray]:
        """The joints that the commands drive, and each command as their positions."""
        names = self._scene["joints"]
        gripper = self._scene["gripper"]
        expected = len(names) + 1 if gripper else len(names)
        if actions.shape[1] != expected:
            raise SimAssetsError(
                f"{self._scene['where']}: the commands have {actions.shape[1]} values, but `joints` and `gripper` "
                f"name {expected}. Name a joint for each joint target."
            )
        if not gripper:
            return self._bodies.joint_indices(names), actions
        commands = actions[:, -1:]
        opened = np.abs(commands - gripper["open_command"]) <= np.abs(commands - gripper["close_command"])
        fingers = np.where(opened, float(gripper["open"]), float(gripper["closed"])).repeat(
            len(gripper["joints"]), axis=1
        )
        targets = np.hstack([actions[:, :-1], fingers]).astype(np.float32)
        return self._bodies.joint_indices(names + gripper["joints"]), targets

    def _observe(self, joints: list[int], arm: int, tick: int) -> Observed:
        fields = self._bodies.fields()
        positions = fields["articulation/robot/joint_position"]
        state = list(positions[joints[:arm]])
        if fingers := joints[arm:]:
            state.append(positions[fingers].mean())
        poses = [
            fields[f"rigid_object/{name}/root_pose"][[0, 1, 2, 4, 5, 6, 3]] for name in sorted(self._scene["objects"])
        ]
        return {
            "sim_time_s": tick / self._scene["physics_hz"],
            "physics_tick": tick,
            "images": self._cameras.render([RGB])[RGB],
            "robot": {
                "q": positions,
                "dq": fields["articulation/robot/joint_velocity"],
                "policy_state": np.array(state, np.float32),
            },
            "objects": {"pose_world": np.stack(poses)} if poses else {},
            "metadata": {
                "camera_metadata": self._cameras.calibration(),
                "render_metadata": {"renderer": self._cameras.requested["/rtx/rendermode"]},
            },
            "snapshot": {"fields": fields},
        }

"""A loaded MuJoCo scene, and snapshots of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from sim_assets.common.errors import InvalidEpisode, SimAssetsError
from sim_assets.simulation.backends.mujoco.worker.assets import Assets
from sim_assets.simulation.backends.mujoco.worker.looks import compile_scene
from sim_assets.simulation.backends.mujoco.worker.parameters import is_allowed, recordable
from sim_assets.simulation.worker.messages import Document, Fields, Look, MjcfMessage, Snapshot

# Everything that the next step depends on. The parts are stored by name, since MuJoCo renumbers them.
_PARTS = {
    name: getattr(mujoco.mjtState, f"mjSTATE_{name.upper()}")
    for name in (
        *("time", "qpos", "qvel", "act", "history", "warmstart", "ctrl", "qfrc_applied", "xfrc_applied"),
        *("eq_active", "mocap_pos", "mocap_quat", "userdata", "plugin", "plastic"),
    )
    if hasattr(mujoco.mjtState, f"mjSTATE_{name.upper()}")
}
_BAD_VALUES = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC", "CTRL")]

Arrays = Mapping[str, np.ndarray]


class Diverged(Exception):
    """MuJoCo met NaN or a huge value. It then resets the scene or the controls, which must not pass for motion."""


def differences(before: Arrays, after: Arrays) -> Document:
    """The `indices` and `values` that differ, by array."""
    changed = {
        name: np.flatnonzero(after[name] != old)
        for name, old in before.items()
        if old.tobytes() != after[name].tobytes()
    }
    return {name: {"indices": at, "values": after[name].flat[at]} for name, at in changed.items() if len(at)}


def xyzw(rotation: np.ndarray) -> np.ndarray:
    """A rotation matrix as the quaternion that source episodes store. MuJoCo's own order is w x y z."""
    quaternion = np.empty(4)
    mujoco.mju_mat2Quat(quaternion, rotation.ravel())
    return quaternion[[1, 2, 3, 0]]


def _clamp_alphas(model: mujoco.MjModel) -> None:
    """robosuite hides things with an alpha below 0. Only 0 also keeps them out of depth and masks."""
    for colours in (model.geom_rgba, model.site_rgba, model.mat_rgba, model.tendon_rgba):
        colours[colours[:, 3] < 0, 3] = 0


class World:
    def __init__(self, scene: MjcfMessage) -> None:
        self.where = scene["where"]
        self.hidden_groups = scene["hidden_groups"]
        assets = {name: Path(file).read_bytes() for name, file in scene["assets"].items()}
        try:
            model, self._overlay = compile_scene(scene, assets, self._patch_model)
        except ValueError as error:
            cause = " ".join(str(error).split())
            raise SimAssetsError(f"{self.where}: MuJoCo cannot load it ({cause}). Correct the scene.") from None
        self.model = model
        _clamp_alphas(model)
        self.data = mujoco.MjData(model)
        self.assets = Assets(model)
        self.parameters = recordable(model)
        """What a script may change of the model."""
        self.pristine = self.copy_parameters()
        self._altered: set[str] = set()
        self.robot = -1
        """The robot's root body."""
        self.roots = [
            body
            for body in range(1, model.nbody)
            if not model.body_parentid[body] and (model.body_rootid[model.geom_bodyid] == body).any()
        ]
        self._lay_look()
        mujoco.mj_forward(model, self.data)

    @property
    def look(self) -> Look:
        return self._overlay.look if self._overlay else Look()

    def body_name(self, body: int) -> str:
        return (self.model.body(body).name or f"body_{body}").replace("/", "_")

    def copy_parameters(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self.parameters.items()}

    def state(self) -> dict[str, np.ndarray]:
        parts = {}
        for name, part in _PARTS.items():
            if size := mujoco.mj_stateSize(self.model, part):
                parts[name] = np.empty(size)
                mujoco.mj_getState(self.model, self.data, parts[name], part)
        return parts

    def set_state(self, parts: Arrays) -> None:
        for name in parts.keys() & _PARTS.keys():
            values = parts[name]
            size = mujoco.mj_stateSize(self.model, _PARTS[name])
            self._require(
                isinstance(values, np.ndarray) and values.shape == (size,) and np.isfinite(values).all(),
                f"`{name}` is not {size} finite numbers",
            )
            mujoco.mj_setState(self.model, self.data, values.astype(np.float64), _PARTS[name])

    def snapshot(self, model_changes: Document) -> Snapshot:
        return {"state": self.state(), "model": model_changes, "fields": self.fields()}

    def restore(self, snapshot: Snapshot, whole: bool = False) -> None:
        """With `whole`, what anything else has changed of the model is undone too."""
        model = self.model
        state = snapshot.get("state")
        changes = snapshot.get("model") or {}
        if "flat" in snapshot:  # robosuite's: time, positions, velocities
            size = 1 + model.nq + model.nv
            self._require(len(snapshot["flat"]) in (size, size + model.na), f"it is not {size} numbers")
            state = {"qpos": snapshot["flat"][1 : 1 + model.nq]}
        self._require(isinstance(state, dict) and ("qpos" in state or not self.model.nq), "it holds no positions")
        for name in self.parameters if whole else self._altered:
            self.parameters[name][...] = self.pristine[name]
        self._altered = self.parameters.keys() & changes.keys()
        self._patch(model, self.parameters, changes)
        self._lay_look()
        self._restore_assets(snapshot.get("assets", {}))
        self.set_state(state or {})
        mujoco.mj_fwdPosition(self.model, self.data)

    def apply(self, change: Document) -> None:
        """Does again what a script did in no time, and nothing more: a replay keeps its own drift."""
        state = self.state()
        self._patch(self.model, state, change["state"])
        self._patch(self.model, self.parameters, change["model"])
        if "assets" in change:
            self._restore_assets(change["assets"])
        self.set_state(state)
        mujoco.mj_forward(self.model, self.data)

    def step(self) -> None:
        mujoco.mj_step(self.model, self.data)
        if self.data.warning.number[_BAD_VALUES].any():
            raise Diverged("The physics diverged: MuJoCo met NaN or a huge value.")

    def fields(self) -> Fields:
        """The state under RoboLab's dataset names. Quaternions are w x y z."""
        model = self.model
        data = self.data
        fields = {}
        jointed = model.jnt_type != int(mujoco.mjtJoint.mjJNT_FREE)
        joint_roots = np.where(jointed, model.body_rootid[model.jnt_bodyid], -1)
        position_roots = np.repeat(joint_roots, np.diff([*model.jnt_qposadr, model.nq]))
        velocity = np.empty(6)
        for body in self.roots:
            if body == self.robot:
                name = "articulation/robot"
            elif body in joint_roots:
                name = f"articulation/{self.body_name(body)}"
            else:
                name = f"rigid_object/{self.body_name(body)}"
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body, velocity, 0)
            fields[f"{name}/root_pose"] = np.concatenate([data.xpos[body], data.xquat[body]])
            fields[f"{name}/root_velocity"] = np.roll(velocity, 3)
            if body in joint_roots:
                fields[f"{name}/joint_position"] = data.qpos[position_roots == body]
                fields[f"{name}/joint_velocity"] = data.qvel[joint_roots[model.dof_jntid] == body]
        return {name: values.astype(np.float32) for name, values in fields.items()}

    def _lay_look(self) -> None:
        if self._overlay:
            self._overlay.apply()
            self._altered |= self._overlay.altered & self.parameters.keys()

    def _patch_model(self, model: mujoco.MjModel, changes: Document) -> None:
        _clamp_alphas(model)
        self._patch(model, recordable(model), changes)

    def _patch(self, model: mujoco.MjModel, arrays: Arrays, changes: Document) -> None:
        for name, change in changes.items():
            try:
                arrays[name].flat[change["indices"]] = change["values"]
            except (LookupError, TypeError, ValueError):
                self._require(False, f"its change to `{name}` has no place")
            self._require(is_allowed(model, name), f"its change to `{name}` names something that is not there")

    def _restore_assets(self, changes: Arrays) -> None:
        self._require(self.assets.fits(changes), "a texture, height field or mesh that it changes has no place")
        self.assets.restore(changes)

    def _require(self, condition: Any, fault: str) -> None:
        if not condition:
            raise InvalidEpisode(
                f"{self.where}: a recorded state does not fit this scene: {fault}. Use the scene it was recorded in."
            )

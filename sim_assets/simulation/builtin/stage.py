"""A recorded MuJoCo scene, restored for rendering."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.source.manifest import MJCF_SCENE, SNAPSHOTS
from sim_assets.errors import SimAssetsError
from sim_assets.settings import MovedLight
from sim_assets.simulation.builtin.cameras import Cameras
from sim_assets.simulation.profiles import Profile
from sim_assets.textfiles import read_text

# Everything that the next step depends on, so that a snapshot can also be stepped from.
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION


def take_snapshot(model: mujoco.MjModel, data: mujoco.MjData) -> dict[str, Any]:
    state = np.empty(mujoco.mj_stateSize(model, _STATE))
    mujoco.mj_getState(model, data, state, _STATE)
    return {"mujoco_state": state, "mujoco_state_spec": int(_STATE), "qpos": data.qpos.copy()}


def _load_scene(path: Path) -> mujoco.MjModel:
    with hdf5.blaming(path):
        try:
            text = read_text(path)
            for element in ElementTree.fromstring(text).iter():
                outside = [value for key, value in element.attrib.items() if key.startswith("file")]
                require(not outside, f"it needs the asset `{''.join(outside[:1])}`, which is not part of the episode")
            return mujoco.MjModel.from_xml_string(text)
        except (ElementTree.ParseError, ValueError) as error:
            raise Breach(f"MuJoCo cannot load it ({' '.join(str(error).split())})") from None


class RecordedStage:
    def __init__(self, episode: Path, profile: Profile, moved_lights: Sequence[MovedLight]) -> None:
        self._episode = episode
        self._model = _load_scene(episode / MJCF_SCENE)
        self._data = mujoco.MjData(self._model)
        self.changes = [self._move(light) for light in moved_lights]
        self._cameras = Cameras(self._model, profile)
        self.runtime = self._cameras.runtime

    def _move(self, moved: MovedLight) -> dict[str, Any]:
        known = [self._model.light(index).name for index in range(self._model.nlight)]
        if moved.light not in known:
            raise SimAssetsError(
                f"{self._episode / MJCF_SCENE}: has no light `{moved.light}`. "
                f"In `renders.moved_lights`, choose among: {', '.join(known)}."
            )
        light = self._model.light(moved.light)
        change = {"light": moved.light, "original": light.pos.tolist(), "replacement": moved.position}
        light.pos[:] = moved.position
        return change

    def render(self, snapshot: Mapping[str, Any]) -> dict[str, np.ndarray]:
        # Positions alone decide the picture, and unlike the state vector their layout outlives a MuJoCo upgrade.
        positions = snapshot.get("qpos")
        with hdf5.blaming(self._episode / SNAPSHOTS):
            require(
                isinstance(positions, np.ndarray)
                and positions.shape == (self._model.nq,)
                and np.isfinite(positions).all(),
                f"a snapshot does not hold the {self._model.nq} joint positions of {MJCF_SCENE}",
            )
        self._data.qpos[:] = positions
        mujoco.mj_fwdPosition(self._model, self._data)
        return self._cameras.render(self._data)

    def close(self) -> None:
        self._cameras.close()

"""Laying a look over each restored state, so that it also changes what the episode's script has set."""

import mujoco
import numpy as np

from sim_assets.simulation.backends.mujoco.worker.looks import cameras, lights
from sim_assets.simulation.backends.mujoco.worker.looks.materials import Coats
from sim_assets.simulation.backends.mujoco.worker.parameters import recordable
from sim_assets.simulation.worker.messages import Look, LookRequest


class Overlay:
    def __init__(self, model: mujoco.MjModel, request: LookRequest, look: Look, coats: Coats | None) -> None:
        self._model = model
        self._request = request
        self._coats = coats
        self._at_rest = mujoco.MjData(model)
        self._rig = {
            name: array
            for name, array in recordable(model).items()
            if name.startswith(("light_", "headlight_", "cam_"))
        }
        self._last_plain: list[bytes] = []
        self._last_varied: dict[str, np.ndarray] = {}
        self.look = look
        """The values that were drawn. Those of lights and cameras are there after `apply`."""
        self.altered = {*self._rig, "geom_matid", "geom_rgba"}
        """The arrays that must be put back before the next `apply`."""

    def apply(self) -> None:
        if self._coats:
            self._coats.put_on(self._model)
        plain = [array.tobytes() for array in self._rig.values()]
        if plain != self._last_plain:
            self._vary_rig()
            self._last_plain = plain
            self._last_varied = {name: array.copy() for name, array in self._rig.items()}
        for name, array in self._rig.items():
            array[...] = self._last_varied[name]

    def _vary_rig(self) -> None:
        request = self._request
        for place in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            place(self._model, self._at_rest)
        if request["lights"]:
            self.look["lights"] = lights.vary(self._model, self._at_rest, request["seed"], request["lights"])
        if request["cameras"]:
            self.look["cameras"] = cameras.vary(self._model, self._at_rest, request["seed"], request["cameras"])

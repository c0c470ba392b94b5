"""A scene's cameras, whichever renderer draws them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import mujoco
import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.mujoco.worker.world import World, xyzw
from sim_assets.simulation.worker.description import CAMERA
from sim_assets.simulation.worker.messages import Document


class Lenses(ABC):
    """A subclass draws the world as it is at the time of each call."""

    renderer: ClassVar[str]

    def __init__(self, world: World, profile: Document) -> None:
        self._model = model = world.model
        self._data = world.data
        self._assets = world.assets
        self._assets_revision = world.assets.revision
        self.size: list[int] = profile["resolution"]
        known = [model.camera(index).name for index in range(model.ncam)]
        for name in profile["camera_keys"]:
            if name not in known:
                raise SimAssetsError(
                    f"{world.where}: has no camera `{name}`, which the profile `{profile['name']}` asks for. "
                    f"With --cameras, choose among: {', '.join(filter(None, known)) or 'none, so name one in it'}."
                )
        self.indices = {name: known.index(name) for name in profile["camera_keys"]}

        self.scene = mujoco.MjvScene(model, maxgeom=2 * model.ngeom + model.nsite + 2000)
        self._options = mujoco.MjvOption()
        self._camera = mujoco.MjvCamera()
        self._options.geomgroup[world.hidden_groups] = False
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED

    @abstractmethod
    def render(self) -> dict[str, np.ndarray]:
        """Camera to upright RGB."""

    @abstractmethod
    def render_each(self, states: Iterable[Any]) -> Iterator[tuple[Any, dict[str, np.ndarray]]]:
        """Renders after each item that `states` gives, and yields the item with its pictures."""

    @abstractmethod
    def geoms(self, camera: str) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's geom, with -1 for nothing and -2 for what is no geom; and its depth."""

    def geoms_by_camera(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {camera: self.geoms(camera) for camera in self.indices}

    @abstractmethod
    def close(self) -> None:
        """Frees what the renderer holds."""

    def intrinsics(self, camera: str) -> np.ndarray:
        """From the frustum that is drawn, so it holds however the scene states its lens."""
        self._look_through(camera)
        view = self.scene.camera[0]
        height, width = self.size
        top = view.frustum_top
        bottom = view.frustum_bottom
        distance = 1 if view.orthographic else view.frustum_near
        half_width = view.frustum_width or (top - bottom) / 2 * width / height
        x_px = width / 2 / half_width
        y_px = height / (top - bottom)
        centre = width / 2 - view.frustum_center * x_px, top * y_px
        return np.array([[x_px * distance, 0, centre[0]], [0, y_px * distance, centre[1]], [0, 0, 1]])

    def row(self, camera: str) -> Any:
        """It as a description has it. This also brings `scene` up to date."""
        matrix = self.intrinsics(camera)
        index = self.indices[camera]
        view = self.scene.camera[0]
        row = np.zeros((), CAMERA)
        row["x_axis"], row["y_axis"], row["z_axis"] = self._data.cam_xmat[index].reshape(3, 3).T
        row["origin"] = self._data.cam_xpos[index]
        row["focal_px"] = matrix.diagonal()[:2]
        row["centre_px"] = matrix[:2, 2]
        row["near"] = view.frustum_near
        row["far"] = view.frustum_far
        row["orthographic"] = view.orthographic
        return row

    def rows(self) -> np.ndarray:
        return np.stack([self.row(camera) for camera in self.indices])

    def calibration(self) -> Document:
        described = {}
        for name, index in self.indices.items():
            matrix = self.intrinsics(name)
            described[name] = {
                "position_world_m": self._data.cam_xpos[index].tolist(),
                "orientation_world_xyzw": xyzw(self._data.cam_xmat[index]).tolist(),
                "intrinsic_matrix": matrix.tolist(),
                "resolution_hw": list(self.size),
                "horizontal_fov_rad": 2 * math.atan(self.size[1] / 2 / matrix[0, 0]),
                "projection": "orthographic" if self.scene.camera[0].orthographic else "perspective",
                "camera_axes": "looks along -Z, with +X right and +Y up",
            }
        return described

    @abstractmethod
    def _read_assets_again(self) -> None:
        """Called before it draws, once a script has changed a texture, a height field or a mesh."""

    def _look_through(self, camera: str) -> None:
        if self._assets_revision != self._assets.revision:
            self._assets_revision = self._assets.revision
            self._read_assets_again()
        self._camera.fixedcamid = self.indices[camera]
        mujoco.mjv_updateScene(
            self._model, self._data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self.scene
        )

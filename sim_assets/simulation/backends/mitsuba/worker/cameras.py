"""Path tracing a MuJoCo scene's cameras under a profile."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sim_assets.simulation.backends.mitsuba.worker.description import CAMERA, Description
from sim_assets.simulation.backends.mitsuba.worker.from_mujoco import MujocoScene
from sim_assets.simulation.backends.mitsuba.worker.tracer import Tracer
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.worker.messages import Document


class TracedCameras(Lenses):
    renderer = "mitsuba"

    def __init__(self, world: World, profile: Document, tracer: Tracer) -> None:
        super().__init__(world, profile)
        self._profile = profile
        self._tracer = tracer
        self._source = MujocoScene(world.model, world.data, profile["light_radius_m"])

    def render(self) -> dict[str, np.ndarray]:
        self._show()
        return self._fetch(self._tracer.pictures())

    def render_each(self, states: Iterable[Any]) -> Iterator[tuple[Any, dict[str, np.ndarray]]]:
        """While the device draws a state, the one before it is handed over and the one after it described."""
        started: list[tuple[Any, list[Any]]] = []
        for state in states:
            description, _ = self._describe()
            finished = [(earlier, self._fetch(pictures)) for earlier, pictures in started]
            self._tracer.show(description, self._profile)
            started = [(state, self._tracer.pictures())]
            yield from finished
        for state, pictures in started:
            yield state, self._fetch(pictures)

    def geoms(self, camera: str) -> tuple[np.ndarray, np.ndarray]:
        return self.geoms_by_camera()[camera]

    def geoms_by_camera(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        geom_of_part = np.append(self._show(), -1).astype(np.int32)
        parts, depths = self._tracer.parts_and_depth()
        return dict(zip(self.indices, zip(geom_of_part.take(parts, mode="wrap"), depths, strict=True), strict=True))

    def attributes(self, camera: str) -> dict[str, np.ndarray]:
        """What `probes.attributes` finds at each pixel."""
        self._show()
        at = list(self.indices).index(camera)
        return {name: values[at] for name, values in self._tracer.attributes().items()}

    def close(self) -> None:
        """The tracer outlives a scene."""

    def _read_assets_again(self) -> None:
        self._source = MujocoScene(self._model, self._data, self._profile["light_radius_m"])

    def _fetch(self, pictures: list[Any]) -> dict[str, np.ndarray]:
        return dict(zip(self.indices, self._tracer.fetch(pictures), strict=True))

    def _show(self) -> np.ndarray:
        description, geom_of_part = self._describe()
        self._tracer.show(description, self._profile)
        return geom_of_part

    def _describe(self) -> tuple[Description, np.ndarray]:
        cameras = np.zeros(len(self.indices), CAMERA)
        for row, (name, index) in zip(cameras, self.indices.items(), strict=True):
            matrix = self.intrinsics(name)  # which also brings `scene` up to date
            view = self.scene.camera[0]
            row["x_axis"], row["y_axis"], row["z_axis"] = self._data.cam_xmat[index].reshape(3, 3).T
            row["origin"] = self._data.cam_xpos[index]
            row["focal_px"] = matrix.diagonal()[:2]
            row["centre_px"] = matrix[:2, 2]
            row["near"] = view.frustum_near
            row["far"] = view.frustum_far
            row["orthographic"] = view.orthographic
        return self._source.describe(self.scene, cameras)

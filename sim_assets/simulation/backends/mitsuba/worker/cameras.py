"""Path tracing a MuJoCo scene's cameras under a profile."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sim_assets.simulation.backends.mitsuba.worker.tracer import Tracer
from sim_assets.simulation.backends.mitsuba.worker.views import TracedSight
from sim_assets.simulation.backends.mujoco.worker.describing.scene import MujocoScene
from sim_assets.simulation.backends.mujoco.worker.gbuffer import geoms_of
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.worker.description import Description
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

    def sight(self, world: World, camera: str) -> TracedSight:
        row = self.row(camera)
        description, geom_of_part = self._source.describe(self.scene, row[None])
        self._tracer.show(description, self._profile)
        model = world.model
        materials = [model.material(material).name if material >= 0 else "" for material in model.geom_matid]
        return TracedSight(self._tracer, geom_of_part, geoms_of(world), materials, row)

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
        return self._source.describe(self.scene, self.rows())

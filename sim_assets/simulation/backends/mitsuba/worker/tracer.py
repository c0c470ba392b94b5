"""Keeping a description on the device, and drawing it."""

import gc
from collections.abc import Callable
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

from sim_assets.simulation.backends.mitsuba.worker import denoising, paths, probes, textures
from sim_assets.simulation.backends.mitsuba.worker.tables import SETTINGS, Tables, read, turned, upload, upload_integers
from sim_assets.simulation.worker.description import CORNER, GAMMA, PART, PLACEMENT, Description, Shape, Texture
from sim_assets.simulation.worker.messages import Document

_TILE = (4, 8)
_SPARE_TRIANGLES = np.zeros(6, CORNER)
"""They have no area, and keep the mesh of an empty scene from being empty."""


def _place(corners: mi.Float, part_of_triangle: mi.UInt32, parts: mi.Float, numbers: mi.UInt32) -> mi.Float:
    part = read(PART, parts, dr.gather(mi.UInt32, part_of_triangle, numbers // 3))
    return dr.ravel(turned(part, read(CORNER, corners, numbers).position) + part.origin)


def _in_tiles(cameras: int, height: int, width: int) -> mi.UInt32:
    """All pixels' numbers, in an order in which the rays that are traced together are neighbours."""
    rows, columns = _TILE
    numbers = np.arange(height * width, dtype=np.int32).reshape(height, width)
    padded = np.pad(numbers, ((0, -height % rows), (0, -width % columns)), constant_values=-1)
    order = padded.reshape(-1, rows, padded.shape[1] // columns, columns).swapaxes(1, 2).ravel()
    return upload_integers(np.arange(cameras, dtype=np.uint32)[:, None] * height * width + order[order >= 0])


def _recorded(function: Callable) -> Callable:
    """Its first call traces it, and later ones only launch its kernels.

    Its last argument must never change in size: Dr.Jit 1.5 would replay it, and write past the end of the result.
    """
    frozen = dr.freeze(function, auto_opaque=False, warn_after=2**31)

    def call(*arguments: Any) -> Any:
        gc.disable()  # or another thread's turn at collecting could free an array: see `_fetched`
        try:
            return frozen(*arguments)
        finally:
            gc.enable()

    return call


def _fetched(values: dr.ArrayBase) -> np.ndarray:
    """A copy, because the thread that sends it must not free Dr.Jit's memory.

    In Dr.Jit 1.5 that deadlocks with a recorded function's call, and leaks a card's pinned memory.
    """
    return values.numpy().copy()


def _counting(count: int) -> mi.UInt32:
    numbers = dr.arange(mi.UInt32, count)
    dr.make_opaque(numbers)
    return numbers


class Tracer:
    """One serves a worker for life. It takes in only what has changed, and replays the kernels that it has recorded."""

    def __init__(self) -> None:
        self._mesh = mi.Mesh("world", 3, 1)
        self._mesh_parameters = mi.traverse(self._mesh)
        self._shapes: list[Shape] | None = None
        self._textures: list[Texture] | None = None
        self._placement = b""
        self._layout = (0, 0, 0)
        self._tables = Tables(None, *[None] * 9)

    def show(self, description: Description, profile: Document) -> None:
        """Makes that what the other methods draw."""
        tables = self._tables
        height, width = profile["resolution"]
        self._denoises = profile["denoise"]
        if self._layout != (layout := (len(description.cameras), height, width)):
            self._layout = layout
            self._pixels = _counting(len(description.cameras) * height * width)
            self._tiled_pixels = _in_tiles(*layout)
            self._values = _counting(3 * height * width)
            self._trace = _recorded(paths.trace)
            self._parts_and_depth = _recorded(probes.parts_and_depth)
        if self._textures != description.textures:
            self._textures = description.textures
            tables.texels, tables.texture_levels = textures.pack(description.textures)
        tables.parts = upload(description.parts)
        tables.lights = upload(description.lights)
        tables.cameras = upload(description.cameras)
        tables.settings = upload(_settings(description, profile))
        tables.seed = dr.opaque(mi.UInt32, profile["seed"])
        self._move(description)

    def pictures(self) -> list[Any]:
        """Starts on each camera's picture, without waiting for it. `fetch` takes the result."""
        cameras, height, width = self._layout
        layers = self._trace(self._tables, self._tiled_pixels)
        pictures = []
        for camera in range(cameras):  # one by one, so that a picture does not depend on the others
            values = self._values + dr.opaque(mi.UInt32, camera * 3 * height * width)
            light, albedo = (dr.gather(mi.Float, layer, values) for layer in layers)
            if self._denoises:
                light = denoising.denoised(light, albedo, height, width)
            pictures.append(denoising.shown(light))
        dr.eval(pictures)
        return pictures

    def fetch(self, pictures: list[Any]) -> list[np.ndarray]:
        return [_fetched(picture).reshape(*self._layout[1:], 3) for picture in pictures]

    def parts_and_depth(self) -> tuple[np.ndarray, np.ndarray]:
        """By camera, row and column."""
        parts, depth = self._parts_and_depth(self._tables, self._pixels)
        return _fetched(parts).reshape(self._layout), _fetched(depth).reshape(self._layout)

    def attributes(self) -> dict[str, np.ndarray]:
        """Each with three values by camera, row and column."""
        found = probes.attributes(self._tables, self._pixels)
        dr.eval(found)
        return {name: _fetched(values).T.reshape(*self._layout, 3) for name, values in found.items()}

    def _move(self, description: Description) -> None:
        tables = self._tables
        parameters = self._mesh_parameters
        placement = b"".join(description.parts[name].tobytes() for name in PLACEMENT)
        if self._shapes != description.shapes:
            self._shapes = description.shapes
            corners = [*(shape.corners for shape in description.shapes), _SPARE_TRIANGLES]
            counts = [len(rows) // 3 for rows in corners]
            tables.corners = upload(np.concatenate(corners))
            tables.part_of_triangle = upload_integers(np.repeat([*range(len(counts) - 1), 0], counts))
            self._corner_numbers = _counting(3 * sum(counts))
            self._place = _recorded(_place)
            parameters["faces"] = self._corner_numbers
        elif self._placement == placement:
            return
        self._placement = placement
        parameters["vertex_positions"] = self._place(
            tables.corners, tables.part_of_triangle, tables.parts, self._corner_numbers
        )
        parameters.update()
        if tables.scene is None:
            tables.scene = mi.load_dict({"type": "scene", "world": self._mesh})
        else:
            tables.scene.parameters_changed()


def _settings(description: Description, profile: Document) -> np.ndarray:
    settings = np.zeros(1, SETTINGS)
    settings["height"], settings["width"] = profile["resolution"]
    settings["samples"] = profile["samples"]
    settings["bounces"] = profile["bounces"]
    settings["fill_reach"] = profile["fill_reach_m"]
    settings["tinted_shadows"] = profile["glass_shadows"] == "native"
    settings["light_gamma"] = 1 if description.linear_light else GAMMA
    settings["light_count"] = len(description.lights)
    for name in ("sky", "surroundings", "surroundings_colour", "ambient", "headlight"):
        settings[name] = getattr(description, name)
    return settings

"""The debug views that follow from each pixel's depth and from which thing it shows, whatever renders those."""

import colorsys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sim_assets.simulation.worker.description import intrinsics_of, rotation_of_row
from sim_assets.simulation.worker.messages import MOTION_VIEWS, Snapshot, ViewPicture

_FULL_MOTION_M = 0.02
_ARROW_GAIN = 3
_ARROWS_ACROSS = 28


def as_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.clip(values, 0, 1)).astype(np.uint8)


def code_colours(codes: list[int]) -> np.ndarray:
    """A colour per code, then white for what is no geom and black for nothing."""
    hues = [colorsys.hsv_to_rgb(code * 0.618034 % 1, 0.5 + code % 5 / 9, 0.6 + code % 3 / 5) for code in codes]
    return as_bytes(np.array([*hues, (1, 1, 1), (0, 0, 0)]))


class Things(NamedTuple):
    """The geoms or parts of a scene, at one moment."""

    origins: np.ndarray
    axes: np.ndarray
    """A matrix for each, from its own frame to the world."""
    bodies: list[str]
    """The name of what each belongs to."""
    noun: str
    extent_m: float
    """About half the size of the scene."""


class Sight(ABC):
    """`seen` has each pixel's thing, -1 for nothing and -2 for anything else. `camera` is a `CAMERA` row."""

    def __init__(self, seen: np.ndarray, depth: np.ndarray, things: Things, camera: Any) -> None:
        self.seen = seen
        self.depth = depth
        self._things = things
        self._hit = np.isfinite(depth)[..., None]
        self._intrinsics = intrinsics_of(camera)
        self._flat = bool(camera["orthographic"])
        self._eye = camera["origin"].astype(float)
        self._axes = rotation_of_row(camera) * [1, -1, -1]

    @cached_property
    def points(self) -> np.ndarray:
        rows, columns = np.indices(self.depth.shape) + 0.5
        rays = np.stack([columns, rows, np.ones_like(rows)], axis=-1) @ np.linalg.inv(self._intrinsics).T
        depth = np.where(self._hit, self.depth[..., None], 0)
        seen = np.concatenate([rays[..., :2], depth], axis=-1) if self._flat else rays * depth
        return seen @ self._axes.T + self._eye

    def static(self, view: str) -> tuple[np.ndarray, str]:
        """The picture and its legend."""
        things = self._things
        if view == "depth":
            white_m = float(f"{2.5 * things.extent_m:.2g}")
            return np.repeat(as_bytes(self.depth / white_m)[..., None], 3, axis=2), f"white is {white_m:g} m"
        if view == "worldPosition":
            # The nudge keeps a surface at a whole metre, such as a floor, from flickering between both ends.
            return as_bytes((self.points + 0.001) % 1 * self._hit), "x y z, repeating every metre"
        if view == "instanceId":
            return code_colours(list(range(len(things.bodies))))[self.seen], f"a colour per {things.noun}"
        if view == "stableId":
            return self._by_name(things.bodies), "a colour per body name"
        return self._drawn(view)

    @abstractmethod
    def _drawn(self, view: str) -> tuple[np.ndarray, str]:
        """A view that needs more of the renderer than each pixel's thing and depth."""

    def _by_name(self, names: Sequence[str]) -> np.ndarray:
        """`names` has one for each thing."""
        return code_colours([zlib.crc32(name.encode()) for name in names])[self.seen]

    def motion(self, view: str, earlier: "Sight") -> tuple[np.ndarray, str]:
        seen = np.maximum(self.seen, 0)
        now = self._things
        local = np.einsum("hwij,hwj->hwi", np.linalg.pinv(now.axes)[seen], self.points - now.origins[seen])
        before = np.einsum("hwij,hwj->hwi", earlier._things.axes[seen], local) + earlier._things.origins[seen]
        moved = np.round(self.points - before, 6) * (self.seen >= 0)[..., None]
        if view == "targetMotion":
            return as_bytes(0.5 + moved / (2 * _FULL_MOTION_M)), f"x y z, grey is still, full is {_FULL_MOTION_M:g} m"
        picture = np.zeros((*self.depth.shape, 3), np.uint8)
        for x, y in self._arrow_pixels(moved):
            inside = (x >= 0) & (x < picture.shape[1]) & (y >= 0) & (y < picture.shape[0])
            picture[y[inside], x[inside]] = (255, 220, 0)
        return picture, f"{_ARROW_GAIN} times the motion"

    def _arrow_pixels(self, moved: np.ndarray) -> Iterator[np.ndarray]:
        spacing = max(4, min(self.depth.shape) // _ARROWS_ACROSS)
        grid = (slice(spacing // 2, None, spacing),) * 2
        starts = self.points[grid].reshape(-1, 3)
        shifts = moved[grid].reshape(-1, 3)
        for start, shift in zip(starts[shifts.any(axis=1)], shifts[shifts.any(axis=1)], strict=True):
            tail = self._project(start)
            tip = self._project(start + _ARROW_GAIN * shift)
            if 1 <= (length := np.linalg.norm(tip - tail)) < max(self.depth.shape):
                back = (tail - tip) / length * min(length / 3, spacing / 3)
                side = np.array([-back[1], back[0]]) * 0.6
                for end in (tail, tip + back + side, tip + back - side):
                    yield np.floor(np.linspace(tip, end, 2 * int(length) + 2)).astype(int).T

    def _project(self, point: np.ndarray) -> np.ndarray:
        x, y, z = (point - self._eye) @ self._axes
        return (self._intrinsics @ ([x, y, 1] if self._flat else [x / z, y / z, 1]))[:2]


def view_pictures(
    snapshots: Sequence[Snapshot], views: Sequence[str], sight_of: Callable[[Snapshot], Sight]
) -> Iterator[ViewPicture]:
    """Yields frame 0 of each view, and then the motion views of each later snapshot."""
    static = [view for view in views if view not in MOTION_VIEWS]
    moving = [view for view in views if view in MOTION_VIEWS]
    earlier = None
    for frame, snapshot in enumerate(snapshots if moving else snapshots[:1]):
        sight = sight_of(snapshot)
        made = {view: sight.static(view) for view in static} if frame == 0 else {}
        made |= {view: sight.motion(view, earlier or sight) for view in moving}
        for view, (picture, legend) in made.items():
            yield ViewPicture(view=view, frame=frame, picture=picture, legend=legend)
        earlier = sight

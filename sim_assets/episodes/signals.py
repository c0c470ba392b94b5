"""Everything else that a recording holds per step. Nothing here is read until it is asked for.

`Episode.signals` has each under the recording's own name, with its values as they are stored. `Episode.features` has
those whose meaning the format tells, under the same names and in the same units for every format:

| Key | A row | Convention |
|---|---|---|
| `reward` | () | What the row's action earned |
| `subtask` | () text | The part of the task that the row's action belongs to |
| `eef_pose/<arm>` | (7,) | Metres, then a quaternion x y z w. `meaning` names the frame. A sole arm is `arm` |
| `object_pose/<object>` | (7,) | The same |
| `depth/<camera>` | (H, W) float32 | Metres along the camera's axis, upright; +inf where nothing was hit |
| `segmentation/<camera>` | (H, W) integer | An id per pixel, upright |
| `intrinsics/<camera>` | (3, 3) | In pixels, OpenCV's convention: the first pixel's centre is at 0, 0 |
| `extrinsics/<camera>` | (4, 4) | Camera to world, with OpenCV's axes: x right, y down, z forward |
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, partial

import numpy as np

POSE_NAMES = ("x", "y", "z", "qx", "qy", "qz", "qw")
SOLE_ARM = "arm"


class Feature(StrEnum):
    """The part of a key of `Episode.features` that stands before the slash."""

    REWARD = "reward"
    SUBTASK = "subtask"
    EEF_POSE = "eef_pose"
    OBJECT_POSE = "object_pose"
    DEPTH = "depth"
    SEGMENTATION = "segmentation"
    INTRINSICS = "intrinsics"
    EXTRINSICS = "extrinsics"

    def of(self, subject: str) -> str:
        """The key for one arm, object or camera."""
        return f"{self}/{subject}"


@dataclass(frozen=True)
class Series:
    """A value for each row of an episode, left on disk until `read` or `rows` is called.

    What describes the world is that in which the row's action was chosen. What describes the action, such as another
    form of it or its reward, belongs to the row's action. Reading raises an `EpisodeProblem` for damage.

    Attributes:
        shape: Of one row's value.
        dtype: Of the values; `object` for text.
        blocks: Opens the recording anew, on any thread, and streams arrays of consecutive rows.
        names: One for each dimension of a vector, if the recording gives them.
        meaning: Its frame or unit, in words, where that is known.
        first: The first row that has a value. It is 1 where values are recorded after each action, and none before.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: Callable[[], Iterator[np.ndarray]]
    names: tuple[str, ...] | None = None
    meaning: str | None = None
    first: int = 0

    @classmethod
    def holding(cls, values: np.ndarray, names: tuple[str, ...] | None = None, meaning: str | None = None) -> "Series":
        """For values that are in memory already."""
        return cls(values.shape[1:], values.dtype, lambda: iter([values]), names, meaning)

    def read(self) -> np.ndarray:
        """The values of all rows from `first` on. For depth and masks, `rows` needs far less memory."""
        return np.concatenate([np.empty((0, *self.shape), self.dtype), *self.blocks()])

    def rows(self) -> Iterator[np.ndarray]:
        """Streams the value of each row from `first` on."""
        for block in self.blocks():
            yield from block

    def converted(self, convert: Callable[[np.ndarray], np.ndarray]) -> "Series":
        """With `convert` applied to each block. It must take a block of no rows too, which tells the new shape."""
        empty = convert(np.empty((0, *self.shape), self.dtype))
        return replace(self, shape=empty.shape[1:], dtype=empty.dtype, blocks=lambda: map(convert, self.blocks()))

    def at(self, rows: range) -> "Series":
        """For the episode that is left when only those rows are kept."""
        without_value = len(range(rows.start, min(self.first, rows.stop), rows.step))
        wanted = np.array(rows[without_value:], np.int64) - self.first
        return replace(self, blocks=partial(_picked, self.blocks, wanted), first=without_value)

    def from_row(self, row: int) -> "Series":
        """For the episode that is left when the rows before `row` are dropped."""
        dropped = max(0, row - self.first)
        return replace(self, blocks=partial(_after, self.blocks, dropped), first=max(0, self.first - row))


def _picked(blocks: Callable[[], Iterator[np.ndarray]], wanted: np.ndarray) -> Iterator[np.ndarray]:
    for block in blocks():
        count = np.searchsorted(wanted, len(block))
        if count:
            yield block[wanted[:count]]
        wanted = wanted[count:] - len(block)
        if not len(wanted):
            return


def _after(blocks: Callable[[], Iterator[np.ndarray]], dropped: int) -> Iterator[np.ndarray]:
    for block in blocks():
        if dropped < len(block):
            yield block[dropped:]
        dropped = max(0, dropped - len(block))


def opencv_intrinsics(matrices: np.ndarray) -> np.ndarray:
    """From a simulator's, which count from the picture's corner and so put its middle at half its size.

    OpenCV counts from the first pixel's centre. MuJoCo, robosuite, SAPIEN, Isaac Sim and OmniGibson all do not.
    """
    shift = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]], np.float32)
    return shift @ matrices


def joined(*vectors: Series) -> Series:
    """Vectors that start at the same row, side by side."""
    width = sum(vector.shape[0] for vector in vectors)
    dtype = np.result_type(*(vector.dtype for vector in vectors))
    return Series(
        (width,), dtype, lambda: iter([np.hstack([vector.read() for vector in vectors])]), first=vectors[0].first
    )


class LazySeries(Mapping[str, Series]):
    """Series by name. Even the names are only listed at first use, since most readings need none."""

    def __init__(self, list_all: Callable[[], Mapping[str, Series]]) -> None:
        self._list_all = list_all

    @cached_property
    def _series(self) -> Mapping[str, Series]:
        return self._list_all()

    def __getitem__(self, name: str) -> Series:
        return self._series[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._series)

    def __len__(self) -> int:
        return len(self._series)


def changed(series: Mapping[str, Series], change: Callable[[str, Series], Series]) -> LazySeries:
    """Each of `series` as `change` makes it from its name and itself."""
    return LazySeries(lambda: {name: change(name, one) for name, one in series.items()})

"""Causes that can be proved by undoing them: the right picture, but mirrored, recoded, or in another's place."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

import cv2
import numpy as np

from sim_assets.qa.grids import shrunk
from sim_assets.qa.kinds import FrameNumber
from sim_assets.qa.loading import eight_bit, without_alpha
from sim_assets.qa.schema import Cause, Finding

_THUMBNAIL_PIXELS = 6400
_NEIGHBOURS = 5
_CHANNELS = ("red", "green", "blue")
_LIMITED = 219 / 255
_LIMITED_BLACK = 16


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """The picture in 8-bit RGB, small enough to keep for every frame of a run."""
    factor = round(math.sqrt(picture[..., 0].size / _THUMBNAIL_PIXELS))
    return without_alpha(shrunk(eight_bit(picture), max(factor, 2)))


@dataclass(frozen=True)
class Suspect:
    """A frame that differs from its golden, in thumbnails."""

    captured: np.ndarray
    golden: np.ndarray
    noise: float
    """The levels by which two sound renders differ, if that is known."""

    @classmethod
    def of(cls, captured: np.ndarray, golden: np.ndarray, twins: tuple[np.ndarray, np.ndarray] | None) -> "Suspect":
        noise = _levels(thumbnail(twins[0]), thumbnail(twins[1])) if twins else 0
        return cls(thumbnail(captured), thumbnail(golden), noise)

    def error(self, expected: np.ndarray) -> float:
        """The levels by which the capture differs from that, beyond the noise."""
        if expected.shape != self.captured.shape:
            return math.inf
        return math.sqrt(max(_levels(self.captured, expected) ** 2 - self.noise**2, 0.1 * self.noise**2))

    def fit(self, expected: np.ndarray) -> str:
        return f"it differs by {self.error(expected):.1f} levels, against {self.error(self.golden):.1f}"


def _levels(first: np.ndarray, second: np.ndarray) -> float:
    return cv2.norm(first, second) / math.sqrt(first.size)


def explain_by_recoding(suspect: Suspect) -> Cause | None:
    """The cause if the golden fits far better once it is flipped, or has other channels or another range."""
    name, words, expected = min(_recodings(suspect.golden), key=lambda recoding: suspect.error(recoding[2]))
    if suspect.error(expected) >= 0.4 * suspect.error(suspect.golden):
        return None
    if name is Finding.COLOUR_RANGE:  # a brighter or dimmer light can come close to it
        gain = suspect.captured.sum() / max(suspect.golden.sum(), 1)
        if suspect.error(expected) >= 0.7 * suspect.error(cv2.convertScaleAbs(suspect.golden, alpha=gain)):
            return None
    return Cause(name=name, evidence=f"It is the golden {words}: from that {suspect.fit(expected)}.")


def _recodings(golden: np.ndarray) -> Iterator[tuple[Finding, str, np.ndarray]]:
    for axis, words in ((0, "upside down"), (1, "mirrored left to right"), (-1, "turned by 180°")):
        yield Finding.FLIPPED, words, cv2.flip(golden, axis)
    planes = cv2.split(golden)
    for order in list(permutations(range(3)))[1:]:
        moved = [_CHANNELS[place] for place, channel in enumerate(order) if place != channel]
        words = f"{' and '.join(moved)} swapped"
        if len(moved) == 3:
            words = f"its channels in the order {', '.join(_CHANNELS[channel] for channel in order)}"
        yield Finding.CHANNELS_SWAPPED, f"with {words}", cv2.merge([planes[channel] for channel in order])
    for gain, offset, words in (
        (_LIMITED, _LIMITED_BLACK, "squeezed into video's limited range of 16 to 235"),
        (1 / _LIMITED, -_LIMITED_BLACK / _LIMITED, "stretched as if it had video's limited range of 16 to 235"),
    ):
        yield Finding.COLOUR_RANGE, words, cv2.addWeighted(golden, gain, golden, 0, offset)


def explain_by_time(suspect: Suspect, frame: FrameNumber, goldens: Mapping[FrameNumber, np.ndarray]) -> Cause | None:
    """The cause if a neighbouring golden frame fits far better. `goldens` are thumbnails, in the order of time."""
    numbers = list(goldens)
    position = numbers.index(frame)
    near = numbers[max(position - _NEIGHBOURS, 0) : position + _NEIGHBOURS + 1]
    best = min(near, key=lambda number: suspect.error(goldens[number]))
    if suspect.error(goldens[best]) >= 0.6 * suspect.error(suspect.golden):
        return None
    evidence = f"The golden's frame {best} fits better: {suspect.fit(goldens[best])}."
    return Cause(name=Finding.WRONG_TIME, evidence=evidence, better_frame=best)


def explain_by_camera(suspect: Suspect, goldens: Mapping[str, np.ndarray]) -> Cause | None:
    """The cause if another camera's golden fits far better. `goldens` are the thumbnails of that frame, by camera."""
    best = min(goldens, key=lambda camera: suspect.error(goldens[camera]))
    if suspect.error(goldens[best]) >= 0.4 * suspect.error(suspect.golden):
        return None
    evidence = f"It is the picture of `{best}`: from that camera's golden {suspect.fit(goldens[best])}."
    return Cause(name=Finding.CAMERAS_SWAPPED, evidence=evidence, better_camera=best)

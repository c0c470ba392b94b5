"""A frame with its golden: the unit that reports and diff GIFs are made from, wherever the pictures come from."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim_assets.common.errors import EpisodeProblem
from sim_assets.qa.loading import BOXES, COLOUR, FAMILY_OF, Loaded, NotComparable, through_jpeg, without_alpha

Loader = Callable[[], Loaded]


@dataclass(frozen=True)
class Pair:
    camera: str
    kind: str
    frame: int | float
    folder: Path
    """Where the results of this camera and kind go, relative to the output folder."""
    captured: Loader | None
    golden: Loader | None
    compared: bool = True
    """False if there is no golden, or it has nothing of this kind."""
    name: str = ""
    """Of the captured file."""

    @property
    def family(self) -> str:
        return FAMILY_OF[self.kind]

    def load(self) -> tuple[Loaded, Loaded]:
        """Both, of one size. Pictures also get the same channels, bit depth and compression."""
        if self.captured is None:
            raise NotComparable("missing_frame", f"the golden has this {self.kind} frame, but it was not captured")
        if self.golden is None:
            raise NotComparable("missing_golden", f"the golden lacks this {self.kind} frame")
        try:
            captured, golden = self.captured(), self.golden()
        except EpisodeProblem as problem:
            raise NotComparable("unreadable", str(problem)) from None
        if self.family != BOXES and captured.values.shape[:2] != golden.values.shape[:2]:
            sizes = (f"{each.values.shape[1]} × {each.values.shape[0]}" for each in (captured, golden))
            raise NotComparable("size_mismatch", "it is {} pixels, but the golden is {}".format(*sizes))
        if self.family == COLOUR:
            captured, golden = _like(captured, golden), _like(golden, captured)
        return captured, golden


def _like(ours: Loaded, theirs: Loaded) -> Loaded:
    values = ours.values
    if theirs.jpeg and not ours.jpeg:  # so that an equal picture differs by nothing
        return Loaded(through_jpeg(values, theirs.jpeg))
    if values.shape[2] > theirs.values.shape[2]:
        values = without_alpha(values)
    if values.itemsize < theirs.values.itemsize and not ours.jpeg:
        values = values.astype(np.uint16) * np.uint16(257)
    return Loaded(values)

"""Finding which way up a demo's pictures are, and which row they show, from a render of its states."""

from dataclasses import dataclass

import numpy as np

_FAR_BETTER = 0.5
_TURNS = {
    (1, 1): "",
    (-1, 1): "upside down",
    (1, -1): "mirrored",
    (-1, -1): "turned by 180°",
}
"""By the step along the rows and along the columns."""


@dataclass(frozen=True)
class LinedUp:
    frames: np.ndarray
    """One for each render, the same way up."""
    turn: str
    delay: int
    """By how many rows the pictures come later than the reader takes them to."""
    error: float
    """Their mean squared difference from the renders."""

    def remarks(self, camera: str) -> list[str]:
        """Neither is the simulator's doing, but both go into a dataset."""
        remarks = []
        if self.turn:
            remarks.append(
                f"The stored pictures of {camera} are {self.turn} as they are read. They were turned for the "
                "comparison, but a dataset gets them as read."
            )
        if self.delay:
            remarks.append(
                f"The stored pictures of {camera} are a row {'behind' if self.delay > 0 else 'ahead of'} the states "
                "that they are read with. They were moved for the comparison, but in a dataset they are out of step. "
                "Check what wrote the file, or set `rerender`."
            )
        return remarks


def line_up(renders: np.ndarray, stored: np.ndarray) -> LinedUp:
    """`stored` has three frames for each render: the one that should show it, between its neighbours.

    That one is taken as it is, unless another choice fits far better.
    """

    def best(choices: list[LinedUp]) -> LinedUp:
        fittest = min(choices, key=lambda choice: choice.error)
        return fittest if fittest.error < _FAR_BETTER * choices[0].error else choices[0]

    def choice(steps: tuple[int, int], delay: int) -> LinedUp:
        frames = np.ascontiguousarray(stored[:, 1 + delay, :: steps[0], :: steps[1]])
        return LinedUp(frames, _TURNS[steps], delay, float(np.square(frames - renders.astype(np.float32)).mean()))

    return best([best([choice(steps, delay) for delay in (0, -1, 1)]) for steps in _TURNS])

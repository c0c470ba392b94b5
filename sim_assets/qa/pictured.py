"""The frames that a report pictures, as its page and the review pages both show them.

They are stored with the report, since the run may lie outside the home, and it or its golden set may change.
"""

from pydantic import BaseModel


class PicturedFrame(BaseModel):
    title: str
    evidence: str = ""
    measured: str = ""
    pictures: dict[str, str] = {}
    """The `data:` addresses of `capture`, `golden` and `difference`, as far as they can be drawn."""
    size: tuple[int, int] | None = None
    """The frame's width and height, in which `box` is measured. Its pictures may be smaller."""
    box: tuple[int, int, int, int] | None = None
    """Around a local change: left, top, width and height."""


class PicturedFrames(BaseModel):
    frames: list[PicturedFrame]
    """Worst first."""

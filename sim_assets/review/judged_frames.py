"""The frames that a stored QA page pictures.

They are taken from that page because it alone still has what was judged: the run may lie outside the home, and it or
its golden set may have changed since.
"""

from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path


@dataclass
class JudgedFrame:
    title: str = ""
    evidence: str = ""
    pictures: dict[str, str] = field(default_factory=dict)
    """The `data:` addresses of `capture`, `golden` and `difference`, as far as there are any."""
    view_box: str | None = None
    box: dict[str, str] = field(default_factory=dict)
    """Around a local change, as the attributes of an SVG rectangle in `view_box`."""


class _Reader(HTMLParser):
    """Of `qa/page.html`, which has an `article` per frame."""

    def __init__(self) -> None:
        super().__init__()
        self.frames: list[JudgedFrame] = []
        self._frame: JudgedFrame | None = None
        self._text_of: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "article":
            self._frame = JudgedFrame()
            self.frames.append(self._frame)
        elif self._frame is None:
            return
        elif tag in ("h3", "p"):
            self._text_of = tag
        elif tag == "img":
            self._frame.pictures[given["alt"]] = given["src"]
        elif tag == "svg":
            self._frame.view_box = given["viewbox"]
        elif tag == "rect":
            self._frame.box = {name: given[name] for name in ("x", "y", "width", "height")}

    def handle_endtag(self, tag: str) -> None:
        if tag == "article":
            self._frame = None
        elif tag == self._text_of:
            self._text_of = None

    def handle_data(self, data: str) -> None:
        if self._frame and self._text_of == "h3":
            self._frame.title += data
        elif self._frame and self._text_of == "p":
            self._frame.evidence += data


def judged_frames(page: Path) -> list[JudgedFrame]:
    """Worst first."""
    reader = _Reader()
    reader.feed(page.read_text("utf-8", "replace"))
    return [frame for frame in reader.frames if "capture" in frame.pictures]

"""The frames that a stored QA report pictures."""

from html.parser import HTMLParser
from typing import Any

from pydantic import ValidationError

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.textfiles import read_json_object
from sim_assets.home.layout import Home
from sim_assets.home.rows import Row
from sim_assets.qa.options import PAGE, PICTURED
from sim_assets.qa.pictured import PicturedFrame, PicturedFrames
from sim_assets.review.files import output_file


def judged_frames(home: Home, row: Row[Any]) -> list[PicturedFrame]:
    """Worst first."""
    if PICTURED in row.files:
        path = output_file(home, f"{row.folder}/{PICTURED}")
        try:
            frames = PicturedFrames.model_validate(read_json_object(path)).frames
        except ValidationError:
            raise SimAssetsError(f"{path}: is damaged. Delete it, and `sim-assets run` makes it again.") from None
    else:
        reader = _FirstReleasePage()
        reader.feed(output_file(home, f"{row.folder}/{PAGE}").read_text("utf-8", "replace"))
        frames = reader.frames
    return [frame for frame in frames if frame.pictures]


class _FirstReleasePage(HTMLParser):
    """That release kept the pictures in the page alone, with an `article` per frame."""

    def __init__(self) -> None:
        super().__init__()
        self.frames: list[PicturedFrame] = []
        self._frame: PicturedFrame | None = None
        self._text_of: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "article":
            self._frame = PicturedFrame(title="")
            self.frames.append(self._frame)
        elif self._frame is None:
            return
        elif tag in ("h3", "p"):
            self._text_of = tag
        elif tag == "img":
            self._frame.pictures[given["alt"]] = given["src"]
        elif tag == "svg":
            _, _, width, height = given["viewbox"].split()
            self._frame.size = (int(width), int(height))
        elif tag == "rect":
            self._frame.box = (int(given["x"]), int(given["y"]), int(given["width"]), int(given["height"]))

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

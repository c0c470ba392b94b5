"""Contact sheets: labelled pictures in rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from PIL import Image

from sim_assets.media.pictures import Pen

_BACKGROUND = (48, 48, 54)
_NOTE_COLOUR = "#b4b4bc"
_GAP = 4
_LABEL_HEIGHT = 20
_NOTE_HEIGHT = 16
_INDENT = 3
_ROOM_FOR_A_SENTENCE = 480


@dataclass(frozen=True)
class Tile:
    label: str
    image: Image.Image
    note: str | None = None
    """A second, fainter line under the label."""


def contact_sheet(
    rows: Sequence[Sequence[Tile]], *, min_column_width: int = 200, footer: str | None = None
) -> Image.Image:
    """The tiles at their own sizes, each under its label, in columns of one width. No row may be empty."""
    column_width = max(min_column_width, *(tile.image.width for row in rows for tile in row))
    width = max(map(len, rows)) * (column_width + _GAP) - _GAP
    height = sum(map(_row_height, rows))
    if footer:
        height += _LABEL_HEIGHT
    sheet = Image.new("RGB", (width, height), _BACKGROUND)
    pen = Pen(sheet)
    top = 0
    for row in rows:
        for column, tile in enumerate(row):
            left = column * (column_width + _GAP)
            pen.write(tile.label, (left + _INDENT, top + 2), "white")
            if tile.note:
                pen.write(tile.note, (left + _INDENT, top + _LABEL_HEIGHT - 2), _NOTE_COLOUR)
            sheet.paste(tile.image, (left, top + _text_height(row)))
        top += _row_height(row)
    if footer:
        pen.write(footer, (_INDENT, top + 2), "white")
    return sheet


def stacked(labelled: Iterable[tuple[str, Image.Image]]) -> Image.Image:
    """A contact sheet of one column, which is wide enough for a sentence as a label."""
    return contact_sheet([[Tile(label, image)] for label, image in labelled], min_column_width=_ROOM_FOR_A_SENTENCE)


def _text_height(row: Sequence[Tile]) -> int:
    return _LABEL_HEIGHT + _NOTE_HEIGHT if any(tile.note for tile in row) else _LABEL_HEIGHT


def _row_height(row: Sequence[Tile]) -> int:
    return _text_height(row) + max(tile.image.height for tile in row)

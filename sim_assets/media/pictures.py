"""Small pictures for people to look at: scaling them, writing on them, and their bytes."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

STRIP_HEIGHT = 160
FONT_SIZE = 13


def strip(pictures: Sequence[np.ndarray]) -> Image.Image:
    """RGB pictures side by side, each `STRIP_HEIGHT` high and at most four times as wide."""
    tiles = []
    for picture in pictures:
        height, width = picture.shape[:2]
        tile_width = max(1, min(4 * STRIP_HEIGHT, round(STRIP_HEIGHT * width / height)))
        tiles.append(np.asarray(Image.fromarray(picture).resize((tile_width, STRIP_HEIGHT), Image.Resampling.BOX)))
    return Image.fromarray(np.hstack(tiles))


def at_width(image: Image.Image, width: int) -> Image.Image:
    """The picture in RGB, scaled up or down in proportion."""
    height = max(1, image.height * width // image.width)
    return image.convert("RGB").resize((width, height), Image.Resampling.BOX)


def fitted(image: Image.Image, width: int) -> Image.Image:
    """The picture itself if it is no wider than `width`, and otherwise a copy of that width."""
    return image if image.width <= width else at_width(image, width)


class Pen:
    """Writes on a picture."""

    def __init__(self, image: Image.Image) -> None:
        self._draw = ImageDraw.Draw(image)
        self._font = ImageFont.load_default(FONT_SIZE)

    def write(self, text: str, at: tuple[float, float], colour: str, anchor: str = "la") -> None:
        """Writes any text as one line. `anchor` is Pillow's, and by default the top left corner."""
        line = " ".join(text.encode(errors="replace").decode().split())
        self._draw.text(at, line, colour, self._font, anchor)


def jpeg_bytes(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


def png_bytes(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()

"""Small pictures for people to look at."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_TILE_HEIGHT = 160
_LABEL_HEIGHT = 18
_BACKGROUND = (24, 24, 28)


def strip(pictures: Sequence[np.ndarray]) -> Image.Image:
    """RGB pictures side by side, at one small height."""
    tiles = []
    for picture in pictures:
        height, width = picture.shape[:2]
        size = max(1, min(4 * _TILE_HEIGHT, round(_TILE_HEIGHT * width / height))), _TILE_HEIGHT
        tiles.append(np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BOX)))
    return Image.fromarray(np.hstack(tiles))


def plot(values: np.ndarray) -> Image.Image:
    """Each column of `values` against its row number, on one scale: the picture of an episode with no camera."""
    width = 5 * _TILE_HEIGHT
    image = Image.new("RGB", (width, _TILE_HEIGHT), "white")
    values = values[np.linspace(0, len(values) - 1, width // 2).round().astype(int)].astype(np.float64)
    heights = (_TILE_HEIGHT - 6) * (1 - (values - values.min()) / (np.ptp(values) or 1)) + 3
    for index, line in enumerate(heights.T):
        points = list(zip(range(0, width, 2), line.tolist(), strict=True))
        ImageDraw.Draw(image).line(points, f"hsl({360 * index // len(heights.T)}, 70%, 42%)", 2)
    return image


def contact_sheet(rows: Sequence[tuple[str, Image.Image]]) -> Image.Image:
    """Strips one above the other, each under its label."""
    width = max(3 * _TILE_HEIGHT, *(image.width for _, image in rows))
    sheet = Image.new("RGB", (width, sum(_LABEL_HEIGHT + image.height for _, image in rows)), _BACKGROUND)
    draw, font, top = ImageDraw.Draw(sheet), ImageFont.load_default(13), 0
    for label, image in rows:
        draw.text((3, top + 1), " ".join(label.encode(errors="replace").decode().split()), "white", font)
        sheet.paste(image, (0, top + _LABEL_HEIGHT))
        top += _LABEL_HEIGHT + image.height
    return sheet


def jpeg_bytes(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80)
    return buffer.getvalue()

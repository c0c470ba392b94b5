"""A frame of any kind, and its difference from a golden, as pictures."""

import zlib

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sim_assets.media.palette import difference_image
from sim_assets.qa.loading import COLOUR, DEPTH, Loaded, eight_bit, without_alpha
from sim_assets.qa.metrics import changed_pixels, depth_gap
from sim_assets.qa.options import Limits

_PANEL_WIDTH, _LABEL_HEIGHT = 480, 20


def _grey(levels: np.ndarray) -> Image.Image:
    image = Image.fromarray(levels)
    image.putpalette(bytes(level for level in range(256) for _ in range(3)))
    return image


def difference(family: str, captured: Loaded, golden: Loaded, amplify: float) -> Image.Image:
    """With a palette. Only what is identical is black."""
    if family == DEPTH:
        gap = np.minimum(depth_gap(captured.values, golden.values), 1e30)
        return _grey(np.maximum(np.minimum(gap * amplify, 255).astype(np.uint8), gap > 0))
    if family != COLOUR:
        return _grey(changed_pixels(family, captured, golden, Limits()) * np.uint8(255))
    if captured.values.dtype == np.uint8:
        return difference_image(captured.values, golden.values, amplify)
    gap = cv2.absdiff(captured.values, golden.values)
    levels = np.maximum(cv2.convertScaleAbs(gap, alpha=amplify / 257), gap > 0)
    if (levels[..., 1:] == levels[..., :1]).all():
        return _grey(np.ascontiguousarray(levels[..., 0]))
    return difference_image(levels, np.zeros_like(levels), 1)


def shown(family: str, frame: Loaded, scale_from: Loaded) -> Image.Image:
    """Depth runs from white (near) to dark grey; no hit is black and NaN is magenta."""
    values = frame.values
    if family == COLOUR:
        return Image.fromarray(without_alpha(eight_bit(values)))
    if family == DEPTH:
        finite = scale_from.values[np.isfinite(scale_from.values)]
        near, far = np.percentile(finite[::7], (0, 95)) if finite.size else (0, 1)
        share = (np.nan_to_num(values, posinf=0, neginf=0) - near) / max(far - near, 1e-6)
        rgb = np.repeat(((255 - 215 * share.clip(0, 1)) * np.isfinite(values)).astype(np.uint8)[..., None], 3, axis=2)
        rgb[np.isnan(values)] = (255, 0, 255)
        return Image.fromarray(rgb)
    codes, positions = np.unique(values, return_inverse=True)
    hashes = [zlib.crc32(str((frame.names or {}).get(code, code)).encode()) * bool(code) for code in codes.tolist()]
    return Image.fromarray(
        np.array(hashes, "<u4").view(np.uint8).reshape(-1, 4)[:, :3][positions.reshape(values.shape)]
    )


def fitted(image: Image.Image, width: int) -> Image.Image:
    """No wider than `width`."""
    if image.width <= width:
        return image
    return image.convert("RGB").resize((width, max(1, image.height * width // image.width)), Image.Resampling.BOX)


def side_by_side(family: str, captured: Loaded, golden: Loaded, amplify: float, frame: int | float) -> Image.Image:
    panels = {
        "golden": shown(family, golden, golden),
        f"capture, frame {frame}": shown(family, captured, golden),
        f"difference, amplified {amplify:g} times": difference(family, captured, golden, amplify),
    }
    panels = {label: fitted(panel, _PANEL_WIDTH) for label, panel in panels.items()}
    width, height = max(panels["golden"].width, 200) + 4, panels["golden"].height
    sheet = Image.new("RGB", (3 * width - 4, height + _LABEL_HEIGHT), (48, 48, 54))
    for position, (label, panel) in enumerate(panels.items()):
        ImageDraw.Draw(sheet).text((position * width + 3, 2), label, "white", ImageFont.load_default(13))
        sheet.paste(panel, (position * width, _LABEL_HEIGHT))
    return sheet.quantize(256, Image.Quantize.FASTOCTREE)

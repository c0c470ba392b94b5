"""A frame of any kind, and its difference from a golden, as pictures."""

import zlib

import cv2
import numpy as np
from PIL import Image

from sim_assets.media.palette import difference_image, grey_image
from sim_assets.media.pictures import fitted
from sim_assets.media.sheets import Tile, contact_sheet
from sim_assets.qa.kinds import Family, FrameNumber
from sim_assets.qa.loading import Loaded, eight_bit, without_alpha
from sim_assets.qa.metrics import changed_pixels, depth_gap
from sim_assets.qa.options import Limits

_PANEL_WIDTH = 480
_MAGENTA = (255, 0, 255)


def difference(family: Family, captured: Loaded, golden: Loaded, amplify: float) -> Image.Image:
    """The amplified difference, with a palette. Only what is identical is black."""
    if family is Family.DEPTH:
        gap = np.minimum(depth_gap(captured.values, golden.values), 1e30)
        return grey_image(np.maximum(np.minimum(gap * amplify, 255).astype(np.uint8), gap > 0))
    if family is Family.SEGMENTATION:
        return grey_image(changed_pixels(family, captured, golden, Limits()) * np.uint8(255))
    if captured.values.dtype == np.uint8:
        return difference_image(captured.values, golden.values, amplify)
    gap = cv2.absdiff(captured.values, golden.values)
    levels = np.maximum(cv2.convertScaleAbs(gap, alpha=amplify / 257), gap > 0)
    if (levels[..., 1:] == levels[..., :1]).all():
        return grey_image(np.ascontiguousarray(levels[..., 0]))
    return difference_image(levels, np.zeros_like(levels), 1)


def shown(family: Family, frame: Loaded, scale_from: Loaded) -> Image.Image:
    """The frame in RGB. Depth takes its range from `scale_from`, so that two frames can share one."""
    if family is Family.COLOUR:
        return Image.fromarray(without_alpha(eight_bit(frame.values)))
    if family is Family.DEPTH:
        return _shown_depth(frame.values, scale_from.values)
    return _shown_classes(frame.values, frame.names or {})


def side_by_side(
    family: Family, captured: Loaded, golden: Loaded, amplified: Image.Image, amplify: float, frame: FrameNumber
) -> Image.Image:
    """The golden, the capture and their `difference`, in labelled panels."""
    panels = {
        "golden": shown(family, golden, golden),
        f"capture, frame {frame}": shown(family, captured, golden),
        f"difference, amplified {amplify:g} times": amplified,
    }
    return contact_sheet([[Tile(label, fitted(panel, _PANEL_WIDTH)) for label, panel in panels.items()]])


def _shown_depth(depth: np.ndarray, scale_from: np.ndarray) -> Image.Image:
    """From white (near) to dark grey; no hit is black and NaN is magenta."""
    finite = scale_from[np.isfinite(scale_from)]
    near, far = np.percentile(finite[::7], (0, 95)) if finite.size else (0, 1)
    share = (np.nan_to_num(depth, posinf=0, neginf=0) - near) / max(far - near, 1e-6)
    grey = ((255 - 215 * share.clip(0, 1)) * np.isfinite(depth)).astype(np.uint8)
    rgb = np.repeat(grey[..., None], 3, axis=2)
    rgb[np.isnan(depth)] = _MAGENTA
    return Image.fromarray(rgb)


def _shown_classes(codes: np.ndarray, names: dict[int, str]) -> Image.Image:
    """A class has the same colour in every frame, made from its name. Code 0 is black."""
    present, positions = np.unique(codes, return_inverse=True)
    hashes = [
        zlib.crc32(str(names.get(code, code)).encode(errors="replace")) if code else 0 for code in present.tolist()
    ]
    colours = np.array(hashes, "<u4").view(np.uint8).reshape(-1, 4)[:, :3]
    return Image.fromarray(colours[positions.reshape(codes.shape)])

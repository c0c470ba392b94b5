"""A difference picture as 256 colours. It is exact where 256 suffice, and only an identical pixel is ever black."""

from itertools import product

import cv2
import numpy as np
from PIL import Image

_STEPS = 32
"""Per channel, so that a colour is one 15-bit code."""
_CODES = _STEPS**3
_COARSE_COLOURS = list(product((0, 85, 170, 255), repeat=3))[1:]
_GREYS = [(level, level, level) for level in range(10, 255, 16)]
_FALLBACK = np.array(_COARSE_COLOURS + _GREYS, np.float32)
"""What a rare colour is rounded to. Black is not among them."""


def grey_image(levels: np.ndarray) -> Image.Image:
    """H × W bytes as a picture whose palette is the 256 greys."""
    image = Image.fromarray(levels)
    image.putpalette(np.repeat(np.arange(256, dtype=np.uint8), 3).tobytes())
    return image


def difference_image(captured: np.ndarray, golden: np.ndarray, amplify: float) -> Image.Image:
    """Per channel, min(255, amplify × |captured - golden|). A change in alpha shows as grey."""
    step_of, levels = _steps_for(amplify)
    codes = _colour_codes(cv2.absdiff(captured, golden), step_of)
    counts = cv2.calcHist([codes], [0], None, [_CODES], [0, _CODES]).ravel()
    counts[0] = np.inf  # black always has the first entry
    used = np.flatnonzero(counts)
    colours = levels[np.stack(np.unravel_index(used, (_STEPS, _STEPS, _STEPS)), axis=1)].astype(np.float32)

    index_of = np.zeros(_CODES, np.uint8)
    if len(used) <= 256:
        palette = colours
        index_of[used] = np.arange(len(used))
    else:
        commonest = colours[np.argsort(-counts[used], kind="stable")[: 256 - len(_FALLBACK)]]
        palette = np.vstack([commonest, _FALLBACK])
        # Black is left out on both sides, so that nothing else is rounded to it.
        _, nearest = cv2.batchDistance(colours[1:], palette[1:], cv2.CV_32F, normType=cv2.NORM_L2SQR, K=1)
        index_of[used[1:]] = 1 + nearest.ravel()
    image = Image.fromarray(index_of[codes])
    image.putpalette(palette.astype(np.uint8).tobytes())
    return image


def _steps_for(amplify: float) -> tuple[np.ndarray, np.ndarray]:
    """The step of each difference from 0 to 255, and the brightness of each step."""
    brightness = np.minimum(255, np.ceil(np.arange(256) * amplify))
    if len(np.unique(brightness)) > _STEPS:  # an amplification under about 8
        brightness = np.round(np.ceil(brightness * (_STEPS - 1) / 255) * 255 / (_STEPS - 1))
    levels, steps = np.unique(brightness, return_inverse=True)
    return steps.astype(np.uint16), np.pad(levels, (0, _STEPS - len(levels)), "edge")


def _colour_codes(difference: np.ndarray, step_of: np.ndarray) -> np.ndarray:
    red, green, blue, *alpha = cv2.split(difference)
    if alpha:
        red, green, blue = (cv2.max(channel, alpha[0]) for channel in (red, green, blue))
    return cv2.LUT(red, step_of * _STEPS**2) + cv2.LUT(green, step_of * _STEPS) + cv2.LUT(blue, step_of)

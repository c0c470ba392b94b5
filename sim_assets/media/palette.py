"""A difference picture as 256 colours. It is exact where 256 suffice, and only an identical pixel is ever black."""

from itertools import product

import cv2
import numpy as np
from PIL import Image

_STEPS = 32
"""Per channel, so that a colour is one 15-bit code."""
_CODES = _STEPS**3
_BAND = 1 << 16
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
    codes = np.empty(captured.shape[:2], np.uint16)
    for rows in _bands(len(codes), codes[0].size):
        codes[rows] = _colour_codes(cv2.absdiff(captured[rows], golden[rows]), step_of)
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
        index_of[used[1:]] = 1 + _nearest(colours[1:], palette[1:])
    indices = np.empty(codes.shape, np.uint8)
    for rows in _bands(len(codes), codes[0].size):
        index_of.take(codes[rows], out=indices[rows], mode="wrap")
    image = Image.fromarray(indices)
    image.putpalette(palette.astype(np.uint8).tobytes())
    return image


def _steps_for(amplify: float) -> tuple[np.ndarray, np.ndarray]:
    """The step of each difference from 0 to 255, and the brightness of each step."""
    brightness = np.minimum(255, np.ceil(np.arange(256) * amplify))
    if len(np.unique(brightness)) > _STEPS:  # an amplification under about 8
        brightness = np.round(np.ceil(brightness * (_STEPS - 1) / 255) * 255 / (_STEPS - 1))
    levels, steps = np.unique(brightness, return_inverse=True)
    return steps.astype(np.uint8), np.pad(levels, (0, _STEPS - len(levels)), "edge")


def _bands(rows: int, width: int) -> list[slice]:
    """Working on a few rows at a time keeps what lies between the steps in the processor's cache."""
    height = max(1, _BAND // width)
    return [slice(top, top + height) for top in range(0, rows, height)]


def _colour_codes(difference: np.ndarray, step_of: np.ndarray) -> np.ndarray:
    if difference.shape[2] == 4:
        alpha = cv2.extractChannel(difference, 3)
        difference = cv2.cvtColor(difference, cv2.COLOR_RGBA2RGB)
        if cv2.hasNonZero(alpha):
            difference = np.maximum(difference, alpha[..., None])
    last = int(step_of[-1])
    if step_of[last] == last:  # a step for each level, as from an amplification of about 8
        steps = cv2.threshold(difference, last, last, cv2.THRESH_TRUNC)[1]
    else:
        steps = cv2.LUT(difference, step_of)
    steps *= 256 // _STEPS
    return cv2.cvtColor(steps, cv2.COLOR_RGB2BGR555).view("<u2")[..., 0]


def _nearest(colours: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The position in `palette` for each colour. Of the squared distance, a colour's own square decides nothing."""
    terms = np.vstack([-2 * palette.T, np.square(palette).sum(axis=1)])
    padded = np.column_stack([colours, np.ones(len(colours), np.float32)])
    return np.concatenate([(padded[rows] @ terms).argmin(axis=1) for rows in _bands(len(colours), len(palette))])

"""A difference picture as 256 colours. It is exact where 256 suffice, and only an identical pixel is ever black."""

from itertools import product

import cv2
import numpy as np
from PIL import Image

_STEPS = 32
_FALLBACK = np.array([*product((0, 85, 170, 255), repeat=3), *([level] * 3 for level in range(10, 255, 16))])


def _steps_for(amplify: float) -> tuple[np.ndarray, np.ndarray]:
    """The step of each difference from 0 to 255, and the brightness of each step."""
    brightness = np.minimum(255, np.ceil(np.arange(256) * amplify))
    if len(np.unique(brightness)) > _STEPS:  # an amplification under about 8
        brightness = np.round(np.ceil(brightness * (_STEPS - 1) / 255) * 255 / (_STEPS - 1))
    levels, steps = np.unique(brightness, return_inverse=True)
    return steps.astype(np.uint8), np.pad(levels, (0, _STEPS - len(levels)), "edge")


def difference_image(captured: np.ndarray, golden: np.ndarray, amplify: float) -> Image.Image:
    """Per channel, min(255, amplify × |captured - golden|). A change in alpha shows as grey."""
    step_of, levels = _steps_for(amplify)
    channels = cv2.split(cv2.absdiff(captured, golden))
    if len(channels) == 4:
        channels = [cv2.max(channel, channels[3]) for channel in channels[:3]]
    red, green, blue = (
        cv2.LUT(channel, step_of.astype(np.uint16) * _STEPS**power)
        for channel, power in zip(channels, (2, 1, 0), strict=True)
    )
    codes = red + green + blue
    counts = cv2.calcHist([codes], [0], None, [_STEPS**3], [0, _STEPS**3]).ravel()
    counts[0] = np.inf  # black always has the first entry
    used = np.flatnonzero(counts)
    colours = levels[np.stack(np.unravel_index(used, (_STEPS,) * 3), axis=1)].astype(np.float32)

    index_of = np.zeros(_STEPS**3, np.uint8)
    if len(used) <= 256:
        palette, index_of[used] = colours, np.arange(len(used))
    else:
        commonest = colours[np.argsort(-counts[used], kind="stable")[: 257 - len(_FALLBACK)]]
        palette = np.vstack([commonest, _FALLBACK[1:]]).astype(np.float32)
        index_of[used[1:]] = (
            1 + cv2.batchDistance(colours[1:], palette[1:], cv2.CV_32F, normType=cv2.NORM_L2SQR, K=1)[1].ravel()
        )
    image = Image.fromarray(index_of[codes])
    image.putpalette(palette.astype(np.uint8).tobytes())
    return image

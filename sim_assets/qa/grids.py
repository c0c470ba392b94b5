"""Pictures as coarser grids of cells, by the routes that OpenCV takes fastest."""

from functools import reduce

import cv2
import numpy as np


def halved(values: np.ndarray) -> np.ndarray:
    """The means of 2 × 2. An odd last row or column is kept."""
    height, width = values.shape[:2]
    if height % 2 or width % 2:
        values = cv2.copyMakeBorder(values, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def shrunk(values: np.ndarray, factor: int) -> np.ndarray:
    """By a whole factor. What is left over is cut from both sides, so that a mirror image stays one."""
    factor = max(1, min(factor, *values.shape[:2]))
    (height, spare_rows), (width, spare_columns) = (divmod(side, factor) for side in values.shape[:2])
    whole = values[spare_rows // 2 :, spare_columns // 2 :][: height * factor, : width * factor]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def largest_channel(picture: np.ndarray) -> np.ndarray:
    return reduce(cv2.max, cv2.split(picture))

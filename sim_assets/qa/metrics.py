"""Measures of one picture, and of its difference from a golden. All are on the scale of 0 to 255."""

import math
from typing import Any

import cv2
import numpy as np

from sim_assets.qa.options import Tolerances

WINDOW = 16
ALONE_THRESHOLDS = {"min_mean_rgb": 30, "max_mean_rgb": 245, "min_rgb_std": 10}


def judge_alone(picture: np.ndarray) -> dict[str, Any]:
    """Has `rgb_fail` if the picture is too dark, too bright or flat."""
    means, deviations = (values.ravel()[:3] for values in cv2.meanStdDev(picture))
    mean, within_channels = float(means.mean()), float(np.square(deviations).mean())
    checks: dict[str, Any] = {"mean_rgb": mean, "std_rgb": math.sqrt(within_channels + means.var())}
    if mean < ALONE_THRESHOLDS["min_mean_rgb"]:
        checks["rgb_fail"] = "too_dark"
    elif mean > ALONE_THRESHOLDS["max_mean_rgb"]:
        checks["rgb_fail"] = "too_bright"
    elif math.sqrt(within_channels) < ALONE_THRESHOLDS["min_rgb_std"]:  # `std_rgb` would pass a solid red frame
        checks["rgb_fail"] = "low_variance"
    return checks


def judge_against(captured: np.ndarray, golden: np.ndarray, tolerances: Tolerances) -> dict[str, Any]:
    """Has `golden_fail` if the pictures differ over the whole frame or in one place.

    `score` is Isaac Sim's measure. It decides nothing: counting alpha dilutes it, and it misses small changes.
    """
    difference = cv2.absdiff(*(cv2.GaussianBlur(picture, (3, 3), 0) for picture in (captured, golden)))
    height, width, channels = difference.shape
    means = cv2.mean(difference)[:channels]
    windows = cv2.blur(difference, (WINDOW, WINDOW))
    _, local, _, (column, y) = cv2.minMaxLoc(windows.reshape(height, -1))
    squared_error = cv2.norm(captured, golden, cv2.NORM_L2SQR) / (height * width * 3)
    checks: dict[str, Any] = {
        "score": sum(means) / channels,
        "mean_difference": sum(means[:3]) / 3,
        "local_difference": local,
        "local_centre_xy": [column // channels, y] if local else None,
        "psnr_db": 10 * math.log10(255**2 / squared_error) if squared_error else None,
    }
    if checks["mean_difference"] > tolerances.max_mean_difference:
        checks["golden_fail"] = "frame_differs"
    elif local > tolerances.max_local_difference:
        checks["golden_fail"] = "local_change"
    return checks

"""Made-up renders that differ by their seed."""

import cv2
import numpy as np

from sim_assets_tests.qa.pictures import capture

SIDE = 128


def workbench(camera=0):
    """Coloured blocks with smooth edges on a wooden table. Each camera sees others."""
    random = np.random.default_rng(camera)
    large = np.empty((4 * SIDE, 4 * SIDE, 3), np.uint8)
    large[:] = (170, 130, 80)
    for row, column in np.ndindex(3, 3):
        centre = (90 + 165 * np.array([column, row]) + random.uniform(-25, 25, 2)).tolist()
        corners = cv2.boxPoints((centre, random.uniform(50, 100, 2).tolist(), random.uniform(10, 80)))
        cv2.fillPoly(large, [corners.astype(np.int32)], random.choice([20, 60, 230], 3).tolist())
    return large


def smooth(large):
    return cv2.resize(large, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(float)


def traced(picture, seed, denoised=False):
    """The left is noisy, as where light comes only by bounces, and the right is quiet."""
    noise = np.random.default_rng(seed).normal(size=picture.shape)
    noise = cv2.GaussianBlur(noise, (0, 0), 1.5) * 2.5 if denoised else noise
    strength = np.where(np.arange(SIDE) < 0.7 * SIDE, 14, 0.5)[:, None]
    return levels(picture + noise * strength)


def levels(picture):
    return np.rint(picture).clip(0, 255).astype(np.uint8)


def render(root, seed, picture=None, frames=2, denoised=False):
    picture = smooth(workbench()) if picture is None else picture
    return capture(root, {frame: traced(picture, (seed, frame), denoised) for frame in range(frames)})

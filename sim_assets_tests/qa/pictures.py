"""Made-up captures."""

import numpy as np
from PIL import Image, ImageSequence


def scene(height=72, width=96):
    rows, columns = np.mgrid[:height, :width]
    return np.stack([60 + rows * 120 // height, 60 + columns * 120 // width, 100 + 40 * (rows // 8 % 2)], -1).astype(
        np.uint8
    )


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def capture(root, frames, cameras=("front",)):
    for camera in cameras:
        for number, pixels in frames.items():
            save(root / camera / f"rgb/rgb_{number}.png", pixels)
    return root


def patched(pixels, side=24, by=40):
    changed = pixels.copy()
    changed[10 : 10 + side, 30 : 30 + side] += np.uint8(by)
    return changed


def with_alpha(pixels, alpha=255):
    return np.dstack([pixels, np.full(pixels.shape[:2], alpha, np.uint8)])


def gif_frames(path):
    with Image.open(path) as gif:
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]


def marks(report):
    return [
        (entry["frame"], entry["checks"].get("golden_fail") or entry["checks"].get("rgb_fail"))
        for entry in report["frame_metrics"]
    ]

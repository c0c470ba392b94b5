"""A frame with its golden: the unit that reports and diff GIFs are made from, wherever the pictures come from."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sim_assets.errors import EpisodeProblem

Loader = Callable[[], np.ndarray]
"""Gives a picture as H × W × 3 (RGB) or H × W × 4 (RGBA), uint8."""

cv2.setNumThreads(0)  # frames already fill the cores


class NotComparable(Exception):
    def __init__(self, mark: str, message: str) -> None:
        super().__init__(message)
        self.mark = mark


@dataclass(frozen=True)
class Pair:
    camera: str
    frame: int | float
    folder: Path
    """Where the camera's results go, relative to the output folder."""
    captured: Loader | None
    golden: Loader | None

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """Both pictures, with the same channels. Alpha is dropped where only one has it."""
        if self.captured is None:
            raise NotComparable("missing_frame", "the golden has this frame, but it was not captured")
        if self.golden is None:
            raise NotComparable("missing_golden", "the golden lacks this frame")
        try:
            captured, golden = self.captured(), self.golden()
        except EpisodeProblem as problem:
            raise NotComparable("unreadable", str(problem)) from None
        if captured.shape[:2] != golden.shape[:2]:
            sizes = (f"{each.shape[1]} × {each.shape[0]}" for each in (captured, golden))
            raise NotComparable("size_mismatch", "it is {} pixels, but the golden is {}".format(*sizes))
        if captured.shape != golden.shape:
            return without_alpha(captured), without_alpha(golden)
        return captured, golden


def without_alpha(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_RGBA2RGB) if picture.shape[2] == 4 else picture


def load_picture(path: Path) -> np.ndarray:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "TIFF")) as image:
            if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scaling
                grey = np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8)
                return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
            mode = "RGBA" if image.has_transparency_data else "RGB"
            return np.asarray(image if image.mode == mode else image.convert(mode))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise NotComparable("unreadable", f"{path} is not a readable picture ({error}); capture it again") from None

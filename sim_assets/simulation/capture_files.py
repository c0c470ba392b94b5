"""Writing rendered frames as Isaac Sim's BasicWriter does, with a folder per camera and kind."""

import colorsys
import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from sim_assets.common.textfiles import json_bytes
from sim_assets.simulation.worker.messages import BACKGROUND, DEPTH, RGB, UNLABELLED, Frames

# Twice as fast as the defaults on renders, which have long runs of one colour, and no larger.
_PNG = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE, cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_DEFAULT]
_FIXED_COLOURS = {BACKGROUND: (0, 0, 0, 0), UNLABELLED: (0, 0, 0, 255)}

cv2.setNumThreads(0)  # frames already fill the cores


def _class_colours(labels: Sequence[str]) -> list[tuple[int, ...]]:
    """RGBA from the name alone, so that a class looks the same in every scene."""
    colours: list[tuple[int, ...]] = []
    for label in labels:
        code = zlib.crc32(label.encode())
        colour = _FIXED_COLOURS.get(label)
        while colour is None or colour in colours:
            rgb = colorsys.hsv_to_rgb(code % 997 / 997, 0.5 + code % 7 / 13, 0.6 + code % 5 / 10)
            colour = (round(255 * rgb[0]), round(255 * rgb[1]), round(255 * rgb[2]), 255)
            code += 1
        colours.append(colour)
    return colours


class CaptureWriter:
    def __init__(self, root: Path, cameras: Sequence[str], kinds: Sequence[str], labels: Sequence[str]) -> None:
        self._root = root
        colours = _class_colours(labels)
        self._bgra = np.array(colours, np.uint8)[:, [2, 1, 0, 3]]
        self._labels = json_bytes({str(colour): {"class": name} for colour, name in zip(colours, labels, strict=True)})
        for camera in cameras:
            for kind in kinds:
                (root / camera / kind).mkdir(parents=True)

    def write_all(self, number: int, frames: Frames) -> None:
        for kind, pictures in frames.items():
            for camera, picture in pictures.items():
                self.write(camera, kind, number, picture)

    def write(self, camera: str, kind: str, number: int, frame: np.ndarray) -> None:
        folder = self._root / camera / kind
        if kind == DEPTH:
            np.save(folder / f"{kind}_{number:04d}.npy", frame.astype(np.float32, copy=False))
            return
        picture = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) if kind == RGB else self._bgra[frame]
        (folder / f"{kind}_{number:04d}.png").write_bytes(cv2.imencode(".png", picture, _PNG)[1].data)
        if kind != RGB:
            (folder / f"{kind}_labels_{number:04d}.json").write_bytes(self._labels)

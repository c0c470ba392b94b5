"""Drawing one MJCF text with either renderer, through the workers' own calls."""

import numpy as np
from PIL import Image

from sim_assets.simulation.backends.registry import backend_named
from sim_assets.simulation.scenes.mjcf import load_scene
from sim_assets.simulation.worker.messages import DEPTH, KINDS, RGB, SEGMENTATION
from sim_assets.simulation.worker.protocol import RenderService, SettleService, ViewService


class Studio:
    """Keeps a worker of each back end. Every scene has a camera `eye`, and finds `pattern.png` and `cube.png`."""

    def __init__(self, simulators, folder):
        self._simulators = simulators
        self.path = folder / "scene.xml"
        # Any turn, mirroring or shift of these shows.
        cells = np.random.default_rng(0).integers(40, 256, (6 * 3, 3, 3), np.uint8)
        strip = cells.repeat(16, axis=0).repeat(16, axis=1)
        Image.fromarray(strip[:48]).save(folder / "pattern.png")
        Image.fromarray(strip).save(folder / "cube.png")

    def open(self, backend, text, size=(64, 64), cameras=("eye",), **settings):
        self.path.write_text(text)
        profile = backend_named(backend).profile(resolution=list(size), camera_keys=list(cameras), **settings)
        self.worker = self._simulators.worker(backend_named(backend))
        scene = load_scene(self.path).located()
        self.opened = self.worker.call(RenderService.open, scene, profile.model_dump(), [])

    def states(self, count=1, seconds=0):
        with self.worker.stream(SettleService.settle, count, seconds) as stream:
            return list(stream)

    def frames(self, states):
        with self.worker.stream(RenderService.render, states, list(KINDS)) as stream:
            return list(stream)

    def draw(self, backend, text, **settings):
        """Colour, depth and class names."""
        self.open(backend, text, **settings)
        (frame,) = self.frames(self.states())
        classes = np.array(self.opened["labels"])[frame[SEGMENTATION]["eye"]]
        return frame[RGB]["eye"].astype(int), frame[DEPTH]["eye"], classes

    def traced(self, text, **settings):
        return self.draw("mitsuba", text, **{"denoise": False, "samples": 16} | settings)[0]

    def rasterised(self, text, **settings):
        return self.draw("mujoco", text, shadow_size=512, **settings)[0]

    def views(self, text, views):
        self.open("mitsuba", text)
        with self.worker.stream(ViewService.debug_views, self.states(), views) as stream:
            return {shown["view"]: shown["picture"].astype(int) for shown in stream}


def away_from_edges(depth, classes):
    """Where the 3 × 3 pixels around show one thing, with no step in depth."""
    nearness = np.pad(1 / depth, 1, "edge")
    padded = np.pad(classes, 1, "edge")
    height, width = depth.shape
    around = [np.s_[y : y + height, x : x + width] for y in range(3) for x in range(3)]
    is_level = [np.abs(nearness[at] - 1 / depth) <= 0.05 / depth for at in around]
    return np.all(is_level, axis=0) & np.all([padded[at] == classes for at in around], axis=0)


def agreement(depth, classes, raster_depth, raster_classes):
    """The share of the pixels away from edges that have the rasteriser's class, and its depth to a millimetre."""
    inner = away_from_edges(raster_depth, raster_classes)
    assert (inner & np.isfinite(raster_depth)).sum() > 50
    return ((classes == raster_classes) & np.isclose(depth, raster_depth, rtol=1e-4, atol=1e-3))[inner].mean()

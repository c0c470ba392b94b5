"""ovrtx 0.6. Paths are in github.com/NVIDIA-Omniverse/ovrtx at b9ae5f09.

A motion view is white where the depth has changed, and any other view is the camera's picture.
"""

import os
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace

import numpy as np

from sim_assets_tests.simulation.stand_ins.drawing import drawn
from sim_assets_tests.simulation.stand_ins.gpus import visible_cards

__all__ = ["Device", "Renderer", "RendererConfig", "__version__"]
__version__ = "0.6.0.1791947691"
Device = SimpleNamespace(CPU=0)
_CONVERGED = 40
"""skills/warmup/SKILL.md: earlier frames are noisy."""


@dataclass
class RendererConfig:
    """python/ovrtx/_src/types.py"""

    active_cuda_gpus: str | None = None
    enable_crash_reporter: bool | None = None


class Renderer:
    """python/ovrtx/_src/renderer.py"""

    def __init__(self, config):
        if os.environ.get("FAULT") == "no vulkan":
            raise RuntimeError("Failed to create renderer")
        assert config.enable_crash_reporter is False
        # skills/renderer-creation/SKILL.md: these numbers follow CUDA_VISIBLE_DEVICES.
        print("Stand-in started, rendering on card", visible_cards()[int(config.active_cuda_gpus)])
        self._stage = None

    def attach_ovstage(self, stage):
        if self._stage:
            raise RuntimeError("A stage is attached already")
        self._stage = stage
        self._history = {}
        self._draw = cache(lambda ordinal, camera, size: drawn(stage.usd, camera, size))

    def detach_ovstage(self):
        if not self._stage:
            raise RuntimeError("No stage is attached")
        self._stage = None

    def step(self, render_products, delta_time, *, ordinal=None):
        if ordinal is None or ordinal > self._stage.floor:
            raise RuntimeError("An ordinal that has been committed is required")
        if delta_time < 0 or not render_products:
            raise ValueError("A product and a time that is not negative are required")
        # skills/stepping-and-rendering/SKILL.md: a product that is left out loses its history.
        self._history = {path: self._history.get(path, []) for path in render_products}
        return {path: SimpleNamespace(frames=[self._frame(path, ordinal)]) for path in render_products}

    def destroy(self):
        self._stage = None

    def _frame(self, path, ordinal):
        """Its outputs go by the whole path of their RenderVar."""
        product = self._stage.usd.GetPrimAtPath(path)
        (camera,) = product.GetRelationship("camera").GetTargets()
        width, height = product.GetAttribute("resolution").Get()
        history = self._history[path]
        history.append(self._draw(ordinal, camera, (height, width)))
        view = product.GetAttribute("omni:rtx:debug:view:target").Get()
        output = partial(_output, view=view, history=history[-2:], age=len(history))
        variables = {
            str(variable): SimpleNamespace(map=lambda device, name=variable.name: output(name))
            for variable in product.GetRelationship("orderedVars").GetTargets()
        }
        return SimpleNamespace(render_vars=variables)


def _output(name, view, history, age):
    """skills/camera-outputs-rt2/SKILL.md has the shapes, and examples/python/debug-views/main.py the NaN."""
    depth, colour, _ = history[-1]
    if name == "DistanceToImagePlaneSD":
        return depth[..., None].astype(np.float32)
    if name == "LdrColor":
        noise = np.random.default_rng(age).integers(0, 1 + 2 * max(0, _CONVERGED - age), colour.shape)
        return np.dstack([np.clip(colour + noise, 0, 255), np.full(depth.shape, 255)]).astype(np.uint8)
    assert name == "HdrColor" and view
    if view.startswith("targetMotion"):
        values = np.dstack([depth != history[0][0]] * 3)
    else:
        values = np.where(colour == 0, np.nan, colour / 128)
    return np.dstack([values, np.ones(depth.shape)]).astype(np.float16)

"""Renders the built-in simulator's episodes, and gives all the debug views of them."""

from collections.abc import Mapping
from typing import Literal

from sim_assets.common.sections import Count
from sim_assets.simulation.backends.base import CanRender, CanView
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.profiles import Name, Profile
from sim_assets.simulation.rtx.backend import RtxBackend
from sim_assets.simulation.to_usd import AdoptsThroughUsd
from sim_assets.simulation.worker.messages import DEPTH, RGB


class OvrtxProfile(Profile):
    needs = "ovrtx"

    name: Name = "ovrtx"
    renderer: Literal["RealTimePathTracing"] = "RealTimePathTracing"
    warmup_frames: Count = 40


class Ovrtx(RtxBackend, AdoptsThroughUsd, CanRender, CanView):
    name = "ovrtx"
    distributions = ("ovrtx",)
    version_prefix = "0.6."
    profile = OvrtxProfile
    kinds = (RGB, DEPTH)

    def require_ready(self, python: str, settings: Simulator, environment: Mapping[str, str]) -> None:
        self.require_consent(settings, "ovstage treats any use as agreement to NVIDIA's licence")
        self.require_card(environment)

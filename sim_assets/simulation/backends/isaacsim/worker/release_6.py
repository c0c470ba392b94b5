"""The `Release` of Isaac Sim 6, whose examples capture frames between physics steps with the timeline stopped."""

from typing import Any

from isaacsim.core.experimental.utils.semantics import add_labels
from isaacsim.core.simulation_manager import SimulationManager

RENDER_SETTINGS: dict[str, Any] = {"/rtx/rendermode": "RealTimePathTracing"}
"""It has retired `RaytracedLighting`: asked for that, it falls back to this."""


def add_label(prim: Any, label: str) -> None:
    add_labels(prim, labels=label, taxonomy="class")


def set_up_physics(step_s: float) -> None:
    SimulationManager.setup_simulation(dt=step_s, device="cpu")


def start_physics() -> None:
    SimulationManager.initialize_physics()


def step_physics(steps: int) -> None:
    SimulationManager.step(steps=steps)


def stop_physics() -> None:
    """Nothing is playing, and opening the next stage resets physics."""

"""The `Release` of Isaac Sim 5.0 and 5.1, whose examples step physics with the timeline playing."""

from typing import Any

import omni.timeline
from isaacsim.core.api import PhysicsContext
from isaacsim.core.simulation_manager import SimulationManager
from isaacsim.core.utils.semantics import add_labels

_ENABLED = (
    *("translucency", "reflections", "shadows", "indirectDiffuse", "ambientOcclusion", "reflections/denoiser"),
    *("indirectDiffuse/denoiser", "directLighting/sampledLighting", "raytracing/cached"),
)
RENDER_SETTINGS: dict[str, Any] = {
    "/rtx/rendermode": "RaytracedLighting",
    **{f"/rtx/{name}/enabled": True for name in _ENABLED},
    "/rtx/translucency/maxRefractionBounces": 6,
    "/rtx/ambientOcclusion/denoiserMode": 0,
    "/rtx/raytracing/subpixel/mode": 1,
    "/rtx/sceneDb/ambientLightIntensity": 1.0,
}


def add_label(prim: Any, label: str) -> None:
    add_labels(prim, labels=[label], instance_name="class")


def set_up_physics(step_s: float) -> None:
    SimulationManager.set_physics_sim_device("cpu")
    # The manager's own `set_physics_dt` is no class method here, and would silently set 1/60 s.
    PhysicsContext(physics_dt=step_s, set_defaults=False)


def start_physics() -> None:
    timeline = omni.timeline.get_timeline_interface()
    timeline.play()
    timeline.commit()
    SimulationManager.initialize_physics()


def step_physics(steps: int) -> None:
    for _ in range(steps):
        SimulationManager.step()


def stop_physics() -> None:
    """Only this lets physics start again, in the next stage."""
    timeline = omni.timeline.get_timeline_interface()
    timeline.stop()
    timeline.commit()

"""The demo's settings, and whether it turned out as announced."""

from pathlib import Path

from sim_assets.home.layout import Home
from sim_assets.home.settings import editing_settings
from sim_assets.stages.graph.assets import create_home
from sim_assets.stages.graph.status import Fault, Status

PLANTED_EPISODE = "cube_transport/task_0001/attempt_000000_g0"
_COLLECTIONS = (
    {"family": "cube_transport", "tasks": 2, "attempts": 2, "profile": "preview"},
    {"family": "cube_stack", "tasks": 1, "attempts": 2, "profile": "preview"},
)
VARIED_RECIPE = "cube_stack_varied"
_RECIPE = {"families": ["cube_stack"], "cameras": ["image_left", "wrist_image"], "fps": 10, "variants": {"count": 2}}
_MOVED_LIGHT = {"episodes": PLANTED_EPISODE, "light": "key", "position": [1.2, -0.4, 2.0]}


def prepare_demo(home: Home) -> None:
    """Adds the demo to the home's settings, as a user could by hand."""
    create_home(home)
    with home.lock("settings"), editing_settings(home.settings_path) as document:
        collections = document["collect"] = document.get("collect") or []
        families = [collection.get("family", "cube_transport") for collection in collections]
        collections.extend(dict(collection) for collection in _COLLECTIONS if collection["family"] not in families)
        recipes = document["recipes"] = document.get("recipes") or {}
        recipes.setdefault(VARIED_RECIPE, _RECIPE)
        renders = document["renders"] = document.get("renders") or {}
        lights = renders["moved_lights"] = renders.get("moved_lights") or []
        if _MOVED_LIGHT not in lights:
            lights.append(_MOVED_LIGHT)


def variants_picture(status: Status) -> Path | None:
    """An episode above its variants."""
    from sim_assets.datasets.card import PICTURE

    paths = (dataset.path for dataset in status.datasets() if dataset.name == VARIED_RECIPE)
    return next((status.home.root / path / PICTURE for path in paths), None)


def is_planted(fault: Fault) -> bool:
    return fault.check.name == "frames_match" and f"{fault.partition}/{fault.subject}" == PLANTED_EPISODE


def demo_surprises(status: Status) -> list[str]:
    """Empty if the planted regression, and nothing else, has failed."""
    errors = [fault for fault in status.faults() if not fault.check.warning]
    surprises = []
    if not any(map(is_planted, errors)):
        surprises.append("QA did not find the planted regression.")
    others = [fault for fault in errors if not is_planted(fault)]
    if others:
        surprises.append(f"Besides the planted regression, `{others[0].check.name}` failed for {others[0].partition}.")
    return surprises

"""A scene with other lights, materials and camera poses, or with further cameras. Its physics stay as they are.

All of it ends up in the compiled model, so every renderer shows it. What is added goes to the end of the model's
arrays, since snapshots name the values that a script has changed by their positions there.
"""

from collections.abc import Callable, Mapping

import mujoco

from sim_assets.simulation.backends.mujoco.worker.looks import cameras, materials, scenery
from sim_assets.simulation.backends.mujoco.worker.looks.overlay import Overlay
from sim_assets.simulation.worker.messages import Document, Look, MjcfMessage


def compile_scene(
    scene: MjcfMessage, assets: Mapping[str, bytes], patch: Callable[[mujoco.MjModel, Document], None]
) -> tuple[mujoco.MjModel, Overlay | None]:
    """Also returns the scene's `look`, to be laid over the model. Raises ValueError if MuJoCo cannot load it.

    `patch` gives a model the changes that a snapshot records.
    """
    request = scene.get("look")
    new_cameras = scene.get("new_cameras", [])
    if request is None and not new_cameras:
        return mujoco.MjModel.from_xml_string(scene["text"], assets), None

    spec = mujoco.MjSpec.from_string(scene["text"], assets=dict(assets))
    model = spec.compile()
    # Both have done their work, and would now undo ours.
    spec.compiler.discardvisual = False
    spec.compiler.fusestatic = False
    look = Look()
    coats = None
    if request and request["materials"]:
        unmatched = scenery.unmatched(model, [*request["materials"]["recolour"], *request["materials"]["keep"]])
        patch(model, request["first_changes"])
        look["unmatched"] = scenery.unmatched(model, unmatched)
        look["materials"], coats = materials.vary(spec, model, request, scene["hidden_groups"])
    cameras.add(spec, new_cameras, scene["where"])
    model = spec.compile()
    materials.tint_sky(model, look.get("materials", {}))
    cameras.mount(model, new_cameras, scene["where"])
    return model, Overlay(model, request, look, coats) if request else None

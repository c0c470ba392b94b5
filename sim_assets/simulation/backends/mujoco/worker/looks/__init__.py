"""A scene with other lights, materials and camera poses, or with further cameras. Its physics stay as they are.

All of it ends up in the compiled model, so every renderer shows it. What is added goes to the end of the model's
arrays, since snapshots name the values that a script has changed by their positions there.
"""

from collections.abc import Mapping

import mujoco

from sim_assets.simulation.backends.mujoco.worker.looks import cameras, lights, materials, scenery
from sim_assets.simulation.worker.messages import Look, MjcfMessage


def compile_scene(scene: MjcfMessage, assets: Mapping[str, bytes]) -> tuple[mujoco.MjModel, Look]:
    """Also returns the values that were drawn for the scene's `look`. Raises ValueError if MuJoCo cannot load it."""
    request = scene.get("look")
    new_cameras = scene.get("new_cameras", [])
    if request is None and not new_cameras:
        return mujoco.MjModel.from_xml_string(scene["text"], assets), Look()

    spec = mujoco.MjSpec.from_string(scene["text"], assets=dict(assets))
    model = spec.compile()
    # Both have done their work, and would now undo ours.
    spec.compiler.discardvisual = False
    spec.compiler.fusestatic = False
    look = Look()
    if request and request["materials"]:
        look["unmatched"] = scenery.unmatched(model, [*request["materials"]["recolour"], *request["materials"]["keep"]])
        look["materials"] = materials.vary(spec, model, request, scene["hidden_groups"])
    cameras.add(spec, new_cameras, scene["where"])  # only now, since it clears the ids of the spec's geoms
    model = spec.compile()
    materials.tint_sky(model, look.get("materials", {}))
    cameras.mount(model, new_cameras, scene["where"])
    if request and request["lights"]:
        look["lights"] = lights.vary(model, request["seed"], request["lights"])
    if request and request["cameras"]:
        look["cameras"] = cameras.vary(model, request["seed"], request["cameras"])
    return model, look

"""Lights of another brightness, colour and direction."""

import mujoco
import numpy as np

from sim_assets.simulation.backends.mujoco.worker.looks.chance import Chance, rotation_of
from sim_assets.simulation.worker.messages import Document

HEADLIGHT = "(headlight)"


def vary(model: mujoco.MjModel, data: mujoco.MjData, seed: int, ranges: Document) -> dict[str, Document]:
    """Returns what was drawn, by light. The headlight stands for the ambient light."""
    drawn = {HEADLIGHT: draw_ambient(seed, ranges)}
    headlight = model.vis.headlight
    for colour in (headlight.ambient, headlight.diffuse, headlight.specular):
        colour *= gain(drawn[HEADLIGHT])

    for light in range(model.nlight):
        name = model.light(light).name or f"light_{light}"
        values = drawn[name] = draw(seed, name, ranges)
        for colours in (model.light_ambient, model.light_diffuse, model.light_specular):
            colours[light] *= gain(values)
        _orbit(model, data, light, rotation_of(values["turn_deg"]))
    return drawn


def draw_ambient(seed: int, ranges: Document) -> Document:
    chance = Chance(seed, "light", HEADLIGHT)
    return {"brightness": chance.between(*ranges["ambient"]), "colour": chance.colour(ranges["tint"], 1)}


def draw(seed: int, name: str, ranges: Document) -> Document:
    chance = Chance(seed, "light", name)
    return {
        "brightness": chance.between(*ranges["brightness"]),
        "colour": chance.colour(ranges["tint"], 1),
        "turn_deg": chance.in_ball(ranges["direction_deg"]),
    }


def gain(values: Document) -> np.ndarray:
    """The colour by itself makes the light no darker."""
    colour = np.array(values["colour"])
    return values["brightness"] * colour / colour.mean()


def _orbit(model: mujoco.MjModel, data: mujoco.MjData, light: int, rotation: np.ndarray) -> None:
    """About the point of its beam that is nearest to the scene's centre, so that a spot still lights the same place."""
    position = data.light_xpos[light]
    direction = data.light_xdir[light]
    reach = max(0, (model.stat.center - position) @ direction)
    turned = rotation @ direction
    shift = reach * (direction - turned)
    to_body = data.xmat[model.light_bodyid[light]].reshape(3, 3).T
    model.light_pos[light] += to_body @ shift
    model.light_dir[light] = to_body @ turned
    # These place a light that tracks a body.
    model.light_pos0[light] += shift
    model.light_poscom0[light] += shift
    model.light_dir0[light] = turned

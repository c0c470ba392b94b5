"""The built-in task families: what lies on the table, what is asked, and what varies with the seed."""

from dataclasses import dataclass
from importlib.resources import files
from xml.etree import ElementTree

import numpy as np

FAMILIES = ("cube_transport", "cube_stack", "tray_shift")
PHYSICS_HZ = 480
CUBE_HALF_M = 0.022
TRAY_HALF_M = 0.065
TRAY_TOP_M = 0.008
_COLOURS = {
    "red": "0.86 0.14 0.12 1",
    "blue": "0.13 0.33 0.88 1",
    "green": "0.14 0.66 0.24 1",
    "yellow": "0.95 0.82 0.10 1",
}
# The script sees the scene through a pose estimate: usually good to a few millimetres, sometimes far off.
_USUAL_ERROR_M = 0.002
_BAD_ESTIMATE_CHANCE = 0.25
_BAD_ERROR_M = (0.022, 0.05)


@dataclass(frozen=True)
class Layout:
    """One draw of a task. Positions are x and y on the table."""

    prompt: str
    mjcf: str
    target: str
    support: str
    """The body that the target must end up on."""
    support_top_m: float
    support_half_m: float
    seen_target: np.ndarray
    seen_support: np.ndarray
    target_yaw: float
    elbow_swivel: float
    support_shift: np.ndarray | None
    """How far the script moves the support, in no time, once the target is in the air."""


def draw_layout(family: str, task: int, random: np.random.Generator, earlier_scene: str | None = None) -> Layout:
    """The task decides the colours and the side; `random` decides the poses and the errors.

    The objects are put into today's workcell, or in place of those of an `earlier_scene`.
    """
    colours = list(_COLOURS)
    colour = colours[task % 4]
    other = colours[(task + 1 + task // 4 % 3) % 4]
    side = 1 if task % 2 else -1
    start = np.array([random.uniform(0.40, 0.52), side * random.uniform(0.10, 0.18)])
    goal = np.array([random.uniform(0.40, 0.52), -side * random.uniform(0.10, 0.18)])
    yaw = random.uniform(-0.5, 0.5)

    scene = ElementTree.fromstring(earlier_scene or files(__package__).joinpath("workcell.xml").read_bytes())
    next(scene.iter("option")).set("timestep", repr(1 / PHYSICS_HZ))
    world = next(scene.iter("worldbody"))
    for body in world.findall("body"):
        if body.get("name") in ("tray", *(f"{name}_cube" for name in colours)):
            world.remove(body)
    target = _add_cube(world, colour, start, yaw)
    if family == "cube_stack":
        support = _add_cube(world, other, goal, random.uniform(-0.3, 0.3))
        prompt = f"Stack the {colour} cube on the {other} cube."
        top = 2 * CUBE_HALF_M
        half = CUBE_HALF_M
    else:
        _add_cube(world, other, np.array([random.uniform(0.62, 0.68), random.uniform(-0.1, 0.1)]), random.uniform(0, 1))
        support = _add_tray(world, goal)
        prompt = f"Put the {colour} cube on the tray."
        top = TRAY_TOP_M
        half = TRAY_HALF_M

    if scene.find("asset/material[@name='cube']") is None:  # the first workcell had no materials for its objects
        for geom in (*world.iterfind("body/geom[@material='cube']"), *world.iterfind("body/geom[@material='tray']")):
            del geom.attrib["material"]

    errors = random.normal(0, _USUAL_ERROR_M, (2, 2))
    if random.random() < _BAD_ESTIMATE_CHANCE:
        angle = random.uniform(0, 2 * np.pi)
        misjudged = random.integers(2) if family == "cube_stack" else 0  # a tray is too large to miss
        errors[misjudged] += random.uniform(*_BAD_ERROR_M) * np.array([np.cos(angle), np.sin(angle)])
    mjcf = ElementTree.tostring(scene, "unicode")
    swivel = random.uniform(-0.3, 0.3)
    shift = (
        np.array([random.uniform(-0.05, 0.0), -side * random.uniform(0.07, 0.1)]) if family == "tray_shift" else None
    )
    return Layout(prompt, mjcf, target, support, top, half, start + errors[0], goal + errors[1], yaw, swivel, shift)


def _add_cube(world: ElementTree.Element, colour: str, position: np.ndarray, yaw: float) -> str:
    name = f"{colour}_cube"
    pose = {"pos": f"{position[0]:.5f} {position[1]:.5f} {CUBE_HALF_M}", "euler": f"0 0 {yaw:.5f}"}
    body = ElementTree.SubElement(world, "body", pose, name=name)
    ElementTree.SubElement(body, "freejoint")
    size = " ".join([str(CUBE_HALF_M)] * 3)
    look = {"material": "cube", "rgba": _COLOURS[colour]}
    ElementTree.SubElement(body, "geom", look, type="box", size=size, mass="0.06", solref="0.006 1")
    return name


def _add_tray(world: ElementTree.Element, position: np.ndarray) -> str:
    body = ElementTree.SubElement(
        world, "body", name="tray", mocap="true", pos=f"{position[0]:.5f} {position[1]:.5f} {TRAY_TOP_M / 2}"
    )
    size = f"{TRAY_HALF_M} {TRAY_HALF_M} {TRAY_TOP_M / 2}"
    ElementTree.SubElement(body, "geom", type="box", size=size, material="tray", rgba="0.20 0.24 0.30 1")
    return "tray"

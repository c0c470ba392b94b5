"""The three scenes of the benchmark `causes`, and the faults that change a scene before it is rendered."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image

from benchmarks.faults import Random, alter, signed, slip_cameras
from benchmarks.measuring import TODAY, measure
from sim_assets.api import collect
from sim_assets.simulation.backends.registry import backend_named
from sim_assets.simulation.recorded import one_episode, states_of
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States

SIDE = 160
_ROBOSUITE = TODAY.folder / ".envs/robosuite"
_ALOHA_ARM = np.array([0, -0.96, 1.16, 0, -0.3, 0, 0.024, -0.024])
_ALOHA_STEPS = 60


@dataclass(frozen=True)
class Stage:
    states: States
    cameras: tuple[tuple[str, str], ...]
    """The pairs that a run may have. One of each is near the small object."""
    small_object: str
    """The name of its body, which is also its class in a segmentation."""


def workcell(folder: Path) -> Stage:
    (folder / "tiny.yaml").write_text("{resolution: [16, 16], shadow_size: 0, camera_keys: [image_left]}")
    (episode,) = collect(folder / "collection", attempts=1, profile=folder / "tiny.yaml")
    states = states_of(one_episode(episode.path), Simulators({}))
    bodies = [body.get("name", "") for body in ElementTree.fromstring(states.scene.text).iter("body")]
    cube = next(name for name in bodies if name.endswith("_cube"))
    return Stage(states, (("image_left", "wrist_image"), ("image_opposite", "wrist_image")), cube)


def panda(folder: Path) -> Stage:
    if not (folder / "demo.hdf5").exists():
        script = Path(__file__).with_name("record_panda.py")
        measure("env", "MUJOCO_GL=egl", _ROBOSUITE / "bin/python", script, folder, 60)
    states = states_of(one_episode(folder / "demo.hdf5"), Simulators({}))
    return Stage(states, (("agentview", "robot0_eye_in_hand"), ("robot0_robotview", "frontview")), "Can_main")


def aloha(folder: Path) -> Stage:
    """Both arms sway about their rest pose, and the box lies between them."""
    (path,) = _ROBOSUITE.glob("lib/*/site-packages/gym_aloha/assets/bimanual_viperx_transfer_cube.xml")

    def snapshot(step: int) -> dict[str, np.ndarray]:
        sway = [0.3 * np.sin(step / 8 + phase + np.arange(6)) for phase in (0, 2)]
        arms = [_ALOHA_ARM + np.pad(angles, (0, 2)) for angles in sway]
        return {"flat": np.concatenate([[0], *arms, [0.05, 0.45, 0.02, 1, 0, 0, 0], np.zeros(22)])}

    states = backend_named("mujoco").states_of_scene(path, 20)
    states = replace(states, ids=list(range(_ALOHA_STEPS)), snapshots=lambda ids: map(snapshot, ids))
    return Stage(states, (("top", "front_close"), ("angle", "left_wrist")), "box")


def changed(stage: Stage, change: "Change", random: Random) -> States:
    scene = ElementTree.fromstring(stage.states.scene.text)
    change(scene, stage, random)
    return replace(stage.states, scene=replace(stage.states.scene, text=ElementTree.tostring(scene, "unicode")))


def with_blurred_textures(stage: Stage, folder: Path) -> States | None:
    """Each texture file at 8 × 8 texels, as when only its smallest levels were loaded. None if there are no files."""
    assets = dict(stage.states.scene.assets)
    names = [name for name in assets if name.endswith(".png")]
    for name in names:
        Image.open(assets[name]["path"]).convert("RGB").resize((8, 8), Image.Resampling.BOX).save(folder / name)
        assets[name] = {"path": str(folder / name), "sha256": ""}
    return replace(stage.states, scene=replace(stage.states.scene, assets=assets)) if names else None


def _sideways(random: Random) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle), 0])


def _geoms(scene: Element, stage: Stage) -> list[Element]:
    return next(body for body in scene.iter("body") if body.get("name") == stage.small_object).findall("geom")


def slip(scene: Element, stage: Stage, random: Random) -> None:
    slip_cameras(scene, random, SIDE)


def move_cameras(scene: Element, stage: Stage, random: Random) -> None:
    """Those on the robot by 2 to 4 cm, and the others by 10 to 20."""
    fixed = scene.findall("worldbody/camera")
    for camera in scene.iter("camera"):
        step = random.uniform(0.02, 0.04) * (5 if camera in fixed else 1)
        alter(camera, "pos", (step * _sideways(random)).__add__)


def dim_lights(scene: Element, stage: Stage, random: Random) -> None:
    factor = 1 + signed(random, 0.15, 0.4)
    headlight = scene.find("visual/headlight")
    if headlight is None:
        headlight = ElementTree.SubElement(ElementTree.SubElement(scene, "visual"), "headlight")
    defaults = [(headlight, "ambient", 0.1), (headlight, "diffuse", 0.4)]
    for light, key, level in defaults + [(light, "diffuse", 0.7) for light in scene.iter("light")]:
        light.attrib.setdefault(key, f"{level} {level} {level}")
        alter(light, key, lambda colour: colour * factor)


def move_lights(scene: Element, stage: Stage, random: Random) -> None:
    for light in scene.iter("light"):
        key = "dir" if "dir" in light.attrib else "pos"
        alter(
            light, key, lambda vector: vector + random.uniform(0.25, 0.5) * np.linalg.norm(vector) * _sideways(random)
        )


def move_object(scene: Element, stage: Stage, random: Random) -> None:
    step = 0.01 * _sideways(random)
    for geom in _geoms(scene, stage):
        geom.attrib.setdefault("pos", "0 0 0")
        alter(geom, "pos", step.__add__)


def hide_object(scene: Element, stage: Stage, random: Random) -> None:
    for geom in _geoms(scene, stage):
        geom.set("group", "4")  # not drawn


def recolour_object(scene: Element, stage: Stage, random: Random) -> None:
    for geom in _geoms(scene, stage):
        geom.attrib.pop("material", None)
        geom.set("rgba", " ".join(map(str, [*random.uniform(0.1, 0.9, 3), 1])))


Change = Callable[[Element, Stage, Random], None]

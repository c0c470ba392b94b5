"""Faults planted in the built-in scene, of the kinds that the release can name too, to compare `qa` with it.

A case is a run of three cameras and four frames against its golden. Every capture, faulty or clean, gets sensor
noise of up to 2 levels, and is stored as RGB, RGBA or JPEG. Seeds below 1,000 are for tuning; the figures use others.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image

from sim_assets.api import collect
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.simulation.backends.mujoco.profile import MujocoProfile
from sim_assets.simulation.backends.mujoco.worker.tasks import FAMILIES
from sim_assets.simulation.recorded import one_episode, states_of
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States

SIDE = 256
REPORTED_SEEDS = range(1000, 1240)
Random = np.random.Generator


def signed(random: Random, low: float, high: float) -> float:
    return random.uniform(low, high) * random.choice([-1, 1])


def alter(element: Element, key: str, change: Callable[[np.ndarray], Any]) -> None:
    element.set(key, " ".join(map(str, np.ravel(change(np.array(element.attrib[key].split(), float))))))


def direction(random: Random) -> np.ndarray:
    vector = random.normal(size=3)
    return vector / np.linalg.norm(vector)


def slip_cameras(scene: Element, random: Random, side: int = SIDE) -> None:
    """Shifts each picture by a half to a whole pixel."""
    for camera in scene.iter("camera"):
        angle = random.uniform(0, 2 * np.pi)
        focal = side / 2 / np.tan(np.radians(float(camera.attrib.pop("fovy", 45))) / 2)
        x, y = random.uniform(0.5, 1) * np.array([np.cos(angle), np.sin(angle)])
        camera.attrib |= {
            "resolution": f"{side} {side}",
            "sensorsize": "1 1",
            "focalpixel": f"{focal} {focal}",
            "principalpixel": f"{x} {y}",
        }


def _move_cameras(scene: Element, random: Random) -> None:
    for camera in scene.iter("camera"):
        across = np.cross(np.array(camera.attrib["pos"].split(), float) - [0.38, 0, 0.17], direction(random))
        step = random.uniform(0.02, 0.04) if camera.get("name") == "wrist_image" else random.uniform(0.05, 0.2)
        alter(camera, "pos", (step * across / np.linalg.norm(across)).__add__)


def _dim_light(scene: Element, random: Random) -> None:
    light, key = (
        (next(scene.iter("light")), "diffuse") if random.random() < 0.5 else (next(scene.iter("headlight")), "ambient")
    )
    alter(light, key, lambda colour: colour * (1 + signed(random, 0.1, 0.4)))


def _move_light(scene: Element, random: Random) -> None:
    alter(next(scene.iter("light")), "pos", lambda position: position + random.uniform(0.3, 0.8) * direction(random))


def _change_cube(scene: Element, random: Random) -> None:
    cube = next(body for body in scene.iter("body") if body.get("name", "").endswith("_cube")).find("geom")
    change = random.integers(3)
    if change == 0:
        alter(cube, "rgba", lambda rgba: [*np.roll(rgba[:3], 1), 1])
    elif change == 1:
        alter(cube, "size", lambda size: size * random.uniform(1.3, 1.6))
    else:
        cube.set("group", "4")  # not drawn


# What is changed, and the cause that a person would give for it.
FAULTS: dict[str, tuple[Callable[[Element, Random], None] | None, str]] = {
    "camera slipped by under a pixel": (slip_cameras, "edges_only"),
    "camera moved": (_move_cameras, "whole_frame"),
    "light dimmed or raised": (_dim_light, "brightness_shift"),
    "light moved": (_move_light, "lighting"),
    "cube changed": (_change_cube, "local_change"),
    "frames early or late": (None, "wrong_time"),
    "noise of 8 to 16 levels added": (None, "even_noise"),
}


def _frames(simulators: Simulators, states: States, text: str, profile: MujocoProfile, ids: list[int]) -> list[dict]:
    changed = replace(states, scene=MjcfScene(text, ""))
    return [frames["rgb"] for frames in states.backend.render(changed, ids, profile, ["rgb"], [], simulators).frames]


def _store(folder: Path, frames: list[dict], random: Random | None = None, sigma: float = 0) -> Path:
    form = random.choice(["RGB", "RGBA", "JPEG"]) if random else "RGB"
    for number, pictures in enumerate(frames):
        for camera, rgb in pictures.items():
            noisy = np.rint(rgb + random.normal(0, sigma, rgb.shape)).clip(0, 255).astype(np.uint8) if random else rgb
            (folder / camera / "rgb").mkdir(parents=True, exist_ok=True)
            path, image = folder / camera / f"rgb/rgb_{number:04d}", Image.fromarray(noisy)
            if form == "JPEG":
                image.save(f"{path}.jpg", quality=95)
            else:
                image.convert(form).save(f"{path}.png", compress_level=1)
    return folder


def plant(seeds: range, work: Path, episodes: int = 2) -> Iterator[tuple[str, Path]]:
    """Each case's fault, and a folder with `golden`, `faulty` and `clean`."""
    (work / "tiny.yaml").write_text(
        "resolution: [16, 16]\nshadow_size: 0\nantialiasing_samples: 0\ncamera_keys: [image_left]"
    )
    collected = [
        each
        for family in FAMILIES
        for each in collect(
            work / "in", family=family, tasks=episodes, attempts=episodes, seed=seeds[0], profile=work / "tiny.yaml"
        )
    ]
    recorded = [states_of(one_episode(each.path), Simulators({})) for each in collected]
    with closing(Simulators({})) as simulators:
        for seed in seeds:
            random, fault = np.random.default_rng(seed), list(FAULTS)[seed % len(FAULTS)]
            states, cameras = (
                recorded[random.integers(len(recorded))],
                random.choice(STANDARD_CAMERAS, 3, replace=False),
            )
            profile = MujocoProfile(resolution=[SIDE, SIDE], camera_keys=cameras.tolist())
            stride = int(random.integers(1, 4))
            first = int(random.integers(stride, len(states.ids) - 5 * stride - 5))
            ids = list(range(first, first + 4 * stride, stride))
            golden = faulty = _frames(simulators, states, states.scene.text, profile, ids)
            if change := FAULTS[fault][0]:
                change(scene := ElementTree.fromstring(states.scene.text), random)
                faulty = _frames(simulators, states, ElementTree.tostring(scene, "unicode"), profile, ids)
            elif fault.startswith("frames"):
                offset = int(stride * random.choice([-1, 1]))
                faulty = _frames(simulators, states, states.scene.text, profile, [each + offset for each in ids])
            folder = work / f"case_{seed}"
            _store(folder / "golden", golden)
            _store(folder / "clean", golden, random, random.uniform(0, 2))
            _store(folder / "faulty", faulty, random, random.uniform(*(8, 16) if fault.startswith("noise") else (0, 2)))
            yield fault, folder

"""Renders the runs of the benchmark `causes`: goldens with their repeats, and clean and faulty captures of each.

A shot is two cameras and two frames of one scene, by one renderer. It has a run for each fault and as many clean ones.
Every path-traced render has a seed of its own. A fault of the pictures, such as a flip, is made from a clean run's.
"""

import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks import fault_scenes
from benchmarks.fault_scenes import SIDE, Stage
from benchmarks.faults import Random
from sim_assets.simulation.backends.registry import backend_named
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.messages import RGB, SEGMENTATION

RASTERISED = "rasterised"
RENDERERS = {
    RASTERISED: ("mujoco", {"shadow_size": 1024}),
    "denoised": ("mitsuba", {"samples": 4}),
    "raw": ("mitsuba", {"samples": 4, "denoise": False}),
}
REPEATS = 3
LABELLED = "labelled"
"""The folder of a shot in which the golden and the runs with a changed object also have a segmentation."""

Pictures = np.ndarray
"""By frame and camera."""


def _noisier(pictures: Pictures, random: Random) -> Pictures:
    return pictures + random.normal(0, random.uniform(8, 16), pictures.shape)


def _other_range(pictures: Pictures, random: Random) -> Pictures:
    return 16 + pictures * (219 / 255) if random.random() < 0.5 else (pictures - 16.0) * (255 / 219)


def _flipped(pictures: Pictures, random: Random) -> Pictures:
    return np.flip(pictures, [(2,), (3,), (2, 3)][random.integers(3)])


# What is wrong, how it is made, and the cause that a person would give for it.
OF_SCENE: dict[str, tuple[fault_scenes.Change, str]] = {
    "cameras slipped by under a pixel": (fault_scenes.slip, "edges_only"),
    "cameras moved": (fault_scenes.move_cameras, "whole_frame"),
    "lights dimmed or raised": (fault_scenes.dim_lights, "brightness_shift"),
    "lights moved": (fault_scenes.move_lights, "lighting"),
    "small object moved by 1 cm": (fault_scenes.move_object, "local_change"),
    "small object gone": (fault_scenes.hide_object, "local_change"),
    "small object recoloured": (fault_scenes.recolour_object, "local_change"),
}
OF_PICTURES: dict[str, tuple[Callable[[Pictures, Random], Pictures], str]] = {
    "noise of 8 to 16 levels added": (_noisier, "even_noise"),
    "red and blue swapped": (lambda pictures, _: pictures[..., ::-1], "channels_swapped"),
    "pictures flipped or turned": (_flipped, "flipped"),
    "cameras swapped": (lambda pictures, _: pictures[:, ::-1], "cameras_swapped"),
    "limited range taken for full, or the reverse": (_other_range, "colour_range"),
}


@dataclass(frozen=True)
class Render:
    pictures: Pictures
    classes: list[dict[str, np.ndarray]]
    labels: list[str]


class Shot:
    def __init__(self, stage: Stage, renderer: str, folder: Path, simulators: Simulators) -> None:
        self._stage = stage
        self._renderer = renderer
        self._folder = folder
        self._simulators = simulators
        self._random = np.random.default_rng(zlib.crc32(f"{folder.parent.name}/{folder.name}".encode()))
        self._cameras = list(stage.cameras[self._random.integers(len(stage.cameras))])
        self._stride = int(self._random.integers(2, 5))
        self._first = int(self._random.integers(5, len(stage.states.ids) // 2))

    def make(self) -> None:
        """Writes `golden`, `repeat_N`, `clean_N` and `faulty_N`, and last of all `faults.json`, which lists those."""
        golden = self._render(labelled=True)
        self._store("golden", golden.pictures)
        self._store_labelled("golden", golden)
        is_traced = self._renderer != RASTERISED
        for number in range(REPEATS if is_traced else 1):
            self._store(f"repeat_{number}", self._render().pictures)
        faults = []
        rendered = list(self._rendered_faults())
        clean = [self._render() if is_traced else golden for _ in range(len(rendered) + len(OF_PICTURES))]
        for number, render in enumerate(clean):
            self._store_captured(f"clean_{number}", render.pictures)
        for (fault, (change, cause)), render in zip(OF_PICTURES.items(), clean, strict=False):
            rendered.append((fault, cause, Render(change(render.pictures, self._random), [], [])))
        for number, (fault, cause, render) in enumerate(rendered):
            self._store_captured(f"faulty_{number}", render.pictures)
            if render.classes:
                self._store_labelled(f"faulty_{number}", render)
            faults.append({"fault": fault, "cause": cause, "object": render.classes and self._stage.small_object})
        (self._folder / "faults.json").write_text(json.dumps(faults))

    def _rendered_faults(self) -> Iterator[tuple[str, str, Render]]:
        yield "frames early or late", "wrong_time", self._render(late=int(self._random.choice([-1, 1])))
        if self._renderer == RASTERISED:
            yield "no anti-aliasing", "aliasing", self._render(antialiasing_samples=0)
        else:  # the one sample is at the pixel's centre
            cause = "aliasing" if self._renderer == "denoised" else "even_noise"
            yield "one sample in place of four", cause, self._render(samples=1)
        half = self._render(resolution=[SIDE // 2, SIDE // 2]).pictures
        enlarged = np.array([[cv2.resize(picture, (SIDE, SIDE)) for picture in frame] for frame in half])
        yield "rendered at half the size and enlarged", "detail_lost", Render(enlarged, [], [])
        for fault, (change, cause) in OF_SCENE.items():
            states = fault_scenes.changed(self._stage, change, self._random)
            yield fault, cause, self._render(states, labelled=cause == "local_change")
        if states := fault_scenes.with_blurred_textures(self._stage, self._folder):
            yield "textures blurred", "detail_lost", self._render(states)

    def _render(self, states: States | None = None, late: int = 0, labelled: bool = False, **changes: object) -> Render:
        name, settings = RENDERERS[self._renderer]
        if self._renderer != RASTERISED:
            settings = settings | {"seed": int(self._random.integers(2**32))}
        backend = backend_named(name)
        profile = backend.profile(**{"resolution": [SIDE, SIDE], "camera_keys": self._cameras} | settings | changes)
        states = (states or self._stage.states).for_backend(backend, profile, self._simulators)
        ids = [self._first + (frame + late) * self._stride for frame in range(2)]
        rendering = backend.render(
            states, ids, profile, [RGB, SEGMENTATION] if labelled else [RGB], [], self._simulators
        )
        frames = list(rendering.frames)
        pictures = np.array([[frame[RGB][camera] for camera in self._cameras] for frame in frames])
        classes = [frame[SEGMENTATION] for frame in frames] if labelled else []
        return Render(pictures, classes, rendering.opened["labels"])

    def _store_captured(self, name: str, pictures: Pictures) -> None:
        """As RGB, RGBA or JPEG. A rasteriser's, which would equal the golden, gets sensor noise of up to 2 levels."""
        if self._renderer == RASTERISED:
            pictures = pictures + self._random.normal(0, self._random.uniform(0, 2), pictures.shape)
        self._store(name, pictures, self._random.choice(["RGB", "RGBA", "JPEG"]))

    def _store(self, name: str, pictures: Pictures, form: str = "RGB") -> None:
        for number, frame in enumerate(np.rint(pictures).clip(0, 255).astype(np.uint8)):
            for camera, picture in zip(self._cameras, frame, strict=True):
                folder = self._folder / name / camera / RGB
                folder.mkdir(parents=True, exist_ok=True)
                if form == "JPEG":
                    Image.fromarray(picture).save(folder / f"rgb_{number:04d}.jpg", quality=95)
                else:
                    Image.fromarray(picture).convert(form).save(folder / f"rgb_{number:04d}.png", compress_level=1)

    def _store_labelled(self, name: str, render: Render) -> None:
        self._store(f"{LABELLED}/{name}", render.pictures)
        labels = json.dumps({code: {"class": label} for code, label in enumerate(render.labels)})
        for number, frame in enumerate(render.classes):
            for camera, classes in frame.items():
                folder = self._folder / LABELLED / name / camera
                Image.fromarray(classes).save(folder / f"{SEGMENTATION}_{number:04d}.png")
                (folder / f"{SEGMENTATION}_labels_{number:04d}.json").write_text(labels)


def shots(scene: Callable[[Path], Stage], count: int, recordings: Path, simulators: Simulators) -> Iterator[Path]:
    """So many for each renderer, each in a folder `RENDERER_N`. Those that are there already are kept."""
    root = recordings / "causes" / scene.__name__
    root.mkdir(parents=True, exist_ok=True)
    stage = None
    for number in range(count):
        for renderer in RENDERERS:
            folder = root / f"{renderer}_{number}"
            if not (folder / "faults.json").exists():
                stage = stage or scene(root)
                Shot(stage, renderer, folder, simulators).make()
            yield folder

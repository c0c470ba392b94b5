"""Rendering a few states of a robosuite demo as its own pictures were rendered, and keeping those beside them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sim_assets import __version__
from sim_assets.common.errors import BrokenEnvironment, NoSimulator, SimAssetsError, SimulationFailed
from sim_assets.common.fingerprint import stamp
from sim_assets.common.publish import staged_directory
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.formats import robosuite
from sim_assets.episodes.formats.demos.alignment import Pictures
from sim_assets.episodes.model import Location
from sim_assets.qa.demo_facts import STORED, DemoFacts
from sim_assets.qa.lining_up import LinedUp, line_up
from sim_assets.simulation.backends.base import CanRender
from sim_assets.simulation.backends.registry import able_to
from sim_assets.simulation.capture_files import CaptureWriter
from sim_assets.simulation.profiles import Profile
from sim_assets.simulation.recorded import states_of
from sim_assets.simulation.render import FORMAT_VERSION, REPORT, RenderReport
from sim_assets.simulation.scenes.mjcf import ALL_SITES, ROBOT_SITES, MjcfScene
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States, evenly_spaced
from sim_assets.simulation.worker.messages import RGB, SEGMENTATION, Document, Frames, Opened

_KINDS = [RGB, SEGMENTATION]
_MAX_STRAY = 0.01
"""Radians, summed over the arm's joints. It moves a wrist camera's picture of 128 pixels by about one."""
_NEAR_ENOUGH = 0.1
"""A mean squared difference at which no other way of drawing the sites need be tried."""
_ROBOSUITE_VERSION = re.compile(rb"""^__version__ = ["']([\w.+-]+)["']""", re.MULTILINE)


@dataclass(frozen=True)
class DemoOptions:
    samples: int
    cameras: Collection[str] | None = None
    """Those of the stored pictures to take. By default all."""
    is_bgr: bool = False


@dataclass(frozen=True)
class _Drawn:
    """The sampled states, rendered in one way."""

    opened: Opened
    profile: Profile
    frames: list[Frames]
    stored: dict[str, LinedUp]

    def error(self) -> float:
        return max(lined_up.error for lined_up in self.stored.values())


def render_demo_sample(location: Location, output: Path, options: DemoOptions, simulators: Simulators) -> RenderReport:
    """Replaces the folder `output` by the render, and the stored pictures that show the same states.

    Raises `NoSimulator`, with the reason, if the demo cannot be compared on this machine.
    """
    if location.format not in robosuite.FORMATS:
        raise NoSimulator(f"{location}: is no robosuite, robomimic or LIBERO demo. Use `render` and `qa` for it.")
    stored = robosuite.stored_pictures(location)
    views = [view for view in stored.views if options.cameras is None or view.camera.name in options.cameras]
    if not views:
        raise NoSimulator(f"{location}: has no stored pictures to compare a render with.")
    states, scene, assets = _located(location, simulators)
    in_model = {view.camera.name: name for view in views if (name := _camera_of(view, scene.camera_names()))}
    if not in_model:
        raise NoSimulator(f"{location}: none of its pictures is named after a camera of its model.")
    remarks = [
        f"The stored `{view.camera.name}` is not compared: it is named after no camera of the model."
        for view in views
        if view.camera.name not in in_model
    ]
    numbers = _sampled_frames(location, stored, options.samples, remarks)
    rows = [number + stored.lead for number in numbers]
    channels = slice(None, None, -1 if options.is_bgr else 1)
    around = {
        view: _frames_around(view, numbers, stored.frames)[..., channels]
        for view in views
        if view.camera.name in in_model
    }

    attempts = []
    for variant in _as_it_may_have_been_drawn(scene, stored.settings):
        attempts.append(_draw(replace(states, scene=variant), variant, rows, around, in_model, simulators))
        if attempts[-1].error() < _NEAR_ENOUGH:
            break
    drawn = min(attempts, key=_Drawn.error)

    runtime = drawn.opened["runtime"]
    simulator = states.backend.name
    facts = DemoFacts(
        recorded=stored.versions,
        today=_robosuite_of(assets) | {simulator: runtime["packages"][simulator]},
        remarks=remarks + [remark for name, lined in drawn.stored.items() for remark in lined.remarks(name)],
        states_colour_spaces="colorspace=" in scene.text,
        assets=assets,
        assets_stamp=stamp(assets),
    )
    report = RenderReport(
        format_version=FORMAT_VERSION,
        code_version=__version__,
        episode=states.where,
        episode_id=None,
        backend=states.backend.name,
        mode="recorded_states",
        runtime=runtime,
        recorded_runtime={"packages": stored.versions},
        profile=drawn.profile.model_dump(),
        recorded_profile=None,
        overrides={},
        changes=[],
        cameras=list(in_model),
        kinds=_KINDS,
        observations=rows,
        frames=len(rows) * len(in_model),
    )
    with staged_directory(output) as staging:
        _write_frames(staging, drawn, rows)
        (staging / REPORT).write_bytes(json_bytes(report, indent=2))
        facts.write(staging)
    return report


def _located(location: Location, simulators: Simulators) -> tuple[States, MjcfScene, list[str]]:
    """The demo's states and model, and the files of its meshes and textures. People often have only the demos."""
    try:
        states = states_of(location, simulators)
        scene = states.scene
        assert isinstance(scene, MjcfScene)
        folders = [Path(folder) for folder in states.backend.asset_dirs(simulators)]
        return states, scene, sorted(set(scene.located(folders)["assets"].values()))
    except (robosuite.NoModel, SimulationFailed) as error:
        raise NoSimulator(str(error)) from None


def _camera_of(view: Pictures, in_model: Sequence[str]) -> str | None:
    stem = view.camera.name.removesuffix("_image").removesuffix("_rgb")
    return next((name for name in (stem, f"robot0_{stem}") if name in in_model), None)


def _sampled_frames(
    location: Location, stored: robosuite.StoredPictures, samples: int, remarks: list[str]
) -> list[int]:
    """Not the first or last, unless there is no other: some writers take the first before the scene has settled."""
    with_state = [number for number in range(stored.frames) if 0 <= number + stored.lead < stored.frames]
    inner = [number for number in with_state if 0 < number < stored.frames - 1] or with_state
    if not inner:
        raise NoSimulator(f"{location}: none of its pictures shows one of its states.")
    faithful = [number for number in inner if stored.strays[number] <= _MAX_STRAY]
    if not faithful:
        faithful = sorted(sorted(inner, key=lambda number: stored.strays[number])[:samples])
        least = stored.strays[faithful].min()
        remarks.append(
            f"The joints that were observed with the pictures stray from `states` by {least:.2g} "
            "or more, as in a replay that has diverged. What moves may differ for that reason."
        )
    return evenly_spaced(faithful, samples)


def _frames_around(view: Pictures, numbers: Sequence[int], count: int) -> np.ndarray:
    """For each number, the frame before it, its own and the next."""
    triples = []
    for number in numbers:
        first = max(number - 1, 0)
        frames = list(view.frames(first, min(number + 2, count)))
        triples.append([frames[0], frames[number - first], frames[-1]])
    return np.array(triples)


def _as_it_may_have_been_drawn(scene: MjcfScene, settings: Document) -> Iterator[MjcfScene]:
    """robosuite hides sites as it resets, so a model may show markers that its pictures lack. Its own comes last."""
    hidden = [] if settings.get("render_collision_mesh") else list(scene.hidden_groups)
    if settings.get("render_visual_mesh") is False:
        hidden.append(1)
    tried = []
    for sites in (ALL_SITES, ROBOT_SITES, ()):
        variant = replace(scene, hidden_groups=tuple(hidden), hidden_sites=sites)
        if (text := variant.drawn_text()) not in tried:
            tried.append(text)
            yield variant


def _quality_of(scene: MjcfScene) -> Document:
    """The multisampling and shadows that the model asks for, which robosuite takes as they are."""
    stated = {}
    for quality in ElementTree.fromstring(scene.text).iterfind("visual/quality"):
        for attribute, key, most in (("offsamples", "antialiasing_samples", 4), ("shadowsize", "shadow_size", 8192)):
            if quality.get(attribute, "").isdecimal():
                stated[key] = min(int(quality.attrib[attribute]), most)
    return stated


def _draw(
    states: States,
    scene: MjcfScene,
    rows: list[int],
    around: dict[Pictures, np.ndarray],
    in_model: dict[str, str],
    simulators: Simulators,
) -> _Drawn:
    """Each camera at its stored size, and under its stored name."""
    renderer = able_to(CanRender, states.backend)
    names_by_size = defaultdict(list)
    for view in around:
        names_by_size[view.camera.height, view.camera.width].append(view.camera.name)
    frames: list[Frames] = [{kind: {} for kind in _KINDS} for _ in rows]
    for size, names in names_by_size.items():
        own = {"resolution": list(size), "camera_keys": sorted({in_model[name] for name in names})}
        profile = states.choose_profile(None).model_copy(update=own | _quality_of(scene))
        try:
            rendering = renderer.render(states, rows, profile, _KINDS, [], simulators)
        except SimulationFailed:
            raise
        except SimAssetsError as error:  # no OpenGL, or a model of a MuJoCo long past
            if isinstance(error, BrokenEnvironment) and simulators.settings(renderer).python:
                raise  # whoever names an interpreter expects it to work
            raise NoSimulator(str(error)) from None
        with closing(rendering.frames):
            for kept, rendered in zip(frames, rendering.frames, strict=True):
                for kind in _KINDS:
                    kept[kind] |= {name: rendered[kind][in_model[name]] for name in names}
    stored = {
        view.camera.name: line_up(np.array([frame[RGB][view.camera.name] for frame in frames]), triples)
        for view, triples in around.items()
    }
    return _Drawn(rendering.opened, profile, frames, stored)


def _write_frames(folder: Path, drawn: _Drawn, rows: Sequence[int]) -> None:
    cameras = list(drawn.stored)
    ours = CaptureWriter(folder, cameras, _KINDS, drawn.opened["labels"])
    theirs = CaptureWriter(folder / STORED, cameras, [RGB], drawn.opened["labels"])
    for position, row in enumerate(rows):
        for camera in cameras:
            theirs.write(camera, RGB, row, drawn.stored[camera].frames[position])
            for kind in _KINDS:
                ours.write(camera, kind, row, drawn.frames[position][kind][camera])


def _robosuite_of(assets: Sequence[str]) -> dict[str, str]:
    """The version of the robosuite whose meshes and textures were drawn, if they are still inside it."""
    packages = {folder for asset in assets for folder in Path(asset).parents if folder.name == "robosuite"}
    for file in sorted(package / "__init__.py" for package in packages):
        if file.is_file() and (found := _ROBOSUITE_VERSION.search(file.read_bytes())):
            return {"robosuite": found[1].decode()}
    return {}

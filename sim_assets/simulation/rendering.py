"""Rendering recorded states again with physics frozen, and previewing a scene that has no episode."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import av
import numpy as np

from sim_assets import __version__
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import refuse_inside, require_replaceable, staged_directory
from sim_assets.common.textfiles import json_bytes, validate
from sim_assets.simulation import capture_files
from sim_assets.simulation.backends import BUILT_IN, RENDER, Simulators, backend_named
from sim_assets.simulation.capture_files import CaptureWriter
from sim_assets.simulation.channel import Message
from sim_assets.simulation.drift import measure_drift
from sim_assets.simulation.motion import Motion
from sim_assets.simulation.options import DriftTolerances, MovedLight, Renders
from sim_assets.simulation.preview_video import PreviewVideo, side_by_side
from sim_assets.simulation.profiles import MujocoProfile, Profile, overrides
from sim_assets.simulation.protocol import RGB
from sim_assets.simulation.recorded import States, in_batches, one_episode, states_of
from sim_assets.simulation.scenes import Scene, load_scene
from sim_assets.simulation.upstream_tools import maniguard_previews
from sim_assets.simulation.usd.converting import rendered_by
from sim_assets.simulation.usd.scenes import OwnStage

REPORT = "render_report.json"
PREVIEW = "preview.mp4"
FORMAT_VERSION = 1
_SAMPLE_FPS = 4
_SCENE_FPS = 30


def evenly_spaced(ids: Sequence[int], count: int) -> list[int]:
    """At most `count` of `ids`, from the first to the last."""
    return [ids[index] for index in np.unique(np.linspace(0, len(ids) - 1, min(count, len(ids))).round().astype(int))]


def render(
    episode: Path | str,
    output: Path | str,
    *,
    observations: Sequence[int] | None = None,
    profile: Path | str | None = None,
    backend: str | None = None,
    cameras: Sequence[str] | None = None,
    resolution: Sequence[int] | None = None,
    number: int | None = None,
    stage: Path | str | None = None,
    kinds: Sequence[str] | None = None,
    mode: Literal["frozen", "idle_step"] | None = None,
    frames: int = 30,
    simulator: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Renders those observations, by default all, into `output`. Returns the report that it stores there.

    `episode` may also be an MJCF file, of which `frames` frames are rendered in the given `mode`.
    """
    source, output = Path(episode).resolve(), Path(output).resolve()
    chosen_kinds = validate(Renders, {"kinds": kinds or None}, "render").kinds
    require_replaceable(output, REPORT, (PREVIEW, "qa_report.*", *capture_files.PATTERNS))
    with closing(Simulators.standalone(simulator, backend)) as simulators:
        wanted, facts = backend_named(backend) if backend else None, Message()
        if source.suffix.lower() in (".xml", ".mjcf"):
            defaults = MujocoProfile().model_dump()
            states = States(
                str(source),
                BUILT_IN,
                scene := load_scene(source),
                [],
                lambda ids: iter(()),
                _SCENE_FPS,
                profile=defaults,
            )
            used = states.choose_profile(
                profile, cameras or (None if profile else _cameras_in(scene)), resolution, wanted
            )
            states, facts = _idle(
                states, simulators, MujocoProfile().with_cameras(used.camera_keys), mode or "frozen", frames
            )
        else:
            if mode == "idle_step":
                raise SimAssetsError("--mode idle_step previews a scene. Name an MJCF file, or use `replay`.")
            location = one_episode(source, number)
            refuse_inside(output, location.path)
            states = states_of(location, simulators, OwnStage.load(Path(stage)) if stage else None)
            used = states.choose_profile(profile, cameras, resolution, wanted)
        states = rendered_by(wanted or states.backend, states, simulators, used)
        chosen = sorted(set(observations or states.ids))
        return render_states(states, output, chosen, used, chosen_kinds, simulators, facts=facts, progress=progress)


def _cameras_in(scene: Scene) -> list[str]:
    world = ElementTree.fromstring(scene.text).iterfind("worldbody//camera")
    return [name for camera in world if (name := camera.get("name"))]


def _idle(states: States, simulators: Simulators, profile: Profile, mode: str, frames: int) -> tuple[States, Message]:
    if frames < 1 + (mode == "idle_step") or mode not in ("frozen", "idle_step"):
        raise SimAssetsError("A scene's preview needs --mode frozen with a frame, or idle_step with at least 2.")
    worker, _ = states.open(simulators, profile)
    with worker.stream("settle", frames=frames, seconds_per_frame=(mode == "idle_step") / _SCENE_FPS) as items:
        *frames_seen, end = items
    snapshots = [each["snapshot"] for each in frames_seen]
    facts: Message = {"mode": mode}
    if mode == "idle_step":
        poses = Motion.of_snapshots(states.where, snapshots, only=("root_pose", "joint_position"))
        still = replace(
            poses, fields={name: np.repeat(rows[:1], frames, axis=0) for name, rows in poses.fields.items()}
        )
        moved = measure_drift(still, poses, DriftTolerances()).report if poses.fields else {"diverged": False}
        facts |= {"stable": not moved["diverged"] and "error" not in end, "motion": moved, "error": end.get("error")}
    return replace(states, ids=list(range(len(snapshots))), snapshots=lambda ids: (snapshots[at] for at in ids)), facts


def render_states(
    states: States,
    output: Path,
    observations: Sequence[int],
    profile: Profile,
    kinds: Sequence[str],
    simulators: Simulators,
    *,
    moved_lights: Sequence[MovedLight] = (),
    facts: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    if missing := sorted(set(observations) - set(states.ids)):
        raise SimAssetsError(
            f"{states.where}: has no snapshot of observation {missing[0]}. "
            f"Choose among its {len(states.ids)}, from {states.ids[0]} to {states.ids[-1]}."
        )
    states.backend.require(RENDER)
    kinds = [kind for kind in states.backend.kinds if kind == RGB or kind in kinds]
    if states.scene is None:
        opened, items = maniguard_previews(states, observations, profile, simulators)
    else:
        worker, opened = states.open(simulators, profile, [each.model_dump() for each in moved_lights])
        items = in_batches(worker, "render", states.snapshots(observations), kinds=kinds)
    consecutive = observations[-1] - observations[0] == len(observations) - 1
    scale = 0.5 if profile.size[0] > 320 else 1
    with staged_directory(output) as staging, closing(items):
        writer = CaptureWriter(staging, profile.camera_keys, kinds, opened["labels"])

        def write(numbered: tuple[int, Message]) -> av.VideoFrame:
            for kind, frames in numbered[1].items():
                for camera, frame in frames.items():
                    writer.write(camera, kind, numbered[0], frame)
            return side_by_side(numbered[1][RGB].values(), scale)

        # The worker renders, this thread receives, and the others compress and write, all at once.
        with closing(PreviewVideo(staging / PREVIEW, states.fps if consecutive else _SAMPLE_FPS)) as video:
            for done, frame in enumerate(ordered_map(write, zip(observations, items, strict=True)), 1):
                video.add(frame)
                progress("Rendering", done, len(observations))
        report = {
            "format_version": FORMAT_VERSION,
            "code_version": __version__,
            "episode": states.where,
            "episode_id": states.episode_id,
            "backend": states.backend.name,
            "mode": "recorded_states",
            "runtime": opened["runtime"],
            "recorded_runtime": states.runtime,
            "profile": profile.model_dump(),
            "recorded_profile": states.profile,
            "overrides": overrides(states.profile, profile) if states.profile else {},
            "changes": opened["changes"],
            "cameras": profile.camera_keys,
            "kinds": kinds,
            "observations": list(observations),
            "frames": len(observations) * len(profile.camera_keys),
            **(facts or {}),
        }
        (staging / REPORT).write_bytes(json_bytes(report, indent=2))
    return report

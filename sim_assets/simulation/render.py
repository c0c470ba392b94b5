"""Rendering recorded states again with physics frozen, and previewing a scene that has no episode."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

import numpy as np

from sim_assets import __version__
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import require_replaceable, staged_directory
from sim_assets.common.stored import REPEATS
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.model import Location
from sim_assets.qa.demo_facts import STORED
from sim_assets.simulation.backends.base import CanPreviewScenes, CanRender, Rendering
from sim_assets.simulation.backends.registry import able_to, all_backends, backend_named
from sim_assets.simulation.motion import Motion
from sim_assets.simulation.options import DriftTolerances, MovedLight
from sim_assets.simulation.pool import in_turn, on_each_worker
from sim_assets.simulation.profiles import Override, Profile, overrides
from sim_assets.simulation.recorded import states_of
from sim_assets.simulation.replay.drift import DriftReport, measure_drift
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States, evenly_spaced
from sim_assets.simulation.worker.messages import (
    KINDS,
    RGB,
    Document,
    Frames,
    LightChange,
    LightMove,
    Runtime,
    Snapshot,
)

REPORT = "render_report.json"
PREVIEW = "preview.mp4"
FORMAT_VERSION = 1
_FRAME_FILES = (*(f"*/{kind}/{kind}_*" for kind in KINDS), "*/diff_*.gif", "*/diff_failed_frames.txt", f"{STORED}/*")
_SAMPLE_FPS = 4
_SCENE_FPS = 30
_TALLEST_WHOLE_PREVIEW = 320
_USUAL_SHARES = 4
"""With no physics to wait for, a few workers keep the card busy."""
_FEWEST_PER_WORKER = 32
"""Observations. With fewer, starting another worker costs more than it saves."""


@dataclass(frozen=True)
class RenderOptions:
    observations: Sequence[int] | None = None
    samples: int | None = None
    """Without `observations`, how many to render, evenly spaced. By default all."""
    backend: str | None = None
    """By default that of the simulator which recorded the episode."""
    profile: Profile | Path | str | None = None
    """By default the recorded one or, for another back end, that one's own."""
    cameras: Sequence[str] | None = None
    resolution: Sequence[int] | None = None
    kinds: Sequence[str] = KINDS
    """Colour is always rendered, and a kind that the back end lacks never."""
    moved_lights: Sequence[MovedLight] = ()
    repeats: int = 0
    """How many more times a noisy renderer draws the frames, into hidden folders, for QA to learn the noise."""
    stage: OwnStage | None = None
    mode: Literal["frozen", "idle_step"] = "frozen"
    frames: int = 30
    """Both for a scene that has no episode."""


class NothingToMove(TypedDict):
    diverged: bool


class _SceneFacts(TypedDict, total=False):
    mode: str
    stable: bool
    motion: DriftReport | NothingToMove
    error: str | None


class RenderReport(TypedDict):
    """`render_report.json`. The last three keys are for a scene in the mode `idle_step`."""

    format_version: int
    code_version: str
    episode: str
    episode_id: str | None
    backend: str
    mode: str
    runtime: Runtime
    recorded_runtime: Document | None
    profile: Document
    recorded_profile: Document | None
    overrides: dict[str, Override]
    changes: list[LightChange]
    cameras: list[str]
    kinds: list[str]
    observations: list[int]
    frames: int
    stable: NotRequired[bool]
    motion: NotRequired[DriftReport | NothingToMove]
    error: NotRequired[str | None]


def require_render_folder(output: Path) -> None:
    """Refuses a folder that holds anything but an earlier render."""
    require_replaceable(output, REPORT, (PREVIEW, "qa_report.*", *_FRAME_FILES))


def previewer_of(path: Path) -> CanPreviewScenes | None:
    """Returns the back end that opens `path` as a scene, or None if it is no scene file."""
    for backend in all_backends():
        if isinstance(backend, CanPreviewScenes) and path.suffix.lower() in backend.scene_suffixes:
            return backend
    return None


def render_episode(
    location: Location, output: Path, options: RenderOptions, simulators: Simulators, progress: Progress = silent
) -> RenderReport:
    """Replaces the folder `output` by the episode's frames, a preview video and the report that it returns."""
    if options.mode != "frozen":
        raise SimAssetsError("--mode idle_step previews a scene. Name an MJCF file, or use `replay`.")
    states = states_of(location, simulators, options.stage, options.backend)
    renderer = _renderer(states, options)
    profile = states.choose_profile(options.profile, options.cameras, options.resolution, renderer)
    return _render(states, renderer, profile, output, options, {"mode": "recorded_states"}, simulators, progress)


def render_scene(
    previewer: CanPreviewScenes,
    path: Path,
    output: Path,
    options: RenderOptions,
    simulators: Simulators,
    progress: Progress = silent,
) -> RenderReport:
    """As `render_episode`, for a scene file. In the mode `idle_step` the report says whether the scene is stable."""
    is_idle = options.mode == "idle_step"
    fewest_frames = 2 if is_idle else 1
    if options.mode not in ("frozen", "idle_step") or options.frames < fewest_frames:
        raise SimAssetsError("A scene's preview needs --mode frozen with a frame, or idle_step with at least 2.")
    states = previewer.states_of_scene(path, _SCENE_FPS)
    if states.ids and is_idle:
        raise SimAssetsError(f"{path}: --mode idle_step runs MuJoCo's physics. Name an MJCF file.")
    if options.profile and not states.ids:
        states = replace(states, cameras=None)  # the profile names its own
    renderer = _renderer(states, options)
    profile = states.choose_profile(options.profile, options.cameras, options.resolution, renderer)
    if states.ids:
        return _render(states, renderer, profile, output, options, {"mode": "time_samples"}, simulators, progress)

    seconds_per_frame = 1 / _SCENE_FPS if is_idle else 0.0
    snapshots, settled = previewer.settle(states, profile.camera_keys, options.frames, seconds_per_frame, simulators)
    states = replace(states, ids=list(range(len(snapshots))), snapshots=lambda ids: (snapshots[at] for at in ids))
    facts = _SceneFacts(mode=options.mode)
    if is_idle:
        motion = _motion_from_rest(states.where, snapshots)
        facts["stable"] = not motion["diverged"] and settled["error"] is None
        facts["motion"] = motion
        facts["error"] = settled["error"]
    return _render(states, renderer, profile, output, options, facts, simulators, progress)


def _renderer(states: States, options: RenderOptions) -> CanRender:
    return able_to(CanRender, backend_named(options.backend) if options.backend else states.backend)


def _motion_from_rest(where: str, snapshots: list[Snapshot]) -> DriftReport | NothingToMove:
    poses = Motion.of_snapshots(where, snapshots).only("root_pose", "joint_position")
    if not poses.fields:
        return NothingToMove(diverged=False)
    at_rest = {name: np.repeat(rows[:1], len(rows), axis=0) for name, rows in poses.fields.items()}
    return measure_drift(Motion(where, at_rest), poses, DriftTolerances()).report


def _chosen_observations(states: States, options: RenderOptions) -> list[int]:
    if not options.observations:
        return evenly_spaced(states.ids, options.samples or len(states.ids))
    missing = set(options.observations) - set(states.ids)
    if missing:
        raise SimAssetsError(
            f"{states.where}: has no snapshot of observation {min(missing)}. "
            f"Choose among its {len(states.ids)}, from {states.ids[0]} to {states.ids[-1]}."
        )
    return sorted(set(options.observations))


def _shared_out(
    renderer: CanRender,
    states: States,
    observations: list[int],
    profile: Profile,
    kinds: list[str],
    moves: list[LightMove],
    simulators: Simulators,
) -> Rendering:
    """Starts rendering, with as many workers as pay. They take the observations in turn."""
    usual = min(renderer.usual_workers, _USUAL_SHARES)
    workers = min(simulators.workers(renderer, usual), len(observations) // _FEWEST_PER_WORKER)
    if workers <= 1 or not renderer.splits_episodes:
        return renderer.render(states, observations, profile, kinds, moves, simulators)

    def start(share: int) -> Rendering:
        return renderer.render(states, observations[share::workers], profile, kinds, moves, simulators)

    shares = on_each_worker(start, simulators, workers)
    return Rendering(shares[0].opened, in_turn([share.frames for share in shares]))


def _write_repeat(
    folder: Path, rendering: Rendering, observations: list[int], profile: Profile, kinds: list[str]
) -> None:
    from sim_assets.simulation.capture_files import CaptureWriter

    with closing(rendering.frames):
        writer = CaptureWriter(folder, profile.camera_keys, kinds, rendering.opened["labels"])
        numbered = zip(observations, rendering.frames, strict=True)
        for _ in ordered_map(lambda frames: writer.write_all(*frames), numbered):
            pass


def _render(
    states: States,
    renderer: CanRender,
    profile: Profile,
    output: Path,
    options: RenderOptions,
    facts: _SceneFacts,
    simulators: Simulators,
    progress: Progress,
) -> RenderReport:
    # Imported here, so that planning and the other steps do not wait for PyAV and OpenCV.
    from av import VideoFrame

    from sim_assets.simulation.capture_files import CaptureWriter
    from sim_assets.simulation.preview_video import PreviewVideo, side_by_side

    observations = _chosen_observations(states, options)
    kinds = [kind for kind in renderer.kinds if kind == RGB or kind in options.kinds]
    moves = [LightMove(light=moved.light, position=moved.position) for moved in options.moved_lights]
    states = states.for_backend(renderer, profile, simulators)
    rendering = _shared_out(renderer, states, observations, profile, kinds, moves, simulators)

    is_consecutive = observations[-1] - observations[0] == len(observations) - 1
    preview_fps = states.fps if is_consecutive else _SAMPLE_FPS
    preview_scale = 0.5 if profile.size[0] > _TALLEST_WHOLE_PREVIEW else 1
    with staged_directory(output) as staging, closing(rendering.frames):
        writer = CaptureWriter(staging, profile.camera_keys, kinds, rendering.opened["labels"])

        def write(numbered: tuple[int, Frames]) -> VideoFrame:
            observation, frames = numbered
            writer.write_all(observation, frames)
            return side_by_side(frames[RGB].values(), preview_scale)

        # The worker renders, this thread receives, and the others compress and write, all at once.
        with closing(PreviewVideo(staging / PREVIEW, preview_fps)) as video:
            for done, frame in enumerate(ordered_map(write, zip(observations, rendering.frames, strict=True)), 1):
                video.add(frame)
                progress("Rendering", done, len(observations))
        repeated = [kind for kind in kinds if kind in renderer.noisy_kinds]
        for number in range(1, options.repeats + 1) if repeated else ():
            again = _shared_out(renderer, states, observations, profile.for_repeat(number), repeated, moves, simulators)
            _write_repeat(staging / REPEATS / str(number), again, observations, profile, repeated)
        report: RenderReport = {
            "format_version": FORMAT_VERSION,
            "code_version": __version__,
            "episode": states.where,
            "episode_id": states.episode_id,
            "backend": renderer.name,
            "mode": facts["mode"],
            "runtime": rendering.opened["runtime"],
            "recorded_runtime": states.runtime,
            "profile": profile.model_dump(),
            "recorded_profile": states.profile,
            "overrides": overrides(states.profile, profile) if states.profile else {},
            "changes": rendering.opened["changes"],
            "cameras": profile.camera_keys,
            "kinds": kinds,
            "observations": observations,
            "frames": len(observations) * len(profile.camera_keys),
            **facts,
        }
        (staging / REPORT).write_bytes(json_bytes(report, indent=2))
    return report

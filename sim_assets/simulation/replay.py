"""Stepping recorded actions again, open loop."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import refuse_inside, require_replaceable, staged_directory
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes.formats.robolab import ROBOLAB
from sim_assets.episodes.model import Location
from sim_assets.simulation import robolab_output
from sim_assets.simulation.backends import NoSimulator, Simulators
from sim_assets.simulation.channel import Message
from sim_assets.simulation.draws import resolve_controller
from sim_assets.simulation.env_config import Overlay, lay_over
from sim_assets.simulation.motion import Motion
from sim_assets.simulation.options import DriftTolerances
from sim_assets.simulation.playable import Playable, is_own_replay, locate_playable, playable_of
from sim_assets.simulation.preview_video import PreviewVideo, side_by_side
from sim_assets.simulation.replay_report import PLOT, REPORT, Choices, Played, store_report
from sim_assets.simulation.robolab_output import Rollout
from sim_assets.simulation.scenes import Scene, load_scene
from sim_assets.simulation.upstream_tools import robolab_replay
from sim_assets.simulation.usd.scenes import OwnStage
from sim_assets.simulation.workers import Worker

# Raise when the same episode gives another replay or report, so that old ones are redone.
VERSION = 1


def replay(
    episode: Path | str,
    output: Path | str | None = None,
    *,
    number: int | None = None,
    env_config: Literal["recorded", "current"] = "recorded",
    validate_states: bool = False,
    tolerance: float | None = None,
    scene: Path | str | None = None,
    stage: Path | str | None = None,
    controller: Path | str | None = None,
    cameras: Sequence[str] | None = None,
    profile: Path | str | None = None,
    num_envs: int = 1,
    subtasks: bool = True,
    simulator: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Replays a source episode, or demo `number` of a file. Returns the report that it stores."""
    if env_config not in ("recorded", "current") or num_envs < 1 or not (tolerance or 0) >= 0:
        raise SimAssetsError("--env-config is recorded or current, --num_envs at least 1 and --tolerance at least 0.")
    location = locate_playable(Path(episode).resolve(), number)
    folder, number = location.path, int((location.group or "demo_0").removeprefix("demo_"))
    named_by = folder.parent if location.group else folder
    name = f"playback_{named_by.parent.name}_{named_by.name}{f'_{number}' if number else ''}"
    output = Path(output or Path("output", name)).resolve()
    refuse_inside(output, folder)
    if folder.is_relative_to(output):
        raise SimAssetsError(f"{output}: holds the recording, which is only ever read. Choose another --output.")
    require_replaceable(output, REPORT, (PLOT, *robolab_output.PATTERNS))
    tolerances = tolerance if tolerance is not None else DriftTolerances() if validate_states else None
    named = resolve_controller(str(controller)) if controller else None
    choices = Choices(env_config, tolerances, named, cameras, profile, num_envs, subtasks)
    with closing(Simulators.standalone(simulator)) as simulators:
        own_stage, other = OwnStage.load(Path(stage)) if stage else None, load_scene(Path(scene)) if scene else None
        return {"output": str(output)} | replay_episode(
            location, output, choices, simulators, own_stage, other, progress
        )


def replay_episode(
    location: Location,
    output: Path,
    choices: Choices,
    simulators: Simulators,
    stage: OwnStage | None = None,
    scene: Scene | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    if location.format == ROBOLAB and not stage and not is_own_replay(location):
        simulators.for_recorder(ROBOLAB, location.path)
        return robolab_replay(location, output, choices, simulators)
    playable = playable_of(location, simulators, stage)
    if scene:
        playable = replace(playable, states=replace(playable.states, scene=scene))
    states, warnings = playable.states, list[str]()
    script = playable.script | {"controller": _controller(playable, choices.controller, warnings)}
    profile = states.choose_profile(choices.profile, choices.cameras)
    profile = profile if choices.cameras else profile.with_cameras(profile.camera_keys[:1])
    with staged_directory(output) as staging:
        (folder := staging / playable.environment).mkdir()
        rollouts: list[Rollout] = []
        while len(rollouts) < choices.num_envs:
            worker, opened = states.open(simulators, profile)
            current = worker.call("prepare", script=script, start=next(states.snapshots([0])))["configuration"]
            overlay = _overlay(playable, current, choices.env_config, [] if rollouts else warnings)
            video = None if rollouts else folder / f"video_{playable.number}.mp4"
            rollouts.append(_play(worker, playable, overlay.configuration, choices.subtasks, video, progress))
        robolab_output.write_run(folder, playable, rollouts, overlay.configuration, opened["runtime"])

        played = Played(
            states.where,
            f"{folder.name}/run_{playable.number}.hdf5",
            f"{folder.name}/video_{playable.number}.mp4",
            playable.motion,
            rollouts[0].motion,
            playable.success,
            rollouts[0].outcome,
            opened["runtime"],
            states.runtime,
            playable.num_envs,
        )
        overlaid = {"mode": choices.env_config, "changed": overlay.changed, "skipped": overlay.skipped}
        return store_report(staging, output, played, choices, overlaid, warnings)


def _controller(playable: Playable, given: Message | None, warnings: list[str]) -> Message | None:
    """The recording names its controller's file, but only the user's word gets code imported."""
    recorded = playable.script["controller"]
    if given and (recorded or {}).get("digest") != given["digest"]:
        warnings.append(f"{given['file']} is not the controller that was recorded, or has changed since.")
    if given or recorded is None:
        return given
    remedy = f"Name it with --controller (`replays.controllers`); it was {recorded.get('file')}."
    if not playable.script["direct_controls"]:
        raise NoSimulator(f"{playable.states.where}: only its own controller can apply its commands. {remedy}")
    warnings.append(f"Without its controller, no success, subtask or safety check runs. {remedy}")
    return {"file": None}


def _overlay(playable: Playable, current: Message, mode: str, warnings: list[str]) -> Overlay:
    path = playable.env_config
    if not path.is_file():
        warnings.append(f"{path} is missing, so the current configuration is used.")
        return Overlay(current)
    if mode == "current":
        warnings.append(f"{path} is ignored as asked, so the physics may differ from the recording's.")
        return Overlay(current)
    recorded = read_json_object(path, allow_nan=True)
    require_version(recorded.get("format_version", 1), current["format_version"], path)
    overlay = lay_over(current, recorded)
    if overlay.skipped:
        listed = "; ".join(f"{key} ({reason})" for key, reason in list(overlay.skipped.items())[:8])
        warnings.append(f"{path} is not fully in effect. Fields skipped, {len(overlay.skipped)} in all: {listed}.")
    return overlay


def _play(
    worker: Worker,
    playable: Playable,
    configuration: Message,
    subtasks: bool,
    video_path: Path | None,
    progress: Progress,
) -> Rollout:
    steps, fps = [], 1 / max(configuration["sim"]["dt"] * configuration["decimation"], 1e-3)
    arguments = {"actions": playable.actions, "changes": playable.changes, "subtasks": subtasks}
    with worker.stream("play", configuration=configuration, **arguments) as items:
        start = next(items)["fields"]
        video = PreviewVideo(video_path, fps) if video_path else None
        try:
            while (item := next(items)).get("type") != "end":
                images = item.pop("images")
                if video:
                    video.add(side_by_side(images.values(), 1))
                steps.append(item)
                progress("Replaying", len(steps), len(playable.actions))
        finally:
            if video:
                video.close()
    return Rollout(start, Motion.of_snapshots("", steps), [step["done"] for step in steps], item)

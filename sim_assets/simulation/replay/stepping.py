"""Stepping recorded actions open loop in a worker that serves `ReplayService`."""

from abc import abstractmethod
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from sim_assets.common.errors import NoSimulator
from sim_assets.common.progress import Progress
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes.model import Location
from sim_assets.simulation.backends.base import CanReplay
from sim_assets.simulation.draws import controller_change
from sim_assets.simulation.motion import Motion
from sim_assets.simulation.replay.env_config import Overlay, lay_over
from sim_assets.simulation.replay.options import ReplayOptions
from sim_assets.simulation.replay.playable import (
    Playable,
    playable_demo,
    playable_replay,
    playable_source_episode,
    read_replay_record,
)
from sim_assets.simulation.replay.report import EnvConfigUse, Played
from sim_assets.simulation.replay.robolab_output import Rollout, write_run
from sim_assets.simulation.scenes.base import StoredScene
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import ControllerFile, Document
from sim_assets.simulation.worker.process import Worker
from sim_assets.simulation.worker.protocol import ReplayService

_SHORTEST_FRAME_S = 1e-3
_MOST_LISTED = 8


class ReplaysInWorker(CanReplay):
    @abstractmethod
    def embedded_scene(self, record: Document, where: str) -> StoredScene:
        """Returns the scene of an earlier replay, from the keys that the scene's `embedded` gave."""

    def replay(
        self, location: Location, folder: Path, options: ReplayOptions, simulators: Simulators, progress: Progress
    ) -> Played:
        playable = self._playable(location, options.stage)
        if options.scene:
            playable = replace(playable, states=replace(playable.states, scene=options.scene))
        states = playable.states
        script = playable.script.copy()
        script["controller"], controller_warnings = _choose_controller(playable, options.controller)
        profile = states.choose_profile(options.profile, options.cameras)
        if not options.cameras:
            profile = profile.with_cameras(profile.camera_keys[:1])

        (folder / playable.environment).mkdir()
        video = f"{playable.environment}/video_{playable.number}.mp4"
        rollouts = []
        for index in range(options.num_envs):
            worker, opened = states.open(simulators, profile)
            current = worker.call(ReplayService.prepare, script, next(states.snapshots([0])))
            overlay, overlay_warnings = _overlay(playable.env_config, current, options.env_config)
            video_path = folder / video if index == 0 else None
            rollouts.append(_play(worker, playable, overlay.configuration, options.subtasks, video_path, progress))
        write_run(folder / playable.environment, playable, rollouts, overlay.configuration, opened["runtime"])
        return Played(
            episode=states.where,
            recording=f"{playable.environment}/run_{playable.number}.hdf5",
            video=video,
            recorded=playable.motion,
            replayed=rollouts[0].motion,
            recorded_success=playable.success,
            outcome=rollouts[0].outcome,
            runtime=opened["runtime"],
            recorded_runtime=states.runtime,
            recorded_envs=playable.num_envs,
            env_config=EnvConfigUse(mode=options.env_config, changed=overlay.changed, skipped=overlay.skipped),
            warnings=controller_warnings + overlay_warnings,
        )

    def _playable(self, location: Location, stage: OwnStage | None) -> Playable:
        if record := read_replay_record(location):
            return playable_replay(location, record, self, self.embedded_scene(record.document, str(location)))
        states = self.states_of(location, stage)
        if location.group is None:
            return playable_source_episode(location, states)
        assert stage, "a demo's states are refused without one"
        return playable_demo(location, states, stage)


def _choose_controller(playable: Playable, given: ControllerFile | None) -> tuple[ControllerFile | None, list[str]]:
    """Returns the controller and any warning. A recording names its file, but only the user's word imports code."""
    recorded = playable.script["controller"]
    if given:
        changed = controller_change(recorded, given)
        if changed is None:
            return given, []
        return given, [f"{given['file']} is not the controller that was recorded, or {changed} has changed since."]
    if recorded is None:
        return None, []
    remedy = f"Name it with --controller (`replays.controllers`); it was {recorded.get('file')}."
    if not playable.script["direct_controls"]:
        raise NoSimulator(f"{playable.states.where}: only its own controller can apply its commands. {remedy}")
    return ControllerFile(file=None), [f"Without its controller, no success, subtask or safety check runs. {remedy}"]


def _overlay(path: Path, current: Document, mode: str) -> tuple[Overlay, list[str]]:
    """Returns the configuration to play with, and a warning unless all of the recorded one at `path` is in it."""
    if not path.is_file():
        return Overlay(current), [f"{path} is missing, so the current configuration is used."]
    if mode == "current":
        return Overlay(current), [f"{path} is ignored as asked, so the physics may differ from the recording's."]
    recorded = read_json_object(path, allow_nan=True)
    require_version(recorded.get("format_version", 1), current["format_version"], path)
    overlay = lay_over(current, recorded)
    if not overlay.skipped:
        return overlay, []
    listed = "; ".join(f"{key} ({reason})" for key, reason in list(overlay.skipped.items())[:_MOST_LISTED])
    return overlay, [f"{path} is not fully in effect. Fields skipped, {len(overlay.skipped)} in all: {listed}."]


def _play(
    worker: Worker,
    playable: Playable,
    configuration: Document,
    subtasks: bool,
    video_path: Path | None,
    progress: Progress,
) -> Rollout:
    from sim_assets.simulation.preview_video import PreviewVideo, side_by_side  # only a replay needs PyAV and OpenCV

    fps = 1 / max(configuration["sim"]["dt"] * configuration["decimation"], _SHORTEST_FRAME_S)
    states = []
    done = []
    with ExitStack() as stack:
        steps = stack.enter_context(
            worker.stream(ReplayService.play, configuration, playable.actions, playable.changes, subtasks)
        )
        start = next(steps)["fields"]
        video = stack.enter_context(closing(PreviewVideo(video_path, fps))) if video_path else None
        for step in steps:
            if video:
                video.add(side_by_side(step["images"].values(), 1))
            states.append({"fields": step["fields"]})
            done.append(step["done"])
            progress("Replaying", len(done), len(playable.actions))
        return Rollout(start, Motion.of_snapshots("", states), done, steps.result())

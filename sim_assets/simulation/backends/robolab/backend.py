"""Replays a RoboLab recording with RoboLab's own script.

Its own drift check has a fixed tolerance and takes q and -q for two rotations, so that is not used.
"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sim_assets.common.errors import BrokenEnvironment, SimAssetsError, SimulationFailed
from sim_assets.common.progress import Progress, silent
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.episodes.formats.demos.attributes import plain
from sim_assets.episodes.formats.source.manifest import is_plain_name
from sim_assets.episodes.model import Location
from sim_assets.simulation.backends.base import CanReplay
from sim_assets.simulation.backends.robolab.worker import SCRIPT, ScriptService
from sim_assets.simulation.motion import Motion, read_motion
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.recorded import demo_number
from sim_assets.simulation.replay.options import ReplayOptions
from sim_assets.simulation.replay.report import EnvConfigUse, Played
from sim_assets.simulation.rtx.backend import RtxBackend
from sim_assets.simulation.rtx.profile import RtxProfile
from sim_assets.simulation.self_test import Findings, moved_by, own_recording
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import Outcome, Runtime

_BLOCK_STEPS = 500
_LEAST_CHANGE = 0.01
"""Of a position that has moved."""


class RoboLab(RtxBackend, CanReplay):
    name = "robolab"
    distributions = ("robolab", "isaaclab")
    profile = RtxProfile
    recorders = {"robolab": "RoboLab (Isaac Sim)"}

    def require_ready(self, python: str, settings: Simulator, environment: Mapping[str, str]) -> None:
        if settings.checkout is None or not Path(settings.checkout, SCRIPT).is_file():
            raise BrokenEnvironment(f"`simulators.{self.name}.checkout` must name RoboLab's folder, with {SCRIPT}.")
        self.require_answered_licence(python, settings)
        self.require_card(environment)

    def replay(
        self, location: Location, folder: Path, options: ReplayOptions, simulators: Simulators, progress: Progress
    ) -> Played:
        number = demo_number(location)
        recorded = read_motion(location.path, number)
        with hdf5.opened(location.path) as file:
            success = plain(hdf5.attribute(file[f"data/{location.group}"], "success"))
            recorded_envs = len(file["data"])
        flags = ["--env-config", options.env_config, "--num_envs", str(options.num_envs)]
        if not options.subtasks:
            flags.append("--disable-subtask")

        worker = simulators.worker(self)
        checkout = str(simulators.settings(self).checkout)
        folder.rmdir()  # RoboLab's own output folder takes its place
        with worker.stream(
            ScriptService.replay, checkout, str(location.path), _task_of(location), number, flags, str(folder)
        ) as stream:
            ended = stream.result()
        of_this_task = [result for result in ended["results"] if result.get("env_name") == location.path.parent.name]
        result = (of_this_task or ended["results"])[0]
        recording = f"{result['env_name']}/run_{number}.hdf5"
        video = f"video_{number}.mp4" if options.num_envs == 1 else f"video_{number}_env0.mp4"
        has_ended = result.get("success") is not None
        try:
            replayed = read_motion(folder / recording, 0)
            packages = _packages(folder / recording)
        except SimAssetsError as error:
            if has_ended:
                raise SimulationFailed(f"RoboLab's replay left no readable recording: {error}") from None
            replayed = Motion(str(folder / recording), {})
            packages = {}

        warnings = []
        if not has_ended:
            warnings.append(
                "The task never ended in the replay, so it counts as a failure. RoboLab keeps the states of such a "
                f"replay only in whole blocks of {_BLOCK_STEPS} steps, here {replayed.steps} steps."
            )
        env_config = location.path.with_name(ENV_CONFIG)
        if not env_config.is_file() or options.env_config != "recorded":
            warnings.append(f"{env_config} is missing or ignored.")
        return Played(
            episode=str(location),
            recording=recording,
            video=f"{result['env_name']}/{video}",
            recorded=recorded,
            replayed=replayed,
            recorded_success=None if success is None else bool(success),
            outcome=Outcome(success=bool(result.get("success")), subtasks={}, hazards=[]),
            runtime=Runtime(simulator="isaacsim", packages=packages, renderer=ended["renderer"]),
            recorded_runtime={"packages": _packages(location.path)},
            recorded_envs=recorded_envs,
            env_config=EnvConfigUse(mode=options.env_config),
            warnings=warnings,
        )

    def self_test(self, simulators: Simulators, episode: Path | None) -> Findings:
        location = own_recording(self, episode)
        with TemporaryDirectory() as scratch:
            folder = Path(scratch, "replay")
            folder.mkdir()
            played = self.replay(location, folder, ReplayOptions(), simulators, silent)
        if not played.replayed.steps:
            raise SimulationFailed(f"{location}: {played.warnings[0]} Name an episode that succeeded.")
        positions = [rows for name, rows in played.replayed.fields.items() if "velocity" not in name]
        change = max((float(np.ptp(rows, axis=0).max()) for rows in positions), default=0)
        return Findings(runtime=played.runtime, moves=moved_by(change, _LEAST_CHANGE))


def _task_of(location: Location) -> str:
    """Returns the task that `env_cfg.json` names, if that is safe as an argument, or else the folder's name."""
    env_config = location.path.with_name(ENV_CONFIG)
    if env_config.is_file():
        task = read_json_object(env_config, allow_nan=True).get("_task_name")
        if isinstance(task, str) and is_plain_name(task) and not task.startswith("-"):
            return task
    return location.path.parent.name


def _packages(recording: Path) -> dict[str, Any]:
    with hdf5.opened(recording) as file:
        return {"isaacsim": plain(hdf5.attribute(file["data"], "isaacsim_version"))}

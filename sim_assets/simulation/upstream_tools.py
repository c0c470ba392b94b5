"""Bringing in what ManiGuard's and RoboLab's own programs write."""

from collections.abc import Generator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SimulationFailed
from sim_assets.common.publish import staged_directory
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes import hdf5, videos
from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.episodes.formats.demos.attributes import plain
from sim_assets.episodes.formats.source.manifest import is_plain_name
from sim_assets.episodes.model import Location
from sim_assets.simulation.backends import BACKENDS, Simulators
from sim_assets.simulation.channel import Message
from sim_assets.simulation.motion import read_motion
from sim_assets.simulation.profiles import Profile
from sim_assets.simulation.protocol import RGB
from sim_assets.simulation.recorded import States
from sim_assets.simulation.replay_report import Choices, Played, store_report


def maniguard_previews(
    states: States, observations: Sequence[int], profile: Profile, simulators: Simulators
) -> tuple[Message, Generator[Message, None, None]]:
    """What `open` and `render` give for another back end. The frames have been through H.264."""
    scratch = TemporaryDirectory()
    output, other = Path(scratch.name, "preview"), profile.model_dump() != states.profile
    request = {"episode": states.where, "observations": list(observations), "output": str(output)}
    end = simulators.worker(states.backend).call("preview", profile=profile.model_dump() if other else None, **request)
    paths = {camera: output / f"{camera}.mp4" for camera in profile.camera_keys}
    try:
        if wrong := [path for path in paths.values() if videos.size_of(path, len(observations)) != profile.size]:
            raise InvalidEpisode(f"{wrong[0].name} has another size than the profile.")
    except (InvalidEpisode, OSError) as error:
        raise SimulationFailed(f"ManiGuard's preview is not whole: {error}") from None

    def frames() -> Generator[Message, None, None]:
        with scratch:
            for pictures in zip(
                *(videos.frames(path, slice(None), 0, len(observations)) for path in paths.values()), strict=True
            ):
                yield {RGB: dict(zip(paths, pictures, strict=True))}

    runtime = {
        "simulator": "omnigibson",
        "packages": {"maniguard": simulators.version(states.backend).rpartition("+")[0]},
        "renderer": end["renderer"],
        "render_settings": end["manifest"].get("render_settings"),
        "compression": "h264",
    }
    return {"runtime": runtime, "changes": [], "labels": ["BACKGROUND"]}, frames()


def robolab_replay(location: Location, output: Path, choices: Choices, simulators: Simulators) -> dict[str, Any]:
    """RoboLab's own drift check has a fixed tolerance and takes q and -q for two rotations, so it is not used."""
    backend, number = BACKENDS["robolab"], int(str(location.group).removeprefix("demo_"))
    recorded, sidecar = read_motion(location.path, number), location.path.with_name(ENV_CONFIG)
    task = (read_json_object(sidecar, allow_nan=True) if sidecar.is_file() else {}).get("_task_name")
    task = task if is_plain_name(task) and not str(task).startswith("-") else location.path.parent.name
    with hdf5.opened(location.path) as file:
        success, count = plain(hdf5.attribute(file[f"data/{location.group}"], "success")), len(file["data"])
        version = plain(hdf5.attribute(file["data"], "isaacsim_version"))
    flags = [
        "--env-config",
        choices.env_config,
        "--num_envs",
        str(choices.num_envs),
        *["--disable-subtask"] * (not choices.subtasks),
    ]
    with staged_directory(output) as staging:
        staging.rmdir()
        end = simulators.worker(backend).call(
            "replay",
            checkout=simulators.settings(backend).checkout,
            recording=str(location.path),
            task=task,
            number=number,
            flags=flags,
            output=str(staging),
        )
        results = end["results"]
        result = next((each for each in results if each.get("env_name") == location.path.parent.name), results[0])
        name = f"{result['env_name']}/run_{number}.hdf5"
        try:
            replayed = read_motion(staging / name, 0)
            with hdf5.opened(staging / name) as file:
                now = plain(hdf5.attribute(file["data"], "isaacsim_version"))
        except SimAssetsError as error:
            raise SimulationFailed(f"RoboLab's replay left no readable recording: {error}") from None
        warnings = (
            [] if sidecar.is_file() and choices.env_config == "recorded" else [f"{sidecar} is missing or ignored."]
        )
        played = Played(
            str(location),
            name,
            f"{result['env_name']}/video_{number}.mp4",
            recorded,
            replayed,
            None if success is None else bool(success),
            {"success": result.get("success"), "subtasks": {}, "hazards": []},
            {"simulator": "isaacsim", "packages": {"isaacsim": now}, "renderer": end["renderer"]},
            {"packages": {"isaacsim": version}},
            count,
        )
        return store_report(staging, output, played, choices, {"mode": choices.env_config}, warnings)

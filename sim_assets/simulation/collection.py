"""Collecting attempts, by the built-in controller or the user's own, into source episodes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SimulationFailed
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import withdraw, write_file
from sim_assets.common.textfiles import json_bytes, validate
from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.episodes.formats.source.manifest import MJCF_SCENE, read_manifest
from sim_assets.episodes.formats.source.recorder import Observation, Recorder, RecordingTooLarge
from sim_assets.episodes.options import DEFAULT_MAX_BYTES
from sim_assets.media import jpeg
from sim_assets.simulation.backends import Simulators
from sim_assets.simulation.channel import Message
from sim_assets.simulation.draws import Draw, command_stream, draws
from sim_assets.simulation.options import Collection

_RETRIED = "simulator_failed"


@dataclass(frozen=True)
class Collected:
    path: Path
    status: str
    """`complete`, or `failed` if the recording itself went wrong."""
    success: bool | None
    reason: str
    steps: int
    renderer: dict[str, Any]
    resumed: bool
    """Whether it had been recorded before."""
    retried: bool = False
    """Whether the next collection records it again."""


def collect(
    output: Path | str,
    *,
    family: str | None = None,
    tasks: int = 1,
    attempts: int = 3,
    seed: int = 0,
    profile: Path | str | None = None,
    backend: str = "mujoco",
    max_bytes: int = DEFAULT_MAX_BYTES,
    scene: Path | str | None = None,
    controller: Path | str | None = None,
    commands: Path | str | None = None,
    cameras: Sequence[str] | None = None,
    resolution: Sequence[int] | None = None,
    provenance: Path | str | None = None,
    simulator: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> list[Collected]:
    """Records `attempts` attempts of each task under `output/<family>/task_*`. Finished ones are kept."""
    files = {
        "profile": profile,
        "scene": scene,
        "controller": controller,
        "provenance": provenance,
        "commands": commands,
    }
    chosen = {key: str(value) for key, value in files.items() if value is not None} | {
        "family": family or (scene and Path(scene).stem),
        "tasks": tasks,
        "attempts": attempts,
        "seed": seed,
        "backend": backend,
        "max_bytes": max_bytes,
        "cameras": cameras,
        "resolution": resolution,
    }
    collection = validate(Collection, chosen, "collect")
    wanted, results = list(draws(collection)), list[Collected]()
    with closing(Simulators.standalone(simulator, backend)) as simulators:
        for draw in wanted:
            progress("Collecting", len(results), len(wanted))
            results.append(
                collect_attempt(draw, Path(output).resolve() / collection.family / draw.task_name, simulators)
            )
    progress("Collecting", len(results), len(wanted))
    return results


def collect_attempt(draw: Draw, task_folder: Path, simulators: Simulators) -> Collected:
    folder = task_folder / draw.name
    task_folder.mkdir(parents=True, exist_ok=True)
    with FileLock(task_folder / ".lock"):
        if old := next(task_folder.glob("traj_*"), None):
            raise SimAssetsError(f"{old}: is an export, which attempts are never mixed with. Use another folder.")
        # The first finished attempt speaks for the task, since every later one was checked against it.
        others = (each for each in sorted(task_folder.glob("attempt_*")) if not _is_unfinished(each, draw))
        resumed = not _is_unfinished(folder, draw)
        for earlier in filter(None, [next(others, None), folder if resumed else None]):
            _require_same_request(earlier, draw)
        if not resumed:
            try:
                _record(draw, folder, simulators)
            except SimulationFailed as error:
                return Collected(folder, "failed", None, str(error), 0, {}, resumed=False, retried=True)
    manifest, _ = read_manifest(folder)
    result = manifest.result or {}
    reason = str(result.get("error") or result.get("termination_reason"))
    renderer, retried = (manifest.runtime or {}).get("renderer", {}), result.get("termination_reason") == _RETRIED
    return Collected(
        folder, manifest.status, result.get("success"), reason, manifest.transitions, renderer, resumed, retried
    )


def _is_unfinished(folder: Path, draw: Draw) -> bool:
    """Whether it is absent or was cut short: by a kill, by an error, or by a lower byte limit than today's."""
    if not any(folder.glob("[!.]*")):
        return True
    try:
        manifest, _ = read_manifest(folder)
    except InvalidEpisode as error:
        raise SimAssetsError(f"{error} Move {folder} away to collect here.") from None
    if manifest.simulator != draw.backend.name:
        return False
    reason = (manifest.result or {}).get("termination_reason")
    if reason == "byte_limit":
        return bool((manifest.configuration or {})["recording_max_bytes"] < draw.collection.max_bytes)
    return manifest.status == "partial" or reason in (None, _RETRIED)


def _require_same_request(folder: Path, draw: Draw) -> None:
    manifest, _ = read_manifest(folder)
    recorded, wanted = manifest.configuration or {}, draw.configuration
    if manifest.source_profile != draw.profile.model_dump():
        name = (manifest.source_profile or {}).get("name")
        conflict = f"another render profile (`{name}`) than `{draw.profile.name}` as it is now"
    elif recorded.get("seed") != wanted["seed"]:
        conflict = f"seed {recorded.get('seed')}, not {wanted['seed']}"
    elif changed := [
        key for key in ("scene", "controller") if recorded.get(f"{key}_digest") != wanted[f"{key}_digest"]
    ]:
        conflict = f"another {changed[0]}, or another version of it"
    else:
        return
    raise SimAssetsError(
        f"{folder}: was recorded with {conflict}, and recordings are never overwritten or mixed. "
        "Use the same settings to add attempts, or collect into another folder or family."
    )


def _record(draw: Draw, folder: Path, simulators: Simulators) -> None:
    profile, scene = draw.profile, draw.scene and draw.scene.located()
    script = draw.script | ({"commands": command_stream(draw)} if draw.commands else {})
    with simulators.worker(draw.backend).stream(
        "attempt", scene=scene, profile=profile.model_dump(), script=script
    ) as items:
        start = next(items)
        described = start["manifest"]
        profile.require_rates(described["physics_hz"], described["action_hz"])
        withdraw(folder)
        with Recorder(
            folder,
            resolution=profile.size,
            action_hz=described["action_hz"],
            cameras=profile.camera_keys,
            quality=profile.rgb_encoding.quality,
            max_bytes=draw.collection.max_bytes,
            manifest=described
            | {
                "source_profile": profile.model_dump(),
                "profile_overrides": draw.overrides,
                "episode_seed": draw.collection.seed,
                "provenance": draw.provenance,
                "scene": described["scene"] | {"scene_file": start["scene"] and MJCF_SCENE, "attempt": draw.attempt},
                **(draw.scene.stored() if draw.scene else {}),
                "configuration": described["configuration"] | draw.configuration,
            },
        ) as recorder:
            try:
                if start["scene"]:
                    recorder.add_file(MJCF_SCENE, start["scene"].encode())
                write_file(folder / ENV_CONFIG, json_bytes(start["env_config"]))
                encoded = ordered_map(partial(_with_jpegs, profile.rgb_encoding.quality), items)
                recorder.finish(draw.attempt | _transcribe(encoded, recorder))
            except (RecordingTooLarge, SimulationFailed) as error:
                reason = "byte_limit" if isinstance(error, RecordingTooLarge) else _RETRIED
                recorder.finish({"status": "failed", "error": str(error), "termination_reason": reason})


def _with_jpegs(quality: int, item: Message) -> Message:
    if "images" in item:
        item["images"] = {camera: jpeg.encode(rgb, quality) for camera, rgb in item["images"].items()}
    return item


def _transcribe(items: Iterator[Message], recorder: Recorder) -> Message:
    """Returns the attempt's result."""
    steps = 0
    for item in items:
        kind = item.pop("type")
        if kind == "observation":
            recorder.observe(Observation(**item))
        elif kind == "boundary":
            recorder.boundary(reason=item.pop("reason"), observation=Observation(**item))
        elif kind == "segment":
            recorder.event("scripted_segment", source_observation_id=steps, **item)
        elif kind == "proposal":
            recorder.propose(**item)
        elif kind == "command":
            recorder.command(**item)
            steps += 1
    return item

"""Scripted collection into source episodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from sim_assets.episodes.source.manifest import MANIFEST, SCRIPTED_POLICY, read_manifest
from sim_assets.episodes.source.recorder import Recorder, RecordingTooLarge
from sim_assets.errors import InvalidEpisode, SimAssetsError
from sim_assets.progress import Progress, silent
from sim_assets.settings import DEFAULT_MAX_BYTES, Collection
from sim_assets.simulation.backends import backend_named
from sim_assets.simulation.profiles import Profile, resolve_profile
from sim_assets.simulation.protocol import Attempt
from sim_assets.store.publish import remove
from sim_assets.textfiles import validate


@dataclass(frozen=True)
class Draw:
    """One attempt that is asked for. The same draw always gives the same scene and commands."""

    collection: Collection
    profile: Profile
    task: int
    index: int

    @property
    def task_name(self) -> str:
        return f"task_{self.task:04d}"

    @property
    def name(self) -> str:
        return f"attempt_{self.index:06d}_g0"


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


def draws(collection: Collection, profile_folder: Path = Path()) -> Iterator[Draw]:
    backend = backend_named(collection.backend)
    if collection.family not in backend.families:
        raise SimAssetsError(
            f"The back end `{backend.name}` has no family `{collection.family}`. "
            f"Choose among: {', '.join(backend.families)}."
        )
    profile = resolve_profile(collection.profile, profile_folder)
    for task in range(collection.tasks):
        for index in range(collection.attempts):
            yield Draw(collection, profile, task, index)


def collect(
    output: Path | str,
    *,
    family: str = "cube_transport",
    tasks: int = 1,
    attempts: int = 3,
    seed: int = 0,
    profile: str = "mujoco",
    backend: str = "mujoco",
    max_bytes: int = DEFAULT_MAX_BYTES,
    progress: Progress = silent,
) -> list[Collected]:
    """Records `attempts` attempts of each task under `output/<family>/task_*`. Finished ones are kept."""
    chosen = {"family": family, "tasks": tasks, "attempts": attempts, "seed": seed, "profile": profile}
    collection = validate(Collection, chosen | {"backend": backend, "max_bytes": max_bytes}, "collect")
    wanted, results = list(draws(collection)), list[Collected]()
    for draw in wanted:
        progress("Collecting", len(results), len(wanted))
        results.append(collect_attempt(draw, Path(output).resolve() / family / draw.task_name))
    progress("Collecting", len(results), len(wanted))
    return results


def collect_attempt(draw: Draw, task_folder: Path) -> Collected:
    folder = task_folder / draw.name
    task_folder.mkdir(parents=True, exist_ok=True)
    with FileLock(task_folder / ".lock"):
        # The first attempt speaks for the task, since every later one was checked against it.
        for earlier in {folder, min(task_folder.glob("attempt_*"), default=folder)}:
            _require_same_request(earlier, draw)
        resumed = (folder / MANIFEST).exists() and not _can_be_redone(folder, draw)
        if not resumed:
            collection = draw.collection
            backend = backend_named(collection.backend)
            with backend.attempt(collection.family, draw.task, draw.index, collection.seed, draw.profile) as attempt:
                remove(folder)
                _record(attempt, draw, folder)
    manifest, _ = read_manifest(folder)
    result = manifest.result or {}
    reason = str(result.get("error") or result.get("termination_reason"))
    renderer = (manifest.runtime or {}).get("renderer", {})
    return Collected(folder, manifest.status, result.get("success"), reason, manifest.transitions, renderer, resumed)


def _require_same_request(folder: Path, draw: Draw) -> None:
    if not any(folder.glob("[!.]*")):
        return
    try:
        manifest, _ = read_manifest(folder)
    except InvalidEpisode as error:
        raise SimAssetsError(f"{error} Move {folder} away to collect here.") from None
    recorded_seed = (manifest.configuration or {}).get("seed")
    if manifest.source_profile != draw.profile.model_dump():
        name = (manifest.source_profile or {}).get("name")
        conflict = f"another render profile (`{name}`) than `{draw.profile.name}` as it is now"
    elif recorded_seed != draw.collection.seed:
        conflict = f"seed {recorded_seed}, not {draw.collection.seed}"
    else:
        return
    raise SimAssetsError(
        f"{folder}: was recorded with {conflict}, and recordings are never overwritten or mixed. "
        "Use the same settings to add attempts, or collect into another folder."
    )


def _can_be_redone(folder: Path, draw: Draw) -> bool:
    """Whether it was cut short: by a kill, by an error, or by a lower byte limit than today's."""
    manifest, _ = read_manifest(folder)
    if manifest.status == "failed" and (manifest.result or {}).get("termination_reason") == "byte_limit":
        return bool((manifest.configuration or {})["recording_max_bytes"] < draw.collection.max_bytes)
    return manifest.status != "complete"


def _record(attempt: Attempt, draw: Draw, folder: Path) -> None:
    collection, profile = draw.collection, draw.profile
    described = {
        "family": collection.family,
        "source_task": f"{collection.family}/{draw.task_name}",
        "task": draw.task_name,
        "traj": draw.name,
        "grasp_id": 0,
        "seed": collection.seed,
        "draw_index": draw.index,
    }
    configuration = {"policy": SCRIPTED_POLICY, "seed": collection.seed, "recording_max_bytes": collection.max_bytes}
    manifest = attempt.manifest | {
        "source_profile": profile.model_dump(),
        "episode_seed": collection.seed,
        "provenance": {},
        "scene": attempt.manifest["scene"] | {"attempt": described},
        "configuration": attempt.manifest["configuration"] | configuration,
    }
    with Recorder(
        folder,
        resolution=profile.size,
        action_hz=attempt.manifest["action_hz"],
        cameras=profile.camera_keys,
        quality=profile.rgb_encoding.quality,
        max_bytes=collection.max_bytes,
        manifest=manifest,
    ) as recorder:
        try:
            recorder.finish(described | _run_script(attempt, recorder) | attempt.result())
        except RecordingTooLarge as error:
            recorder.finish({"status": "failed", "error": str(error), "termination_reason": "byte_limit"})


def _run_script(attempt: Attempt, recorder: Recorder) -> dict[str, Any]:
    for name, data in attempt.files.items():
        recorder.add_file(name, data)
    recorder.observe(attempt.observe())
    steps = issued = 0
    last_segment = None
    for segment in attempt.segments():
        recorder.event("scripted_segment", name=segment.name, source_observation_id=steps)
        if segment.issued:
            recorder.propose(segment.commands)
            issued, last_segment = issued + len(segment.commands), segment.name
        for command in segment.commands:
            recorder.command(command, issued=segment.issued)
            attempt.step(command)
            recorder.observe(attempt.observe())
        steps += len(segment.commands)
    return {"n_steps": issued, "last_segment": last_segment}

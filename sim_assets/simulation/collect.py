"""Collecting one attempt into a source episode."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from filelock import FileLock

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SimulationFailed
from sim_assets.common.parallel import ordered_map
from sim_assets.common.publish import withdraw, write_file
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.episodes.formats.source.manifest import MJCF_SCENE, read_manifest
from sim_assets.episodes.formats.source.recorder import Observation, Recorder, RecordingTooLarge
from sim_assets.media import jpeg
from sim_assets.simulation.deputy import delegate
from sim_assets.simulation.draws import Draw, controller_change
from sim_assets.simulation.precedent import find_precedent
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import AttemptItem, AttemptResult, Renderer, StartItem
from sim_assets.simulation.worker.process import Stream
from sim_assets.simulation.worker.protocol import CollectService


class _CutShort(StrEnum):
    """The values of `termination_reason` that the platform gives."""

    SIMULATOR_FAILED = "simulator_failed"
    BYTE_LIMIT = "byte_limit"


@dataclass(frozen=True)
class Collected:
    """One attempt of a collection.

    Attributes:
        path: The episode's folder.
        status: `complete`, or `failed` if the recording itself went wrong.
        success: Whether the task was done, or None if that is unknown.
        reason: Why the attempt ended.
        steps: The number of commands.
        renderer: The `kind`, `device` and `driver` that rendered its pictures.
        resumed: Whether it had been recorded before.
        retried: Whether the next collection records it again.
    """

    path: Path
    status: str
    success: bool | None
    reason: str
    steps: int
    renderer: Renderer
    resumed: bool
    retried: bool = False


class TaskFolder:
    """A task's folder, which one collection's workers share. It is locked while any of them is at work in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file_lock = FileLock(path / ".lock", thread_local=False)
        self._turn = Lock()

    @contextmanager
    def opened_for(self, draw: Draw) -> Iterator[None]:
        """Refuses a task that was recorded with another seed, profile, scene or controller."""
        with self._turn:
            self.path.mkdir(parents=True, exist_ok=True)
            self._file_lock.acquire()
            try:
                if self._file_lock.lock_counter == 1:  # nothing is being recorded, so all can be read
                    self._require_suitable(draw)
            except BaseException:
                self._file_lock.release()
                raise
        try:
            yield
        finally:
            with self._turn:
                self._file_lock.release()

    def _require_suitable(self, draw: Draw) -> None:
        if export := next(self.path.glob("traj_*"), None):
            raise SimAssetsError(f"{export}: is an export, which attempts are never mixed with. Use another folder.")
        # The first finished attempt speaks for the task, since every later one was checked against it.
        for attempt in sorted(self.path.glob("attempt_*")):
            if _is_finished(attempt, draw):
                _require_same_request(attempt, draw)
                break


def workers_for(draw: Draw, simulators: Simulators) -> int:
    """Returns how many attempts like it may be recorded at once.

    A user's controller may hold a model that fits the card only once, so it is not multiplied unasked.
    """
    return simulators.workers(draw.backend, usual=1 if draw.controller else None)


def collect_attempt(draw: Draw, task: TaskFolder, simulators: Simulators) -> Collected:
    """Records the attempt in its task's folder, unless it is there and finished.

    A simulator that crashes or hangs gives a result with `retried` set. Refuses a task that was recorded with
    another seed, profile, scene or controller.
    """
    folder = task.path / draw.name
    with task.opened_for(draw):
        resumed = _is_finished(folder, draw)
        if resumed:
            _require_same_request(folder, draw)
        else:
            try:
                delegate(_record, simulators, draw, folder)
            except SimulationFailed as error:
                return Collected(folder, "failed", None, str(error), 0, {}, resumed=False, retried=True)
    manifest, _ = read_manifest(folder)
    result = manifest.result or {}
    return Collected(
        path=folder,
        status=manifest.status,
        success=result.get("success"),
        reason=str(result.get("error") or result.get("termination_reason")),
        steps=manifest.transitions,
        renderer=(manifest.runtime or {}).get("renderer", {}),
        resumed=resumed,
        retried=result.get("termination_reason") == _CutShort.SIMULATOR_FAILED,
    )


def _is_finished(folder: Path, draw: Draw) -> bool:
    """False if it is absent or was cut short: by a kill, by an error, or by a lower byte limit than today's."""
    if not any(folder.glob("[!.]*")):
        return False
    try:
        manifest, _ = read_manifest(folder)
    except InvalidEpisode as error:
        raise SimAssetsError(f"{error} Move {folder} away to collect here.") from None
    if manifest.simulator != draw.backend.name:  # not ours to record over
        return True
    reason = (manifest.result or {}).get("termination_reason")
    if reason == _CutShort.BYTE_LIMIT:
        return bool((manifest.configuration or {})["recording_max_bytes"] >= draw.collection.max_bytes)
    return manifest.status != "partial" and reason not in (None, _CutShort.SIMULATOR_FAILED)


def _require_same_request(folder: Path, draw: Draw) -> None:
    manifest, _ = read_manifest(folder)
    recorded = manifest.configuration or {}
    wanted = draw.configuration
    if manifest.source_profile != draw.profile.model_dump():
        name = (manifest.source_profile or {}).get("name")
        conflict = f"another render profile (`{name}`) than `{draw.profile.name}` as it is now"
    elif recorded.get("seed") != wanted["seed"]:
        conflict = f"seed {recorded.get('seed')}, not {wanted['seed']}"
    elif recorded.get("scene_digest") != wanted["scene_digest"]:
        conflict = "another scene, or another version of it"
    elif changed := controller_change((recorded.get("script") or {}).get("controller"), draw.controller):
        conflict = f"another controller, or another version of it ({changed} differs)"
    else:
        return
    raise SimAssetsError(
        f"{folder}: was recorded with {conflict}, and recordings are never overwritten or mixed. "
        "Use the same settings to add attempts, or collect into another folder or family."
    )


def _record(simulators: Simulators, draw: Draw, folder: Path) -> None:
    scene = draw.scene.located() if draw.scene else None
    script = draw.backend.script_of(draw)
    precedent = find_precedent(draw, folder.parent)
    if precedent and (workcell := precedent.workcell()):
        script["workcell"] = workcell
    worker = simulators.worker(draw.backend)
    with worker.stream(CollectService.attempt, scene, draw.profile.model_dump(), script) as items:
        start = next(items)
        assert start["type"] == "start"
        draw.profile.require_rates(start["manifest"]["physics_hz"], start["manifest"]["action_hz"])
        if precedent:
            start["manifest"] = precedent.continued(start["manifest"])
        withdraw(folder)
        try:
            write_episode(draw, folder, start, items)
        except (SimAssetsError, OSError):
            raise
        except Exception:  # our own error says nothing of the attempt, so it must not leave a failed episode
            withdraw(folder)
            raise


def write_episode(draw: Draw, folder: Path, start: StartItem, items: Stream[AttemptItem, AttemptResult]) -> None:
    """Records the items that follow `start`, and their result, as a source episode."""
    with Recorder(
        folder,
        resolution=draw.profile.size,
        action_hz=start["manifest"]["action_hz"],
        cameras=draw.profile.camera_keys,
        quality=draw.profile.rgb_encoding.quality,
        max_bytes=draw.collection.max_bytes,
        manifest=_manifest(draw, start),
    ) as recorder:
        try:
            if start["scene"]:
                recorder.add_file(MJCF_SCENE, start["scene"].encode())
            write_file(folder / ENV_CONFIG, json_bytes(start["env_config"]))
            _transcribe(items, recorder, draw.profile.rgb_encoding.quality)
            recorder.finish({**draw.attempt, **items.result()})
        except (RecordingTooLarge, SimulationFailed) as error:
            reason = _CutShort.BYTE_LIMIT if isinstance(error, RecordingTooLarge) else _CutShort.SIMULATOR_FAILED
            recorder.finish({"status": "failed", "error": str(error), "termination_reason": reason.value})


def _manifest(draw: Draw, start: StartItem) -> dict[str, Any]:
    described = start["manifest"]
    return described | {
        "source_profile": draw.profile.model_dump(),
        "profile_overrides": draw.overrides,
        "episode_seed": draw.collection.seed,
        "provenance": draw.provenance,
        "scene": described["scene"] | {"scene_file": MJCF_SCENE if start["scene"] else None, "attempt": draw.attempt},
        **(draw.scene.stored() if draw.scene else {}),
        "configuration": described["configuration"] | draw.configuration,
    }


def _with_jpegs(quality: int, item: AttemptItem) -> AttemptItem:
    if item["type"] == "observation" or item["type"] == "boundary":
        observed = item["observed"]
        observed["images"] = {camera: jpeg.encode(rgb, quality) for camera, rgb in observed["images"].items()}
    return item


def _transcribe(items: Stream[AttemptItem, AttemptResult], recorder: Recorder, quality: int) -> None:
    steps = 0
    for item in ordered_map(partial(_with_jpegs, quality), items):
        if item["type"] == "observation":
            recorder.observe(Observation(**item["observed"]))
        elif item["type"] == "boundary":
            recorder.boundary(reason=item["reason"], observation=Observation(**item["observed"]))
        elif item["type"] == "segment":
            recorder.event("scripted_segment", source_observation_id=steps, name=item["name"])
        elif item["type"] == "proposal":
            recorder.propose(actions=item["actions"], planned_steps=item["planned_steps"], bounds=item["bounds"])
        elif item["type"] == "command":
            recorder.command(item["applied"], raw=item["raw"], transformed=item["transformed"], issued=item["issued"])
            steps += 1

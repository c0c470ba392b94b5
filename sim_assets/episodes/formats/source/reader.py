"""A source episode as an `Episode`: each command paired with what was seen just before it."""

from collections.abc import Iterator, Set
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np

from sim_assets.common.errors import IncompleteEpisode, RejectedEpisode, UnsuitableOptions
from sim_assets.common.fingerprint import digest, file_sha256
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.base import ENV_CONFIG, Format
from sim_assets.episodes.formats.source import meanings
from sim_assets.episodes.formats.source.joints import with_joint_names
from sim_assets.episodes.formats.source.manifest import (
    FILES,
    MANIFEST,
    SCRIPTED_POLICY,
    STARTUP_FAILURE,
    TRAJECTORY,
    SourceManifest,
)
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.formats.source.series import Contents, with_boundaries
from sim_assets.episodes.formats.source.validation import check_content, check_pictures, check_structure
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import (
    SOURCE_COMMANDS,
    Camera,
    Episode,
    Location,
    Outcome,
    ReadOptions,
    Signal,
    choose_cameras,
    choose_instruction,
    choose_rate,
    tracing_columns,
)
from sim_assets.episodes.signals import LazySeries

FORMAT = "maniguard"


class SourceFormat(Format):
    name = FORMAT
    described_as = f"source episodes ({MANIFEST})"
    accept = (
        f'.configuration.policy == "{SCRIPTED_POLICY}" and .status == "complete" and .result.success == true '
        "and (.episode.unsafe | not)"
    )
    key_files = (MANIFEST, TRAJECTORY)
    has_restorable_states = True

    def recognises_folder(self, folder: Path, names: Set[str]) -> bool:
        return MANIFEST in names or TRAJECTORY in names or STARTUP_FAILURE in names

    def files(self, location: Location) -> list[str]:
        return [f"{location.path}/{name}" for name in (*FILES, ENV_CONFIG)]

    def read(self, location: Location, options: ReadOptions) -> Episode:
        return _read(location, options)

    def restoring_simulator(self, location: Location) -> str:
        return Recording(location.path).manifest.simulator

    def check_content(self, episode: Episode) -> None:
        check_content(Recording(episode.location.path))


def _read(location: Location, options: ReadOptions) -> Episode:
    recording = _open_finished(location.path)
    manifest = recording.manifest
    boundary_ids = check_structure(recording)
    if not manifest.transitions:
        raise RejectedEpisode(f"Empty: no command was recorded ({_ending(manifest)}).")

    warnings: list[str] = []
    scene = manifest.scene or {}
    if options.state:
        warnings.append("`state` chooses among the datasets of a demo. For a source episode, set `export.state_field`.")
    if options.action_source not in SOURCE_COMMANDS:
        raise UnsuitableOptions(
            f"{location}: has no commands `{options.action_source}`. For `action_source`, choose among: "
            f"{', '.join(SOURCE_COMMANDS)}. To choose a dataset for demos alone, set `action` for their source."
        )
    with hdf5.opened(recording.trajectory) as file:
        times = hdf5.column(file, "time/sim_time_s", 1)
        fps = _read_rate(recording, times, options, warnings)
        state = _read_state(file, recording, options.state_field, boundary_ids)
        action = _read_action(file, recording, options.action_source)
        state, action = with_joint_names(file, recording, state, action)
        applied = hdf5.column(file, "commands/applied", 2)
        require(np.isfinite(applied).all(), "`commands/applied` holds NaN or infinity")
        columns = tracing_columns(applied, fps)
        columns |= {"source_boundary_id": boundary_ids, "sim_time_s": times[:-1].astype(np.float64)}
        if hdf5.find(file, "commands/issued") is not None:
            columns["command_issued"] = hdf5.column(file, "commands/issued", 1).astype(bool)
        outcome = _outcome(manifest, _safety_fault(file))
    contents = Contents(recording, boundary_ids)
    return Episode(
        location=location,
        episode_id=manifest.episode_id,
        content_digest=cache(partial(_content_digest, recording, boundary_ids)),
        fps=fps,
        instruction=choose_instruction(scene.get("prompt"), location, options, warnings),
        outcome=outcome,
        state=state,
        action=action,
        cameras=tuple(Camera(name, *manifest.size) for name in choose_cameras(manifest.camera_keys, location, options)),
        frames=partial(_frames, recording, boundary_ids),
        pictures_file=str(recording.trajectory),
        columns=columns,
        metadata=recording.document,
        provenance={
            "simulator": manifest.simulator,
            "profile": manifest.source_profile,
            "attempt": scene.get("attempt") or {},
            "robot": _robot(manifest),
            "runtime": manifest.runtime,
        },
        warnings=tuple(warnings),
        signals=LazySeries(contents.signals),
        features=LazySeries(contents.features),
    )


def _open_finished(folder: Path) -> Recording:
    if (folder / STARTUP_FAILURE).exists() and not (folder / MANIFEST).exists():
        raise RejectedEpisode(f"The simulator failed to start; see {STARTUP_FAILURE}.")
    recording = Recording(folder)
    manifest = recording.manifest
    if manifest.status == "partial":
        raise IncompleteEpisode("Its status is `partial`: still recording, or killed while recording.")
    if manifest.status == "failed" and manifest.observations != manifest.transitions + 1:
        raise RejectedEpisode(f"The recording failed in the middle of a step ({_ending(manifest)}).")
    return recording


def _content_digest(recording: Recording, boundary_ids: np.ndarray) -> str:
    # Whoever streams the rows decodes their pictures. The few that no row shows are decoded here.
    unshown_observations = [*np.flatnonzero(boundary_ids >= 0).tolist(), recording.manifest.transitions]
    unshown_boundaries = sorted(set(range(recording.manifest.boundaries)) - set(boundary_ids.tolist()))
    check_pictures(recording, unshown_observations, unshown_boundaries)
    hashes = []
    for path in (recording.folder / name for name in FILES if name != MANIFEST):
        with hdf5.blaming(path):
            hashes.append(file_sha256(path) if path.is_file() else None)
    return digest(recording.document, hashes)


def _read_rate(recording: Recording, times: np.ndarray, options: ReadOptions, warnings: list[str]) -> int:
    steps = np.diff(times)
    recorded = recording.manifest.action_hz or float(np.round(1 / float(np.median(steps))))
    fps = choose_rate(recorded, recording.folder / MANIFEST, options, warnings)
    period = 1 / recorded
    worst = int(np.argmax(np.abs(steps - period)))
    require(
        abs(steps[worst] - period) <= 1e-7 + 1e-5 * period,
        f"step {worst} lasts {steps[worst]:.6g} s, but at {recorded:g} steps per second each lasts {period:.6g} s",
    )
    return fps


def _read_choice(file: h5py.File, recording: Recording, group: str, name: str, flag: str) -> np.ndarray:
    if name not in (available := hdf5.members(file, group)):
        raise UnsuitableOptions(
            f"{recording.trajectory}: there is no `{group}/{name}`. "
            f"Choose among {', '.join(available) or 'nothing'} with {flag}."
        )
    return hdf5.column(file, f"{group}/{name}", 2)


def _read_state(file: h5py.File, recording: Recording, field: str, boundary_ids: np.ndarray) -> Signal:
    values = _read_choice(file, recording, "robot", field, "--state-field")[:-1]
    values = with_boundaries(values, recording, boundary_ids, "robot", field)
    manifest = recording.manifest
    width = values.shape[1]
    meaning = meanings.state_meaning(manifest.configuration or {}, field)
    names = meanings.state_names(meaning, width, manifest.joint_names or ())
    require(len(names) == width, f"`robot/{field}` has {width} values, but `{meaning}` state has {len(names)}")
    return Signal(values, names, meaning, field)


def _read_action(file: h5py.File, recording: Recording, source: str) -> Signal:
    values = _read_choice(file, recording, "commands", source, "--action-source")
    meaning = meanings.action_meaning(recording.manifest.configuration or {}, source)
    return Signal(values, meanings.action_names(meaning, values.shape[1]), meaning, source)


def _frames(recording: Recording, boundary_ids: np.ndarray, camera: str) -> Iterator[bytes]:
    pictures = recording.jpegs(camera, range(len(boundary_ids)))
    boundaries = recording.boundaries(boundary_ids[boundary_ids >= 0].tolist())
    for boundary, picture in zip(boundary_ids, pictures, strict=True):
        yield picture if boundary < 0 else next(boundaries)["observation"]["encoded_rgb"][camera]


def _safety_fault(file: h5py.File) -> str | None:
    columns = hdf5.members(file, "safety")
    if "monitor_rejected" in columns:
        rejected = hdf5.column(file, "safety/monitor_rejected", 1)
        if rejected.any():
            return f"Unsafe: the safety monitor rejected observation {np.flatnonzero(rejected)[0]}."
    if "monitor_valid" in columns:
        valid = hdf5.column(file, "safety/monitor_valid", 1)
        if valid.any() and not valid.all():  # with no valid reading at all, no monitor ran
            return f"The safety monitor gave no valid reading at observation {np.flatnonzero(valid == 0)[0]}."
    return None


def _ending(manifest: SourceManifest) -> str:
    result = manifest.result or {}
    return str(result.get("error") or result.get("termination_reason") or "no reason is recorded")


def _outcome(manifest: SourceManifest, safety_fault: str | None) -> Outcome:
    success = (manifest.result or {}).get("success")
    policy = (manifest.configuration or {}).get("policy")
    fault = safety_fault
    if manifest.status == "failed":
        cause = safety_fault or f"({_ending(manifest)})"
        fault = f"The recording was finalised with status `failed`. {cause}"
    elif success is False:
        fault = f"Unsuccessful: {_ending(manifest)}."
    elif success is not True:
        fault = f"Outcome unknown: `result.success` is {success!r}. Set `accept` to take it anyway."
    elif policy != SCRIPTED_POLICY:
        fault = f"Not a scripted attempt: its policy is {policy!r}. Set `accept` to take it anyway."
    return Outcome(success if isinstance(success, bool) else None, fault, safety_fault is not None)


def _robot(manifest: SourceManifest) -> str | None:
    if "panda_joint1" in (manifest.joint_names or ()):
        return "FrankaPanda"
    robot = (manifest.configuration or {}).get("robot")
    return robot if isinstance(robot, str) else None

"""Rendering an episode's recorded states again, with physics frozen."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sim_assets import __version__
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.source import reader as source_reader
from sim_assets.episodes.source.manifest import MANIFEST, SNAPSHOTS
from sim_assets.episodes.source.recording import Recording
from sim_assets.episodes.source.validation import check_structure
from sim_assets.errors import IncompleteEpisode, SimAssetsError
from sim_assets.parallel import ordered_map
from sim_assets.progress import Progress, silent
from sim_assets.settings import MovedLight
from sim_assets.simulation.backends import backend_for, backend_named
from sim_assets.simulation.profiles import Profile, recorded_profile, resolve_profile
from sim_assets.simulation.protocol import NoSimulator
from sim_assets.store.publish import refuse_inside, staged_directory
from sim_assets.textfiles import json_bytes, read_json_object

REPORT = "render_report.json"
FORMAT_VERSION = 1
_DERIVED = ("qa_report.json", "diff_animation.gif", "diff_failed_frames.txt")


def frame_path(folder: Path, camera: str, observation: int) -> Path:
    return folder / camera / "rgb" / f"rgb_{observation:04d}.png"


def evenly_spaced(ids: Sequence[int], count: int) -> list[int]:
    """At most `count` of `ids`, from the first to the last."""
    return [ids[index] for index in np.unique(np.linspace(0, len(ids) - 1, min(count, len(ids))).round().astype(int))]


def render(
    episode: Path | str,
    output: Path | str,
    *,
    observations: Sequence[int] | None = None,
    profile: str | None = None,
    backend: str | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Renders those observations, by default all, into `output`. Returns the report that it stores there."""
    output = Path(output).resolve()
    if backend:
        backend_named(backend)
    locations = find_episodes(episode)
    location = locations[0]
    try:
        if location.format != source_reader.FORMAT:
            backend_for(location.format)
        if len(locations) > 1:
            raise SimAssetsError(f"{episode}: holds {len(locations)} episodes. Name one, such as {location.path}.")
        refuse_inside(output, location.path)
        recording = Recording(location.path)
        backend_for(recording.manifest.simulator)
    except NoSimulator as error:
        raise NoSimulator(f"{location.path}: {error} Only the built-in simulator's episodes can be rendered.") from None
    if recording.manifest.status == "partial":
        raise IncompleteEpisode(f"{location.path}: is still being recorded, or was killed. Render a finished episode.")
    check_structure(recording)
    _require_replaceable(output)
    chosen = sorted(set(observations)) if observations else recording.snapshot_ids()
    return render_states(recording, output, chosen, resolve_profile(profile) if profile else None, (), progress)


def _require_replaceable(output: Path) -> None:
    """An earlier render may be replaced, but nothing that anyone has put beside it."""
    present = {path for path in output.rglob("*") if not path.is_dir()} if output.is_dir() else set()
    if (output / REPORT) in present:
        earlier = read_json_object(output / REPORT)
        present -= {output / REPORT}
        present -= {frame_path(output, camera, at) for camera in earlier["cameras"] for at in earlier["observations"]}
        present = {path for path in present if path.name not in _DERIVED}
    if present or output.is_file():
        raise SimAssetsError(f"{output}: already holds other files, which would be lost. Name a new or empty folder.")


def render_states(
    recording: Recording,
    output: Path,
    observations: Sequence[int],
    profile: Profile | None = None,
    moved_lights: Sequence[MovedLight] = (),
    progress: Progress = silent,
) -> dict[str, Any]:
    manifest, available = recording.manifest, recording.snapshot_ids()
    backend = backend_for(manifest.simulator)
    if not available:
        raise SimAssetsError(f"{recording.folder}: has no {SNAPSHOTS}, so its states cannot be restored.")
    if missing := sorted(set(observations) - set(available)):
        raise SimAssetsError(
            f"{recording.folder / SNAPSHOTS}: has no snapshot of observation {missing[0]}. "
            f"Choose among its {len(available)}, from {available[0]} to {available[-1]}."
        )
    profile = profile or recorded_profile(manifest.source_profile, recording.folder / MANIFEST)

    with backend.stage(recording.folder, profile, moved_lights) as stage, staged_directory(output) as staging:

        def frames() -> Iterator[tuple[Path, np.ndarray]]:
            snapshots = recording.snapshots(observations)
            for done, (observation, snapshot) in enumerate(zip(observations, snapshots, strict=True), 1):
                for camera, rgb in stage.render(snapshot.get("state", {})).items():
                    yield frame_path(staging, camera, observation), rgb
                progress("Rendering", done, len(observations))

        # This thread owns the OpenGL context and renders; the others compress and write meanwhile.
        written = sum(ordered_map(_write_png, frames()))
        report = {
            "format_version": FORMAT_VERSION,
            "code_version": __version__,
            "episode": str(recording.folder),
            "episode_id": manifest.episode_id,
            "backend": backend.name,
            "runtime": stage.runtime,
            "recorded_runtime": manifest.runtime,
            "profile": profile.model_dump(),
            "recorded_profile": manifest.source_profile,
            "changes": stage.changes,
            "cameras": profile.camera_keys,
            "observations": list(observations),
            "frames": written,
        }
        (staging / REPORT).write_bytes(json_bytes(report, indent=2))
    return report


def _write_png(frame: tuple[Path, np.ndarray]) -> int:
    path, rgb = frame
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].data)
    return 1

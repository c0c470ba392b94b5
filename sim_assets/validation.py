"""`validate`: episodes, exports or a LeRobot dataset, in depth."""

from dataclasses import dataclass
from pathlib import Path

from sim_assets.datasets.validation import Finding, validate_dataset
from sim_assets.episodes.discovery import require_episodes
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.episodes.source import reader as source_reader
from sim_assets.episodes.source.recording import Recording
from sim_assets.episodes.source.validation import check_content
from sim_assets.errors import EpisodeProblem, InvalidEpisode, SourceUnavailable
from sim_assets.exports import layout, probe
from sim_assets.exports.reader import open_trajectory
from sim_assets.parallel import ordered_map
from sim_assets.progress import Progress, silent


@dataclass(frozen=True)
class Validation:
    kind: str
    """`episodes`, `exports` or `dataset`."""
    checked: int
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)


def validate(path: Path | str, *, progress: Progress = silent) -> Validation:
    """Tells from `path` what it holds, and reads all of it: every picture, record and row."""
    root = Path(path).resolve()
    if (root / "meta/info.json").is_file():
        return Validation("dataset", 1, validate_dataset(root, progress=progress))
    exports = {file.parent for name in (layout.TABLE, layout.RECORD) for file in root.rglob(name)}
    folders = sorted(folder for folder in exports if not any(part[0] == "." for part in folder.relative_to(root).parts))
    subjects: list[Path | Location] = [*folders] or [*require_episodes(root).locations]
    findings: list[Finding] = []
    for done, finding in enumerate(ordered_map(_check, subjects), 1):
        findings += [finding] if finding else []
        progress("Checking", done, len(subjects))
    return Validation("exports" if folders else "episodes", len(subjects), findings)


def _check(subject: Path | Location) -> Finding | None:
    try:
        _check_export(subject) if isinstance(subject, Path) else _check_episode(subject)
    except (InvalidEpisode, SourceUnavailable) as error:
        return Finding("error", "invalid", str(error))
    except EpisodeProblem as problem:
        return Finding("warning", problem.state, f"{subject}: {problem}")
    return None


def _check_episode(location: Location) -> None:
    episode = read_episode(location, ReadOptions(fps=1))  # a file that holds no rate is not damaged
    if location.format == source_reader.FORMAT:
        check_content(Recording(location.path))
        return
    for camera in episode.cameras:
        for _ in episode.frames(camera.name):
            pass


def _check_export(folder: Path) -> None:
    trajectory = open_trajectory(folder)
    trajectory.read()
    for camera in trajectory.sizes:
        path, rows = folder / layout.video_name(camera), trajectory.meta.n_steps
        if (frames := sum(1 for _ in probe.decode(path))) != rows:
            raise InvalidEpisode(f"{path}: {frames} frames decode, for {rows} rows. Export the episode again.")

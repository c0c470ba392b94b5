"""`validate`: episodes, exports or a LeRobot dataset, in depth."""

from dataclasses import dataclass
from pathlib import Path

from sim_assets.common.errors import EpisodeProblem, InvalidEpisode, SimAssetsError, SourceUnavailable
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress, silent
from sim_assets.common.stored import MARKER
from sim_assets.datasets.validation import Finding, validate_dataset
from sim_assets.episodes.discovery import require_episodes, search
from sim_assets.episodes.formats import format_named, read_episode
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.exports import layout
from sim_assets.exports.reader import open_trajectory
from sim_assets.media import probe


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
    if (root / "meta").is_dir() and (root / "data").is_dir():
        raise SimAssetsError(f"{root}: looks like a LeRobot dataset, but has no meta/info.json. Restore that file.")
    if datasets := sorted(root.glob("*/meta/info.json")):
        raise SimAssetsError(f"{root}: is a folder of datasets. Name one, such as {datasets[0].parents[1]}.")
    found = search(root)
    # A home is not searched for episodes, but its exports can be checked.
    exports = search(root / "exports").exports if (root / MARKER).exists() else found.exports
    subjects: list[Path | Location] = [*exports, *(each for each in found.locations if each.path not in exports)] or [
        *require_episodes(root).locations
    ]
    findings = [Finding("error", "unreadable", why) for why in found.unreadable.values()]
    for done, finding in enumerate(ordered_map(_check, subjects), 1):
        findings += [finding] if finding else []
        progress("Checking", done, len(subjects))
    return Validation("episodes" if len(subjects) > len(exports) else "exports", len(subjects), findings)


def _check(subject: Path | Location) -> Finding | None:
    try:
        _check_export(subject) if isinstance(subject, Path) else _check_episode(subject)
    except (InvalidEpisode, SimAssetsError, SourceUnavailable) as error:
        return Finding("error", "invalid", str(error))
    except EpisodeProblem as problem:
        return Finding("warning", problem.state, f"{subject}: {problem}")
    return None


def _check_episode(location: Location) -> None:
    episode = read_episode(location, ReadOptions(fps=1))  # a file that holds no rate is not damaged
    format_named(location.format).check_content(episode)


def _check_export(folder: Path) -> None:
    trajectory = open_trajectory(folder)
    trajectory.read()
    for camera in trajectory.sizes:
        path, rows = folder / layout.video_name(camera), trajectory.meta.n_steps
        if (frames := sum(1 for _ in probe.decode(path))) != rows:
            raise InvalidEpisode(f"{path}: {frames} frames decode, for {rows} rows. Export the episode again.")

"""`validate`: telling whether a path holds episodes, exports or a LeRobot dataset, and reading all of it back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from sim_assets.common.errors import (
    BrokenEnvironment,
    EpisodeProblem,
    InvalidEpisode,
    SimAssetsError,
    SourceUnavailable,
)
from sim_assets.common.parallel import ordered_map
from sim_assets.common.paths import resolve
from sim_assets.common.progress import Progress, silent
from sim_assets.common.sound_files import SoundFiles
from sim_assets.common.stored import MARKER
from sim_assets.datasets.validating.checks import NOTHING_CHECKED, check_dataset
from sim_assets.datasets.validating.findings import Finding, Severity, has_errors, summarise
from sim_assets.episodes.discovery import require_episodes, search
from sim_assets.episodes.formats import format_named, read_episode
from sim_assets.episodes.model import Episode, Location, ReadOptions
from sim_assets.episodes.unread import describe
from sim_assets.exports import layout
from sim_assets.exports.contents import read_contents
from sim_assets.exports.reader import open_trajectory
from sim_assets.media import probe


@dataclass(frozen=True)
class Validation:
    """The result of `validate`.

    Attributes:
        kind: What the path holds: `episodes`, `exports` or `dataset`.
        checked: How many of those were checked. One that could not be, such as a recording in progress, is not
            counted, and has a finding that names it.
        findings: Each with `severity`, `kind` and `message`.
    """

    kind: Literal["episodes", "exports", "dataset"]
    checked: int
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        """Whether something was checked, and no finding is an error."""
        return self.checked > 0 and not has_errors(self.findings)


class _Result(NamedTuple):
    was_checked: bool
    finding: Finding | None


def validate(path: Path | str, *, format: str | None = None, progress: Progress = silent) -> Validation:
    """Checks episodes, exports or any LeRobot dataset in depth: every picture, record and row.

    Args:
        path: A recording or a folder of them; an export, a folder of them or a home; or a LeRobot dataset.
        format: The format of recordings that do not show theirs, such as `libero`.
        progress: Called with a label, the number of items done and their total.

    Returns:
        What was found. Faults in the data raise nothing, so look at `passed`.

    Raises:
        SimAssetsError: `path` holds none of these, or several datasets, or a dataset of another version.
    """
    root = resolve(path)
    if (root / "meta/info.json").is_file():
        findings = summarise(check_dataset(root, progress=progress))
        is_empty = any(finding.kind == NOTHING_CHECKED for finding in findings)
        return Validation("dataset", 0 if is_empty else 1, findings)
    if (root / "meta").is_dir() and (root / "data").is_dir():
        raise SimAssetsError(f"{root}: looks like a LeRobot dataset, but has no meta/info.json. Restore that file.")
    datasets = sorted(root.glob("*/meta/info.json"))
    if datasets and all(location.format == "lerobot" for location in search(root, format=format).locations):
        raise SimAssetsError(f"{root}: is a folder of datasets. Name one, such as {datasets[0].parents[1]}.")
    return _validate_folder(root, format, progress)


def _validate_folder(root: Path, format: str | None, progress: Progress) -> Validation:
    found = search(root, format=format)
    # A home is not searched for episodes, but its exports can be checked.
    exports = search(root / "exports").exports if (root / MARKER).exists() else found.exports
    export_folders = set(exports)
    episodes = [location for location in found.locations if location.path not in export_folders]
    if not exports and not episodes:
        episodes = require_episodes(root, format).locations
    subjects: list[Path | Location] = [*exports, *episodes]
    findings = [Finding.of(Severity.ERROR, "unreadable", reason) for reason in found.unreadable.values()]
    findings += [Finding.of(Severity.WARNING, "unread_format", message) for message in describe(found.unread)]
    checked = 0
    for done, result in enumerate(ordered_map(_check, subjects), 1):
        if result.was_checked:
            checked += 1
        if result.finding is not None:
            findings.append(result.finding)
        progress("Checking", done, len(subjects))
    if not checked:
        findings.append(
            Finding.of(Severity.WARNING, NOTHING_CHECKED, f"{root}: holds nothing that can be checked yet.")
        )
    return Validation("episodes" if episodes else "exports", checked, findings)


def _check(subject: Path | Location) -> _Result:
    try:
        if isinstance(subject, Path):
            _check_export(subject)
        else:
            episode = read_episode(subject, ReadOptions(fps=1))  # a file that holds no rate is not damaged
            format_named(subject.format).check_content(episode)
            _read_series(episode)
    except BrokenEnvironment:
        raise
    except SimAssetsError as error:
        return _result_of(subject, error)
    return _Result(True, None)


def _read_series(episode: Episode) -> None:
    """Reading raises for damage. A block at a time, since depth and masks are large."""
    for series in (*episode.signals.values(), *episode.features.values()):
        for _ in series.blocks():
            pass


def _result_of(subject: Path | Location, error: SimAssetsError) -> _Result:
    message = str(error)
    if not message.startswith(str(subject)):
        message = f"{subject}: {message}"
    if isinstance(error, SourceUnavailable):
        return _Result(False, Finding.of(Severity.ERROR, "unreadable", message))
    if isinstance(error, EpisodeProblem) and not isinstance(error, InvalidEpisode):
        return _Result(False, Finding.of(Severity.WARNING, error.state, message))
    return _Result(True, Finding.of(Severity.ERROR, "invalid", message))


def _check_export(folder: Path) -> None:
    trajectory = open_trajectory(folder)
    read_contents(trajectory, SoundFiles())
    rows = trajectory.meta.n_steps
    for camera in trajectory.sizes:
        path = folder / layout.video_name(camera)
        frames = sum(1 for _ in probe.decode(path))
        if frames != rows:
            raise InvalidEpisode(f"{path}: {frames} frames decode, for {rows} rows. Export the episode again.")

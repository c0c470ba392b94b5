"""Bringing one episode's export up to date. The command and the asset both come here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sim_assets.common.errors import InvalidEpisode, SourceUnavailable
from sim_assets.common.publish import staged_directory
from sim_assets.common.sound_files import SoundFiles
from sim_assets.common.textfiles import UnreadableText
from sim_assets.episodes.editing import edited, paraphrased
from sim_assets.episodes.edits import NO_EDIT, Edit
from sim_assets.episodes.formats import source_stamp
from sim_assets.episodes.model import Episode
from sim_assets.exports import layout
from sim_assets.exports.layout import ExportRecord
from sim_assets.exports.options import ExportOptions
from sim_assets.exports.outcomes import ExportOutcome
from sim_assets.exports.reader import read_record, require_intact
from sim_assets.exports.screen import flags, require_passing
from sim_assets.exports.seals import seal_export
from sim_assets.exports.videos import Stock, wanted_videos
from sim_assets.exports.writer import Plan, write_export


@dataclass(frozen=True)
class ExportSource:
    fingerprint: str
    """The export's, from `export_fingerprint`."""
    stamp: str
    """The recording's `source_stamp`, from before it was read."""
    read: Callable[[], Episode]
    """Called only if the export has to be written."""
    edit: Edit = NO_EDIT
    stock: Callable[[Episode], Stock] | None = None
    """Given what `read` returned, tells where its videos may be found ready."""


@dataclass(frozen=True)
class Exported:
    """An export that is intact, current and through the frame screen."""

    outcome: ExportOutcome
    """`EXPORTED` or `KEPT`."""
    record: ExportRecord
    seal: str
    """For `is_as_sealed`."""

    @property
    def warnings(self) -> list[str]:
        return flags(self.record)


def update_export(folder: Path, source: ExportSource, options: ExportOptions) -> Exported:
    """Keeps the export in `folder` if it is intact and current, and otherwise replaces it.

    Whatever is raised, `folder` is as it was: `HeldOut` by the frame screen, another `EpisodeProblem`, or
    `SourceUnavailable` for a recording that changed meanwhile.
    """
    kept = None if options.anew else reuse_export(folder, source.fingerprint, options)
    return kept or publish_export(folder, source, options)


def reuse_export(
    folder: Path, fingerprint: str, options: ExportOptions, *, meta_checked: bool = False
) -> Exported | None:
    """The export in `folder` if it has that fingerprint and its hashes, or None. Raises `HeldOut` like a new one.

    With `meta_checked`, the caller has compared what `meta.json` says, so its bytes may differ.
    """
    try:
        seal = seal_export(folder)  # first, so that it cannot cover a change made after the hashing
        record = read_record(folder)
        if record is None or record.fingerprint != fingerprint:
            return None
        files = dict(record.files)
        if meta_checked:
            del files[layout.META]
        require_intact(folder, files, SoundFiles())
    except (FileNotFoundError, UnreadableText, InvalidEpisode):
        return None
    require_passing(record, options.screen)
    return Exported(ExportOutcome.KEPT, record, seal)


def publish_export(folder: Path, source: ExportSource, options: ExportOptions) -> Exported:
    """Writes the export and replaces `folder`, or raises and leaves it as it was."""
    recorded = source.read()
    plan = Plan(
        episode=paraphrased(edited(recorded, source.edit), source.edit),
        videos=wanted_videos(recorded, options.export),
        options=options.export.model_dump(),
        stock=source.stock(recorded) if source.stock else None,
    )
    with staged_directory(folder) as staging:
        with staying_unchanged(recorded, source.stamp):
            record = write_export(plan, staging, source.fingerprint, options.accepted)
        require_passing(record, options.screen)
        seal = seal_export(staging)
    return Exported(ExportOutcome.EXPORTED, record, seal)


@contextmanager
def staying_unchanged(episode: Episode, stamp: str) -> Iterator[None]:
    """Raises `SourceUnavailable` if the recording changed while it was read, which may also look like damage."""
    try:
        yield
    except InvalidEpisode:
        _require_unchanged(episode, stamp)
        raise
    _require_unchanged(episode, stamp)


def has_its_hashes(folder: Path) -> bool:
    """Whether `folder` has a readable record and every file matches it. All of them are read."""
    try:
        record = read_record(folder)
        if record is None:
            return False
        require_intact(folder, record.files, SoundFiles())
    except (UnreadableText, InvalidEpisode):
        return False
    return True


def _require_unchanged(episode: Episode, stamp: str) -> None:
    if source_stamp(episode.location) != stamp:
        raise SourceUnavailable(f"{episode.location}: changed while it was being exported. Run again.")

"""Turning an episode into a published export."""

from pathlib import Path

from sim_assets.common.errors import InvalidEpisode, SourceUnavailable
from sim_assets.common.publish import staged_directory
from sim_assets.episodes.formats import source_stamp
from sim_assets.episodes.model import Episode
from sim_assets.exports.layout import ExportRecord
from sim_assets.exports.options import Export, Screen
from sim_assets.exports.screen import require_passing
from sim_assets.exports.writer import video_sizes, write_export


def publish_export(
    episode: Episode,
    destination: Path,
    options: Export,
    screen: Screen | None,
    *,
    fingerprint: str,
    stamp: str,
    accepted: bool,
) -> ExportRecord:
    """Replaces `destination`, or leaves it as it was. `stamp` is the source's from before `episode` was read."""
    video_sizes(episode, options)  # refuses before any folder is made
    with staged_directory(destination) as staging:
        try:
            record = write_export(episode, staging, options, fingerprint, accepted)
        except InvalidEpisode:
            _require_unchanged(episode, stamp)
            raise
        _require_unchanged(episode, stamp)
        require_passing(record, screen)
    return record


def _require_unchanged(episode: Episode, stamp: str) -> None:
    if source_stamp(episode.location) != stamp:
        raise SourceUnavailable(f"{episode.location}: changed while it was being exported. Run again.")

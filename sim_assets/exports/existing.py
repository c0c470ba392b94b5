"""What `export` makes of a folder that is already there. Unlike a home, it replaces nothing unless it is told to."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.publish import write_file
from sim_assets.common.sound_files import SoundFiles
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.model import Episode, Location
from sim_assets.exports import layout
from sim_assets.exports.contents import read_contents
from sim_assets.exports.destinations import has_origin, is_export_of
from sim_assets.exports.options import ExportOptions
from sim_assets.exports.outcomes import ExportOutcome
from sim_assets.exports.publishing import reuse_export
from sim_assets.exports.reader import MetaDocument, open_trajectory, read_meta, read_record
from sim_assets.exports.videos import wanted_videos
from sim_assets.exports.writer import meta_document

_UPDATE = "It is left as it is; --update replaces it."


class Verdict(NamedTuple):
    outcome: ExportOutcome
    reason: str | None = None


def judge_existing(folder: Path, episode: Episode, fingerprint: str, options: ExportOptions) -> Verdict:
    """`KEPT`, `DAMAGED`, `OUTDATED` or `CONFLICT`. Raises `HeldOut` for an export that the frame screen now stops."""
    wanted = MetaDocument.model_validate(meta_document(episode, wanted_videos(episode, options.export)))
    if not is_export_of(folder, episode):
        reason = f"{folder} exists and is no export of this episode. Move it, or choose another OUTPUT."
        return Verdict(ExportOutcome.CONFLICT, reason)
    try:
        trajectory = open_trajectory(folder)
        meta = read_meta(folder)
        differing = [key for key, value in wanted if getattr(meta, key) != value]
        if not differing and reuse_export(folder, fingerprint, options, meta_checked=True):
            return Verdict(ExportOutcome.KEPT)
        columns = read_contents(trajectory, SoundFiles()).columns
    except InvalidEpisode as error:
        return Verdict(ExportOutcome.DAMAGED, str(error))
    if differing:
        return Verdict(ExportOutcome.OUTDATED, f"{folder} has another `{'`, `'.join(differing)}`. {_UPDATE}")
    # ManiGuard's own exports have no fingerprint, so their rows are compared.
    if (
        trajectory.provenance is None
        and np.array_equal(columns["state"], episode.state.values)
        and np.array_equal(columns["actions"], episode.action.values)
    ):
        return Verdict(ExportOutcome.KEPT)
    return Verdict(ExportOutcome.OUTDATED, f"The episode has changed since {folder} was made. {_UPDATE}")


def follow_source(folder: Path, location: Location) -> None:
    """Corrects the origin in a kept export's record, if its source has moved."""
    record = read_record(folder)
    if record is None or has_origin(folder, location):
        return
    origin = record.origin.model_copy(update={"path": str(location.path), "name": location.name})
    write_file(folder / layout.RECORD, json_bytes(record.model_copy(update={"origin": origin}).model_dump()))

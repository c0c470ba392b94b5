"""Writing one episode's `traj_*` folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets import __version__
from sim_assets.common.fingerprint import FileRecord, digest
from sim_assets.common.parallel import heavy_map
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.edits import NO_EDIT, Edit
from sim_assets.episodes.model import Episode, Signal
from sim_assets.exports import layout
from sim_assets.exports.layout import CRF, GOP, ExportRecord, Origin
from sim_assets.exports.options import Export
from sim_assets.exports.videos import Stock, Video, write_video
from sim_assets.media import pictures, plots

# Raise when the same episode and options give a different export, so that old ones are redone.
VERSION = 1
_ALIGNMENT = "Row i holds command i with the state and frames seen just before it: observation i, or its boundary."


@dataclass(frozen=True)
class Plan:
    """All that goes into one export."""

    episode: Episode
    videos: Mapping[str, Video]
    """By their names in the export."""
    options: Mapping[str, Any]
    """For the lineage."""
    stock: Stock | None = None
    write_extras: Callable[[Path], dict[str, dict[str, Any]]] | None = None
    """Puts further features into a folder, and returns their declarations."""
    extra_keys: Mapping[str, str] = field(default_factory=dict)


def export_fingerprint(episode_fingerprint: str, options: Export, edit: Edit = NO_EDIT) -> str:
    """The state field and action source are already part of the episode's fingerprint."""
    only_if_set = [choice for choice in (options.codec, edit.changes()) if choice]
    return digest(VERSION, episode_fingerprint, options.cameras, options.resize, *only_if_set)


def write_export(plan: Plan, folder: Path, fingerprint: str, accepted: bool) -> ExportRecord:
    """Fills the empty `folder`. Callers stage it and publish it by rename."""
    episode = plan.episode
    videos = heavy_map(
        lambda name: write_video(episode, plan.videos[name], folder / layout.video_name(name), plan.stock), plan.videos
    )
    extras = plan.write_extras(folder) if plan.write_extras else {}
    with h5py.File(folder / layout.TABLE, "w") as table:
        columns = {"state": episode.state.values, "actions": episode.action.values, **episode.columns}
        for name, values in columns.items():
            table.create_dataset(name, data=values)
    (folder / layout.META).write_bytes(json_bytes(meta_document(episode, plan.videos)))
    views = [video.picture for video in videos]
    preview = pictures.strip(views) if views else plots.columns_strip(episode.state.values)
    (folder / layout.PREVIEW).write_bytes(pictures.jpeg_bytes(preview))

    location = episode.location
    copied = [name for name, video in zip(plan.videos, videos, strict=True) if video.record.copied]
    record = ExportRecord(
        format_version=1,
        fingerprint=fingerprint,
        code_version=f"{__version__}+export.{VERSION}",
        origin=Origin(
            format=location.format,
            path=str(location.path),
            family=location.family,
            task=location.task,
            name=location.name,
        ),
        options=dict(plan.options)
        | {"cameras": list(plan.videos), "fps": episode.fps, "crf": CRF, "gop": GOP}
        | ({"copied": copied} if copied else {})
        | episode.provenance.get("lineage", {})
        | dict(episode.choices),
        accepted=accepted,
        fps=episode.fps,
        length=episode.length,
        robot=episode.provenance.get("robot"),
        state_space=episode.state.meaning,
        state_names=list(episode.state.names),
        action_space=episode.action.meaning,
        action_names=list(episode.action.names),
        recorded_state_names=_recorded_names(episode.state),
        recorded_action_names=_recorded_names(episode.action),
        motion=float(np.ptp(episode.state.values.astype(np.float64), axis=0).max()),
        videos={name: video.record for name, video in zip(plan.videos, videos, strict=True)},
        extras=extras,
        extra_keys=dict(plan.extra_keys),
        files={path.name: FileRecord.of(path) for path in sorted(folder.iterdir())},
    )
    (folder / layout.RECORD).write_bytes(json_bytes(record.model_dump()))
    return record


def meta_document(episode: Episode, videos: Mapping[str, Video]) -> dict[str, Any]:
    """What `meta.json` holds, in ManiGuard's order of keys."""
    resolution: int | list[int] | None = None
    distinct_sizes = {video.size for video in videos.values()}
    if len(distinct_sizes) == 1:
        height, width = distinct_sizes.pop()
        resolution = height if height == width else [height, width]
    texts = episode.row_instructions
    changes = [{"row": row, "prompt": texts[row]} for row in range(1, len(texts)) if texts[row] != texts[row - 1]]
    return {
        "source_episode_id": episode.episode_id,
        "source_profile": episode.provenance.get("profile"),
        "source_attempt": episode.provenance.get("attempt", {}),
        "n_steps": episode.length,
        "fps": episode.fps,
        "resolution": resolution,
        "video_keys": list(videos),
        "state_field": episode.state.source,
        "state_space": episode.state.meaning,
        "action_source": episode.action.source,
        "action_space": episode.action.meaning,
        "alignment": _ALIGNMENT,
        "success": episode.outcome.success,
        "prompt": episode.instruction,
        **({"prompt_changes": changes} if changes else {}),
    }


def _recorded_names(signal: Signal) -> list[str] | None:
    return None if signal.recorded_names is None else list(signal.recorded_names)

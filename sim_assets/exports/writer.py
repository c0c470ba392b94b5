"""Writing one episode's `traj_*` folder."""

import base64
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets import __version__
from sim_assets.common.errors import InvalidEpisode, UnsuitableOptions
from sim_assets.common.fingerprint import FileRecord, digest
from sim_assets.common.parallel import heavy_map
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.hdf5 import RESTORE, Breach
from sim_assets.episodes.model import Camera, Episode
from sim_assets.episodes.videos import offered_clip
from sim_assets.exports import layout
from sim_assets.exports.encoder import copy_video, encode_video
from sim_assets.exports.layout import CRF, GOP, ExportRecord, Origin, VideoRecord
from sim_assets.exports.measures import Measures
from sim_assets.exports.options import Export
from sim_assets.exports.outages import darkest_stretch, stall
from sim_assets.media import pictures, plots
from sim_assets.media.codecs import DEFAULT_CODEC, MIN_SIDES, Codec

# Raise when the same episode and options give a different export, so that old ones are redone.
VERSION = 1
_ALIGNMENT = "Row i holds command i with the state and frames seen just before it: observation i, or its boundary."


def export_fingerprint(episode_fingerprint: str, options: Export) -> str:
    """The state field and action source are already part of the episode's fingerprint."""
    codec = [options.codec] if options.codec else []
    return digest(VERSION, episode_fingerprint, options.cameras, options.resize, *codec)


def video_sizes(episode: Episode, options: Export) -> dict[str, tuple[int, int]]:
    """Height and width by chosen camera. Checks everything that would otherwise fail inside the encoder."""
    known = {camera.name: camera for camera in episode.cameras}
    sizes = {}
    for name in options.cameras or known:
        camera = known.get(name)
        if camera is None:
            raise UnsuitableOptions(
                f"{episode.location}: has no camera `{name}`. With --cameras (`export.cameras`), "
                f"choose among: {', '.join(known) or 'none'}."
            )
        height, width = options.resize or (camera.height, camera.width)
        if height % 2 or width % 2:
            raise UnsuitableOptions(
                f"{episode.location}: `{name}` is {width} × {height} pixels, and H.264 "
                "video needs even sizes, not odd ones. Choose a size with --resize (`export.resize`)."
            )
        sizes[name] = height, width
    return sizes


def _codec(episode: Episode, camera: Camera, size: tuple[int, int], options: Export) -> Codec:
    """A video of unchanged size keeps its codec even where it cannot be copied, so that a source's episodes agree."""
    if options.codec:
        return options.codec
    clip = offered_clip(episode, camera.name)
    if clip is None or size != (camera.height, camera.width):
        return DEFAULT_CODEC
    return next(
        (codec for codec, side in MIN_SIDES.items() if codec == clip.codec and side <= min(size)), DEFAULT_CODEC
    )


def _write_video(
    episode: Episode, camera: Camera, size: tuple[int, int], options: Export, folder: Path
) -> tuple[Measures, VideoRecord]:
    path = folder / layout.video_name(camera.name)
    codec = _codec(episode, camera, size, options)
    clip = offered_clip(episode, camera.name)
    if clip is not None and (clip.codec, clip.height, clip.width) == (codec, *size):
        measures = copy_video(clip, camera, episode.fps, path)
        if measures is not None:
            return measures, _video_record(episode, size, measures, codec, copied=True)
    try:
        measures = encode_video(episode.frames(camera.name), camera, episode.length, episode.fps, size, path, codec)
    except Breach as breach:
        raise InvalidEpisode(f"{episode.pictures_file}: {breach}. {RESTORE}") from None
    return measures, _video_record(episode, size, measures, codec, copied=False)


def write_export(episode: Episode, folder: Path, options: Export, fingerprint: str, accepted: bool) -> ExportRecord:
    """Fills the empty `folder`. Callers stage it and publish it by rename."""
    sizes = video_sizes(episode, options)
    cameras = [camera for name in sizes for camera in episode.cameras if camera.name == name]

    videos = list(heavy_map(lambda camera: _write_video(episode, camera, sizes[camera.name], options, folder), cameras))
    with h5py.File(folder / layout.TABLE, "w") as table:
        columns = {"state": episode.state.values, "actions": episode.action.values, **episode.columns}
        for name, values in columns.items():
            table.create_dataset(name, data=values)
    (folder / layout.META).write_bytes(json_bytes(meta_document(episode, sizes)))
    views = [measures.picture for measures, _ in videos]
    preview = pictures.strip(views) if views else plots.columns_strip(episode.state.values)
    (folder / layout.PREVIEW).write_bytes(pictures.jpeg_bytes(preview))

    location = episode.location
    copied = [name for name, (_, video) in zip(sizes, videos, strict=True) if video.copied]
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
        options=options.model_dump()
        | {"cameras": list(sizes), "fps": episode.fps, "crf": CRF, "gop": GOP}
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
        motion=float(np.ptp(episode.state.values.astype(np.float64), axis=0).max()),
        videos={name: video for name, (_, video) in zip(sizes, videos, strict=True)},
        files={path.name: FileRecord.of(path) for path in sorted(folder.iterdir())},
    )
    (folder / layout.RECORD).write_bytes(json_bytes(record.model_dump()))
    return record


def meta_document(episode: Episode, sizes: dict[str, tuple[int, int]]) -> dict[str, Any]:
    """What `meta.json` holds, in ManiGuard's order of keys."""
    resolution: int | list[int] | None = None
    distinct_sizes = set(sizes.values())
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
        "video_keys": list(sizes),
        "state_field": episode.state.source,
        "state_space": episode.state.meaning,
        "action_source": episode.action.source,
        "action_space": episode.action.meaning,
        "alignment": _ALIGNMENT,
        "success": episode.outcome.success,
        "prompt": episode.instruction,
        **({"prompt_changes": changes} if changes else {}),
    }


def _video_record(
    episode: Episode, size: tuple[int, int], measures: Measures, codec: Codec, *, copied: bool
) -> VideoRecord:
    return VideoRecord(
        height=size[0],
        width=size[1],
        brightest=measures.brightest,
        change=measures.change,
        stale_first_frame=measures.stale_first_frame,
        darkest=darkest_stretch(measures.course, episode.fps),
        stall=stall(measures.course, episode.state.values, episode.fps),
        histogram=base64.b64encode(measures.histogram.astype("<u4").tobytes()).decode(),
        codec=None if codec == DEFAULT_CODEC else codec,
        copied=True if copied else None,
    )

"""An export's videos: which are wanted, and the cheapest way to each of linking, copying and encoding."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sim_assets.common.errors import InvalidEpisode, UnsuitableOptions
from sim_assets.common.fingerprint import FileRecord, digest
from sim_assets.common.publish import link_or_copy
from sim_assets.common.textfiles import UnreadableText
from sim_assets.episodes.hdf5 import RESTORE, Breach
from sim_assets.episodes.model import Camera, Episode
from sim_assets.episodes.videos import offered_clip
from sim_assets.exports import layout
from sim_assets.exports.encoder import copy_video, encode_video
from sim_assets.exports.layout import ExportRecord, VideoRecord
from sim_assets.exports.measures import Measures
from sim_assets.exports.options import Export
from sim_assets.exports.outages import darkest_stretch, noise, stall
from sim_assets.exports.reader import read_record
from sim_assets.media import clips, probe
from sim_assets.media.codecs import DEFAULT_CODEC, MIN_SIDES, Clip, Codec


@dataclass(frozen=True)
class Video:
    """One that is to be written."""

    camera: Camera
    size: tuple[int, int]
    """Height and width."""
    codec: Codec
    x264_params: str = ""
    """They override the usual ones."""
    made: tuple[Path, VideoRecord] | None = None
    """The very file, if a render has encoded it already."""


class Written(NamedTuple):
    record: VideoRecord
    picture: np.ndarray
    """Its middle frame, in RGB."""


@dataclass(frozen=True)
class Stock:
    """Exports that may hold the very videos that are wanted."""

    footage: str
    """Stands for all the recording's pictures, as they are read."""
    folders: Sequence[Path] = ()
    unkeyed: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By an export's fingerprint, the key of each of its videos, for exports from before videos had keys."""

    def key(self, episode: Episode, camera: str, *form: object) -> str:
        """Two videos with one key have the same frames in the same `form`."""
        return digest(self.footage, camera, episode.columns["source_observation_id"].tolist(), episode.fps, form)

    def key_of(self, episode: Episode, video: Video) -> str:
        tuning = [video.x264_params] if video.x264_params else []
        return self.key(episode, video.camera.name, video.size, video.codec, *tuning)

    def knowing(self, fingerprint: str, episode: Episode, options: Export) -> "Stock":
        """Told that an export with that fingerprint is of `episode` with those options."""
        keys = {name: self.key_of(episode, video) for name, video in wanted_videos(episode, options).items()}
        return replace(self, unkeyed={fingerprint: keys})

    def records(self) -> list[tuple[Path, ExportRecord]]:
        found = []
        for folder in self.folders:
            try:
                record = read_record(folder)
            except UnreadableText:
                continue
            if record is not None:
                found.append((folder, record))
        return found

    def link(self, key: str, path: Path) -> VideoRecord | None:
        """Puts an intact video with that key at `path`, if there is one."""
        for folder, record in self.records():
            unkeyed = self.unkeyed.get(record.fingerprint, {})
            for name, video in record.videos.items():
                if (video.key or unkeyed.get(name)) == key and link_intact(folder, record, name, path):
                    return video.model_copy(update={"key": key})
        return None


def link_intact(folder: Path, record: ExportRecord, name: str, path: Path) -> bool:
    """Puts the export's video of that name at `path`, unless it is missing or damaged."""
    file_name = layout.video_name(name)
    if not (folder / file_name).is_file() or FileRecord.of(folder / file_name) != record.files[file_name]:
        return False
    link_or_copy(folder / file_name, path)
    return True


def wanted_videos(episode: Episode, options: Export) -> dict[str, Video]:
    """By chosen camera. Checks everything that would otherwise fail inside the encoder."""
    known = {camera.name: camera for camera in episode.cameras}
    videos = {}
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
        videos[name] = Video(camera, (height, width), options.codec or own_codec(episode, camera, (height, width)))
    return videos


def own_codec(episode: Episode, camera: Camera, size: tuple[int, int]) -> Codec:
    """A video of unchanged size keeps its codec even where it cannot be copied, so that a source's episodes agree."""
    clip = offered_clip(episode, camera.name)
    if clip is None or size != (camera.height, camera.width):
        return DEFAULT_CODEC
    usable = (codec for codec, side in MIN_SIDES.items() if side <= min(size))
    return next((codec for codec in usable if codec == clip.codec), DEFAULT_CODEC)


def write_video(episode: Episode, video: Video, path: Path, stock: Stock | None) -> Written:
    if video.made:
        link_or_copy(video.made[0], path)
        return Written(video.made[1], _middle_frame(path, episode, video))
    key = None if stock is None else stock.key_of(episode, video)
    if stock is not None and key is not None and (record := stock.link(key, path)):
        return Written(record, _middle_frame(path, episode, video))
    camera = video.camera
    clip = offered_clip(episode, camera.name)
    if clip is not None and (clip.codec, clip.height, clip.width) == (video.codec, *video.size):
        measures = copy_video(clip, camera, episode.fps, path)
        if measures is not None:
            return Written(_record(episode, video, measures, key, copied=True), measures.picture)
    frames = episode.frames(camera.name)
    try:
        measures = encode_video(
            frames, camera, episode.length, episode.fps, video.size, path, video.codec, video.x264_params
        )
    except Breach as breach:
        raise InvalidEpisode(f"{episode.pictures_file}: {breach}. {RESTORE}") from None
    return Written(_record(episode, video, measures, key, copied=False), measures.picture)


def _middle_frame(path: Path, episode: Episode, video: Video) -> np.ndarray:
    time_s = np.array([episode.length // 2 / episode.fps])
    (frame,) = clips.decode(Clip(path, video.codec, *video.size, time_s, tolerance_s=0.25 / episode.fps))
    return probe.rgb_of(frame)


def _record(episode: Episode, video: Video, measures: Measures, key: str | None, *, copied: bool) -> VideoRecord:
    return VideoRecord(
        height=video.size[0],
        width=video.size[1],
        brightest=measures.brightest,
        change=measures.change,
        stale_first_frame=measures.stale_first_frame,
        darkest=darkest_stretch(measures.course, episode.fps),
        stall=stall(measures.course, episode.state.values, episode.fps),
        noise=noise(measures.course, episode.fps),
        histogram=base64.b64encode(measures.histogram.astype("<u4").tobytes()).decode(),
        codec=None if video.codec == DEFAULT_CODEC else video.codec,
        copied=True if copied else None,
        key=key,
    )

"""Whether a video has a frame for every row, which a loader can seek to and decode."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from sim_assets.common import lfs
from sim_assets.common.errors import InvalidEpisode
from sim_assets.datasets.features import TOLERANCE_S
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import DatasetIndex
from sim_assets.datasets.validating.pixels import Clip, ClipMeter, Pixels, cell_means
from sim_assets.media import probe

_FULL_RANGE_TAG = 2
_MAX_SHARE_OUT_OF_RANGE = 0.02
_MAX_SEEKS = 64
_SLACK_S = TOLERANCE_S / 2
_DEPTH_FORMAT = "gray12le"


def check_video(index: DatasetIndex, path: Path, clips: Sequence[Clip], decode: bool) -> Iterator[Fault | Pixels]:
    """Without `decode`, a header that agrees with the index is believed. That is for files whose hashes are known."""
    try:
        if decode or not _header_agrees(index, path, clips):
            yield from _check_frames(index, path, clips, decode)
    except InvalidEpisode as error:
        text = (lfs.pointer_message(path) or str(error)).removeprefix(f"{path}: ").rstrip(".")
        yield Fault.error("video", path, text if path.exists() else "is missing. Restore it", clips[0].episode)


def _header_agrees(index: DatasetIndex, path: Path, clips: Sequence[Clip]) -> bool:
    """Whether each clip starts on a frame, and the last ends with the file."""
    key = clips[0].key
    shape = index.info.picture_shape(key)
    fps = index.info.fps
    starts = [index.video_start_s(key, clip.episode) * fps for clip in clips]
    if len(shape) != 3 or any(start < 0 or abs(start - round(start)) > TOLERANCE_S * fps / 2 for start in starts):
        return False
    frames = max(round(start) + clip.length for start, clip in zip(starts, clips, strict=True))
    return probe.declares(path, shape[1], shape[2], frames, fps)


def _check_frames(index: DatasetIndex, path: Path, clips: Sequence[Clip], decode: bool) -> Iterator[Fault | Pixels]:
    key = clips[0].key
    facts = probe.probe(path)
    for text in _stream_faults(index, key, facts):
        yield Fault.error("video", path, text, clips[0].episode)
        decode = False
    if facts.leading_ticks:
        yield from _check_seeking(index, path, clips[0], facts)
    first_frames = []
    times = np.append(facts.times_s, np.inf)
    for clip in clips:
        wanted = index.video_start_s(key, clip.episode) + np.arange(min(clip.length, len(times))) / index.info.fps
        nearest = np.searchsorted(facts.times_s, wanted - TOLERANCE_S)
        lacking = np.flatnonzero(np.abs(times[nearest] - wanted) > TOLERANCE_S)
        if len(lacking):
            text = f"has no frame for row {lacking[0]} of the {clip.length} rows of episode {clip.episode}"
            yield Fault.error("video", path, f"{text}: it is too short, or runs at another rate", clip.episode)
            return
        if index.info.depth_of(key) is None and (row := _first_miscounted(facts, wanted, nearest)) is not None:
            text = f"has an uneven frame rate, so LeRobot's usual decoder misses row {row} of episode {clip.episode}"
            yield Fault.error("video", path, f"{text}. Encode it at a constant rate", clip.episode)
            return
        if nearest[-1] - nearest[0] >= clip.length:
            text = f"has more frames a second than episode {clip.episode} has rows, so LeRobot skips some"
            yield Fault.warning("video", path, text, clip.episode)
        first_frames.append(int(nearest[0]))
    if decode:
        in_order = [clips[position] for position in np.argsort(first_frames, kind="stable")]
        yield from _check_pictures(index, path, in_order, facts)


def _first_miscounted(facts: probe.VideoFacts, times_s: np.ndarray, frames: np.ndarray) -> int | None:
    """With torchcodec, LeRobot turns a time into a frame number by the base rate, and gets what is shown then."""
    numbers = np.round(times_s * facts.base_fps)
    shown = np.searchsorted(facts.times_s, numbers / facts.base_fps + _SLACK_S, "right") - 1
    is_missed = (shown != frames) | (numbers >= len(facts.times_s))
    return int(is_missed.argmax()) if is_missed.any() else None


def _stream_faults(index: DatasetIndex, key: str, facts: probe.VideoFacts) -> Iterator[str]:
    is_depth = index.info.depth_of(key) is not None
    loaded = 1 if is_depth else 3, facts.height, facts.width
    if is_depth != (facts.pix_fmt == _DEPTH_FORMAT):
        kind = "depth" if is_depth else "colour, since it is not marked `is_depth_map`"
        yield f"holds {facts.pix_fmt} frames, but `{key}` is decoded as {kind}"
    elif loaded != index.info.picture_shape(key):
        shape = index.info.features[key].shape
        yield f"loads as {facts.width} × {facts.height} pixels of {loaded[0]} values, but `{key}` has the shape {shape}"


def _check_seeking(index: DatasetIndex, path: Path, clip: Clip, facts: probe.VideoFacts) -> Iterator[Fault]:
    """Seeks to the frames of open GOPs as LeRobot does. With PyAV, which reads all depth, 0.7.1 aims a tick early."""
    ticks = facts.leading_ticks[:_MAX_SEEKS]
    text = "has open GOPs, so LeRobot fails to seek to the frames just before a keyframe. Encode it with closed GOPs"
    pyav_ticks = [tick - 1 for tick in ticks] if index.info.is_v3 else ticks
    if probe.seeks_past(path, pyav_ticks):
        yield Fault.error("video", path, text, clip.episode)
    elif index.info.depth_of(clip.key) is None and probe.seeks_past(path, ticks):
        yield Fault.error("video", path, f'{text}, or load it with `video_backend="pyav"`', clip.episode)


def _check_pictures(
    index: DatasetIndex, path: Path, clips: Sequence[Clip], facts: probe.VideoFacts
) -> Iterator[Fault | Pixels]:
    """Decodes every frame, and measures some of each clip."""
    key = clips[0].key
    depth = index.info.depth_of(key)
    depths = None if depth is None else depth.depths().astype(np.float32)
    has_unit = depth is not None and depth.depth_unit is not None
    frames = enumerate(probe.decode(path))
    decoded = 0
    shares_out_of_range = 0.0
    samples = 0
    for clip in clips:
        meter = ClipMeter(clip)
        rows = np.array(sorted(meter.rows))
        wanted = index.video_start_s(key, clip.episode) + rows / index.info.fps
        row_of = dict(zip(np.searchsorted(facts.times_s, wanted - TOLERANCE_S).tolist(), rows.tolist(), strict=True))
        if min(row_of) < decoded:  # it overlaps the clip before, which has been reported
            continue
        for number, frame in frames:
            decoded += 1
            if (frame.height, frame.width) != (facts.height, facts.width):
                raise InvalidEpisode(f"{path}: changes its size at frame {number}.")
            if number not in row_of:
                continue
            if depths is None:
                meter.add(row_of[number], probe.rgb_of(frame))
            else:
                meter.add_depth(row_of[number], frame.to_ndarray(format=_DEPTH_FORMAT), depths, has_unit=has_unit)
            shares_out_of_range += _share_out_of_range(frame)
            samples += 1
            if row_of[number] == clip.length - 1:
                faults, pixels = meter.finish(path)
                yield from faults
                yield pixels
                break
    decoded += sum(1 for _ in frames)
    if decoded != len(facts.times_s):
        yield Fault.error("video", path, f"only {decoded} of its {len(facts.times_s)} frames decode", clips[0].episode)
    elif shares_out_of_range > _MAX_SHARE_OUT_OF_RANGE * samples:
        text = "holds full-range samples without saying so: darks and lights load clipped, up to 20 levels off"
        yield Fault.error("colour", path, text, clips[0].episode)


def _share_out_of_range(frame: av.VideoFrame) -> float:
    if frame.format.name not in ("yuv420p", "yuv444p") or frame.color_range == _FULL_RANGE_TAG:
        return 0.0
    luma = cell_means(probe.samples_of(frame.planes[0])[None])  # compression overshoots at edges
    return float(((luma < 8) | (luma > 243)).mean())

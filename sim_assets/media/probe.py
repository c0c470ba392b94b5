"""Looking into a video that something else may have written."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.plane import VideoPlane

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.lfs import pointer_message

# Before version 19, av refuses a file whose tags are not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
# Opening a video decodes its first picture, which is most of what that costs, unless the decoder is told to skip it.
NO_PICTURE = {"skip_frame": "all", "probesize": "32"}
_BT709 = 1
_FULL_RANGE = 2


@dataclass(frozen=True)
class VideoFacts:
    height: int
    width: int
    codec: str
    pix_fmt: str
    times_s: np.ndarray
    """When each frame is shown, in rising order."""
    base_fps: float
    """FFmpeg's guess at the lowest rate on whose ticks all frames lie."""
    leading_ticks: tuple[int, ...] = ()
    """The `pts` of the frames of open GOPs, which are shown before a keyframe that is stored ahead of them."""


@contextmanager
def opened(path: Path, options: dict[str, str] | None = None) -> Iterator[InputContainer]:
    """An MP4 with a video. What FFmpeg raises inside the block becomes `InvalidEpisode`, which names `path`."""
    is_open = False
    try:
        # The format is fixed so that a playlist in disguise cannot lead to other files.
        with av.open(str(path), format="mp4", options=options, **_ANY_TAGS) as container:
            is_open = True
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise InvalidEpisode(f"{path}: holds no video that can be decoded. Make the file again.")
            container.streams.video[0].codec_context.thread_count = 1
            yield container
    except av.FFmpegError as error:
        # FFmpeg also reports a header that declares absurd sizes as a lack of memory. Later, it really is one.
        if is_open and isinstance(error, MemoryError):
            raise
        damage = f"{path}: is not a readable MP4 ({error.strerror}). Make the file again."
        raise InvalidEpisode(pointer_message(path) or damage) from None


def samples_of(plane: VideoPlane) -> np.ndarray:
    """A view of an 8-bit plane, without the padding at the end of each line."""
    return np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]


def rgb_of(frame: av.VideoFrame) -> np.ndarray:
    """Honours a BT.709 or full-range tag, which some versions of av would not."""
    is_full_range = frame.color_range == _FULL_RANGE or frame.format.name.startswith("yuvj")
    colours: dict[str, Any] = {
        "src_colorspace": "ITU709" if frame.colorspace == _BT709 else "ITU601",
        "src_color_range": "JPEG" if is_full_range else "MPEG",
    }
    return frame.to_ndarray(format="rgb24", dst_color_range="JPEG", interpolation="BICUBIC", **colours)


def probe(path: Path) -> VideoFacts:
    """Reads every packet, so that a cut file shows, but decodes no picture. Raises InvalidEpisode for damage."""
    with opened(path) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        if not codec.height or not codec.width:
            raise InvalidEpisode(f"{path}: is damaged, and does not say how large its frames are. Make the file again.")
        ticks = []
        keyframe = None
        leading = []
        for packet in container.demux(stream):
            if packet.pts is not None and not packet.is_corrupt:
                ticks.append(packet.pts)
                if packet.is_keyframe:
                    keyframe = packet.pts
                elif keyframe is not None and packet.pts < keyframe:
                    leading.append(packet.pts)
        times = np.sort(np.array(ticks, np.float64)) * float(stream.time_base or 0)
        name = codec.codec.canonical_name
        rate = float(stream.base_rate or 0)
        return VideoFacts(codec.height, codec.width, name, codec.pix_fmt or "", times, rate, tuple(leading))


def seeks_past(path: Path, ticks: Iterable[int]) -> bool:
    """Whether seeking back from one of those `pts` lands on a frame that is later than it."""
    with opened(path) as container:
        stream = container.streams.video[0]
        for tick in ticks:
            container.seek(tick, stream=stream)
            frame = next(container.decode(stream), None)
            if frame is None or frame.pts is None or frame.pts > tick + 1:
                return True
        return False


def declares(path: Path, height: int, width: int, frames: int, fps: float) -> bool:
    """Whether the header says that the video is just so, from time 0. It reads one packet and decodes none."""
    with opened(path, NO_PICTURE) as container:
        stream = container.streams.video[0]
        size = stream.codec_context.height, stream.codec_context.width
        rate = float(stream.average_rate or 0)
        return (size, stream.frames, rate, stream.start_time) == ((height, width), frames, fps, 0)


def decode(path: Path, *, keyframes_only: bool = False) -> Iterator[av.VideoFrame]:
    """The frames in order. Raises InvalidEpisode at the first damage, which FFmpeg would otherwise conceal."""
    with opened(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.options = {"err_detect": "explode"}
        if keyframes_only:
            stream.codec_context.skip_frame = "NONKEY"
        yield from container.decode(stream)

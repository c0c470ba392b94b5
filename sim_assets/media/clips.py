"""Reading, hashing and cutting out a clip. The cost follows the clip, and not the file that it lies in."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from sim_assets.common.errors import InvalidEpisode
from sim_assets.media import probe
from sim_assets.media.codecs import Clip
from sim_assets.media.sizes import TooLarge, require_size

_RESTORE = "Restore the video, or record the episode again."
_EXACT_S = 5e-5
_FULL_RANGE = 2


@dataclass(frozen=True)
class Header:
    codec: str
    pix_fmt: str
    height: int
    width: int
    duration_s: float


def header_of(path: Path) -> Header:
    """What a video says of itself. Raises `InvalidEpisode` for damage, or for frames over the size limit."""
    with probe.opened(path) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        if not codec.height or not codec.width or not stream.duration or not stream.time_base:
            raise InvalidEpisode(f"{path}: is damaged, and does not say how large or long it is. {_RESTORE}")
        try:
            require_size(codec.width, codec.height)
        except TooLarge as error:
            raise InvalidEpisode(f"{path}: {error}.") from None
        duration_s = float(stream.duration * stream.time_base)
        return Header(codec.codec.canonical_name, codec.pix_fmt or "", codec.height, codec.width, duration_s)


def decode(clip: Clip) -> Iterator[av.VideoFrame]:
    """A frame for each of the clip's times. Raises `InvalidEpisode` at the first that is damaged or missing."""
    with probe.opened(clip.path) as container:
        stream = container.streams.video[0]
        stream.codec_context.options = {"err_detect": "explode"}

        def frames() -> Iterator[av.VideoFrame]:
            for packet, _ in _packets(container, clip):
                yield from stream.decode(packet)
            yield from stream.decode(None)

        shown = 0
        for frame in frames():
            if frame.pts is not None and clip.row_at(frame.pts * float(stream.time_base or 0)) == shown:
                if (frame.height, frame.width) != (clip.height, clip.width):
                    raise InvalidEpisode(f"{clip.path}: the frame of row {shown} has another size. {_RESTORE}")
                shown += 1
                yield frame
        if shown < len(clip.times_s):
            raise InvalidEpisode(f"{clip.path}: the frame of row {shown} does not decode. {_RESTORE}")


def digest_of(clip: Clip) -> str:
    """Of the coded pictures, so it stays the same when the file is joined to others. Nothing is decoded."""
    hashed = hashlib.sha256()
    with probe.opened(clip.path) as container:
        for packet, row in _packets(container, clip):
            hashed.update(f"{row}:".encode())
            for part in _picture_data(bytes(packet), clip.codec):
                hashed.update(part)
    return hashed.hexdigest()


def cut(clip: Clip, fps: int, path: Path) -> bool:
    """Writes the clip to `path` without encoding it, frame i at time i / fps.

    Returns False, and writes nothing, if the clip needs other frames than its own, or if LeRobot's decoders would not
    all read the result alike.
    """
    count = len(clip.times_s)
    with probe.opened(clip.path) as container:
        stream = container.streams.video[0]
        if stream.codec_context.pix_fmt != "yuv420p" or stream.codec_context.color_range == _FULL_RANGE:
            return False
        rows = _rows_if_self_contained(container, clip)
        if rows is None:
            return False
        is_alone = len(container.streams) == 1
    if is_alone and _is_whole_file(clip, fps):
        shutil.copyfile(clip.path, path)
        return True
    delay = max(position - row for position, row in enumerate(rows))  # how far B-frames put decoding ahead
    with (
        probe.opened(clip.path) as container,
        av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as output,
    ):
        written = output.add_stream_from_template(container.streams.video[0], opaque=True)
        written.time_base = Fraction(1, fps)
        for position, (packet, _) in zip(range(count), _packets(container, clip), strict=False):
            packet.stream = written
            packet.time_base = Fraction(1, fps)
            packet.pts = rows[position]
            packet.dts = position - delay
            packet.duration = 1
            output.mux(packet)
    return True


def _is_whole_file(clip: Clip, fps: int) -> bool:
    count = len(clip.times_s)
    if not probe.declares(clip.path, clip.height, clip.width, count, fps):
        return False
    times_s = probe.probe(clip.path).times_s
    return len(times_s) == count and np.allclose(times_s, np.arange(count) / fps, rtol=0, atol=_EXACT_S)


def _rows_if_self_contained(container: InputContainer, clip: Clip) -> list[int] | None:
    """Each packet's row, in decoding order. None if a packet is no row's, or a group of pictures is open."""
    rows: list[int] = []
    key_row = 0
    for packet, row in _packets(container, clip):
        if row is None or row < key_row or (not rows and row != 0):
            return None
        if packet.is_keyframe:
            key_row = row
        rows.append(row)
    return rows


def _packets(container: InputContainer, clip: Clip) -> Iterator[tuple[av.Packet, int | None]]:
    """All that decoding the clip needs, in decoding order, each with its row if it has one."""
    tick_s = float(container.streams.video[0].time_base or 0)
    lacking = set(range(len(clip.times_s)))
    for packet in _from_key_frame(container, clip.times_s[0] + clip.tolerance_s):
        if packet.is_corrupt or (packet.dts or 0) * tick_s > clip.times_s[-1] + 1:
            break
        row = clip.row_at((packet.pts or 0) * tick_s)
        if row not in lacking:
            row = None
        yield packet, row
        lacking.discard(row)
        if not lacking:
            return
    first = min(lacking)
    raise InvalidEpisode(
        f"{clip.path}: has no frame at {clip.times_s[first]:.4f} s, where row {first} has its picture. It is cut "
        f"short, or runs at another rate. {_RESTORE}"
    )


def _from_key_frame(container: InputContainer, time_s: float) -> Iterator[av.Packet]:
    """The packets from the last key frame that is shown by `time_s`, less those shown before that frame."""
    stream = container.streams.video[0]
    ticks = int(time_s / float(stream.time_base or 1))
    if stream.duration is None or ticks > (stream.start_time or 0) + stream.duration:
        return
    # Seeking goes by the time of decoding, so with B-frames it can land on a key frame that is shown too late.
    for target in (ticks, max(0, ticks - int(1 / (stream.time_base or 1))), 0):
        container.seek(target, stream=stream, backward=True)
        # av 18 leaks the container if this generator is merely dropped.
        with closing(container.demux(stream)) as demuxed:  # type: ignore[type-var]
            packets = (packet for packet in demuxed if packet.pts is not None)
            key = next(packets, None)
            if key is not None and (key.pts or 0) <= ticks:
                yield key
                yield from (packet for packet in packets if (packet.pts or 0) > (key.pts or 0))
                return


def _picture_data(data: bytes, codec: str) -> Iterator[bytes]:
    """Joining H.264 or HEVC files repeats their parameter sets in the packets, so only the slices count."""
    if codec not in ("h264", "hevc"):
        yield data
        return
    start = 0
    while start + 4 < len(data):
        end = start + 4 + int.from_bytes(data[start : start + 4])
        header = data[start + 4]
        is_slice = 1 <= header & 0x1F <= 5 if codec == "h264" else header >> 1 < 32
        if is_slice or end > len(data):
            yield data[start + 4 : end].rstrip(b"\0")
        start = end

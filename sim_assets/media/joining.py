"""Joining MP4 files end to end, without encoding them."""

from collections.abc import Iterable
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from sim_assets.common.errors import InvalidEpisode
from sim_assets.media import probe


class Coding(NamedTuple):
    """A file has one header, so only videos that agree in all of this decode rightly once they are joined."""

    codec: str
    height: int
    width: int
    parameter_sets: bytes
    colours: tuple[int, ...]


class Header(NamedTuple):
    coding: Coding
    delay: int
    """By how many frames B-frames put decoding ahead of showing."""


def read_header(path: Path, fps: int) -> Header:
    with probe.opened(path, probe.NO_PICTURE) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        colours = codec.color_range, codec.colorspace, codec.color_primaries, codec.color_trc
        coding = Coding(codec.codec.canonical_name, codec.height, codec.width, codec.extradata or b"", colours)
        # av 18 leaks the container if this generator is merely dropped.
        with closing(container.demux(stream)) as packets:  # type: ignore[type-var]
            first = next(packets)
        return Header(coding, round(((first.pts or 0) - (first.dts or 0)) * (stream.time_base or 0) * fps))


def join(videos: Iterable[tuple[Path, int]], fps: int, delay: int, path: Path) -> None:
    """Writes the videos, each given with its number of frames, so that frame i of the result is at time i / fps.

    They have one `Coding`, and `delay` is the largest of theirs. Times are counted and never summed, so they are as
    exact at the end of a long file as at its start.
    """
    tick = Fraction(1, fps)
    with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as output:
        start = 0
        for video, frames in videos:
            with probe.opened(video, probe.NO_PICTURE if start else None) as container:
                if not start:
                    joined = output.add_stream_from_template(container.streams.video[0], opaque=True)
                    joined.time_base = tick
                packets = _numbered_packets(container, fps)
                if not _is_whole(packets, frames, delay):
                    raise InvalidEpisode(
                        f"{video}: does not hold just {frames} frames at {fps} fps from a key frame on, so it cannot "
                        "be packed with others. Export the episode again, or withdraw it."
                    )
            # Outside the block above, where an error would be blamed on the video that was read.
            for position, (frame, packet) in enumerate(packets):
                packet.stream = joined
                packet.time_base = tick
                packet.pts = start + frame
                packet.dts = start + position - delay
                packet.duration = 1
                output.mux(packet)
            start += frames


def _numbered_packets(container: InputContainer, fps: int) -> list[tuple[int, av.Packet]]:
    """In decoding order, each with the number of its frame."""
    stream = container.streams.video[0]
    frames_per_tick = float((stream.time_base or 0) * fps)
    return [
        (round(packet.pts * frames_per_tick), packet)
        for packet in container.demux(stream)
        if packet.pts is not None and not packet.is_corrupt
    ]


def _is_whole(packets: list[tuple[int, av.Packet]], frames: int, delay: int) -> bool:
    numbers = [frame for frame, _ in packets]
    if sorted(numbers) != list(range(frames)):
        return False
    is_in_time = all(position - delay <= frame for position, frame in enumerate(numbers))
    return is_in_time and numbers[0] == 0 and packets[0][1].is_keyframe

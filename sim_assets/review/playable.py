"""A VP9 copy of one episode's frames, for a browser that cannot decode a video itself, as is usual with HEVC."""

import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import av
import numpy as np
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import FileResponse

from sim_assets.common.fingerprint import digest, stamp
from sim_assets.common.publish import staged_file
from sim_assets.media import clips
from sim_assets.media.codecs import Clip
from sim_assets.review.files import file_response, output_file
from sim_assets.review.pages import home_of, query_of

_KEPT_COPIES = 64
_VP9 = {"crf": "20", "b": "0", "g": "10", "deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0"}
_DEPTH = "gray12le"


class _Span(BaseModel):
    path: str
    first: int = Field(ge=0, le=10**9)
    rows: int = Field(gt=0, le=10**6)
    fps: int = Field(gt=0, le=10**4)


class PlayableCopies:
    """The latest are kept in a temporary folder, which goes with this process."""

    def __init__(self) -> None:
        self._lock = Lock()

    @cached_property
    def _folder(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="sim-assets-review-")

    def serve(self, request: Request) -> FileResponse:
        span = query_of(request, _Span)
        video = output_file(home_of(request), span.path)
        with self._lock:
            copy = Path(self._folder.name, f"{digest(span, stamp([video]))}.mp4")
            if not copy.exists():
                for old in sorted(copy.parent.glob("*.mp4"), key=os.path.getmtime)[:-_KEPT_COPIES]:
                    old.unlink()
                with staged_file(copy) as staging:
                    _write_copy(video, span, staging)
        return file_response(request, copy)


def _write_copy(video: Path, span: _Span, path: Path) -> None:
    header = clips.header_of(video)
    times_s = (span.first + np.arange(span.rows)) / span.fps
    frames = clips.decode(Clip(video, header.codec, header.height, header.width, times_s, 0.25 / span.fps))
    if header.pix_fmt == _DEPTH:
        frames = _depth_as_grey(frames)
    with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libvpx-vp9", span.fps, options=_VP9)
        assert isinstance(stream, av.VideoStream)
        stream.height = header.height
        stream.width = header.width
        for row, frame in enumerate(frames):
            if not row:
                stream.codec_context.colorspace = frame.colorspace
            frame.pts = row
            frame.time_base = Fraction(1, span.fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _depth_as_grey(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Near is bright. Most of the first frame's range fills the scale, since a table top takes little of ten metres."""
    limits = None
    for frame in frames:
        levels = np.frombuffer(memoryview(frame.planes[0]), "<u2").reshape(frame.height, -1)[:, : frame.width]
        if limits is None:
            seen = levels[levels < levels.max()]  # the farthest is often the sky
            limits = np.percentile(seen if seen.size else levels, [1, 95]) + np.array([0, 1])
        grey = np.interp(levels, limits, [255, 0]).astype(np.uint8)
        yield av.VideoFrame.from_ndarray(np.dstack([grey] * 3), "rgb24")

"""A video for people to watch: the cameras side by side."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

_LIMITED_RANGE = 1
_BT601 = 5


def side_by_side(pictures: Iterable[np.ndarray], scale: float) -> av.VideoFrame:
    """Apart from `PreviewVideo.add`, so that it can run on any thread."""
    tiles = []
    for picture in pictures:
        height, width = (max(2, round(side * scale / 2) * 2) for side in picture.shape[:2])
        tiles.append(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA))
    planes: np.ndarray = cv2.cvtColor(np.hstack(tiles), cv2.COLOR_RGB2YUV_I420)
    return av.VideoFrame.from_ndarray(planes, "yuv420p")


class PreviewVideo:
    def __init__(self, path: Path, fps: float) -> None:
        self._rate = Fraction(fps).limit_denominator(1000)
        self._count = 0
        self._container = av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"})
        self._stream = self._container.add_stream("libx264", self._rate, options={"crf": "20", "preset": "ultrafast"})

    def add(self, frame: av.VideoFrame) -> None:
        if not self._count:
            codec = self._stream.codec_context
            codec.width = frame.width
            codec.height = frame.height
            codec.pix_fmt = "yuv420p"
            codec.color_range = _LIMITED_RANGE
            codec.colorspace = _BT601
            codec.thread_type = "FRAME"  # encodes while the caller goes on
            codec.thread_count = 2
        frame.pts = self._count
        frame.time_base = 1 / self._rate
        self._count += 1
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._count:
            self._container.mux(self._stream.encode(None))
        self._container.close()

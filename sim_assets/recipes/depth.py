"""Depth in LeRobot's layout: a lossless 12-bit HEVC video whose codes are spaced by the logarithm of the distance."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from sim_assets.exports.extras import Levels
from sim_assets.media.codecs import X265_PARAMS

_TOP_CODE = 4095
_GOP = 2


@dataclass(frozen=True)
class DepthScale:
    """Which code stands for which distance. The defaults are LeRobot's, and lengths are in metres."""

    depth_min: float = 0.01
    depth_max: float = 10.0
    shift: float = 3.5
    use_log: bool = True
    unit: str = "m"
    """Of the statistics."""

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> "DepthScale":
        """That of a video with this `info`."""
        keys = {name: f"video.{name}" for name in ("depth_min", "depth_max", "shift", "use_log")} | {
            "unit": "depth_unit"
        }
        return cls(**{name: facts[key] for name, key in keys.items() if facts.get(key) is not None})

    def codes(self, depth_m: np.ndarray) -> np.ndarray:
        """The sky gets the highest code, and a pixel with no reading the lowest."""
        clamped = np.clip(np.nan_to_num(depth_m, nan=self.depth_min), self.depth_min, self.depth_max)
        low, high = self._spaced(np.array([self.depth_min, self.depth_max]))
        return np.rint((self._spaced(clamped) - low) * (_TOP_CODE / (high - low))).astype(np.uint16)

    def distances(self) -> np.ndarray:
        """What each code stands for, in `unit`."""
        low, high = self._spaced(np.array([self.depth_min, self.depth_max]))
        spaced = np.linspace(low, high, _TOP_CODE + 1)
        return (np.exp(spaced) - self.shift if self.use_log else spaced) * (1000 if self.unit == "mm" else 1)

    def _spaced(self, depth_m: np.ndarray) -> np.ndarray:
        return np.log(depth_m + self.shift) if self.use_log else depth_m

    def declaration(self, size: tuple[int, int], fps: int) -> dict[str, Any]:
        height, width = size
        info = {
            "video.height": height,
            "video.width": width,
            "video.codec": "hevc",
            "video.pix_fmt": "gray12le",
            "video.fps": fps,
            "video.channels": 1,
            "has_audio": False,
            "video.g": _GOP,
            "video.extra_options": {"x265-params": "lossless=1"},
            "video.depth_min": self.depth_min,
            "video.depth_max": self.depth_max,
            "video.shift": self.shift,
            "video.use_log": self.use_log,
            "is_depth_map": True,
            "depth_unit": self.unit,
        }
        return {"dtype": "video", "shape": [height, width, 1], "names": ["height", "width", "channels"], "info": info}


def encode_depth(maps: Iterable[np.ndarray], scale: DepthScale, size: tuple[int, int], fps: int, path: Path) -> Levels:
    """`maps` are in metres, and of `size`."""
    counts = np.zeros(_TOP_CODE + 1, np.int64)
    with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream(
            "libx265", fps, options={"x265-params": f"lossless=1:keyint={_GOP}:{X265_PARAMS}"}
        )
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = size
        stream.pix_fmt = "gray12le"
        for index, depth_m in enumerate(maps):
            codes = scale.codes(depth_m)
            counts += np.bincount(codes.ravel(), minlength=len(counts))
            picture = av.VideoFrame(size[1], size[0], "gray12le")
            plane: Any = picture.planes[0]
            np.frombuffer(plane, "<u2").reshape(size[0], -1)[:, : size[1]] = codes
            picture.time_base = Fraction(1, fps)
            picture.pts = index
            container.mux(stream.encode(picture))
        packets = stream.encode(None)
        if index < 2:  # x265 leaves the decoding times of so few frames unset
            for packet in packets:
                packet.dts = packet.pts
        container.mux(packets)
    return Levels(scale.distances(), counts[None])

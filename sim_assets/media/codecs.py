"""The codecs that exports hold, and a part of a video as a recording names it. This module loads no codec."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np

Codec = Literal["h264", "hevc", "av1"]
DEFAULT_CODEC: Codec = "h264"
CODEC_TITLES: dict[Codec, str] = {"h264": "H.264", "hevc": "HEVC", "av1": "AV1"}
MIN_SIDES: dict[Codec, int] = {"h264": 2, "hevc": 16, "av1": 16}
"""Below these, the HEVC encoder fails and the AV1 encoder crashes."""
X265_PARAMS = "scenecut=0:open-gop=0:cutree=0:pools=1:frame-threads=1:log-level=none"
"""LeRobot's merge decodes all HEVC videos by the first one's header, so ours keep the coding tools that its own have:
those of the default preset, with a pool. With `cutree`, x265 writes past its buffers for pictures up to 48 wide."""


@dataclass(frozen=True, eq=False)
class Clip:
    """The frames of an MP4 that are one episode's: all of it, or a span of a file that episodes share."""

    path: Path
    codec: str
    """As FFmpeg names it. It need not be a `Codec`."""
    height: int
    width: int
    times_s: "np.ndarray"
    """When each row's frame is shown in the file, in rising order."""
    tolerance_s: float

    def row_at(self, time_s: float) -> int | None:
        """The row whose frame is shown then, or None."""
        row = int(self.times_s.searchsorted(time_s - self.tolerance_s))
        return row if row < len(self.times_s) and self.times_s[row] <= time_s + self.tolerance_s else None

"""The single pass over a camera's frames: decode each once, measure it, and encode it unless it is encoded already."""

import os
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from sim_assets.common.errors import InvalidEpisode, UnsuitableOptions
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.model import Camera, Frame
from sim_assets.exports.layout import CRF, GOP
from sim_assets.exports.measures import Measures, Meter
from sim_assets.media import clips, jpeg
from sim_assets.media.codecs import CODEC_TITLES, DEFAULT_CODEC, MIN_SIDES, X265_PARAMS, Clip, Codec
from sim_assets.media.probe import decode, rgb_of, samples_of

PRESET = "superfast"
# docs/performance.md explains these.
_X264_PARAMS = (
    f"keyint={GOP}:scenecut=0:bframes=3:b-adapt=0:weightp=0:mbtree=1:rc-lookahead=5:qcomp=0.55:deadzone-intra=16"
    ":no-deblock=1:chromaloc=1"
)
_ENCODERS: dict[Codec, tuple[str, dict[str, str]]] = {
    "h264": ("libx264", {"preset": PRESET, "tune": "psnr", "x264-params": _X264_PARAMS}),
    "hevc": ("libx265", {"x265-params": f"keyint={GOP}:{X265_PARAMS}"}),
    "av1": ("libsvtav1", {"preset": "10", "g": str(GOP), "svtav1-params": "lp=1"}),
}
_LIMITED_RANGE = 1
_BT601 = 5

cv2.setNumThreads(0)  # cameras and episodes already fill the cores
os.environ.setdefault("SVT_LOG", "0")  # quiet: the AV1 encoder has no option for that


class _Converter:
    """Full-range 4:4:4 to limited-range 4:2:0, in buffers that are reused for every frame.

    FFmpeg is not asked to do this: whether it converts the range depends on the version of av.
    """

    def __init__(self, camera: Camera, height: int, width: int) -> None:
        self._recorded = np.empty((camera.height, camera.width, 3), np.uint8)
        self._size = (width, height)
        self.planes = [np.empty((height, width), np.uint8) for _ in range(3)]
        # Not `from_numpy_buffer`: av 15 misplaces the chroma planes unless the height is a multiple of 4.
        self.picture = av.VideoFrame(width, height, "yuv420p")
        self._luma, *self._chroma = map(samples_of, self.picture.planes)

    def load(self, frame: Frame) -> np.ndarray:
        """Fills `planes` and `picture`, and returns the frame as full-range YCbCr."""
        if isinstance(frame, bytes):
            ycbcr = jpeg.decode_ycbcr(frame, self._recorded)
        else:
            ycrcb = cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2YCrCb)
            cv2.mixChannels([ycrcb], [self._recorded], [0, 0, 1, 2, 2, 1])
            ycbcr = self._recorded
        if ycbcr.shape[1::-1] != self._size:
            ycbcr = cv2.resize(ycbcr, self._size, interpolation=cv2.INTER_AREA)
        cv2.split(ycbcr, self.planes)
        cv2.convertScaleAbs(self.planes[0], self._luma, 219 / 255, 16)
        for full, half in zip(self.planes[1:], self._chroma, strict=True):
            cv2.resize(full, half.shape[::-1], half, interpolation=cv2.INTER_AREA)
            cv2.convertScaleAbs(half, half, 224 / 255, 128 * (1 - 224 / 255))
        return ycbcr


def copy_video(clip: Clip, camera: Camera, fps: int, path: Path) -> Measures | None:
    """Writes the clip as it is encoded, and measures what was written. None if it has to be encoded again."""
    if not clips.cut(clip, fps, path):
        return None
    count = len(clip.times_s)
    converter = _Converter(camera, camera.height, camera.width)
    meter = Meter(count, camera.height, camera.width)
    measured = 0
    try:
        for frame in decode(path):
            if measured == count or frame.is_corrupt or (frame.height, frame.width) != (camera.height, camera.width):
                return None
            meter.add(measured, converter.load(rgb_of(frame)), converter.planes[0])
            measured += 1
    except InvalidEpisode:
        return None  # if the source is damaged, decoding it says so under its own name
    return meter.result() if measured == count else None


def encode_video(
    frames: Iterable[Frame],
    camera: Camera,
    count: int,
    fps: int,
    size: tuple[int, int],
    path: Path,
    codec_name: Codec = DEFAULT_CODEC,
    x264_params: str = "",
) -> Measures:
    """Writes exactly `count` frames of `size` (height, width), frame i at time i / fps."""
    if min(size) < MIN_SIDES[codec_name]:
        raise UnsuitableOptions(
            f"`{camera.name}` is {size[1]} × {size[0]} pixels, and {CODEC_TITLES[codec_name]} video needs "
            f"{MIN_SIDES[codec_name]} on each side. Choose a larger size, or the codec `h264`."
        )
    converter = _Converter(camera, *size)
    meter = Meter(count, *size)
    # The encoder copies each picture before `encode` returns, so one frame can serve throughout.
    picture = converter.picture
    picture.time_base = Fraction(1, fps)
    written = 0
    with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
        encoder, options = _ENCODERS[codec_name]
        if x264_params:
            options = options | {"x264-params": f"{options['x264-params']}:{x264_params}"}
        stream = container.add_stream(encoder, fps, options={"crf": str(CRF), **options})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width = size
        codec.pix_fmt = "yuv420p"
        codec.color_range = _LIMITED_RANGE
        codec.colorspace = _BT601
        codec.thread_count = 1
        for index, frame in enumerate(frames):
            require(index < count, f"`{camera.name}` has more than {count} frames")
            try:
                ycbcr = converter.load(frame)
            except jpeg.DamagedJpeg as error:
                raise Breach(f"frame {index} of `{camera.name}` {error}") from None
            meter.add(index, ycbcr, converter.planes[0])
            picture.pts = index
            packets = stream.encode(picture)
            written += len(packets)
            container.mux(packets)
        packets = stream.encode(None)
        if codec_name == "hevc" and count <= 2:  # x265 leaves the decoding times of so few frames unset
            for packet in packets:
                packet.dts = packet.pts
        written += len(packets)
        container.mux(packets)
    require(written == count, f"`{camera.name}` has {written} frames for {count} rows")
    return meter.result()

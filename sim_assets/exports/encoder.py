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
_CHROMA_SCALE = 224 / 255
_CHROMA_OFFSET = 128 * (1 - _CHROMA_SCALE)

cv2.setNumThreads(0)  # cameras and episodes already fill the cores
os.environ.setdefault("SVT_LOG", "0")  # quiet: the AV1 encoder has no option for that


class _Planes:
    """Frames as full-range Y, Cb and Cr planes of one size, in buffers that are reused for every frame."""

    def __init__(self, camera: Camera, height: int, width: int) -> None:
        self._jpegs = jpeg.YCbCrDecoder((camera.height, camera.width))
        self._converted = np.empty((camera.height, camera.width, 3), np.uint8)
        self._size = (width, height)
        self.values = np.empty((3, height, width), np.uint8)
        luma, blue, red = self.values
        self._ycbcr = [luma, blue, red]
        self._ycrcb = [luma, red, blue]

    def load(self, frame: Frame) -> None:
        if isinstance(frame, bytes):
            pixels = self._jpegs.decode(frame)
            order = self._ycbcr
        else:
            pixels = cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2YCrCb, self._converted)
            order = self._ycrcb
        if pixels.shape[1::-1] != self._size:
            pixels = cv2.resize(pixels, self._size, interpolation=cv2.INTER_AREA)
        cv2.split(pixels, order)


class _Picture:
    """Limited-range 4:2:0 from full-range 4:4:4 `planes`.

    FFmpeg is not asked to do this: whether it converts the range depends on the version of av.
    """

    def __init__(self, planes: np.ndarray, fps: int) -> None:
        _, height, width = planes.shape
        self._full_luma = planes[0]
        self._full_chroma = planes[1:].reshape(2 * height, width)  # one above the other, to be halved in one call
        self._half_chroma = np.empty((height, width // 2), np.uint8)
        self._half_blue, self._half_red = np.split(self._half_chroma, 2)
        # Not `from_numpy_buffer`: av 15 misplaces the chroma planes unless the height is a multiple of 4.
        self._frame = av.VideoFrame(width, height, "yuv420p")
        self._frame.time_base = Fraction(1, fps)
        self._luma, self._blue, self._red = map(samples_of, self._frame.planes)

    def at(self, index: int) -> av.VideoFrame:
        """What the planes hold now. The encoder copies it before `encode` returns, so one frame serves throughout."""
        cv2.convertScaleAbs(self._full_luma, self._luma, 219 / 255, 16)
        half = self._half_chroma
        cv2.resize(self._full_chroma, half.shape[::-1], half, interpolation=cv2.INTER_AREA)
        cv2.convertScaleAbs(self._half_blue, self._blue, _CHROMA_SCALE, _CHROMA_OFFSET)
        cv2.convertScaleAbs(self._half_red, self._red, _CHROMA_SCALE, _CHROMA_OFFSET)
        self._frame.pts = index
        return self._frame


def copy_video(clip: Clip, camera: Camera, fps: int, path: Path) -> Measures | None:
    """Writes the clip as it is encoded, and measures what was written. None if it has to be encoded again."""
    if not clips.cut(clip, fps, path):
        return None
    count = len(clip.times_s)
    planes = _Planes(camera, camera.height, camera.width)
    meter = Meter(count, camera.height, camera.width)
    measured = 0
    try:
        for frame in decode(path):
            if measured == count or frame.is_corrupt or (frame.height, frame.width) != (camera.height, camera.width):
                return None
            planes.load(rgb_of(frame))
            meter.add(measured, planes.values)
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
    planes = _Planes(camera, *size)
    meter = Meter(count, *size)
    picture = _Picture(planes.values, fps)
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
            if index == count:
                raise Breach(f"`{camera.name}` has more than {count} frames")
            try:
                planes.load(frame)
            except jpeg.DamagedJpeg as error:
                raise Breach(f"frame {index} of `{camera.name}` {error}") from None
            meter.add(index, planes.values)
            packets = stream.encode(picture.at(index))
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

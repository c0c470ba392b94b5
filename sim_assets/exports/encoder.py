"""The single pass over a camera's frames: decode each once, measure it, and encode it unless it is encoded already."""

import os
from collections.abc import Iterable, Iterator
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
# docs/performance.md explains these. Without `cpu-independent`, x264's `mbtree` reads memory that it never set on a
# processor with AVX-512, and the same frames give other bytes each time.
_X264_PARAMS = (
    f"keyint={GOP}:scenecut=0:bframes=3:b-adapt=0:weightp=0:mbtree=1:rc-lookahead=5:qcomp=0.55:deadzone-intra=16"
    ":no-deblock=1:chromaloc=1:cpu-independent=1"
)
# None of these shows in the parameter sets, so videos with and without them can share a packed file.
_X264_LARGE_PARAMS = "aq-mode=1:aq-strength=0.5:qcomp=0.58:qpmin=14"
_LARGE_PIXELS = 400 * 400
_ENCODERS: dict[Codec, tuple[str, dict[str, str]]] = {
    "h264": ("libx264", {"preset": PRESET, "tune": "psnr", "x264-params": _X264_PARAMS}),
    "hevc": ("libx265", {"x265-params": f"keyint={GOP}:{X265_PARAMS}"}),
    # The temporal filter mixes neighbouring frames, and that of av 15 can give a frame the next one's content.
    "av1": ("libsvtav1", {"preset": "10", "g": str(GOP), "svtav1-params": "lp=1:enable-tf=0"}),
}
_LIMITED_RANGE = 1
_BT601 = 5
_BATCH_FRAMES = 32
_BATCH_PIXELS = 400_000

cv2.setNumThreads(0)  # cameras and episodes already fill the cores
os.environ.setdefault("SVT_LOG", "0")  # quiet: the AV1 encoder has no option for that


class _Splitter:
    """Turns a camera's frames into full-range Y, Cb and Cr planes of one size."""

    def __init__(self, camera: Camera, height: int, width: int) -> None:
        self._jpegs = jpeg.YCbCrDecoder((camera.height, camera.width))
        self._converted = np.empty((camera.height, camera.width, 3), np.uint8)
        self._size = (width, height)

    def split(self, frame: Frame, planes: np.ndarray) -> None:
        """Fills `planes`, which is 3 × H × W."""
        if isinstance(frame, bytes):
            pixels = self._jpegs.decode(frame)
            order = [planes[0], planes[1], planes[2]]
        else:
            pixels = cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2YCrCb, self._converted)
            order = [planes[0], planes[2], planes[1]]
        if pixels.shape[1::-1] != self._size:
            pixels = cv2.resize(pixels, self._size, interpolation=cv2.INTER_AREA)
        cv2.split(pixels, order)


class _Batch:
    """Buffers for a few frames, which are reused throughout a video.

    A small frame is through a codec before the processor's caches have warmed to its code, so each step takes a
    batch. Large frames go one at a time.
    """

    def __init__(self, height: int, width: int, fps: int) -> None:
        self.capacity = max(1, min(_BATCH_FRAMES, _BATCH_PIXELS // (height * width)))
        self.planes = np.empty((3, self.capacity, height, width), np.uint8)
        """Full-range 4:4:4, by channel and then by frame."""
        self._limited = [np.empty((self.capacity, height // step, width // step), np.uint8) for step in (1, 2, 2)]
        # Not `from_numpy_buffer`: av 15 misplaces the chroma planes unless the height is a multiple of 4.
        self._picture = av.VideoFrame(width, height, "yuv420p")
        self._picture.time_base = Fraction(1, fps)
        self._samples = [samples_of(plane) for plane in self._picture.planes]

    def pictures(self, indices: range) -> Iterator[av.VideoFrame]:
        """The first frames as limited-range 4:2:0, with those numbers. Each overwrites the one before.

        FFmpeg is not asked to do this: whether it converts the range depends on the version of av.
        """
        full_luma, *full_chroma = (_stacked(channel[: len(indices)]) for channel in self.planes)
        luma, *chroma = (_stacked(channel[: len(indices)]) for channel in self._limited)
        cv2.convertScaleAbs(full_luma, luma, 219 / 255, 16)
        for full, half in zip(full_chroma, chroma, strict=True):
            cv2.resize(full, half.shape[::-1], half, interpolation=cv2.INTER_AREA)
            cv2.convertScaleAbs(half, half, 224 / 255, 128 * (1 - 224 / 255))
        for place, index in enumerate(indices):
            for samples, channel in zip(self._samples, self._limited, strict=True):
                samples[:] = channel[place]
            self._picture.pts = index
            yield self._picture


def _stacked(frames: np.ndarray) -> np.ndarray:
    """A view of them one above the other. Their heights are even, so halving it mixes no two frames."""
    return frames.reshape(-1, frames.shape[-1])


def copy_video(clip: Clip, camera: Camera, fps: int, path: Path) -> Measures | None:
    """Writes the clip as it is encoded, and measures what was written. None if it has to be encoded again."""
    if not clips.cut(clip, fps, path):
        return None
    count = len(clip.times_s)
    splitter = _Splitter(camera, camera.height, camera.width)
    planes = np.empty((3, camera.height, camera.width), np.uint8)
    meter = Meter(count, camera.height, camera.width)
    measured = 0
    try:
        for frame in decode(path):
            if measured == count or frame.is_corrupt or (frame.height, frame.width) != (camera.height, camera.width):
                return None
            splitter.split(rgb_of(frame), planes)
            meter.add(measured, planes)
            measured += 1
    except InvalidEpisode:
        return None  # if the source is damaged, decoding it says so under its own name
    return meter.result() if measured == count else None


def _fill(batch: _Batch, frames: Iterable[Frame], camera: Camera, count: int) -> Iterator[range]:
    """Fills the batch again and again, and each time gives the numbers of the frames that it holds."""
    splitter = _Splitter(camera, *batch.planes.shape[2:])
    held = range(0)
    for index, frame in enumerate(frames):
        if index == count:
            raise Breach(f"`{camera.name}` has more than {count} frames")
        try:
            splitter.split(frame, batch.planes[:, len(held)])
        except jpeg.DamagedJpeg as error:
            raise Breach(f"frame {index} of `{camera.name}` {error}") from None
        held = range(held.start, index + 1)
        if len(held) == batch.capacity:
            yield held
            held = range(held.stop, held.stop)
    if held:
        yield held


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
    meter = Meter(count, *size)
    batch = _Batch(*size, fps)
    written = 0
    with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
        encoder, options = _ENCODERS[codec_name]
        if codec_name == "h264" and size[0] * size[1] > _LARGE_PIXELS:
            options = options | {"x264-params": f"{options['x264-params']}:{_X264_LARGE_PARAMS}"}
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
        for indices in _fill(batch, frames, camera, count):
            for place, index in enumerate(indices):
                meter.add(index, batch.planes[:, place])
            # The encoder copies each picture before `encode` returns.
            packets = [packet for picture in batch.pictures(indices) for packet in stream.encode(picture)]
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

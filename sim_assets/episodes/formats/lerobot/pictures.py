"""A dataset's picture features: cameras, depth and masks, each as a video or as images inside the Parquet file."""

import hashlib
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import stamp
from sim_assets.common.lfs import pointer_message
from sim_assets.common.names import safe_name
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.lerobot.catalogue import VideoPlace
from sim_assets.episodes.formats.lerobot.info import Declared, Info
from sim_assets.episodes.formats.lerobot.tables import Rows, blaming
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.signals import Series
from sim_assets.media import clips, probe
from sim_assets.media.codecs import Clip
from sim_assets.media.sizes import TooLarge, require_size

DEPTH_FORMAT = "gray12le"
_DEPTH_CODES = 4095
_USUAL_RANGE = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5}
_TOLERANCE_FRAMES = 0.25
_IMAGE_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP")
_PILLOW_FAILURES = (OSError, SyntaxError, ValueError, TypeError, EOFError, Image.DecompressionBombError)


class Kind(Enum):
    CAMERA = auto()
    DEPTH = auto()
    MASK = auto()


def kind_of(key: str, declared: Declared) -> Kind:
    """LeRobot marks depth, and has no mark for masks. Three channels that are not marked are a camera, as for it."""
    is_marked = declared.details.get("is_depth_map") or declared.details.get("video.is_depth_map")
    shape = declared.shape or []
    is_single = len(shape) == 2 or (len(shape) == 3 and 1 in (shape[0], shape[2]) and 3 not in (shape[0], shape[2]))
    if (is_marked or is_single) and ("segmentation" in key or "mask" in key):
        return Kind.MASK
    return Kind.DEPTH if is_marked or (is_single and "depth" in key) else Kind.CAMERA


def short_name(key: str) -> str:
    """`top` for `observation.images.top`."""
    return safe_name(key.removeprefix("observation.").removeprefix("images."))


def camera_keys(info: Info) -> dict[str, str]:
    """Each camera's feature, by the camera's name. Two that would get the same name keep their whole keys."""
    keys = [key for key, declared in info.features.items() if declared.is_picture]
    keys = [key for key in keys if kind_of(key, info.features[key]) is Kind.CAMERA]
    names = [short_name(key) for key in keys]
    return {name if names.count(name) == 1 else safe_name(key): key for name, key in zip(names, keys, strict=True)}


@lru_cache(maxsize=256)
def _header(path: Path, version: str) -> clips.Header:
    with hdf5.blaming(path):
        path.open("rb").close()
    if pointer := pointer_message(path):
        raise InvalidEpisode(pointer)
    return clips.header_of(path)


@dataclass(frozen=True, eq=False)
class Video:
    """A feature's frames for one episode: those at its rows' timestamps, which is where LeRobot looks."""

    key: str
    place: VideoPlace
    timestamps: np.ndarray
    fps: float

    @cached_property
    def header(self) -> clips.Header:
        return _header(self.place.path, stamp([self.place.path]))

    @property
    def size(self) -> tuple[int, int]:
        return self.header.height, self.header.width

    @cached_property
    def clip(self) -> Clip:
        header = self.header
        if self.spare_frames < 0:
            raise InvalidEpisode(
                f"{self.place.path}: `{self.key}` is {-self.spare_frames:,} short of the frames that the episode's "
                f"{len(self.timestamps):,} rows need, so they cannot be paired. Restore the video, or record the "
                "episode again."
            )
        times_s = self.place.start_s + self.timestamps
        return Clip(self.place.path, header.codec, *self.size, times_s, _TOLERANCE_FRAMES / self.fps)

    @property
    def spare_frames(self) -> int:
        """How many the episode's part of the file has after its last row's."""
        place = self.place
        duration_s = self.header.duration_s if place.end_s is None else place.end_s - place.start_s
        return round((duration_s - float(self.timestamps[-1])) * self.fps) - 1

    def digest(self) -> str:
        return clips.digest_of(self.clip)

    def series(self) -> Series:
        """RGB, or the 12-bit codes of LeRobot's depth."""
        if self.header.pix_fmt == DEPTH_FORMAT:
            return Series(self.size, np.dtype(np.uint16), lambda: map(_codes_of, clips.decode(self.clip)))
        return Series(
            (*self.size, 3),
            np.dtype(np.uint8),
            lambda: (probe.rgb_of(frame)[None] for frame in clips.decode(self.clip)),
        )


def _codes_of(frame: Any) -> np.ndarray:
    plane = frame.reformat(format=DEPTH_FORMAT).planes[0]
    return np.frombuffer(plane, "<u2").reshape(1, plane.height, -1)[..., : plane.width].copy()


@dataclass(frozen=True, eq=False)
class Images:
    """A feature whose pictures are in a column, or in files of the dataset that the column names."""

    key: str
    rows: Rows
    root: Path

    @cached_property
    def _first(self) -> np.ndarray:
        return self._decoded(0, next(self._files()), None)

    @property
    def size(self) -> tuple[int, int]:
        return self._first.shape[0], self._first.shape[1]

    def frames(self) -> Iterator[np.ndarray]:
        with blaming(self.rows.path):
            require(self._first.dtype == np.uint8, f"`{self.key}` does not hold 8-bit pictures")
        return self._pictures("RGB")

    def digest(self) -> str:
        hashed = hashlib.sha256()
        for data in self._files():
            hashed.update(data)
        return hashed.hexdigest()

    def series(self) -> Series:
        """As they are stored."""
        return Series(self._first.shape, self._first.dtype, lambda: (picture[None] for picture in self._pictures(None)))

    def _pictures(self, mode: str | None) -> Iterator[np.ndarray]:
        for row, data in enumerate(self._files()):
            picture = self._decoded(row, data, mode)
            is_alike = (picture.shape, picture.dtype) == (self._first.shape, self._first.dtype)
            with blaming(self.rows.path):
                require(
                    picture.shape[:2] == self.size if mode else is_alike,
                    f"the picture of `{self.key}` in row {row} has another size or depth than the first",
                )
            yield picture

    def _decoded(self, row: int, data: bytes, mode: str | None) -> np.ndarray:
        with blaming(self.rows.path):
            try:
                with Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS) as image:
                    require_size(*image.size)
                    return np.asarray(image.convert(mode) if mode else image)
            except TooLarge as error:
                raise Breach(f"the picture of `{self.key}` in row {row} {error}") from None
            except _PILLOW_FAILURES:
                raise Breach(f"the picture of `{self.key}` in row {row} is damaged") from None

    def _files(self) -> Iterator[bytes]:
        for block in self.rows.blocks(self.key):
            for cell in block:
                with blaming(self.rows.path):
                    data = self._bytes_of(cell.as_py())
                yield data

    def _bytes_of(self, cell: Any) -> bytes:
        stored = cell if isinstance(cell, dict) else {"bytes": cell}
        if isinstance(stored.get("bytes"), bytes):
            return bytes(stored["bytes"])
        named = stored.get("path")
        require(isinstance(named, str) and "\0" not in named, f"a row of `{self.key}` holds no picture")
        # Writers store the path on their own machine, so only its part from `images` on can be followed.
        parts = PurePosixPath(str(named)).parts
        require("images" in parts and ".." not in parts, f"a row of `{self.key}` names a file outside the dataset")
        path = self.root.joinpath(*parts[len(parts) - 1 - parts[::-1].index("images") :])
        if pointer := pointer_message(path):
            raise InvalidEpisode(pointer)
        with hdf5.blaming(path):
            require(path.stat().st_size <= hdf5.MAX_BLOB_BYTES, "it is too large for a picture")
            return path.read_bytes()


def depth_in_metres(pictures: Video | Images, declared: Declared) -> Series | None:
    """None where the dataset does not say how its values become metres."""
    stored = pictures.series()
    if len(stored.shape) != 2:
        return None
    details = declared.details
    if isinstance(pictures, Images):
        unit = details.get("depth_unit") or ("m" if stored.dtype.kind == "f" else "mm")  # as LeRobot infers it
        if unit not in ("m", "mm") or stored.dtype == np.uint8:
            return None
        scale = np.float32(1 if unit == "m" else 0.001)
        return stored.converted(lambda block: np.where(block > 0, block.astype(np.float32) * scale, np.float32(np.inf)))
    low, high, shift = (details.get(f"video.{key}", usual) for key, usual in _USUAL_RANGE.items())
    if not all(type(value) in (int, float) and abs(value) < 1e9 for value in (low, high, shift)) or low >= high:
        return None
    if not details.get("video.use_log", True):
        metres = np.linspace(low, high, _DEPTH_CODES + 1)
    elif low + shift > 0:
        metres = np.exp(np.linspace(math.log(low + shift), math.log(high + shift), _DEPTH_CODES + 1)) - shift
    else:
        return None
    table = metres.astype(np.float32)
    series = stored.converted(lambda block: table.take(block, mode="clip"))
    return Series(series.shape, series.dtype, series.blocks, meaning=f"metres, clipped to {low:g} to {high:g}")

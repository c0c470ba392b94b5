"""Whether the pictures of an `image` camera, which lie inside a Parquet file, can all be decoded."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

from sim_assets.common import lfs
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import DatasetIndex
from sim_assets.datasets.validating.meta_files import batches, open_parquet, unreadable
from sim_assets.datasets.validating.pixels import Clip, ClipMeter, Pixels

_PICTURES_AT_ONCE = 16
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP")


class _BadPicture(Exception):
    pass


def check_images(index: DatasetIndex, path: Path, clips: Sequence[Clip], decode: bool) -> Iterator[Fault | Pixels]:
    """Checks consecutive episodes of one file. Without `decode`, only each episode's first picture is decoded."""
    first = clips[0]
    start = int(index.first_rows[first.episode]) - index.data_file(first.episode).first_row
    rows = range(start, start + sum(clip.length for clip in clips))
    try:
        with open_parquet(path) as file:
            cells = (
                cell
                for batch in batches(file, [first.key], rows, _PICTURES_AT_ONCE)
                for cell in batch[first.key].to_pylist()
            )
            for clip in clips:
                yield from _check_clip(index, path, clip, islice(cells, clip.length), decode)
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        yield Fault.error("data_file", path, unreadable(path, error), first.episode)


def _check_clip(
    index: DatasetIndex, path: Path, clip: Clip, cells: Iterator[dict[str, object] | None], decode: bool
) -> Iterator[Fault | Pixels]:
    shape = index.info.picture_shape(clip.key)
    is_depth = index.info.depth_of(clip.key) is not None
    meter = ClipMeter(clip) if decode else None
    measured = 0
    for row, cell in enumerate(cells):
        try:
            data = _bytes_of(cell)
            if decode or row == 0:
                image = _decoded(data, shape)
                if meter is not None and row in meter.rows:
                    meter.add(row, _values(image, is_depth))
                    measured += 1
        except _BadPicture as error:
            text = f"the picture of `{clip.key}` at frame {row} of episode {clip.episode} {error}"
            yield Fault.error("image", path, text, clip.episode)
    if meter is not None and measured > len(meter.rows) / 2:
        faults, pixels = meter.finish(path)
        yield from faults
        yield pixels


def _bytes_of(cell: dict[str, object] | None) -> bytes:
    data = None if cell is None else cell["bytes"]
    if isinstance(data, bytes):
        return data
    if cell is not None and cell.get("path"):
        raise _BadPicture(f"was never embedded: there is only its path, {cell['path']}")
    raise _BadPicture("is missing")


def _decoded(data: bytes, shape: tuple[int, ...]) -> Image.Image:
    if lfs.is_pointer(data):
        raise _BadPicture("is a Git LFS pointer. Fetch the pictures with `git lfs pull`, and convert them again")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        actual = len(image.getbands()), image.height, image.width
        if actual != shape:
            raise _BadPicture(f"has the channels, height and width {actual}, but {shape} are declared")
        image.load()
    except Image.UnidentifiedImageError:
        raise _BadPicture("is not a picture") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise _BadPicture(f"cannot be decoded ({error})") from None
    return image


def _values(image: Image.Image, is_depth: bool) -> np.ndarray:
    if image.mode in ("1", "P", "LA", "CMYK"):
        image = image.convert("RGB")
    values = np.atleast_3d(np.asarray(image))
    return values.astype(np.float32) if is_depth else values

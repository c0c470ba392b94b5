"""Reading one file of a capture, of any kind, as people and simulators save it."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from sim_assets.common.lfs import pointer_message
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.media.sizes import TooLarge, require_size
from sim_assets.qa.kinds import FAMILY_OF, RGB, Family
from sim_assets.qa.schema import Finding

OPAQUE = 0xFF000000
MAX_BOXES = 20_000
_MAX_BOX_BYTES = 1024
_COARSEST_STEP = 30
"""Of JPEG quality 75. A coarser file is compared as it is."""
_BOX_FIELDS = {"semanticId", "x_min", "y_min", "x_max", "y_max"}
_PNG_BIT_DEPTH_OFFSET = 24
_PILLOW_FAULTS = (OSError, ValueError, SyntaxError, EOFError)
_NUMPY_FAULTS = (OSError, ValueError, OverflowError, TokenError)

cv2.setNumThreads(0)  # frames already fill the cores


class NotComparable(Exception):
    """A frame cannot be measured. The message is a clause, with no capital and no full stop."""

    def __init__(self, finding: Finding, message: str) -> None:
        super().__init__(message)
        self.finding = finding


class _BadFile(Exception):
    """What is wrong with the file being read."""


class Form(Enum):
    """What a file holds for each pixel."""

    BYTES = auto()
    WHOLE_NUMBERS = auto()
    FRACTIONS = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Loaded:
    values: np.ndarray
    """Colour: H × W × 3 or 4, uint8 or uint16. Depth: H × W, float32. Segmentation: H × W, uint32, with a colour
    packed as R G B A from the low byte. Boxes: a structured row each."""
    names: dict[int, str] | None = None
    """The class of each id, if the labels are there."""
    channels: int | None = None
    """Of a segmentation's file: 1 for ids."""
    jpeg: dict[str, Any] | None = None
    """The arguments with which Pillow compresses a picture as this file was."""


def load(path: Path, kind: str) -> Loaded:
    """One frame. Raises NotComparable if the file is damaged, is not of this kind, or is too large."""
    try:
        with _blaming_the_file(OSError):
            if not path.is_file():
                raise _BadFile("it is missing, or is no ordinary file")
        match FAMILY_OF[kind]:
            case Family.COLOUR:
                return _colour(path)
            case Family.DEPTH:
                return _depth(path)
            case Family.SEGMENTATION:
                return _segmentation(path, kind)
            case Family.BOXES:
                return _boxes(path, kind)
    except _BadFile as fault:
        damage = f"{path} cannot be read as {kind} ({fault}); capture it again"
        message = (pointer_message(path) or damage).removesuffix(".")
    except TooLarge as fault:
        message = f"{path} {fault}; capture a smaller one"
    raise NotComparable(Finding.UNREADABLE, message)


def load_picture(path: Path) -> np.ndarray:
    """A colour frame as 8-bit RGB. Raises NotComparable as `load` does."""
    return without_alpha(eight_bit(load(path, RGB).values))


def form_of(path: Path) -> Form | None:
    """Reads only the header. None if that is damaged or cannot be read."""
    try:
        with _blaming_the_file(OSError):
            if not path.is_file():
                return None
            if path.suffix.lower() == ".npy":
                return Form.FRACTIONS if _mapped_array(path).dtype.kind == "f" else Form.OTHER
            with path.open("rb") as file:
                mode = _image_header(file).mode
    except _BadFile:
        return None
    if mode == "F":
        return Form.FRACTIONS
    return Form.WHOLE_NUMBERS if mode.startswith("I") else Form.BYTES


def label_files(path: Path, kind: str) -> list[Path]:
    """Where the class names of a segmentation or of boxes may be."""
    if kind not in path.stem:
        return []
    before, _, after = path.stem.rpartition(kind)
    return [path.with_name(f"{before}{kind}_{word}{after}.json") for word in ("labels", "mapping")]


def without_alpha(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_RGBA2RGB) if picture.shape[2] == 4 else picture


def eight_bit(picture: np.ndarray) -> np.ndarray:
    return picture if picture.dtype == np.uint8 else cv2.convertScaleAbs(picture, alpha=1 / 257)


def through_jpeg(picture: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    buffer = io.BytesIO()
    Image.fromarray(without_alpha(eight_bit(picture))).save(buffer, "JPEG", **settings)
    return np.asarray(Image.open(buffer))


@contextmanager
def _blaming_the_file(*faults: type[Exception]) -> Iterator[None]:
    """For one call of a library's reader, and none of our own code: these errors then mean a bad file."""
    try:
        yield
    except faults as error:
        raise _BadFile(error) from None


def _wrong_content(values: np.ndarray, expected: str) -> _BadFile:
    return _BadFile(f"it holds {values.dtype} values of shape {values.shape}, not {expected}")


def _mapped_array(path: Path) -> np.ndarray:
    """Only the header has been read, so the shape can be checked first. Nothing is unpickled."""
    with _blaming_the_file(*_NUMPY_FAULTS):
        return np.lib.format.open_memmap(path, mode="r")


def _pixels(path: Path) -> Loaded:
    """H × W or H × W × 3 or 4 numbers, with the file's own channels and bit depth."""
    if path.suffix.lower() == ".npy":
        return Loaded(_array_pixels(path))
    with _blaming_the_file(OSError):
        file = path.open("rb")
    with file:
        return _image_pixels(file)


def _array_pixels(path: Path) -> np.ndarray:
    mapped = _mapped_array(path)
    is_grid = mapped.ndim >= 2 and mapped.shape[2:] in ((), (1,), (3,), (4,))
    if not is_grid or not mapped.size or mapped.dtype.kind not in "iuf":
        raise _wrong_content(mapped, "1, 3 or 4 numbers per pixel")
    require_size(mapped.shape[1], mapped.shape[0])
    return np.array(mapped[..., 0] if mapped.shape[2:] == (1,) else mapped)


def _image_header(file: BinaryIO) -> Image.Image:
    """`Image.open` would warn of a large picture, or refuse it, before our own limit could name its size."""
    for reader in (PngImagePlugin.PngImageFile, JpegImagePlugin.JpegImageFile, TiffImagePlugin.TiffImageFile):
        file.seek(0)
        with _blaming_the_file(*_PILLOW_FAULTS), suppress(SyntaxError):  # Pillow's word for another format
            return reader(file)
    raise _BadFile("it is no PNG, JPEG or TIFF, or its header is damaged")


def _image_pixels(file: BinaryIO) -> Loaded:
    image = _image_header(file)
    require_size(*image.size)
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # a tile is decoded whole, even one larger than its picture
        tile = [image.tag_v2.get(tag) for tag in (TiffImagePlugin.TILEWIDTH, TiffImagePlugin.TILELENGTH)]
        if isinstance(tile[0], int) and isinstance(tile[1], int):
            require_size(tile[0], tile[1])
    with _blaming_the_file(*_PILLOW_FAULTS):
        image.load()
    holds_integers = image.mode.startswith("I")
    if image.format == "PNG" and not holds_integers:
        file.seek(_PNG_BIT_DEPTH_OFFSET)
        if file.read(1) == bytes([16]):
            return Loaded(_sixteen_bit_colour(file))
    jpeg = None
    if isinstance(image, JpegImagePlugin.JpegImageFile) and np.mean(image.quantization.get(0, 255)) <= _COARSEST_STEP:
        jpeg = {"qtables": image.quantization, "subsampling": JpegImagePlugin.get_sampling(image)}
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if not holds_integers and image.mode not in (mode, "L", "F"):
        with _blaming_the_file(ValueError):
            image = image.convert(mode)
    return Loaded(np.asarray(image), jpeg=jpeg)


def _sixteen_bit_colour(file: BinaryIO) -> np.ndarray:
    """Pillow would keep only 8 bits of such a PNG."""
    file.seek(0)
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise _BadFile("it is a damaged PNG")
    return cv2.cvtColor(values, cv2.COLOR_BGRA2RGBA if values.shape[2] == 4 else cv2.COLOR_BGR2RGB)


def _colour(path: Path) -> Loaded:
    loaded = _pixels(path)
    values = loaded.values
    if values.dtype.kind not in "iu":
        raise _wrong_content(values, "an 8-bit or 16-bit picture")
    if values.dtype != np.uint8:
        values = values.clip(0, 65535).astype(np.uint16)
    if values.ndim == 2:
        values = cv2.cvtColor(values, cv2.COLOR_GRAY2RGB)
    return Loaded(values, jpeg=loaded.jpeg)


def _depth(path: Path) -> Loaded:
    values = _pixels(path).values
    if values.ndim != 2 or values.dtype == np.uint8:
        raise _wrong_content(values, "a distance per pixel")
    if path.stem.isdigit():  # KittiWriter's encoding
        values = np.where(values > 0, values / np.float32(256), np.inf)
    elif path.suffix.lower() == ".png":  # MobilityGen's encoding
        with np.errstate(divide="ignore"):
            values = 65535 / values.astype(np.float32) - 1
    return Loaded(values.astype(np.float32, copy=False))


def _segmentation(path: Path, kind: str) -> Loaded:
    values = _pixels(path).values
    if values.ndim == 2 and values.dtype.kind in "iu":
        return Loaded(values.astype(np.uint32), _class_names(path, kind), channels=1)
    if values.dtype != np.uint8:
        raise _wrong_content(values, "an id or a colour per pixel")
    channels = values.shape[2]
    rgba = cv2.cvtColor(values, cv2.COLOR_RGB2RGBA) if channels == 3 else np.ascontiguousarray(values)
    return Loaded(rgba.view("<u4")[..., 0], _class_names(path, kind), channels)


def _boxes(path: Path, kind: str) -> Loaded:
    mapped = _mapped_array(path)
    if mapped.size and not _is_box(mapped.dtype):
        raise _BadFile("it is not a structured array of boxes")
    if mapped.size > MAX_BOXES:
        raise TooLarge(f"holds {mapped.size:,} boxes, but the limit is {MAX_BOXES:,}")
    boxes = np.array(mapped).reshape(-1)
    if boxes.size and not np.isfinite(boxes["semanticId"]).all():
        raise _BadFile("a box has no class")
    return Loaded(boxes, _class_names(path, kind))


def place_fields(boxes: np.dtype) -> list[str]:
    """The fields that say where a box is, in a fixed order."""
    return sorted(name for name in boxes.names or () if name.endswith(("_min", "_max")) or name == "transform")


def _is_box(row: np.dtype) -> bool:
    return (
        set(row.names or ()) >= _BOX_FIELDS
        and row.itemsize <= _MAX_BOX_BYTES
        and all(row[name].kind in "iuf" for name in _BOX_FIELDS)
        and all(row[name].base.kind in "iuf" for name in place_fields(row))
    )


def _class_names(path: Path, kind: str) -> dict[int, str] | None:
    """None with no label file. Ids and colours are dealt anew for each frame, so only names can be compared."""
    files = [file for file in label_files(path, kind) if file.is_file()]
    if not files:
        return None
    names = {}
    for file in files:
        if pointer := pointer_message(file):
            raise NotComparable(Finding.UNREADABLE, pointer.removesuffix("."))
        with _blaming_the_file(OSError, UnreadableText):
            labels = read_json_object(file)
        for key, label in labels.items():
            names[_class_code(key, file)] = str(label.get("class", label) if isinstance(label, dict) else label)
    return names


def _class_code(key: str, file: Path) -> int:
    """An id, or a colour such as `(200, 0, 0, 255)`, as it stands in `Loaded.values`."""
    numbers = [int(digits) for digits in re.findall(r"\d{1,20}", key)]
    if len(numbers) == 1:
        return numbers[0]
    if len(numbers) not in (3, 4) or max(numbers) > 255:
        raise _BadFile(f"{file.name} has the key {key[:80]!r}, which is no id or colour")
    return int.from_bytes(bytes([*numbers, 255][:4]), "little")

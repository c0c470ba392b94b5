"""Reading one file of a capture, of any kind, as people and simulators save it."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin

from sim_assets.common.textfiles import UnreadableText, read_json_object

RGB = "rgb"
COLOUR, DEPTH, SEGMENTATION, BOXES = "colour", "depth", "segmentation", "boxes"
FAMILY_OF = {
    **dict.fromkeys((RGB, "normals"), COLOUR),
    **dict.fromkeys(("distance_to_image_plane", "distance_to_camera"), DEPTH),
    **dict.fromkeys(("semantic_segmentation", "instance_segmentation", "instance_id_segmentation"), SEGMENTATION),
    **dict.fromkeys(("bounding_box_2d_tight", "bounding_box_2d_loose", "bounding_box_3d"), BOXES),
}
"""The kinds that are checked."""
OPAQUE = 0xFF000000
_MAX_ARRAY_BYTES = 1 << 30
_COARSEST_STEP = 30
"""Of JPEG quality 75. A coarser file is compared as it is."""
_BOX_FIELDS = {"semanticId", "x_min", "y_min", "x_max", "y_max"}
_FAULTS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError, UnreadableText)

cv2.setNumThreads(0)  # frames already fill the cores


class NotComparable(Exception):
    def __init__(self, mark: str, message: str) -> None:
        super().__init__(message)
        self.mark = mark


@dataclass(frozen=True)
class Loaded:
    values: np.ndarray
    """Colour: H × W × 3 or 4, uint8 or uint16. Depth: H × W, float32. Segmentation: H × W, uint32, with a colour
    packed as R G B A from the low byte. Boxes: a structured row each."""
    names: dict[int, str] | None = None
    """The class of each id, if the labels are there."""
    channels: int = 0
    """Of a segmentation's file: 1 for ids."""
    jpeg: dict[str, Any] | None = None
    """How the file was compressed."""


def load(path: Path, kind: str) -> Loaded:
    try:
        return _LOADERS[FAMILY_OF[kind]](path, kind)
    except _FAULTS as error:
        raise NotComparable("unreadable", f"{path} cannot be read as {kind} ({error}); capture it again") from None


def load_picture(path: Path) -> np.ndarray:
    return without_alpha(eight_bit(load(path, RGB).values))


def without_alpha(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_RGBA2RGB) if picture.shape[2] == 4 else picture


def eight_bit(picture: np.ndarray) -> np.ndarray:
    return picture if picture.dtype == np.uint8 else cv2.convertScaleAbs(picture, alpha=1 / 257)


def through_jpeg(picture: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    buffer = io.BytesIO()
    Image.fromarray(without_alpha(eight_bit(picture))).save(buffer, "JPEG", **settings)
    return np.asarray(Image.open(buffer))


def _array(path: Path) -> np.ndarray:
    """Mapped first, so that a header cannot claim more memory than its file holds. Nothing is unpickled."""
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(mapped, np.ndarray) or mapped.nbytes > _MAX_ARRAY_BYTES:
        raise ValueError(f"it is not one array of at most {_MAX_ARRAY_BYTES >> 20} MiB")
    return np.array(mapped)


def _pixels(path: Path) -> Loaded:
    """With the file's own channels and depth."""
    if path.suffix.lower() == ".npy":
        values = _array(path)
        return Loaded(values[..., 0] if values.ndim == 3 and values.shape[2] == 1 else values)
    data = path.read_bytes()
    with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF")) as image:
        if image.format == "PNG" and data[24] == 16 and not image.mode.startswith("I"):  # Pillow would keep 8 bits
            image.load()
            deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            assert deep is not None
            return Loaded(cv2.cvtColor(deep, cv2.COLOR_BGRA2RGBA if deep.shape[2] == 4 else cv2.COLOR_BGR2RGB))
        jpeg = None
        if isinstance(image, JpegImagePlugin.JpegImageFile) and np.mean(image.quantization[0]) <= _COARSEST_STEP:
            jpeg = {"qtables": image.quantization, "subsampling": JpegImagePlugin.get_sampling(image)}
        mode = "RGBA" if image.has_transparency_data else "RGB"
        as_it_is = image.mode in (mode, "L", "F") or image.mode.startswith("I")
        return Loaded(np.asarray(image if as_it_is else image.convert(mode)), jpeg=jpeg)


def _colour(path: Path, kind: str) -> Loaded:
    loaded = _pixels(path)
    values = loaded.values
    if values.dtype.kind not in "iu" or not values.size or values.ndim < 2 or values.shape[2:] not in ((), (3,), (4,)):
        raise ValueError(f"it holds {values.dtype} values of shape {values.shape}, not an 8-bit or 16-bit picture")
    values = values if values.dtype == np.uint8 else values.clip(0, 65535).astype(np.uint16)
    return Loaded(cv2.cvtColor(values, cv2.COLOR_GRAY2RGB) if values.ndim == 2 else values, jpeg=loaded.jpeg)


def _depth(path: Path, kind: str) -> Loaded:
    values = _pixels(path).values
    if values.ndim != 2 or not values.size or values.dtype.kind not in "iuf" or values.dtype == np.uint8:
        raise ValueError(f"it holds {values.dtype} values of shape {values.shape}, not a distance per pixel")
    if path.suffix.lower() == ".png":  # MobilityGen's encoding
        with np.errstate(divide="ignore"):
            values = 65535 / values.astype(np.float32) - 1
    return Loaded(values.astype(np.float32, copy=False))


def _segmentation(path: Path, kind: str) -> Loaded:
    values = _pixels(path).values
    if values.size and values.ndim == 2 and values.dtype.kind in "iu":
        return Loaded(values.astype(np.uint32), _names(path, kind), 1)
    if values.dtype != np.uint8 or not values.size or values.shape[2:] not in ((3,), (4,)):
        raise ValueError(f"it holds {values.dtype} values of shape {values.shape}, not an id or a colour per pixel")
    rgba = cv2.cvtColor(values, cv2.COLOR_RGB2RGBA) if values.shape[2] == 3 else np.ascontiguousarray(values)
    return Loaded(rgba.view("<u4")[..., 0], _names(path, kind), values.shape[2])


def _boxes(path: Path, kind: str) -> Loaded:
    boxes = _array(path).reshape(-1)
    if boxes.size and not set(boxes.dtype.names or ()) >= _BOX_FIELDS:
        raise ValueError("it is not a structured array of boxes")
    return Loaded(boxes, _names(path, kind))


def label_files(path: Path, kind: str) -> list[Path]:
    before, _, after = path.stem.rpartition(kind)
    return [path.with_name(f"{before}{kind}_{word}{after}.json") for word in ("labels", "mapping")]


def _names(path: Path, kind: str) -> dict[int, str] | None:
    """Ids and colours are dealt anew for each frame, so only their names can be compared."""
    names, files = {}, list(filter(Path.is_file, label_files(path, kind)))
    for file in files:
        for key, label in read_json_object(file).items():
            numbers = [int(each) for each in re.findall(r"\d+", key)]
            if len(numbers) not in (1, 3, 4):
                raise ValueError(f"{file.name} has the key {key!r}, which is no id or colour")
            code = numbers[0] if len(numbers) == 1 else int.from_bytes(bytes([*numbers, 255][:4]), "little")
            names[code] = str(label.get("class", label) if isinstance(label, dict) else label)
    return names if files else None


_LOADERS = {COLOUR: _colour, DEPTH: _depth, SEGMENTATION: _segmentation, BOXES: _boxes}

"""Further features as Parquet columns, in the types that LeRobot reads."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image

from sim_assets.exports.extras import Levels
from sim_assets.media.pictures import png_bytes
from sim_assets.recipes.shape import DoesNotFit

MAX_ID = 2**24 - 1
_LANGUAGE_ROW = pa.struct(
    [
        pa.field("role", pa.string(), nullable=False),
        ("content", pa.string()),
        ("style", pa.string()),
        pa.field("timestamp", pa.float32(), nullable=False),
        ("camera", pa.string()),
        ("tool_calls", pa.list_(pa.json_())),
    ]
)


class Column(NamedTuple):
    values: pa.Array
    declaration: dict[str, Any]
    levels: Levels | None = None


def number_column(values: np.ndarray, names: Sequence[str] | None) -> Column:
    shape = list(values.shape[1:]) or [1]
    array = pa.array(values.ravel())
    if len(shape) == 1 and shape != [1]:
        array = pa.FixedSizeListArray.from_arrays(array, shape[0])
    elif len(shape) > 1:
        for size in reversed(shape):
            array = pa.ListArray.from_arrays(pa.array(range(0, len(array) + 1, size), pa.int32()), array)
    return Column(array, {"dtype": values.dtype.name, "shape": shape, "names": list(names) if names else None})


def text_column(texts: Sequence[str]) -> Column:
    return Column(pa.array(texts, pa.string()), {"dtype": "string", "shape": [1], "names": None})


def subtask_column(subtasks: Sequence[str], fps: int) -> Column:
    """Every row has the episode's whole list. The last entry that is not after the row's time is in force."""
    entries = [
        {"role": "assistant", "content": text, "style": "subtask", "timestamp": row / fps}
        for row, text in enumerate(subtasks)
        if text != (subtasks[row - 1] if row else "")
    ]
    without_json = pa.struct([*list(_LANGUAGE_ROW)[:-1], ("tool_calls", pa.list_(pa.string()))])
    once = pa.array([entries], pa.list_(without_json)).cast(pa.list_(_LANGUAGE_ROW))
    values = once.take(np.zeros(len(subtasks), int))
    return Column(values, {"dtype": "language", "shape": [1], "names": None})


def mask_column(masks: Iterable[np.ndarray], size: tuple[int, int], source: str) -> Column:
    """A PNG per row, with each id's low byte in red, the next in green, and the third in blue."""
    pictures = []
    counts = np.zeros((3, 256), np.int64)
    for ids in masks:
        if ids.min() < 0 or ids.max() > MAX_ID:
            raise DoesNotFit(
                f"`{source}` has ids from {ids.min():,} to {ids.max():,}, and a picture holds 0 to {MAX_ID:,}. "
                "Record smaller ids, or leave `segmentation` out."
            )
        channels = np.ascontiguousarray(ids, "<u4").view(np.uint8).reshape(*size, 4)[..., :3]
        counts += [np.bincount(channels[..., channel].ravel(), minlength=256) for channel in range(3)]
        pictures.append({"bytes": png_bytes(Image.fromarray(channels)), "path": None})
    values = pa.array(pictures, pa.struct([("bytes", pa.binary()), ("path", pa.string())]))
    declaration = {"dtype": "image", "shape": [*size, 3], "names": ["height", "width", "channels"]}
    return Column(values, declaration, Levels(np.arange(256) / 255, counts))

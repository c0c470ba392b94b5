"""Writing an episode's further features into its shaped export."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import changed_file
from sim_assets.common.parallel import heavy_map
from sim_assets.common.publish import link_or_copy
from sim_assets.episodes.hdf5 import RESTORE
from sim_assets.episodes.model import Episode
from sim_assets.exports import layout
from sim_assets.exports.extras import Levels, read_levels, write_levels
from sim_assets.exports.layout import ExportRecord
from sim_assets.exports.videos import Stock, link_intact
from sim_assets.recipes import columns, rate
from sim_assets.recipes.depth import DepthScale, encode_depth
from sim_assets.recipes.features import Extra, Kind
from sim_assets.recipes.signals import dimension_names, require_finite

_STORED_AS = {"b": "bool", "i": "int64", "u": "int64", "f": "float32"}
_NUMBER_TYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")


@dataclass(frozen=True)
class Extras:
    episode: Episode
    """As the dataset has it."""
    features: Mapping[str, Extra]
    rows: range
    """Those of the features' series that the episode has, with the factor by which its rate is lowered as the step."""
    stock: Stock
    digests: Mapping[str, str]
    """As `digests_of` gives them."""

    def keys(self) -> dict[str, str]:
        """For each depth video, what `VideoRecord.key` is for a camera's."""
        return {
            name: self.stock.key(
                self.episode, extra.source, extra.size, vars(depth_scale(extra)), self.digests.get(name)
            )
            for name, extra in self.features.items()
            if extra.kind == Kind.DEPTH
        }

    def write(self, folder: Path) -> dict[str, dict[str, Any]]:
        """Returns their declarations."""
        keys = self.keys()
        depths = heavy_map(lambda name: self._write_depth(name, keys[name], folder), keys)
        levels = dict(zip(keys, depths, strict=True))
        declarations = {}
        table = {}
        for name, extra in self.features.items():
            if extra.kind == Kind.DEPTH:
                declarations[name] = depth_scale(extra).declaration(extra.size, self.episode.fps)
                continue
            column = self._column(extra)
            table[name] = column.values
            declarations[name] = column.declaration
            if column.levels is not None:
                levels[name] = column.levels
        if table:
            pq.write_table(pa.table(table), folder / layout.EXTRA_TABLE)
        if levels:
            write_levels(folder, levels)
        return declarations

    def _write_depth(self, name: str, key: str, folder: Path) -> Levels:
        path = folder / layout.video_name(name)
        extra = self.features[name]
        if extra.made_video:
            link_or_copy(extra.made_video[0], path)
            return extra.made_video[1]
        for other, record in self.stock.records():
            if levels := _link_depth(other, record, key, path):
                return levels
        return encode_depth(self._pictures(extra), depth_scale(extra), extra.size, self.episode.fps, path)

    def _column(self, extra: Extra) -> columns.Column:
        if extra.kind == Kind.MASK:
            return extra.made_column or columns.mask_column(self._pictures(extra), extra.size, extra.source)
        rows = range(self.episode.length) if extra.has_final_rows else self.rows
        factor = rows.step
        every_row = range(rows.start, rows.stop)
        values = extra.series.at(every_row).read()
        self._require_rows(extra, len(values), len(every_row))
        if extra.kind == Kind.TEXT:
            return columns.text_column(values[::factor].tolist())
        if extra.kind == Kind.SUBTASKS:
            return columns.subtask_column(values[::factor].tolist(), self.episode.fps)
        if extra.kind == Kind.SUMMED:
            values = rate.sum_of_each(values.astype(np.float64), factor)
        else:
            values = rate.last_of_each(values, factor) if extra.kind == Kind.COMMANDED else values[::factor]
        is_modelled = extra.model is not None and extra.model.dtype in _NUMBER_TYPES
        require_finite(values, extra.source)
        values = values.astype(extra.model.dtype if extra.model and is_modelled else _STORED_AS[values.dtype.kind])
        names = dimension_names(extra.series, extra.source) if len(extra.series.shape) == 1 else None
        return columns.number_column(values, names)

    def _pictures(self, extra: Extra) -> Iterator[np.ndarray]:
        count = 0
        for picture in extra.series.at(self.rows).rows():
            count += 1
            yield at_size(picture, extra.size)
        self._require_rows(extra, count, len(self.rows))

    def _require_rows(self, extra: Extra, count: int, wanted: int) -> None:
        if count != wanted:
            raise InvalidEpisode(
                f"{self.episode.location}: `{extra.source}` ends {wanted - count} rows early. {RESTORE}"
            )


def digests_of(features: Mapping[str, Extra], rows: range) -> dict[str, str]:
    """Of the values in those rows, for each feature that comes from the recording and not from a render."""
    digests = {}
    for name, extra in features.items():
        if extra.has_final_rows or extra.made_column or extra.made_video:
            continue
        taken = rows if extra.kind in (Kind.DEPTH, Kind.MASK) else range(rows.start, rows.stop)
        content = hashlib.sha256(repr((extra.series.shape, extra.series.names)).encode())
        for block in extra.series.at(taken).blocks():
            content.update("".join(map(ascii, block.flat)).encode() if block.dtype == object else block.tobytes())
        digests[name] = content.hexdigest()
    return digests


def at_size(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Each pixel is the nearest recorded one, since a mean of two ids or of two surfaces' depths is neither."""
    if picture.shape == size:
        return picture
    nearest = [
        ((np.arange(wanted) + 0.5) * recorded / wanted).astype(int)
        for wanted, recorded in zip(size, picture.shape, strict=True)
    ]
    return picture[np.ix_(*nearest)]


def depth_scale(extra: Extra) -> DepthScale:
    return DepthScale.of(extra.model.facts) if extra.model else DepthScale()


def _link_depth(folder: Path, record: ExportRecord, key: str, path: Path) -> Levels | None:
    """Puts that export's depth video with `key` at `path`, if it has an intact one."""
    name = next((name for name, its_key in record.extra_keys.items() if its_key == key), None)
    if name is None or changed_file(folder, {layout.EXTRA_LEVELS: record.files[layout.EXTRA_LEVELS]}):
        return None
    return read_levels(folder)[name] if link_intact(folder, record, name, path) else None

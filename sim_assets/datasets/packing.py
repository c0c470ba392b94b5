"""The packed layout: many episodes to each file. A file whose contents are as before is linked, not written."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.common.textfiles import json_bytes, read_json_object, validate
from sim_assets.datasets import episodes_table, lineage
from sim_assets.datasets.cache import cache_key
from sim_assets.datasets.candidates import Places, Published
from sim_assets.datasets.episodes_table import Placement, Placements
from sim_assets.datasets.grouping import Room, regroup
from sim_assets.datasets.lerobot import DATA_FILE_MB, V30, VIDEO_FILE_MB, numbered_path, write_tables
from sim_assets.datasets.output import Output
from sim_assets.datasets.rows import Rows
from sim_assets.exports.layout import video_name
from sim_assets.media import joining

PACKS = "meta/sim_assets/packs.json"
MAX_ROWS = 50_000
"""Of a data file or a video. LeRobot's PyAV back end reads a video's whole index for every sample."""
_MAX_LISTED = 25_000
"""Episodes in one file of the episodes table, which then has about `DATA_FILE_MB`."""
_DATA = "data"
_EPISODES = "meta/episodes"


class _Pack(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    episodes: PositiveInt
    contents: str
    """Two files with the same digest here can stand in for each other."""


class _Packs(BaseModel):
    """`packs.json`: the files of each series, in order."""

    model_config = ConfigDict(defer_build=True)

    format_version: Literal[1] = 1
    series: dict[str, list[_Pack]] = {}


@dataclass(frozen=True)
class _Series:
    """The data files, the files of the episodes table, or one feature's videos."""

    name: str
    path_of: Callable[[int], str]
    room: Room
    contents_of: Callable[[int, range], Any]
    """All that the file with this number and these episodes depends on."""
    write: Callable[[Path, int, range], None]
    kind_of: Callable[[int], Hashable] = lambda episode: None
    """Only episodes of one kind can share a file."""


def data_file_starts(root: Path) -> list[int]:
    """The first episode of each data file. Empty unless the dataset is packed."""
    counts = [pack.episodes for pack in _read_packs(root).series.get(_DATA, ())]
    return (np.cumsum(counts) - counts).tolist()


def _read_packs(root: Path) -> _Packs:
    """Empty if the file is missing or damaged, which only costs the sharing."""
    try:
        return validate(_Packs, read_json_object(root / PACKS), root / PACKS)
    except (FileNotFoundError, SimAssetsError):
        return _Packs()


def write_packed(output: Output, rows: Rows, layout: str, previous: Published | None, *, share: bool) -> int:
    """Writes the data, the videos and the episodes table. Returns how many first episodes have only linked files.

    Without `share`, the files still get the episodes that they had. They then come out with the same bytes, and can
    mend the older versions.
    """
    packer = _Packer(output, rows, previous, share)
    data = packer.place(_data_series(rows, layout))
    videos = {key: packer.place(_video_series(rows, key, name)) for key, name in rows.features.all_videos.items()}
    packer.place(_episodes_series(rows, layout, Placements(data, videos)))
    output.path(PACKS).write_bytes(json_bytes(packer.packs.model_dump()))
    output.note(PACKS)
    return packer.untouched


class _Packer:
    def __init__(self, output: Output, rows: Rows, previous: Published | None, share: bool) -> None:
        self._output = output
        self._rows = rows
        self._previous = previous
        self._earlier = _read_packs(previous.path) if previous else _Packs()
        places = Places(previous.entries if previous else [], [chosen.candidate for chosen in rows.chosen])
        self._positions = [places.of(chosen.candidate) for chosen in rows.chosen]
        try:
            self._recorded = lineage.read_files(previous.path) if previous and share else {}
        except lineage.NoLineage:
            self._recorded = {}
        self._spares = {}
        if self._intact(PACKS):
            self._spares = {pack.contents: pack.name for packs in self._earlier.series.values() for pack in packs}
        self.packs = _Packs()
        self.untouched = len(rows.episodes)

    def place(self, series: _Series) -> Placement:
        rows = self._rows
        packs = self.packs.series[series.name] = []
        counts = [pack.episodes for pack in self._earlier.series.get(series.name, ())]
        for group in regroup(counts, self._positions, series.room):
            is_as_before = digest(series.contents_of(len(packs), group)) in self._spares
            for episodes in [group] if is_as_before else series.room.split(group, series.kind_of):
                packs.append(self._make(series, len(packs), episodes))
        counts = [pack.episodes for pack in packs]
        first_episodes = np.cumsum(counts) - counts
        first_frames = rows.first_rows - np.repeat(rows.first_rows[first_episodes], counts)
        return Placement(np.repeat(np.arange(len(packs), dtype=np.int64), counts), first_frames)

    def _make(self, series: _Series, number: int, episodes: range) -> _Pack:
        name = series.path_of(number)
        contents = digest(series.contents_of(number, episodes))
        spare = self._spares.get(contents, "")
        if source := self._intact(spare):
            self._output.link(str(source), name, self._recorded[spare])
        else:
            series.write(self._output.path(name), number, episodes)
            self._output.note(name)
            self.untouched = min(self.untouched, episodes.start)
        return _Pack(name=name, episodes=len(episodes), contents=contents)

    def _intact(self, name: str) -> Path | None:
        """That file of the version before, if it may be shared and still has its hash."""
        if self._previous is None or name not in self._recorded:
            return None
        changed = self._output.sound.changed_file(self._previous.path, {name: self._recorded[name]})
        return None if changed else self._previous.path / name


def _room(rows: Rows, sizes: Iterable[int], file_mb: int) -> Room:
    return Room(np.maximum(rows.lengths / MAX_ROWS, np.fromiter(sizes, np.float64) / (file_mb * 2**20)))


def _rows_contents(rows: Rows, layout: str, episodes: range) -> Sequence[Any]:
    """A row holds its own position and its task's, so those count too."""
    members = [
        digest(
            cache_key(rows.chosen[index].candidate.trajectory), [rows.task_index[task] for task in rows.tasks_of(index)]
        )
        for index in episodes
    ]
    return layout, episodes.start, int(rows.first_rows[episodes.start]), members


def _data_series(rows: Rows, layout: str) -> _Series:
    row_bytes = sum(np.dtype(column.dtype).itemsize * len(column.names or [""]) for column in rows.features.columns)
    sizes = (rows.lengths[index] * row_bytes + rows.extra_bytes(index) for index in rows.episodes)
    return _Series(
        name=_DATA,
        path_of=partial(numbered_path, V30.data_path),
        room=_room(rows, sizes, DATA_FILE_MB),
        contents_of=lambda number, episodes: (_DATA, _rows_contents(rows, layout, episodes)),
        # A row group for each episode, as LeRobot writes them, makes its first open many times slower.
        write=lambda path, number, episodes: write_tables(
            path, (rows.table(batch).combine_chunks() for batch in rows.batches(episodes))
        ),
    )


def _video_series(rows: Rows, key: str, name: str) -> _Series:
    """`name` is what the exports call the video."""
    fps = rows.features.contract.fps
    delays = np.full(len(rows.episodes), -1)

    def video(episode: int) -> Path:
        return rows.chosen[episode].candidate.trajectory.folder / video_name(name)

    def coding(episode: int) -> joining.Coding:
        header = joining.read_header(video(episode), fps)
        delays[episode] = header.delay
        return header.coding

    def write(path: Path, number: int, episodes: range) -> None:
        for episode in episodes:
            if delays[episode] < 0:
                coding(episode)
        videos = ((video(episode), int(rows.lengths[episode])) for episode in episodes)
        joining.join(videos, fps, int(delays[episodes].max()), path)
        for episode in episodes:
            rows.require_unchanged(episode, video_name(name), rows.chosen[episode].videos[name])

    return _Series(
        name=f"videos/{key}",
        path_of=lambda number: numbered_path(V30.video_path, number, key),
        room=_room(rows, (chosen.videos[name].size for chosen in rows.chosen), VIDEO_FILE_MB),
        contents_of=lambda number, episodes: (fps, [rows.chosen[index].videos[name].sha256 for index in episodes]),
        write=write,
        kind_of=coding,
    )


def _episodes_series(rows: Rows, layout: str, placements: Placements) -> _Series:
    def contents_of(number: int, episodes: range) -> Any:
        places = {
            key: digest(placement.files[episodes].tolist(), placement.first_frames[episodes].tolist())
            for key, placement in {_DATA: placements.data, **placements.videos}.items()
        }
        return _EPISODES, number, _rows_contents(rows, layout, episodes), places

    return _Series(
        name=_EPISODES,
        path_of=partial(numbered_path, episodes_table.PATH),
        room=Room(np.full(len(rows.episodes), 1 / _MAX_LISTED)),
        contents_of=contents_of,
        write=lambda path, number, episodes: episodes_table.write_episodes(path, number, rows, episodes, placements),
    )

"""The kinds of file in a packed dataset: how much each holds, what it depends on, and how it is written."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np

from sim_assets.common.fingerprint import digest
from sim_assets.datasets import episodes_table, lineage
from sim_assets.datasets.cache import cache_key
from sim_assets.datasets.episodes_table import Placements
from sim_assets.datasets.grouping import Room
from sim_assets.datasets.lerobot import DATA_FILE_MB, V30, VIDEO_FILE_MB, numbered_path, write_tables
from sim_assets.datasets.rows import Rows
from sim_assets.exports.layout import video_name
from sim_assets.media import joining

MAX_ROWS = 50_000
"""Of a data file or a video. LeRobot's PyAV back end reads a video's whole index for every sample."""
_MAX_LISTED = 25_000
"""Episodes in one file of the episodes table, which then has less than `DATA_FILE_MB`."""


class Packs(ABC):
    """A numbered series of files, each of which holds episodes that follow each other."""

    name: str
    room: Room

    @abstractmethod
    def path_of(self, number: int) -> str: ...

    @abstractmethod
    def contents_of(self, number: int, episodes: range) -> str:
        """A digest of all that the file depends on. Two files with the same one can stand in for each other."""

    @abstractmethod
    def write(self, path: Path, number: int, episodes: range) -> None: ...

    def kind_of(self, episode: int) -> Hashable:
        """Only episodes of one kind can share a file."""
        return None


class DataPacks(Packs):
    name = "data"

    def __init__(self, rows: Rows, layout: str) -> None:
        self._rows = rows
        self._layout = layout
        row_bytes = sum(np.dtype(column.dtype).itemsize * len(column.names or [""]) for column in rows.features.columns)
        sizes = (rows.lengths[index] * row_bytes + rows.extra_bytes(index) for index in rows.episodes)
        self.room = _room(rows, sizes, DATA_FILE_MB)

    def path_of(self, number: int) -> str:
        return numbered_path(V30.data_path, number)

    def contents_of(self, number: int, episodes: range) -> str:
        return digest(self.name, self._layout, _digest_of_rows(self._rows, episodes))

    def write(self, path: Path, number: int, episodes: range) -> None:
        # A row group for each episode, as LeRobot writes them, would make its first open many times slower.
        write_tables(path, (self._rows.table(batch).combine_chunks() for batch in self._rows.batches(episodes)))


class VideoPacks(Packs):
    def __init__(self, rows: Rows, key: str, delay: int) -> None:
        self.name = f"videos/{key}"
        self.delay = delay
        """The largest of the videos seen so far. All files get it: LeRobot's merge fails where it rises."""
        self._rows = rows
        self._key = key
        self._in_export = rows.features.all_videos[key]
        self._fps = rows.features.contract.fps
        self._codings: dict[joining.Coding, int] = {}
        self._kinds: list[int | None] = [None] * len(rows.episodes)
        self.room = _room(rows, (chosen.videos[self._in_export].size for chosen in rows.chosen), VIDEO_FILE_MB)

    def path_of(self, number: int) -> str:
        return numbered_path(V30.video_path, number, self._key)

    def contents_of(self, number: int, episodes: range) -> str:
        hashes = [self._rows.chosen[index].videos[self._in_export].sha256 for index in episodes]
        return digest(self._fps, self.delay, hashes)

    def kind_of(self, episode: int) -> Hashable:
        if self._kinds[episode] is None:
            header = joining.read_header(self._video(episode), self._fps)
            self._kinds[episode] = self._codings.setdefault(header.coding, len(self._codings))
            self.delay = max(self.delay, header.delay)
        return self._kinds[episode]

    def write(self, path: Path, number: int, episodes: range) -> None:
        rows = self._rows
        videos = ((self._video(index), int(rows.lengths[index])) for index in episodes)
        joining.join(videos, self._fps, self.delay, path)
        for index in episodes:
            rows.require_unchanged(index, video_name(self._in_export), rows.chosen[index].videos[self._in_export])

    def _video(self, episode: int) -> Path:
        return self._rows.chosen[episode].candidate.trajectory.folder / video_name(self._in_export)


class EpisodePacks(Packs):
    name = "meta/episodes"

    def __init__(self, rows: Rows, layout: str, placements: Placements) -> None:
        self._rows = rows
        self._layout = layout
        self._placements = placements
        self.room = Room(np.full(len(rows.episodes), 1 / _MAX_LISTED))

    def path_of(self, number: int) -> str:
        return numbered_path(episodes_table.PATH, number)

    def contents_of(self, number: int, episodes: range) -> str:
        places = [
            digest(placement.files[episodes].tolist(), placement.first_frames[episodes].tolist())
            for placement in (self._placements.data, *self._placements.videos.values())
        ]
        return digest(self.name, self._layout, number, _digest_of_rows(self._rows, episodes), places)

    def write(self, path: Path, number: int, episodes: range) -> None:
        episodes_table.write_episodes(path, number, self._rows, episodes, self._placements)


class LineagePacks(Packs):
    name = "lineage"

    def __init__(self, entries: Sequence[lineage.Entry]) -> None:
        self._entries = entries
        self.room = Room(np.full(len(entries), 1 / _MAX_LISTED))

    def path_of(self, number: int) -> str:
        return lineage.part_name(number)

    def contents_of(self, number: int, episodes: range) -> str:
        so_far = digest(self.name)
        for index in episodes:
            so_far = digest(so_far, repr(self._entries[index]))
        return so_far

    def write(self, path: Path, number: int, episodes: range) -> None:
        lineage.write_entries(path, self._entries[episodes.start : episodes.stop])


def _room(rows: Rows, sizes: Iterable[int], file_mb: int) -> Room:
    return Room(np.maximum(rows.lengths / MAX_ROWS, np.fromiter(sizes, np.float64) / (file_mb * 2**20)))


def _digest_of_rows(rows: Rows, episodes: range) -> str:
    """A row holds its own position and its task's, so those count too."""
    so_far = digest(episodes.start, int(rows.first_rows[episodes.start]))
    for index in episodes:
        tasks = [rows.task_index[task] for task in rows.tasks_of(index)]
        so_far = digest(so_far, cache_key(rows.chosen[index].candidate.trajectory), tasks)
    return so_far

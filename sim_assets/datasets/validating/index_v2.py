"""The index of a v2.0 or v2.1 dataset, as LeRobot 0.3.3 reads it: JSON Lines in any order, and files per episode."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sim_assets.datasets.statistics import MOMENTS
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import DataFile, DatasetIndex, Length, filled
from sim_assets.datasets.validating.info import Info
from sim_assets.datasets.validating.meta_files import BrokenIndex, conforming, json_line, lines, reading, stated_arrays

_EPISODES = "episodes.jsonl"
_STATISTICS = "episodes_stats.jsonl"
_ABSENT = -1

_Shapes = dict[str, dict[str, tuple[int, ...]]]


class IndexV2(DatasetIndex):
    def __init__(self, root: Path, info: Info) -> None:
        self._offsets, lengths = _read_episodes(root / "meta" / _EPISODES)
        super().__init__(root, info, _read_tasks(root / "meta/tasks.jsonl"), lengths)
        self._statistics_offsets = np.full(len(lengths), _ABSENT)

    def faults(self, chosen: range) -> Iterator[Fault]:
        """Also notes where each episode's statistics are. Of a part of the dataset, only its own lines are parsed."""
        if self.info.codebase_version == "v2.0":
            return
        is_whole = len(chosen) == len(self.lengths)
        first: _Shapes | None = None
        for number, (offset, line) in enumerate(lines(self.root / "meta" / _STATISTICS)):
            if not (is_whole or number == 0 or number in chosen):
                continue
            document = json_line(line, _STATISTICS)
            episode = conforming(int, document.get("episode_index"), f"`episode_index` in {_STATISTICS}")
            if not 0 <= episode < len(self.lengths):
                yield self._error(f"{_STATISTICS} counts in episode {episode}, which the dataset does not have")
                continue
            self._statistics_offsets[episode] = offset
            shapes = _shapes(conforming(dict[str, dict[str, Any]], document.get("stats"), _STATISTICS))
            if first is None:
                first = shapes
                for text in self._unpoolable(shapes):
                    yield self._error(f"in {_STATISTICS} {text}")
            elif shapes != first:
                odd = min(name for name in shapes.keys() | first.keys() if shapes.get(name) != first.get(name))
                text = f"in {_STATISTICS} episode {episode} does not describe `{odd}` as the first does"
                yield self._error(f"{text}, so LeRobot cannot pool them", episode)
        for episode in chosen:
            if self._statistics_offsets[episode] == _ABSENT:
                yield self._error(f"{_STATISTICS} has no statistics for episode {episode}", episode)

    def _unpoolable(self, shapes: _Shapes) -> Iterator[str]:
        """What `aggregate_stats` raises on, each time that the dataset is opened."""
        for feature, own in shapes.items():
            if lacking := [name for name in (*MOMENTS, "count") if name not in own]:
                yield f"`{feature}` has no `{lacking[0]}`"
            elif own["count"] != (1,) or () in own.values():
                yield f"the statistics of `{feature}` must be lists, and its `count` a list of one"
            elif "image" in feature and any(shape != (3, 1, 1) for name, shape in own.items() if name != "count"):
                yield f"the statistics of `{feature}` must have the shape [3, 1, 1], since its name has `image` in it"

    def data_file(self, episode: int) -> DataFile:
        name = self._name(self.info.data_path, episode)
        return DataFile(name, int(self.first_rows[episode]), int(self.lengths[episode]))

    def data_names(self) -> Iterator[str]:
        return (self._name(self.info.data_path, episode) for episode in range(len(self.lengths)))

    def video_name(self, key: str, episode: int) -> str:
        return self._name(self.info.video_path, episode, video_key=key)

    def video_start_s(self, key: str, episode: int) -> float:
        return 0.0

    def _entries(
        self, chosen: range, features: Sequence[str], names: Sequence[str]
    ) -> Iterator[tuple[Any, dict[str, dict[str, Any]]]]:
        entries = self._lines_at(_EPISODES, self._offsets[chosen.start : chosen.stop])
        statistics = self._lines_at(_STATISTICS, self._statistics_offsets[chosen.start : chosen.stop])
        for entry, stored in zip(entries, statistics, strict=True):
            yield entry.get("tasks"), stored.get("stats", {})

    def _lines_at(self, name: str, offsets: np.ndarray) -> Iterator[dict[str, Any]]:
        if (offsets == _ABSENT).all():
            yield from ({} for _ in offsets)
            return
        path = self.root / "meta" / name
        with reading(path), path.open("rb") as file:
            for offset in offsets:
                if offset == _ABSENT:
                    yield {}
                else:
                    file.seek(offset)
                    yield json_line(file.readline(), name)

    def _name(self, template: str | None, episode: int, **more: str) -> str:
        return filled(template, episode_chunk=episode // self.info.chunks_size, episode_index=episode, **more)


def _read_episodes(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Where each episode's line starts, and its length."""
    found = {}
    for offset, line in lines(path):
        entry = json_line(line, _EPISODES)
        episode, length = conforming(
            tuple[int, Length],
            (entry.get("episode_index"), entry.get("length")),
            f"`episode_index` or `length` in {_EPISODES}",
        )
        found[episode] = offset, length
    if not all(episode in found for episode in range(len(found))):
        raise BrokenIndex("the episodes are not numbered 0, 1, 2 and so on")
    table = np.array([found[episode] for episode in range(len(found))], np.int64).reshape(-1, 2)
    return table[:, 0], table[:, 1]


def _read_tasks(path: Path) -> dict[int, str]:
    rows = (json_line(line, path.name) for _, line in lines(path))
    pairs = [(row.get("task_index"), row.get("task")) for row in rows]
    return dict(conforming(list[tuple[int, str]], pairs, path.name))


def _shapes(statistics: dict[str, dict[str, Any]]) -> _Shapes:
    return {
        feature: {name: values.shape for name, values in stated_arrays(stored, feature).items()}
        for feature, stored in statistics.items()
    }

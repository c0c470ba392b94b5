"""The `meta/` folder of any LeRobot dataset, v2.1 or v3.0, read into one shape."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.textfiles import parse_json, read_json_object, read_text
from sim_assets.datasets.statistics import MOMENTS


class BrokenIndex(Exception):
    """A fault in `meta/` that leaves nothing else to check."""


@dataclass(frozen=True)
class IndexedEpisode:
    index: int
    length: int
    first_row: int
    """Where its rows start if all earlier lengths are right."""
    tasks: list[str]
    data: Path
    videos: dict[str, tuple[Path, float]]
    """Feature to its file, and the time in that file at which the episode starts."""


class DatasetIndex:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.info = read_json_object(root / "meta/info.json")
        self.version = self.info.get("codebase_version")
        if self.version not in ("v2.1", "v3.0"):
            raise SimAssetsError(f"{root / 'meta/info.json'}: is {self.version}. Only v2.1 and v3.0 can be checked.")
        self.fps: float = self.info["fps"]
        self.features: dict[str, dict[str, Any]] = self.info["features"]
        self.video_keys = [name for name, feature in self.features.items() if feature["dtype"] == "video"]
        self.faults: list[str] = []
        self.tasks = self._tasks_v3() if self.version == "v3.0" else self._tasks_v2()
        self._table = self._episode_table()
        self._columns = dict(zip(self._table.column_names, self._table.columns, strict=True))
        self._stats_v2: dict[int, str] = {}
        self.lengths: list[int] = self._table["length"].to_pylist()
        if self._table["episode_index"].to_pylist() != list(range(len(self.lengths))):
            raise BrokenIndex("the episodes are not numbered 0, 1, 2 and so on, in order")

    def episodes(self, chosen: range) -> list[IndexedEpisode]:
        if self.version == "v2.1":
            self._stats_v2 = {
                row["episode_index"]: json.dumps(row["stats"]) for row in self._lines("episodes_stats", chosen)
            }
        episodes, first_row = [], sum(self.lengths[: chosen.start])
        plain = self._table.select([name for name in self._table.column_names if not name.startswith("stats/")])
        for row in plain.slice(chosen.start, len(chosen)).to_pylist():
            episodes.append((self._episode_v3 if self.version == "v3.0" else self._episode_v2)(row, first_row))
            first_row += row["length"]
        return episodes

    def statistics(self, episode: IndexedEpisode, features: Iterable[str]) -> dict[str, dict[str, Any]]:
        """The stored moments and count of each feature. Unpacked for all episodes, they would fill the memory."""
        if self.version == "v2.1":
            stored = json.loads(self._stats_v2.get(episode.index, "{}"))
            return {feature: stored.get(feature, {}) for feature in features}
        return {
            feature: {
                name: value
                for name in (*MOMENTS, "count")
                if (column := self._columns.get(f"stats/{feature}/{name}")) is not None
                and (value := column[episode.index].as_py()) is not None
            }
            for feature in features
        }

    def data_names(self) -> set[str]:
        """Every Parquet file that an episode refers to, relative to the dataset."""
        if self.version == "v2.1":
            return {self._name_v2("data_path", index) for index in range(len(self.lengths))}
        places = zip(*(self._table[f"data/{part}_index"].to_pylist() for part in ("chunk", "file")), strict=True)
        return {self.info["data_path"].format(chunk_index=chunk, file_index=file) for chunk, file in places}

    def _inside(self, name: str) -> Path:
        if name.startswith("/") or ".." in name.split("/"):
            raise BrokenIndex(f"the path {name} leads outside the dataset")
        return self.root / name

    def _lines(self, name: str, chosen: range | None = None) -> Iterator[dict[str, Any]]:
        path = self.root / f"meta/{name}.jsonl"
        lines = [line for line in read_text(path).split("\n") if line.strip()]
        if chosen is not None and len(chosen) < len(self.lengths):
            lines = lines[chosen.start : chosen.stop]
        return (parse_json(line, path, allow_nan=True) for line in lines)

    def _tasks_v2(self) -> dict[int, str]:
        return {row["task_index"]: row["task"] for row in self._lines("tasks")}

    def _tasks_v3(self) -> dict[int, str]:
        table = pq.ParquetFile(self.root / "meta/tasks.parquet").read()
        text = "task" if "task" in table.column_names else "__index_level_0__"
        if (table.schema.pandas_metadata or {}).get("index_columns") != [text]:
            self.faults.append('tasks.parquet does not have the text as its pandas index, so prompts load as "0", "1"')
        if table["task_index"].to_pylist() != list(range(len(table))):
            self.faults.append("tasks.parquet is not in `task_index` order, so rows get the wrong prompts")
        return dict(enumerate(table[text].to_pylist()))

    def _episode_table(self) -> pa.Table:
        if self.version == "v2.1":
            rows = list(self._lines("episodes"))
            return pa.table({key: [row[key] for row in rows] for key in ("episode_index", "tasks", "length")})
        files = sorted(self.root.glob("meta/episodes/*/*.parquet"))
        if not files:
            raise BrokenIndex("there is no episodes table under meta/episodes")
        return pa.concat_tables([pq.ParquetFile(path).read() for path in files], promote_options="permissive")

    def _name_v2(self, template: str, index: int, key: str = "") -> str:
        chunk = index // self.info["chunks_size"]
        return str(self.info[template]).format(episode_chunk=chunk, episode_index=index, video_key=key)

    def _episode_v2(self, row: dict[str, Any], first_row: int) -> IndexedEpisode:
        index = row["episode_index"]
        videos = {key: (self._inside(self._name_v2("video_path", index, key)), 0.0) for key in self.video_keys}
        if index not in self._stats_v2:
            self.faults.append(f"episodes_stats.jsonl has no statistics for episode {index}")
        data = self._inside(self._name_v2("data_path", index))
        return IndexedEpisode(index, row["length"], first_row, row["tasks"], data, videos)

    def _episode_v3(self, row: dict[str, Any], first_row: int) -> IndexedEpisode:
        def file(template: str, prefix: str, key: str = "") -> Path:
            place = {"chunk_index": row[f"{prefix}/chunk_index"], "file_index": row[f"{prefix}/file_index"]}
            return self._inside(self.info[template].format(**place, video_key=key))

        index, length = row["episode_index"], row["length"]
        if (stated := (row["dataset_from_index"], row["dataset_to_index"])) != (first_row, first_row + length):
            self.faults.append(f"episode {index} has the `index` range {stated}, not {(first_row, first_row + length)}")
        videos = {
            key: (file("video_path", f"videos/{key}", key), row[f"videos/{key}/from_timestamp"])
            for key in self.video_keys
        }
        return IndexedEpisode(index, length, first_row, row["tasks"], file("data_path", "data"), videos)

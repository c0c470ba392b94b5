"""LeRobot's two formats on disk: the names of their files, and what `meta/` says."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.textfiles import json_bytes
from sim_assets.datasets import statistics
from sim_assets.datasets.features import Features
from sim_assets.datasets.rows import Rows
from sim_assets.datasets.statistics import MOMENTS, NAMES
from sim_assets.exports.layout import CRF, GOP

CHUNK_SIZE = 1000
DATA_FILE_MB = 100
VIDEO_FILE_MB = 200


class Format(Protocol):
    version: str
    data_path: str
    video_path: str

    def write_meta(self, meta: Path, rows: Rows) -> None:
        """All but the episodes table of v3.0, which depends on the layout."""


def numbered_path(template: str, number: int, video_key: str = "") -> str:
    """`number` counts the files of a series through all chunks. With a file each, it is the episode's index."""
    chunk, file = divmod(number, CHUNK_SIZE)
    return template.format(
        episode_chunk=chunk, episode_index=number, chunk_index=chunk, file_index=file, video_key=video_key
    )


def write_tables(path: Path, tables: Iterable[pa.Table]) -> None:
    """One Parquet file, with a row group for each table."""
    tables = iter(tables)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        writer.write_table(first)
        del first
        for table in tables:
            writer.write_table(table)
            del table  # or two would be in memory while the next is made


def _write_info(meta: Path, rows: Rows, format: Format, video_info: dict[str, Any], **totals: int) -> None:
    features = rows.features
    info = {
        "codebase_version": format.version,
        "robot_type": features.contract.robot,
        "total_episodes": len(rows.episodes),
        "total_frames": int(rows.lengths.sum()),
        "total_tasks": len(rows.task_index),
        **totals,
        "chunks_size": CHUNK_SIZE,
        "fps": features.contract.fps,
        "splits": {"train": f"0:{len(rows.episodes)}"},
        "data_path": format.data_path,
        "video_path": format.video_path if features.all_videos else None,
        "features": features.describe(video_info),
    }
    (meta / "info.json").write_bytes(json_bytes(info, indent=4))


def _write_statistics(meta: Path, rows: Rows, *, by_cell: bool, with_count: bool) -> None:
    count = int(rows.lengths.sum())
    described = statistics.of_dataset(rows.batches(rows.episodes), count, meta, by_cell=by_cell)
    counted = {"count": [count]} if with_count else {}
    document = {
        feature: dict(zip(NAMES, values.tolist(), strict=True)) | counted for feature, values in described.items()
    }
    (meta / "stats.json").write_bytes(json_bytes(document, indent=4))


class V30:
    version = "v3.0"
    data_path = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video_path = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"

    def write_meta(self, meta: Path, rows: Rows) -> None:
        # LeRobot's edit tools re-encode with these; without them they would fall back to CRF 30.
        encoding = {} if rows.features.has_copied_video else {"video.g": GOP, "video.crf": CRF}
        video_info = {"is_depth_map": False, **encoding}
        _write_info(
            meta, rows, self, video_info, data_files_size_in_mb=DATA_FILE_MB, video_files_size_in_mb=VIDEO_FILE_MB
        )
        _write_statistics(meta, rows, by_cell=False, with_count=True)
        self._write_tasks(meta / "tasks.parquet", list(rows.task_index))

    @staticmethod
    def _write_tasks(path: Path, tasks: list[str]) -> None:
        """LeRobot takes the text from the pandas index. Without this metadata, prompts load as "0", "1"."""
        described = [
            {"name": name, "field_name": name, "pandas_type": pandas_type, "numpy_type": numpy_type, "metadata": None}
            for name, pandas_type, numpy_type in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
        ]
        pandas = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": described})
        table = pa.table(
            {"task_index": np.arange(len(tasks), dtype=np.int64), "task": tasks}, metadata={"pandas": pandas}
        )
        pq.write_table(table, path)


class V21:
    version = "v2.1"
    data_path = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video_path = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

    def write_meta(self, meta: Path, rows: Rows) -> None:
        features = rows.features
        totals = {
            "total_videos": len(rows.episodes) * len(features.all_videos),
            "total_chunks": math.ceil(len(rows.episodes) / CHUNK_SIZE),
        }
        _write_info(meta, rows, self, {"video.is_depth_map": False}, **totals)
        # Only GR00T reads this version's `stats.json`. N1 and N1.5 index every statistic by dimension.
        _write_statistics(meta, rows, by_cell=True, with_count=False)
        lines = {
            "tasks": ({"task_index": index, "task": task} for task, index in rows.task_index.items()),
            "episodes": (
                {"episode_index": index, "tasks": rows.tasks_of(index), "length": length}
                for index, length in enumerate(rows.lengths.tolist())
            ),
            "episodes_stats": self._episodes_statistics(rows),
        }
        for name, documents in lines.items():
            # ASCII only: readers of this version open the files in the locale's encoding.
            with (meta / f"{name}.jsonl").open("w", encoding="ascii") as file:
                file.writelines(f"{json.dumps(document)}\n" for document in documents)
        (meta / "modality.json").write_bytes(json_bytes(_modality(features), indent=4))

    @staticmethod
    def _episodes_statistics(rows: Rows) -> Iterator[dict[str, Any]]:
        for batch in rows.batches(rows.episodes):
            described = statistics.of_episodes(batch, by_cell=True)
            for position, length in enumerate(batch.lengths.tolist()):
                stated = {
                    name: dict(zip(MOMENTS, values[position, : len(MOMENTS)].tolist(), strict=True), count=[length])
                    for name, values in described.items()
                }
                yield {"episode_index": batch.episodes[position], "stats": stated}


def _modality(features: Features) -> dict[str, Any]:
    """GR00T's description of the columns."""
    return {
        "state": _groups(features.contract.state_names, features.state),
        "action": _groups(features.contract.action_names, features.action),
        "video": {camera: {"original_key": key} for key, camera in features.videos.items()},
        "annotation": {"human.action.task_description": {"original_key": "task_index"}},
    }


def _groups(names: tuple[str, ...], key: str) -> dict[str, Any]:
    def group_of(name: str) -> str:
        if "gripper" in name or "finger" in name:
            return "gripper"
        if name.startswith("eef_"):
            return "eef_position" if name in ("eef_x", "eef_y", "eef_z") else "eef_rotation"
        return "single_arm" if name.startswith(("arm_q", "panda_joint")) else "values"

    groups: dict[str, Any] = {}
    for group, members in groupby(range(len(names)), lambda index: group_of(names[index])):
        indices = list(members)
        name = f"{group}_{indices[0]}" if group in groups else group
        groups[name] = {"start": indices[0], "end": indices[-1] + 1, "original_key": key}
    return groups


FORMATS: dict[str, Format] = {"v3.0": V30(), "v2.1": V21()}

"""LeRobot's two layouts on disk. Both hold one Parquet file, and one MP4 per camera, for each episode."""

import json
import math
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.textfiles import json_bytes
from sim_assets.datasets.features import Features
from sim_assets.datasets.statistics import MOMENTS, NAMES, Statistics
from sim_assets.exports.layout import CRF, GOP

CHUNK_SIZE = 1000


@dataclass(frozen=True)
class Summary:
    """Everything that the files under `meta/` say."""

    features: Features
    lengths: np.ndarray
    prompts: list[list[tuple[str, int]]]
    """Each episode's in turn, with the number of rows that it lasts."""
    tasks: list[str]
    statistics: Statistics

    @property
    def episode_tasks(self) -> list[list[str]]:
        return [list(dict.fromkeys(prompt for prompt, _ in runs)) for runs in self.prompts]

    def info(self, layout: "Layout", video_info: dict[str, Any], **totals: int) -> dict[str, Any]:
        return {
            "codebase_version": layout.version,
            "robot_type": self.features.contract.robot,
            "total_episodes": len(self.lengths),
            "total_frames": int(self.lengths.sum()),
            "total_tasks": len(self.tasks),
            **totals,
            "chunks_size": CHUNK_SIZE,
            "fps": self.features.contract.fps,
            "splits": {"train": f"0:{len(self.lengths)}"},
            "data_path": layout.data_path,
            "video_path": layout.video_path if self.features.videos else None,
            "features": self.features.describe(video_info),
        }


class Layout(Protocol):
    version: str
    data_path: str
    video_path: str

    def write_meta(self, meta: Path, summary: Summary) -> None: ...


def episode_path(template: str, episode: int, video_key: str = "") -> str:
    chunk, file = divmod(episode, CHUNK_SIZE)
    return template.format(
        episode_chunk=chunk, episode_index=episode, chunk_index=chunk, file_index=file, video_key=video_key
    )


def write_rows(path: Path, features: Features, columns: dict[str, np.ndarray], start: int, end: int) -> None:
    arrays = {}
    for column in features.columns:
        values = columns[column.name][start:end]
        flat = pa.array(values.ravel())
        arrays[column.name] = pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if column.vector else flat
    pq.write_table(pa.table(arrays), path, use_dictionary=False)


def _write_shared(meta: Path, summary: Summary, info: dict[str, Any]) -> None:
    (meta / "info.json").write_bytes(json_bytes(info, indent=4))
    overall = summary.statistics.overall_document(int(summary.lengths.sum()))
    (meta / "stats.json").write_bytes(json_bytes(overall, indent=4))


def _nested_lists(values: np.ndarray) -> pa.Array:
    array = pa.array(values.ravel())
    for size in reversed(values.shape[1:]):
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, size, dtype=np.int32), array)
    return array


class V30:
    version = "v3.0"
    data_path = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video_path = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"

    def write_meta(self, meta: Path, summary: Summary) -> None:
        # LeRobot's edit tools re-encode with these; without them they would fall back to CRF 30.
        encoding = {} if summary.features.has_copied_video else {"video.g": GOP, "video.crf": CRF}
        video_info = {"is_depth_map": False, **encoding}
        info = summary.info(self, video_info, data_files_size_in_mb=100, video_files_size_in_mb=200)
        _write_shared(meta, summary, info)
        self._write_tasks(meta / "tasks.parquet", summary.tasks)
        (meta / "episodes/chunk-000").mkdir(parents=True)
        pq.write_table(self._episodes(summary), meta / "episodes/chunk-000/file-000.parquet", use_dictionary=False)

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

    @staticmethod
    def _episodes(summary: Summary) -> pa.Table:
        lengths = summary.lengths
        indices = np.arange(len(lengths), dtype=np.int64)
        ends = np.cumsum(lengths)
        chunks, files = np.divmod(indices, CHUNK_SIZE)
        table: dict[str, Any] = {
            "episode_index": indices,
            "tasks": summary.episode_tasks,
            "length": lengths,
            "data/chunk_index": chunks,
            "data/file_index": files,
            "dataset_from_index": ends - lengths,
            "dataset_to_index": ends,
        }
        for key in summary.features.videos:
            table[f"videos/{key}/chunk_index"] = chunks
            table[f"videos/{key}/file_index"] = files
            table[f"videos/{key}/from_timestamp"] = np.zeros(len(lengths))
            table[f"videos/{key}/to_timestamp"] = lengths / summary.features.contract.fps
        for feature, values in summary.statistics.episodes.items():
            for position, name in enumerate(NAMES):
                table[f"stats/{feature}/{name}"] = _nested_lists(values[:, position])
            table[f"stats/{feature}/count"] = _nested_lists(lengths[:, None])
        table["meta/episodes/chunk_index"] = table["meta/episodes/file_index"] = np.zeros_like(indices)
        return pa.table(table)


class V21:
    version = "v2.1"
    data_path = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video_path = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

    def write_meta(self, meta: Path, summary: Summary) -> None:
        lengths = summary.lengths.tolist()
        features = summary.features
        totals = {
            "total_videos": len(lengths) * len(features.videos),
            "total_chunks": math.ceil(len(lengths) / CHUNK_SIZE),
        }
        _write_shared(meta, summary, summary.info(self, {"video.is_depth_map": False}, **totals))
        moments = {name: values[:, : len(MOMENTS)].tolist() for name, values in summary.statistics.episodes.items()}
        lines = {
            "tasks": [{"task_index": index, "task": task} for index, task in enumerate(summary.tasks)],
            "episodes": [
                {"episode_index": index, "tasks": tasks, "length": length}
                for index, (tasks, length) in enumerate(zip(summary.episode_tasks, lengths, strict=True))
            ],
            "episodes_stats": [
                {
                    "episode_index": index,
                    "stats": {
                        name: dict(zip(MOMENTS, values[index], strict=True), count=[length])
                        for name, values in moments.items()
                    },
                }
                for index, length in enumerate(lengths)
            ],
        }
        for name, rows in lines.items():
            # ASCII only: readers of this version open the files in the locale's encoding.
            (meta / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows), "ascii")
        (meta / "modality.json").write_bytes(json_bytes(_modality(features), indent=4))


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


LAYOUTS: dict[str, Layout] = {"v3.0": V30(), "v2.1": V21()}

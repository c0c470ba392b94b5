"""Reads a whole LeRobot v3.0 dataset into memory, in either layout, without LeRobot."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_CAMERA_PREFIX = "observation.images."


@dataclass(frozen=True)
class Rows:
    states: np.ndarray
    actions: np.ndarray
    pictures: dict[str, np.ndarray]
    """By camera: rows × height × width × RGB, uint8."""
    last_rows: np.ndarray
    """For each row, the last one of its episode."""


def read_rows(root: Path) -> Rows:
    """Takes every video for a colour camera, so leave depth out of the recipe."""
    info = json.loads((root / "meta/info.json").read_text())
    if info["codebase_version"] != "v3.0" or "observation.state" not in info["features"]:
        raise SystemExit(f"{root}: is not v3.0 with LeRobot's names. Build it with the default `format` and `names`.")
    episodes = pq.read_table(root / "meta/episodes").sort_by("episode_index").to_pylist()
    table = pq.read_table(root / "data", columns=["index", "observation.state", "action"]).sort_by("index")
    videos = [key for key, feature in info["features"].items() if feature["dtype"] == "video"]
    with ThreadPoolExecutor() as threads:
        pictures = threads.map(lambda key: _read_camera(root, info, episodes, key), videos)
    return Rows(
        states=_vectors(table, "observation.state"),
        actions=_vectors(table, "action"),
        pictures={key.removeprefix(_CAMERA_PREFIX): frames for key, frames in zip(videos, pictures, strict=True)},
        last_rows=np.concatenate([[episode["dataset_to_index"] - 1] * episode["length"] for episode in episodes]),
    )


def _vectors(table: pa.Table, column: str) -> np.ndarray:
    """LeRobot stores a vector of one value as a plain number."""
    return np.array(table[column].to_pylist(), np.float32).reshape(len(table), -1)


def _read_camera(root: Path, info: dict[str, Any], episodes: list[dict[str, Any]], key: str) -> np.ndarray:
    """A frame goes to its row by its timestamp, as in LeRobot."""
    rows_by_file: dict[Path, dict[int, int]] = defaultdict(dict)
    for episode in episodes:
        place = {name: episode[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
        path = root / info["video_path"].format(video_key=key, **place)
        first_frame = round(episode[f"videos/{key}/from_timestamp"] * info["fps"])
        for step in range(episode["length"]):
            rows_by_file[path][first_frame + step] = episode["dataset_from_index"] + step

    pictures = np.empty((info["total_frames"], *info["features"][key]["shape"]), np.uint8)
    converter = av.video.reformatter.VideoReformatter()
    for path, rows_by_frame in rows_by_file.items():
        with av.open(str(path)) as video:
            for frame in video.decode(video=0):
                row = rows_by_frame.pop(round(frame.time * info["fps"]), None)
                if row is not None:
                    pictures[row] = converter.reformat(frame, format="rgb24").to_ndarray()
        if rows_by_frame:
            raise SystemExit(f"{path}: lacks {len(rows_by_frame)} frames. Run `sim-assets validate {root}`.")
    return pictures

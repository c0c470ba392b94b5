"""Reading a LeRobot dataset as its format prescribes, with none of the package's own code."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from sim_assets_tests.factories import read_code, video_frames


def info(root):
    return json.loads(Path(root, "meta/info.json").read_text())


def lines(root, name):
    return [json.loads(line) for line in Path(root, f"meta/{name}.jsonl").read_text().splitlines()]


def episodes(root):
    """Each episode's columns, its `prompts` by row, and by feature its `videos` and its `first_frames` in them."""
    root, described = Path(root), info(root)
    keys = [name for name, feature in described["features"].items() if feature["dtype"] == "video"]
    if described["codebase_version"] == "v3.0":
        tasks = pq.read_table(root / "meta/tasks.parquet")["task"].to_pylist()
        rows = [row for file in sorted(root.glob("meta/episodes/*/*")) for row in pq.read_table(file).to_pylist()]
    else:
        tasks, rows = [row["task"] for row in lines(root, "tasks")], lines(root, "episodes")

    def path(template, row, prefix, key=""):
        index = row["episode_index"]
        place = {"chunk_index": row.get(f"{prefix}/chunk_index"), "file_index": row.get(f"{prefix}/file_index")}
        return root / described[template].format(
            episode_chunk=index // 1000, episode_index=index, video_key=key, **place
        )

    found = []
    for row in rows:
        table = pq.read_table(path("data_path", row, "data"), filters=[("episode_index", "=", row["episode_index"])])
        columns = {name: np.array(values) for name, values in table.to_pydict().items()}
        starts = {key: round(row.get(f"videos/{key}/from_timestamp", 0) * described["fps"]) for key in keys}
        videos = {key: path("video_path", row, f"videos/{key}", key) for key in keys}
        prompts = [tasks[index] for index in columns["task_index"]]
        found.append(columns | {"prompts": prompts, "videos": videos, "first_frames": starts})
    return found


def marks(root):
    """Which episode is at each index, by its numbers and by its pictures, which must agree."""
    found = []
    for episode in episodes(root):
        found.append(round(episode["observation.state"][0, 0]))
        for key, video in list(episode["videos"].items())[:1]:
            assert read_code(video_frames(video)[episode["first_frames"][key]])[0] == found[-1]
    return found

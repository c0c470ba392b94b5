"""LeRobot datasets laid out as their writers do it, whose every picture and number says where it belongs.

v2.0 follows huggingface/lerobot at aca464ca7 (`lerobot/common/datasets/lerobot_dataset.py`, `utils.py`, and the names
of `v2/convert_dataset_v1_to_v2.py`). `slow/test_lerobot_sources.py` has the real writers of v2.1 and v3.0.
"""

import gzip
import io
import json
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from sim_assets_tests.factories import action_at, picture, state_at

FPS = 20
TOP = "observation.images.top"
WRIST = "observation.images.wrist"
TASKS = ["Reach.", "Öffne 罐"]
JOINTS = [f"joint {index}" for index in range(8)]
ENCODERS = {
    "h264": ("libx264", {"x264-params": "keyint=6:scenecut=0:bframes=3:b-adapt=0:qp=20"}),
    "hevc": ("libx265", {"x265-params": "keyint=6:scenecut=0:open-gop=0:b-adapt=0:pools=none:log-level=none"}),
    "av1": ("libsvtav1", {"g": "6", "preset": "12", "svtav1-params": "lp=1"}),
    "open h264": ("libx264", {"x264-params": "keyint=6:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}),
    "open hevc": ("libx265", {"x265-params": "keyint=6:scenecut=0:b-adapt=0:bframes=3:pools=none:log-level=none"}),
}


def write_video(path, kind, shown):
    """`shown` has a mark and a step for each frame. Every sixth is a key frame."""
    encoder, options = ENCODERS[kind]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(encoder, FPS, options=options)
        stream.height = stream.width = 64
        stream.pix_fmt = "yuv420p"
        for position, (mark, step) in enumerate(shown):
            frame = av.VideoFrame.from_ndarray(picture(mark, step, 0), format="rgb24")
            frame.pts, frame.time_base = position, Fraction(1, FPS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def prompt_at(version, step):
    """v2.0's writer takes one task for a whole episode."""
    return TASKS[version != "v2.0" and step >= 2]


def write_table(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


def edit_column(path, name, change):
    table = pq.read_table(path)
    values = pa.array(change(table[name].to_pylist() if name in table.column_names else [None] * len(table)))
    pq.write_table(pa.table({key: table[key] for key in table.column_names} | {name: values}), path)


def _png(rgb):
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": "frame_000000.png"}


def _rows(version, index, mark, steps, first, images):
    rows = range(steps)
    columns = {
        "observation.state": pa.array([state_at(mark, step) for step in rows], pa.list_(pa.float32(), 8)),
        "action": pa.array([action_at(mark, step) for step in rows], pa.list_(pa.float32(), 8)),
        "next.reward": np.arange(steps, dtype=np.float32) / 8,
        "timestamp": (np.arange(steps) / FPS).astype(np.float32),
        "frame_index": np.arange(steps),
        "episode_index": np.full(steps, index),
        "index": first + np.arange(steps),
        "task_index": [TASKS.index(prompt_at(version, step)) for step in rows],
    }
    if images:
        columns[WRIST] = [_png(picture(mark, step, 1, size=(16, 32))) for step in rows]
    return pa.table(columns)


def _info(version, lengths, images):
    features = {
        "observation.state": {"dtype": "float32", "shape": [8], "names": JOINTS},
        "action": {"dtype": "float32", "shape": [8], "names": {"motors": JOINTS}},
        TOP: {"dtype": "video", "shape": [64, 64, 3], "names": ["height", "width", "channels"]},
        **({WRIST: {"dtype": "image", "shape": [3, 16, 32], "names": None}} if images else {}),
        **{name: {"dtype": "float32", "shape": [1], "names": None} for name in ("next.reward", "timestamp")},
    }
    for name in ("frame_index", "episode_index", "index", "task_index"):
        features[name] = {"dtype": "int64", "shape": [1], "names": None}
    info = {
        "codebase_version": version,
        "robot_type": "so100",
        "total_episodes": len(lengths),
        "total_frames": sum(lengths),
        "total_tasks": len(TASKS),
        "chunks_size": 1000,
        "fps": FPS,
        "splits": {"train": f"0:{len(lengths)}"},
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        "features": features,
    }
    if version == "v3.0":
        info["data_path"] = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
        info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    return info


def write_dataset(root, version, episodes, *, codec="h264", images=False):
    """`episodes` maps each one's mark to its steps. In v3.0 they share one video, and one row group."""
    (root / "meta").mkdir(parents=True, exist_ok=True)
    (root / "meta/info.json").write_text(json.dumps(_info(version, list(episodes.values()), images), indent=4))
    listed, tables, shown = [], [], []
    for index, (mark, steps) in enumerate(episodes.items()):
        first = len(shown)
        shown += [(mark, step) for step in range(steps)]
        tables.append(_rows(version, index, mark, steps, first, images))
        tasks = list(dict.fromkeys(prompt_at(version, step) for step in range(steps)))
        listed.append({"episode_index": index, "tasks": tasks, "length": steps})
        if version == "v3.0":
            listed[-1] |= {f"{of}/{key}_index": 0 for of in ("data", f"videos/{TOP}") for key in ("chunk", "file")}
            listed[-1] |= {f"videos/{TOP}/from_timestamp": first / FPS, f"videos/{TOP}/to_timestamp": len(shown) / FPS}
            continue
        write_table(root / f"data/chunk-000/episode_{index:06d}.parquet", tables[-1])
        write_video(root / f"videos/chunk-000/{TOP}/episode_{index:06d}.mp4", codec, shown[first:])
    if version == "v3.0":
        write_table(root / "data/chunk-000/file-000.parquet", pa.concat_tables(tables))
        write_video(root / f"videos/{TOP}/chunk-000/file-000.mp4", codec, shown)
        write_table(root / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(listed))
        write_table(root / "meta/tasks.parquet", pa.table({"task_index": [0, 1], "__index_level_0__": TASKS}))
    else:
        write_lines(root / "meta/episodes.jsonl", listed)
        write_lines(root / "meta/tasks.jsonl", [{"task_index": at, "task": task} for at, task in enumerate(TASKS)])
    return root


SLIDER = """<?xml version='1.0' encoding='utf-8'?>
<mujoco><worldbody>
  <light pos="0 0 2"/><camera name="other" pos="0 0 9"/><camera name="top" pos="0 0 2"/>
  <body><joint type="slide" axis="1 0 0"/><geom type="sphere" size="0.1" rgba="1 0 0 1" group="1"/></body>
</worldbody></mujoco>"""


def write_robocasa(root, episodes):
    """As robocasa/robocasa at be22d659 (`utils/lerobot_utils.py`). The scene is a ball that the first finger moves."""
    write_dataset(root, "v2.1", episodes)
    spans = {"gripper_qpos": (0, 1), "end_effector_position_relative": (1, 4), "end_effector_rotation_relative": (4, 8)}
    state = {name: {"original_key": "observation.state", "start": a, "end": b} for name, (a, b) in spans.items()}
    (root / "meta/modality.json").write_text(json.dumps({"state": state}))
    for index, (mark, steps) in enumerate(episodes.items()):
        folder = root / f"extras/episode_{index:06d}"
        folder.mkdir(parents=True)
        states = [(step / FPS, state_at(mark, step)[0], 0) for step in range(steps)]
        np.savez_compressed(folder / "states.npz", states=np.array(states, np.float64))
        (folder / "model.xml.gz").write_bytes(gzip.compress(SLIDER.encode()))
        (folder / "ep_meta.json").write_text(json.dumps({"lang": TASKS[0], "layout_id": 7}))
    return root

"""Further features for an export, of every kind. Each value says which episode and row it belongs to.

The types follow LeRobot 0.7.1: `datasets/depth_utils.py`, `language.py` and `feature_utils.py`.
"""

import io
import json
import shutil
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from sim_assets.common.fingerprint import FileRecord
from sim_assets.exports.extras import Levels, write_levels
from sim_assets.exports.layout import extra_file_names
from sim_assets_tests.factories import CAMERAS, edit_json, video_frames

DEPTH = "observation.images.top_depth"
MASK = "observation.images.top_mask"
MATRIX = "camera.top.intrinsics"
FORCE = "observation.force"
LANGUAGE = "language_persistent"
SIDE = 64
_AXES = ["height", "width", "channels"]
DECLARED = {
    FORCE: {"dtype": "float32", "shape": [3], "names": ["x", "y", "z"]},
    "next.reward": {"dtype": "float32", "shape": [1], "names": None},
    "next.done": {"dtype": "bool", "shape": [1], "names": None},
    MATRIX: {"dtype": "float64", "shape": [2, 3], "names": None},
    "camera.wrist_image.fov": {"dtype": "float32", "shape": [1], "names": None},
    "note": {"dtype": "string", "shape": [1], "names": None},
    LANGUAGE: {"dtype": "language", "shape": [1], "names": None},
    MASK: {"dtype": "image", "shape": [SIDE, SIDE, 3], "names": _AXES},
    DEPTH: {
        "dtype": "video",
        "shape": [SIDE, SIDE, 1],
        "names": _AXES,
        "info": {
            "video.height": SIDE,
            "video.width": SIDE,
            "video.codec": "hevc",
            "video.pix_fmt": "gray12le",
            "video.fps": 20,
            "video.channels": 1,
            "has_audio": False,
            "is_depth_map": True,
            "depth_unit": "m",
            "video.depth_min": 0.0,
            "video.depth_max": 4.095,
            "video.shift": 3.5,
            "video.use_log": False,
        },
    },
}
_RECORD = [
    pa.field("role", pa.string(), nullable=False),
    ("content", pa.string()),
    ("style", pa.string()),
    pa.field("timestamp", pa.float32(), nullable=False),
    ("camera", pa.string()),
]


def force_at(mark, step):
    return np.float32([mark, step, mark * step / 4])


def matrix_at(mark, step):
    return mark + 0.5 * step * np.arange(6).reshape(2, 3)


def depth_mm_at(mark, step):
    return 100 * mark + step


def mask_id_at(mark, step):
    return (7 * mark + step) % 256


def add_extras(folder, mark, names=DECLARED, declared=DECLARED, **columns):
    """`columns` replace the usual ones."""
    record = json.loads((folder / "sim_assets.json").read_text())
    steps = range(record["length"])
    entry = {"role": "assistant", "content": f"Step of {mark}", "style": "subtask", "timestamp": 0}
    language = pa.array(
        [[entry] for _ in steps], pa.list_(pa.struct([*_RECORD, ("tool_calls", pa.list_(pa.string()))]))
    )
    columns = {
        FORCE: pa.array([force_at(mark, step) for step in steps], pa.list_(pa.float32(), 3)),
        "next.reward": np.float32(steps) / mark,
        "next.done": np.equal(steps, steps[-1]),
        MATRIX: [matrix_at(mark, step).tolist() for step in steps],
        "camera.wrist_image.fov": np.full(len(steps), mark, np.float32),
        "note": [f"{mark}/{step}" for step in steps],
        LANGUAGE: language.cast(pa.list_(pa.struct([*_RECORD, ("tool_calls", pa.list_(pa.json_()))]))),
        MASK: pa.array(
            [{"bytes": _png(mask_id_at(mark, step))} for step in steps],
            pa.struct([("bytes", pa.binary()), ("path", pa.string())]),
        ),
    } | columns
    pq.write_table(pa.table({name: columns[name] for name in names if name != DEPTH}), folder / "extras.parquet")
    depths = [depth_mm_at(mark, step) for step in steps]
    if DEPTH in names:
        _write_depth(folder / f"{DEPTH}.mp4", depths)
    ids = np.bincount([mask_id_at(mark, step) for step in steps], minlength=256)
    levels = {
        DEPTH: Levels(np.arange(4096) / 1000, SIDE**2 * np.bincount(depths, minlength=4096)[None]),
        MASK: Levels(np.arange(256) / 255, SIDE**2 * np.array([ids] * 3)),
    }
    write_levels(folder, levels)
    extras = {name: declared[name] for name in names}
    files = record["files"] | {name: FileRecord.of(folder / name) for name in extra_file_names(extras)}
    edit_json(folder / "sim_assets.json", extras=extras, files=files)
    return folder


def copy_export(folder, number):
    copy = shutil.copytree(folder, folder.with_name(f"traj_{number:06d}_g0"))
    edit_json(copy / "meta.json", source_episode_id=f"copy{number}")
    return copy


def encode_again(folder, options, frames=None):
    """Replaces the first camera's video by one that x264 makes with other options, as another program might."""
    path = folder / f"{CAMERAS[0]}.mp4"
    record = json.loads((folder / "sim_assets.json").read_text())
    pictures = video_frames(path)[:frames]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", record["fps"], options=options)
        stream.height, stream.width = pictures[0].shape[:2]
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode(None))
    edit_json(folder / "sim_assets.json", files=record["files"] | {path.name: FileRecord.of(path)})


def _png(level):
    data = io.BytesIO()
    Image.new("RGB", (SIDE, SIDE), (level,) * 3).save(data, "PNG")
    return data.getvalue()


def _write_depth(path, codes):
    settings = "lossless=1:keyint=2:bframes=0:open-gop=0:pools=none:frame-threads=1:log-level=none"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx265", 20, options={"preset": "ultrafast", "x265-params": settings})
        stream.height = stream.width = SIDE
        stream.pix_fmt = "gray12le"
        for index, code in enumerate(codes):
            frame = av.VideoFrame(SIDE, SIDE, "gray12le")
            np.frombuffer(frame.planes[0], "<u2")[:] = code
            frame.time_base = Fraction(1, 20)
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))

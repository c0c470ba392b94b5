"""Seeded ways of damaging a LeRobot dataset. Each takes its folder and a `random.Random`.

One that does not suit the dataset, such as cutting a video where there is none, raises `Unsuited`.
"""

import codecs
import io
import json
import shutil
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
INDEX_COLUMNS = ["timestamp", "frame_index", "episode_index", "index", "task_index"]
DAMAGES = {}
CONTRADICTIONS = set()
"""Those that leave a statistic which the data contradicts: an error, although the loader may not care."""


class Unsuited(Exception):
    pass


def damage(function):
    DAMAGES[function.__name__] = function
    return function


def contradiction(function):
    CONTRADICTIONS.add(function.__name__)
    return damage(function)


def one_of(random, choices):
    choices = sorted(choices)
    if not choices:
        raise Unsuited
    return random.choice(choices)


def features_of(root, *dtypes):
    features = json.loads((root / "meta/info.json").read_text())["features"]
    return [name for name, feature in features.items() if not dtypes or feature["dtype"] in dtypes]


def any_file(root, random):
    return one_of(random, (path for path in root.rglob("*.*") if path.is_file()))


def colour_video(root, random):
    return one_of(random, (path for path in root.glob("videos/**/*.mp4") if "depth" not in str(path.relative_to(root))))


@contextmanager
def editing_json(path):
    document = json.loads(path.read_text())
    yield document
    path.write_text(json.dumps(document))


def without_json(kind):
    """Arrow cannot build JSON values inside a list from Python's, but it can cast text to them."""
    if pa.types.is_list(kind):
        return pa.list_(without_json(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(without_json(field.type)) for field in kind)
    return pa.string() if kind == pa.json_() else kind


@contextmanager
def editing_rows(path):
    """The rows of a Parquet or JSON Lines file, as dicts. The types and metadata are kept."""
    if path.suffix == ".jsonl":
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        yield rows
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        table = pq.read_table(path)
        rows = table.to_pylist()
        yield rows
        plain = pa.schema(field.with_type(without_json(field.type)) for field in table.schema)
        pq.write_table(pa.Table.from_pylist(rows, plain).cast(table.schema), path)


def data_file(root, random):
    return one_of(random, root.glob("data/*/*.parquet"))


def episodes_file(root, random):
    return one_of(random, [*root.glob("meta/episodes/*/*.parquet"), *root.glob("meta/episodes.jsonl")])


def replace_column(path, name, make):
    """With another type, so the file's own description of its types has to go, but for the pictures."""
    table = pq.read_table(path)
    table = table.set_column(table.column_names.index(name), name, make(table[name].to_pylist()))
    pictures = {field.name: {"_type": "Image"} for field in table.schema if pa.types.is_struct(field.type)}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": pictures}})}), path)


def encode_again(path, change=list, *, rate=None, codec="libx264", options=None, timescale=None, pause=0):
    """The last two frames come `pause` frames late."""
    with av.open(str(path)) as source:
        rate = Fraction(rate or source.streams.video[0].average_rate)
        pictures = change([frame.to_ndarray(format="rgb24") for frame in source.decode(video=0)])
    muxing = {"video_track_timescale": str(timescale)} if timescale else {}
    with av.open(str(path), "w", options=muxing) as container:
        height, width = pictures[0].shape[:2]
        stream = container.add_stream(codec, rate, options or {"crf": "10"}, width=width, height=height)
        stream.codec_context.time_base = 1 / (2 * rate)
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.time_base = stream.codec_context.time_base
            frame.pts = 2 * number + (round(2 * pause) if number >= len(pictures) - 2 else 0)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


@damage
def file_gone(root, random):
    any_file(root, random).unlink()


@damage
def file_cut(root, random):
    path = any_file(root, random)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * random.uniform(0, 0.9))])


@damage
def file_is_pointer(root, random):
    any_file(root, random).write_bytes(POINTER)


@damage
def data_files_swapped(root, random):
    paths = sorted(root.glob("data/*/*.parquet"))
    if len(paths) < 2:
        raise Unsuited
    one, other = random.sample(paths, 2)
    first = one.read_bytes()
    shutil.copy(other, one)
    other.write_bytes(first)


@damage
def file_left_over(root, random):
    path = data_file(root, random)
    name = random.choice(
        ["a.parquet", "a.parquet.tmp", f"._{path.name}", "../a.parquet", "notes.txt", "README.md", "log"]
    )
    shutil.copy(path, path.parent / name)


@damage
def text_saved_otherwise(root, random):
    path = one_of(random, root.glob("meta/*.json*"))
    text = path.read_text()
    ways = [codecs.BOM_UTF8 + text.encode(), text.encode("utf-16"), text.replace("\n", "\r\n").encode()]
    path.write_bytes(random.choice([*ways, text.encode() + b"\n\n"]))


@damage
def info_value(root, random):
    key = random.choice(["fps", "total_episodes", "total_frames", "total_tasks", "chunks_size"])
    with editing_json(root / "meta/info.json") as info:
        info[key] = random.choice([0, 1, info[key] - 1, info[key] + 1, str(info[key]), None])


@damage
def info_key_gone(root, random):
    with editing_json(root / "meta/info.json") as info:
        del info[one_of(random, info)]


@damage
def feature_gone(root, random):
    with editing_json(root / "meta/info.json") as info:
        del info["features"][one_of(random, set(info["features"]) - set(features_of(root, "video")))]


@damage
def feature_added(root, random):
    with editing_json(root / "meta/info.json") as info:
        info["features"]["observation.more"] = info["features"][one_of(random, features_of(root, "float32", "video"))]


@damage
def feature_dtype(root, random):
    with editing_json(root / "meta/info.json") as info:
        feature = info["features"][one_of(random, info["features"])]
        feature["dtype"] = random.choice(["float64", "float16", "int64", "bool", "string", "image", "video", "real"])


@damage
def feature_shape(root, random):
    with editing_json(root / "meta/info.json") as info:
        feature = info["features"][one_of(random, info["features"])]
        shape = feature["shape"]
        feature["shape"] = random.choice([[shape[0] + 1, *shape[1:]], shape[::-1], [*shape, 1], shape[1:]])


@damage
def camera_names(root, random):
    with editing_json(root / "meta/info.json") as info:
        feature = info["features"][one_of(random, features_of(root, "video", "image"))]
        feature["names"] = random.choice([None, [], feature["names"][::-1], ["height", "width", "rgb"]])


@damage
def depth_description(root, random):
    with editing_json(root / "meta/info.json") as info:
        described = info["features"][one_of(random, (key for key in info["features"] if "depth" in key))]["info"]
        changes = [("is_depth_map", False), ("video.depth_max", 5), ("video.use_log", False), ("video.shift", -1)]
        key, value = random.choice([*changes, ("depth_unit", "cm")])
        described[key] = value


@damage
def rows_rearranged(root, random):
    with editing_rows(data_file(root, random)) as rows:
        at = random.randrange(len(rows) - 1)
        rows[at : at + 2] = random.choice([[rows[at]], [rows[at + 1], rows[at]], [rows[at]] * 2, [rows[at]] * 3])


@damage
def index_cell(root, random):
    name = random.choice(INDEX_COLUMNS)
    with editing_rows(data_file(root, random)) as rows:
        random.choice(rows)[name] += random.choice([1 / 30, 0.01, 2e-5] if name == "timestamp" else [-1, 1, 50])


@damage
def index_column_shifted(root, random):
    name = random.choice(INDEX_COLUMNS)
    with editing_rows(data_file(root, random)) as rows:
        for row in rows:
            row[name] += 1 / 30 if name == "timestamp" else 1


@damage
def cell_missing(root, random):
    with editing_rows(data_file(root, random)) as rows:
        random.choice(rows)[one_of(random, (name for name in rows[0] if "language" not in name))] = None


@damage
def value_changed(root, random):
    with editing_rows(data_file(root, random)) as rows:
        random.choice(rows)[random.choice(["action", "observation.state"])][0] = random.choice([np.nan, np.inf, 9, -1])


@damage
def column_gone(root, random):
    path = data_file(root, random)
    table = pq.read_table(path)
    pq.write_table(table.drop_columns(one_of(random, (key for key in table.column_names if "lang" not in key))), path)


@damage
def column_added(root, random):
    paths = random.choice([[data_file(root, random)], list(root.glob("data/*/*.parquet"))])
    for path in paths:
        table = pq.read_table(path)
        pq.write_table(table.append_column("extra", table["index"]), path)


@damage
def column_retyped(root, random):
    name, make = random.choice(
        [
            ("action", lambda rows: pa.array([rows[0][:1], *rows[1:-1], [*rows[-1], 0]], pa.list_(pa.float32()))),
            ("action", lambda rows: pa.array(rows, pa.large_list(pa.float64()))),
            ("action", lambda rows: pa.array(list(map(str, rows)))),
            ("timestamp", lambda rows: pa.array([[value] for value in rows])),
            ("timestamp", lambda rows: pa.array(rows, pa.float64())),
            ("task_index", lambda rows: pa.array(rows, pa.int32())),
        ]
    )
    for path in root.glob("data/*/*.parquet"):
        replace_column(path, name, make)


@damage
def file_metadata(root, random):
    change = random.choice([lambda text: None, lambda text: text.replace(b'"Sequence"', b'"List"')])
    for path in root.glob("data/*/*.parquet"):
        table = pq.read_table(path)
        text = change((table.schema.metadata or {}).get(b"huggingface", b"{}"))
        pq.write_table(table.replace_schema_metadata(text and {"huggingface": text}), path)


@damage
def picture_spoilt(root, random):
    key = one_of(random, features_of(root, "image"))
    Image.new("RGB", (32, 32)).save(small := io.BytesIO(), "PNG")
    with editing_rows(data_file(root, random)) as rows:
        cell = random.choice(rows)[key]
        cell["bytes"] = random.choice([None, b"", cell["bytes"][:60], small.getvalue(), POINTER])


@damage
def episode_number(root, random):
    with editing_rows(episodes_file(root, random)) as rows:
        name = one_of(random, (key for key in rows[0] if not key.startswith(("stats/", "tasks", "meta/"))))
        random.choice(rows)[name] += random.choice([-1, 1]) * (1 / 30 if "timestamp" in name else 1)


@damage
def episodes_rearranged(root, random):
    path = one_of(random, [episodes_file(root, random), *root.glob("meta/episodes_stats.jsonl")])
    with editing_rows(path) as rows:
        rows[:] = random.choice([rows[::-1], rows[1:], rows + rows[-1:]])


@damage
def clip_moved(root, random):
    key = one_of(random, features_of(root, "video"))
    with editing_rows(one_of(random, root.glob("meta/episodes/*/*.parquet"))) as rows:
        row = random.choice(rows)
        shift = random.choice([-1 / 30, 1 / 30, 0.01, -row[f"videos/{key}/from_timestamp"]])
        row[f"videos/{key}/from_timestamp"] += shift
        row[f"videos/{key}/to_timestamp"] += shift


@damage
def tasks_changed(root, random):
    with editing_rows(one_of(random, root.glob("meta/tasks.*"))) as rows:
        renamed = [{key: "Wave." if isinstance(value, str) else value for key, value in rows[0].items()}, *rows[1:]]
        rows[:] = random.choice([rows[::-1], rows[:-1], renamed])


@damage
def tasks_without_index(root, random):
    path = one_of(random, root.glob("meta/tasks.parquet"))
    pq.write_table(pq.read_table(path).replace_schema_metadata(), path)


@damage
def video_frames(root, random):
    changes = [lambda frames: frames[:-1], lambda frames: frames[1:], lambda frames: frames + frames[-1:], list]
    encode_again(colour_video(root, random), random.choice(changes))


@damage
def video_pictures(root, random):
    changes = [lambda picture: picture[::2, ::2], lambda picture: picture[..., ::-1], lambda picture: picture * 0]
    change = random.choice(changes)
    encode_again(colour_video(root, random), lambda frames: list(map(change, frames)))


@damage
def video_timing(root, random):
    encode_again(colour_video(root, random), **random.choice([{"rate": 25}, {"rate": 60}, {"timescale": 1000}]))


@damage
def video_rate_varies(root, random):
    """Each row still has its frame, and spare ones follow after a pause."""
    pause = random.choice([0.5, 1.5, 30])
    encode_again(colour_video(root, random), lambda frames: frames + frames[-2:], options={"bf": "0"}, pause=pause)


@damage
def video_open_gop(root, random):
    settings = "keyint=4:min-keyint=4:bframes=3:b-adapt=0:scenecut=0:open-gop=1:log-level=none"
    encode_again(colour_video(root, random), codec="libx265", options={"x265-params": settings, "crf": "10"})


@contextmanager
def editing_statistics(root, random, features):
    """Those of one feature, of the dataset or of an episode."""
    feature = one_of(random, features)
    path = one_of(random, [*root.glob("meta/*stats.json*"), *root.glob("meta/episodes/*/*.parquet")])
    if path.suffix == ".json":
        with editing_json(path) as document:
            yield document[feature]
        return
    with editing_rows(path) as rows:
        row = random.choice(rows)
        if path.suffix == ".jsonl":
            yield row["stats"][feature]
        else:
            prefix = f"stats/{feature}/"
            own = {key.removeprefix(prefix): value for key, value in row.items() if key.startswith(prefix)}
            yield own
            row |= {prefix + name: value for name, value in own.items()}


@contradiction
def column_statistic(root, random):
    with editing_statistics(root, random, set(features_of(root, "float32", "float64")) - {"timestamp"}) as stated:
        name = one_of(random, stated)
        stated[name] = (np.array(stated[name]) + random.choice([-7, 7])).tolist()


@contradiction
def camera_statistic(root, random):
    with editing_statistics(root, random, features_of(root, "video", "image")) as stated:
        name, factor = random.choice([("mean", 0.5), ("mean", 255), ("std", 0.03), ("std", 3), ("max", 0.3)])
        stated[name] = (np.array(stated[name]) * factor).tolist()


@damage
def statistic_reshaped(root, random):
    with editing_rows(one_of(random, root.glob("meta/episodes_stats.jsonl"))) as rows:
        stated = random.choice(rows)["stats"][one_of(random, rows[0]["stats"])]
        name = one_of(random, stated)
        if random.random() < 0.5:
            del stated[name]
        else:
            stated[name] = random.choice([np.ravel(stated[name]).tolist()[0], [stated[name]]])

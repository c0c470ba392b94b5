"""What a dataset's `meta` folder says of its episodes. It is read once, however many of them are asked for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.common.textfiles import UnreadableText, parse_json, read_bytes, split_lines
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.lerobot.info import INFO, Info, filled, read_info
from sim_assets.episodes.hdf5 import require

MODALITY = "meta/modality.json"
BUILT_HERE = "meta/sim_assets"
SUBTASKS = "meta/subtasks.parquet"
_V2_TASKS = "meta/tasks.jsonl"
_V3_TASKS = "meta/tasks.parquet"
_V2_EPISODES = "meta/episodes.jsonl"
_V3_EPISODES = "meta/episodes"
_DESCRIBING = (INFO, _V2_TASKS, _V3_TASKS)
_PLACING = ("data/", "videos/", "meta/", "dataset_", "episode_index")


@dataclass(frozen=True)
class VideoPlace:
    path: Path
    start_s: float
    end_s: float | None
    """None if the file is the episode's alone."""


@dataclass(frozen=True)
class Entry:
    """One episode, as the catalogue lists it."""

    index: int
    length: int
    data: Path
    videos: dict[str, VideoPlace]
    tasks: list[str]
    described: dict[str, Any]
    """Its line or row, less what only says where it is."""


@dataclass
class Catalogue:
    root: Path
    info: Info
    tasks: dict[int, str]
    stamps: dict[Path | None, str]
    """Of each file that lists episodes and, under None, of those that describe them all; from before they were read."""
    rows: dict[int, tuple[Path, Mapping[str, Any]]] = field(default_factory=dict)
    ambiguous: set[int] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)
    """Why some episodes may not be among `rows`."""

    @cached_property
    def indices(self) -> list[int]:
        """With those that `info.json` counts and no file lists: that is damage, and must not pass for a deletion."""
        if len(self.rows) >= self.info.total_episodes and not self.faults:
            return sorted(self.rows)
        return sorted({*self.rows, *range(self.info.total_episodes)})

    @cached_property
    def tasks_path(self) -> Path:
        return self.root / (_V3_TASKS if self.info.shares_files else _V2_TASKS)

    def entry(self, index: int) -> Entry:
        """Raises `InvalidEpisode` if the episode is not listed, or not soundly."""
        if index not in self.rows:
            raise InvalidEpisode(self.faults[0] if self.faults else self._unlisted(index))
        path, row = self.rows[index]
        if index in self.ambiguous:
            raise InvalidEpisode(f"{path}: episode {index} is listed twice, in two ways. Remove the wrong one.")
        with hdf5.blaming(path):
            return self._entry(index, row)

    def mark(self, entry: Entry) -> str:
        """Changes with anything here that bears on the episode, and not when others are appended."""
        numbers = [self._task_numbers.get(text) for text in entry.tasks]
        tasks = self._all_tasks if None in numbers or not numbers else numbers
        spans = [
            (str(video.path.relative_to(self.root)), video.start_s, video.end_s) for video in entry.videos.values()
        ]
        return digest(self._description, self.info.splits_of(entry.index), tasks, spans, repr(entry.described))

    @cached_property
    def _task_numbers(self) -> dict[str, int]:
        return {text: number for number, text in self.tasks.items()}

    @cached_property
    def _all_tasks(self) -> str:
        return digest(self.tasks)

    @cached_property
    def _description(self) -> str:
        return digest(repr(self.info.model_dump(exclude={"total_episodes", "splits"})))

    def _unlisted(self, index: int) -> str:
        path = self.root / (_V3_EPISODES if self.info.shares_files else _V2_EPISODES)
        return (
            f"{path}: lists no episode {index}, although {INFO} counts {self.info.total_episodes:,}. Let its recording "
            "finish, or restore the file. If episodes were removed on purpose, correct `total_episodes`."
        )

    def _entry(self, index: int, row: Mapping[str, Any]) -> Entry:
        def count(key: str) -> int:
            value = _whole(row.get(key))
            if value is None:
                raise hdf5.Breach(f"`{key}` of episode {index} is missing or is no whole number")
            return value

        def seconds(key: str) -> float:
            value: Any = row.get(key)
            require(type(value) in (int, float) and 0 <= value < 1e9, f"`{key}` of episode {index} is no time")
            return float(value)

        def path(template: str | None, prefix: str, key: str = "") -> Path:
            if self.info.shares_files:
                place = {name: count(f"{prefix}/{name}") for name in ("chunk_index", "file_index")}
            else:
                place = {"episode_chunk": index // self.info.chunks_size, "episode_index": index}
            return self.root / filled(template or "", video_key=key, **place)

        videos = {}
        for key in self.info.video_keys:
            prefix = f"videos/{key}"
            file = path(self.info.video_path, prefix, key)
            if self.info.shares_files:
                videos[key] = VideoPlace(file, seconds(f"{prefix}/from_timestamp"), seconds(f"{prefix}/to_timestamp"))
            else:
                videos[key] = VideoPlace(file, 0, None)
        tasks = row.get("tasks")
        texts = [text for text in (tasks if isinstance(tasks, list) else [tasks]) if isinstance(text, str)]
        described = {key: value for key, value in row.items() if not key.startswith(_PLACING)}
        return Entry(index, count("length"), path(self.info.data_path, "data"), videos, texts, described)


def score_files(root: Path) -> list[Path]:
    return sorted(root.joinpath("scores").glob("[!.]*.parquet"))


def extras_files(root: Path, episode: int) -> list[Path]:
    """RoboCasa's states, model and description of the episode."""
    return [root / f"extras/episode_{episode:06d}/{name}" for name in ("states.npz", "model.xml.gz", "ep_meta.json")]


def has_extras(root: Path, episode: int) -> bool:
    return any(path.exists() for path in extras_files(root, episode)[:2])


def describing_files(root: Path) -> list[Path]:
    return [*(root / name for name in _DESCRIBING), *_listing_files(root)]


def _listing_files(root: Path) -> list[Path]:
    return [root / _V2_EPISODES, *sorted(root.joinpath(_V3_EPISODES).glob("*/[!.]*.parquet"))]


@lru_cache(maxsize=1024)
def _remembered(root: Path) -> list[Catalogue]:
    """Holds the catalogue that was last read there, if any."""
    return []


def catalogue_of(root: Path, episode: int | None = None) -> Catalogue:
    """The catalogue as it is now. With `episode` it is current for that one, which costs no listing of a folder."""
    remembered = _remembered(root)
    described = stamp(f"{root}/{name}" for name in _DESCRIBING)
    known = next((catalogue for catalogue in remembered[:] if catalogue.stamps[None] == described), None)
    if known is not None and episode in known.rows:
        path, _ = known.rows[episode]
        if known.stamps[path] == stamp([path]):
            return known
    stamps: dict[Path | None, str] = {None: described}
    stamps |= {path: stamp([path]) for path in _listing_files(root)}
    if known is None or known.stamps != stamps:
        known = _read(root, stamps)
        remembered[:] = [known]
    return known


def _read(root: Path, stamps: dict[Path | None, str]) -> Catalogue:
    info = read_info(root)
    catalogue = Catalogue(root, info, {}, stamps)
    lines, *tables = (path for path in stamps if path is not None)
    if not info.total_episodes and not tables and not lines.exists():
        return catalogue
    catalogue.tasks = read_texts(catalogue.tasks_path, "task")
    for path in tables if info.shares_files else [lines]:
        try:
            _list_episodes(catalogue, path)
        except InvalidEpisode as error:
            catalogue.faults.append(str(error))
    if catalogue.faults and not catalogue.rows:
        raise InvalidEpisode(catalogue.faults[0])
    return catalogue


def _list_episodes(catalogue: Catalogue, path: Path) -> None:
    for row in _records(path, catalogue.faults):
        index = _whole(row.get("episode_index"))
        if index is None:
            catalogue.faults.append(f"{path}: lists an episode with no `episode_index`. {hdf5.RESTORE}")
        elif index not in catalogue.rows:
            catalogue.rows[index] = path, row
        elif catalogue.rows[index][1] != row:
            catalogue.ambiguous.add(index)


def read_texts(path: Path, kind: str) -> dict[int, str]:
    """A table of tasks or subtasks, by `<kind>_index`. Early v3.0 writers left the column of texts unnamed."""
    faults: list[str] = []
    texts: dict[int, str] = {}
    for row in _records(path, faults):
        number = _whole(row.get(f"{kind}_index"))
        text = row.get(kind, row.get("__index_level_0__"))
        if number is None or not isinstance(text, str) or text != text.encode(errors="replace").decode():
            faults.append(f"{path}: has an entry without a `{kind}_index` and a text. {hdf5.RESTORE}")
        elif texts.setdefault(number, text) != text:
            faults.append(f"{path}: has two texts for `{kind}_index` {number}. Remove the wrong one.")
    if faults:
        raise InvalidEpisode(faults[0])
    return texts


def _records(path: Path, faults: list[str]) -> Iterator[dict[str, Any]]:
    """The rows of a Parquet file, or the lines of a JSON Lines file. A bad line goes to `faults`."""
    if path.suffix == ".parquet":
        from sim_assets.episodes.formats.lerobot.tables import read_whole

        columns = read_whole(path)
        yield from (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
        return
    with hdf5.blaming(path):
        lines = split_lines(read_bytes(path))
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = parse_json(line, f"{path}, line {number}", nan_as_null=True)
        except UnreadableText as error:
            faults.append(str(error))
            continue
        yield row if isinstance(row, dict) else {}


def _whole(value: Any) -> int | None:
    """pandas turns a column of whole numbers into floats when it joins tables."""
    if type(value) in (int, float) and 0 <= value < 1 << 53 and value == int(value):
        return int(value)
    return None

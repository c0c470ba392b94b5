"""Whether a dataset's Parquet files hold the rows that `meta/` promises."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.datasets.features import TOLERANCE_S
from sim_assets.datasets.validating import plausibility
from sim_assets.datasets.validating.columns import Columns, Misdeclared, numbers_of, plain_columns, schema_faults
from sim_assets.datasets.validating.findings import Fault, Severity, has_errors
from sim_assets.datasets.validating.index import DatasetIndex, IndexedEpisode
from sim_assets.datasets.validating.meta_files import Stated, batches, open_parquet, unreadable
from sim_assets.datasets.validating.statistics_checks import RowStatistics, stale_fault

_ROWS_AT_ONCE = 4096


class RowSurvey:
    """What the rows of all files add up to, for the checks that come after."""

    def __init__(self, index: DatasetIndex, overall: Mapping[str, Stated] | None) -> None:
        self.index = index
        self.statistics = RowStatistics(index, overall)
        self.last_moving_rows = np.full(len(index.lengths), -1)
        self.is_readable = np.zeros(len(index.lengths), bool)
        """For each episode, whether its file has the right columns and number of rows."""

    @cached_property
    def first_columns(self) -> set[str] | None:
        """None if the first file is unreadable, which its own check reports."""
        try:
            return set(pq.read_schema(self.index.root / self.index.data_file(0).name).names)
        except (OSError, pa.ArrowException, UnicodeDecodeError):
            return None


def check_rows(survey: RowSurvey, path: Path, episodes: Iterator[IndexedEpisode]) -> Iterator[Fault]:
    """Checks consecutive episodes of one file, which may hold others before them."""
    first = next(episodes)
    try:
        with open_parquet(path) as file:
            yield from _check_file(survey, path, file, first, episodes)
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        yield Fault.error("data_file", path, unreadable(path, error), first.index)
    except Misdeclared as error:
        yield Fault.error("columns", path, str(error), first.index)


def _check_file(
    survey: RowSurvey, path: Path, file: pq.ParquetFile, first: IndexedEpisode, others: Iterable[IndexedEpisode]
) -> Iterator[Fault]:
    index = survey.index
    expected = index.data_file(first.index)
    if file.metadata.num_rows != expected.rows:
        text = f"has {file.metadata.num_rows} rows, but its episodes have {expected.rows}"
        yield Fault.error("rows", path, text, first.index)
        return
    schema = file.schema_arrow
    found = schema_faults(index.info, schema, survey.first_columns or set(schema.names))
    faults = [Fault(severity, "columns", f"{path}: {text}", first.index) for severity, text in found]
    yield from faults
    if has_errors(faults):
        return
    rows = range(first.first_row - expected.first_row, expected.rows)
    blocks = (
        numbers_of(index.info, batch) for batch in batches(file, plain_columns(index.info, schema), rows, _ROWS_AT_ONCE)
    )
    for episode, columns in _by_episode(blocks, chain([first], others)):
        survey.is_readable[episode.index] = True
        yield from _check_episode(survey, f"{path}, episode {episode.index}", episode, columns)


def _by_episode(
    blocks: Iterator[Columns], episodes: Iterable[IndexedEpisode]
) -> Iterator[tuple[IndexedEpisode, Columns]]:
    left = next(blocks)
    for episode in episodes:
        parts = [left]
        rows = len(left["index"])
        while rows < episode.length:
            parts.append(next(blocks))
            rows += len(parts[-1]["index"])
        if len(parts) > 1:
            left = {name: np.concatenate([part[name] for part in parts]) for name in left}
        yield episode, {name: values[: episode.length] for name, values in left.items()}
        left = {name: values[episode.length :] for name, values in left.items()}


def _check_episode(survey: RowSurvey, where: str, episode: IndexedEpisode, columns: Columns) -> Iterator[Fault]:
    index = survey.index
    finite = {}
    for name, values in columns.items():
        if values.dtype.kind != "f" or np.isfinite(values).all():
            finite[name] = values
        else:
            severity = Severity.WARNING if _may_be_unknown(name, episode) else Severity.ERROR
            yield Fault(severity, "values", f"{where}: `{name}` holds NaN or infinity", episode.index)
    stale = survey.statistics.add(finite, episode.statistics)
    for name, statistic in stale.items():
        yield stale_fault(where, name, statistic, episode.index)
    for kind, text in _misplaced(index, episode, columns):
        yield Fault.error(kind, where, text, episode.index)
    signals = [name for name in plausibility.ROBOT_SIGNALS if name in finite]
    for name in signals:
        names = plausibility.dimension_names(index.info.features[name].names, finite[name].shape[1])
        if jump := plausibility.jump(name, names, finite[name]):
            yield Fault.warning("jump", where, jump, episode.index)
        if index.info.codebase_version == "v2.1" and not episode.statistics[name]:
            yield Fault.error("statistics", where, f"has no statistics of `{name}` to normalise it with", episode.index)
    if signals:
        survey.last_moving_rows[episode.index] = plausibility.last_moving_row(finite[signals[0]])


def _may_be_unknown(name: str, episode: IndexedEpisode) -> bool:
    """Whether no policy takes the column, and its statistics show that it had such values when it was written."""
    mean = episode.statistics.get(name, {}).get("mean")
    is_taken = name.startswith(("observation", "action")) or plausibility.is_robot_signal(name)
    return not is_taken and mean is not None and not np.isfinite(mean).all()


def _misplaced(index: DatasetIndex, episode: IndexedEpisode, columns: Columns) -> Iterator[tuple[str, str]]:
    """The kind and text of each error in the columns that say where a row belongs."""
    frames = np.arange(episode.length)
    stated_frames = columns.get("frame_index", frames).ravel()  # GR00T's datasets do without
    if (columns["episode_index"] != episode.index).any() or (stated_frames != frames).any():
        yield "rows", "`episode_index` or `frame_index` does not match the episodes table"
    if (columns["index"].ravel() != episode.first_row + frames).any():
        text = f"`index` starts at {columns['index'][0, 0]} and should count on from {episode.first_row}"
        yield "index", f"{text}, so history and action windows get the wrong rows"
    times = columns["timestamp"].ravel().astype(np.float32)
    shift = np.abs(times - frames / index.info.fps)
    if not (shift <= TOLERANCE_S).all():
        text = f"`timestamp` is off frame_index / fps by up to {shift.max():.4g} s"
        yield "timestamps", f"{text}, so rows get the wrong frames"
    elif not index.info.is_v3 and (np.abs(np.diff(times) - 1 / index.info.fps) > TOLERANCE_S).any():
        yield "timestamps", f"`timestamp` has steps that are over {TOLERANCE_S} s off 1 / fps, which LeRobot refuses"
    prompts = _prompts(index, columns["task_index"])
    # GR00T also lists, among an episode's tasks, the texts to which its annotation columns point.
    notes = [_prompts(index, values) for name, values in columns.items() if name.startswith("annotation.")]
    if not prompts <= set(episode.tasks) <= prompts.union(*notes):
        text = f"`task_index` gives the prompts {sorted(map(str, prompts))}"
        yield "prompts", f"{text}, but its tasks are {episode.tasks}"


def _prompts(index: DatasetIndex, numbers: np.ndarray) -> set[str | None]:
    return {index.tasks.get(task) for task in set(numbers.ravel().tolist())}

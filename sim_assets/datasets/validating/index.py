"""The `meta/` folder of any LeRobot dataset, in one shape. Nothing in it is taken on trust.

Only a few numbers per episode are held. Everything else is streamed, so that memory does not grow with the dataset.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.info import Info
from sim_assets.datasets.validating.meta_files import BrokenIndex, Stated, conforming, read_document, stated_arrays

Length = Annotated[int, Field(gt=0, lt=1 << 31)]


@dataclass(frozen=True)
class DataFile:
    name: str
    """Relative to the dataset."""
    first_row: int
    """The `index` of its first row."""
    rows: int


@dataclass(frozen=True)
class IndexedEpisode:
    index: int
    length: int
    first_row: int
    """Where its rows start if all earlier lengths are right."""
    tasks: list[str]
    statistics: dict[str, Stated]
    """By feature."""


class DatasetIndex(ABC):
    """Any method raises `BrokenIndex` or `UnreadableText` where it meets damage that stops the checks."""

    def __init__(self, root: Path, info: Info, tasks: dict[int, str], lengths: np.ndarray) -> None:
        self.root = root
        self.info = info
        self.tasks = tasks
        self.lengths = lengths
        self.first_rows = np.cumsum(lengths) - lengths

    def episodes(self, chosen: range, features: Sequence[str], names: Sequence[str]) -> Iterator[IndexedEpisode]:
        """With at least the statistics called `names` of `features`, as far as they are stored."""
        for index, (tasks, statistics) in zip(chosen, self._entries(chosen, features, names), strict=True):
            stated = {feature: stated_arrays(statistics.get(feature, {}), feature) for feature in features}
            tasks = conforming(list[str], tasks, f"`tasks` of episode {index}")
            yield IndexedEpisode(index, int(self.lengths[index]), int(self.first_rows[index]), tasks, stated)

    def overall_statistics(self) -> dict[str, Stated] | None:
        """`stats.json` by feature, or None if there is no such file."""
        path = self.root / "meta/stats.json"
        if not path.exists():
            return None
        document = read_document(path)
        # GR00T keeps notes of its own beside the features.
        declared = {name: values for name, values in document.items() if name in self.info.features}
        declared = conforming(dict[str, dict[str, Any]], declared, path.name)
        return {feature: stated_arrays(values, feature) for feature, values in declared.items()}

    def _error(self, text: str, episode: int | None = None) -> Fault:
        return Fault.error("metadata", self.root / "meta", text, episode)

    @abstractmethod
    def faults(self, chosen: range) -> Iterator[Fault]:
        """What only this version of the format can get wrong."""

    @abstractmethod
    def data_file(self, episode: int) -> DataFile: ...

    @abstractmethod
    def data_names(self) -> Iterator[str]:
        """The Parquet files, relative to the dataset, in the order of their episodes."""

    @abstractmethod
    def video_name(self, key: str, episode: int) -> str: ...

    @abstractmethod
    def video_start_s(self, key: str, episode: int) -> float:
        """The time in that file at which the episode starts."""

    @abstractmethod
    def _entries(
        self, chosen: range, features: Sequence[str], names: Sequence[str]
    ) -> Iterator[tuple[Any, dict[str, dict[str, Any]]]]:
        """Each episode's tasks, and its statistics by feature."""


def filled(template: str | None, **values: int | str) -> str:
    """A path from a template of `info.json`, which must stay inside the dataset."""
    if template is None:
        raise BrokenIndex("info.json has video features, but no `video_path`")
    try:
        name = template.format(**values)
    except (LookupError, ValueError, AttributeError, TypeError):  # each is a way for `format` to refuse a template
        raise BrokenIndex(f"the path template {template} in info.json cannot be filled in") from None
    if name.startswith("/") or ".." in name.split("/") or "\0" in name:
        raise BrokenIndex(f"the path {name} leads outside the dataset")
    return name

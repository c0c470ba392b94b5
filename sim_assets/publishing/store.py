"""What a folder and a bucket have in common: files by key, each of which is written whole or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sim_assets.common.fingerprint import FileRecord


class Stored(NamedTuple):
    size: int
    mark: str
    """Changes when the file is written again."""
    written: float


class Store(ABC):
    """Keys are relative to the target, and a folder's has no slash at its end. Threads share one store."""

    @abstractmethod
    def address(self, key: str) -> str:
        """As users write it."""

    @abstractmethod
    def has_any(self, folder: str) -> bool:
        """Whether anything is there."""

    @abstractmethod
    def listing(self, folder: str) -> dict[str, Stored]:
        """Every file below it, by its path within it."""

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def write(self, key: str, data: bytes) -> None:
        """For small files."""

    @abstractmethod
    def upload(self, source: Path, key: str, record: FileRecord) -> None:
        """Raises `DamagedVersion`, and stores nothing, if `source` does not hold `record`."""

    @abstractmethod
    def duplicate(self, source_key: str, key: str) -> None:
        """Sends no data."""

    @abstractmethod
    def holds(self, key: str, record: FileRecord) -> bool:
        """Whether a file that has the right size has the right content."""

    @contextmanager
    def filling(self, folder: str) -> Iterator[str]:
        """The folder to put a version's files in, so that they are in `folder` once the block has ended."""
        yield folder

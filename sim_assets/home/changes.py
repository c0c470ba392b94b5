"""What a run has done to an output, or would do, and why."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Action(StrEnum):
    MAKE = "make"
    REDO = "redo"
    WITHDRAW = "withdraw"


class Ground(StrEnum):
    """The kind of a change's reason. docs/reference/commands.md lists them, as `cause`."""

    NEW = "new"
    RECORDING = "recording"
    MOVED = "moved"
    DELETED = "deleted"
    SOURCE_REMOVED = "source_removed"
    SETTING = "setting"
    EDIT = "edit"
    EXCLUDED = "excluded"
    RULE = "rule"
    SCREEN = "screen"
    RECIPE = "recipe"
    REPAIR = "repair"
    UPSTREAM = "upstream"


class Why(NamedTuple):
    cause: Ground
    reason: str


@dataclass(frozen=True)
class Change:
    action: Action
    asset: str
    dataset: str | None
    subject: str
    """An episode as `family/task/name`; or a capture run, a golden set, a dataset or a checkpoint."""
    cause: Ground
    reason: str

    @property
    def place(self) -> str:
        return f"the dataset {self.dataset}" if self.dataset else self.asset

"""What publishing reports. docs/reference/publishing.md describes each key."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Arrival:
    """How a version came to be at the target. Files that were in their place already are in neither count."""

    path: str
    """What to train from. It never changes."""
    uploaded: int
    uploaded_bytes: int
    reused: int
    """Files that were copied or linked within the target."""
    warnings: list[str]


@dataclass(frozen=True)
class Copy(Arrival):
    name: str
    version: str
    episodes: int
    frames: int
    files: int


@dataclass(frozen=True)
class Publication(Copy):
    target: str
    validation: Copy | None

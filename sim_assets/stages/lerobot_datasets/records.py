"""What a dataset's manifest holds."""

from dataclasses import asdict, dataclass, field
from typing import Any

from sim_assets.home.rows import Manifest


@dataclass
class Member:
    """Of an export that was offered to the dataset."""

    dataset: str = ""
    """Its name, which is that of the validation dataset for an episode that is held out."""
    episode_index: int | None = None


@dataclass(frozen=True)
class Dataset:
    """A current version."""

    name: str
    path: str
    fingerprint: str
    format: str
    episodes: int
    frames: int
    errors: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Refused:
    """A new version that failed validation, and was not published."""

    name: str
    errors: list[str]


@dataclass(frozen=True)
class Summary:
    trigger: str = ""
    datasets: list[Dataset] = field(default_factory=list)
    refused: list[Refused] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    """Why the dataset had to stay as it is, although its exports have changed."""
    damaged: bool = False
    """`verify` found a current version damaged, so the next build trusts nothing of it."""

    @classmethod
    def of(cls, manifest: Manifest[Member]) -> "Summary":
        stored = manifest.summary
        return cls(
            trigger=stored.get("trigger", ""),
            datasets=[Dataset(**dataset) for dataset in stored.get("datasets", [])],
            refused=[Refused(**version) for version in stored.get("refused", [])],
            held=stored.get("held", []),
            damaged=stored.get("damaged", False),
        )

    def stored(self) -> dict[str, Any]:
        stored = asdict(self)
        if not self.damaged:
            del stored["damaged"]
        return stored


def variant_key(key: str, variant: int) -> str:
    """In a dataset's manifest, for the episode with that `family/task/key`."""
    return f"{key}/variant_{variant}" if variant else key


def variant_name(name: str, variant: int) -> str:
    return f"{name} (variant {variant})" if variant else name

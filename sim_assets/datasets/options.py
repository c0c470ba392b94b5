"""What users can set of datasets: the `datasets` section of the settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.sections import Amount, Count, FolderName, Section, Text

Layout = Literal["per_episode", "packed"]
_NOT_IN_V21 = "is `packed`, but v2.1 has a file for each episode. Choose the format v3.0, or the layout `per_episode`."


class Validation(Section):
    """Episodes kept out of training, in a dataset of their own."""

    fraction: Annotated[Amount, Field(lt=1)] = 0
    """The share of the episodes that go to the validation dataset."""
    by: Literal["episode", "task", "mask"] = "episode"
    """`episode` or `task` says what is kept together. `mask` follows a robomimic file's mask `valid` instead."""
    tasks: list[Text] = []
    """Patterns for `task` or `family/task` that always go to validation."""


class Datasets(Section):
    format: Literal["v3.0", "v2.1"] = "v3.0"
    """LeRobot's `v3.0` or `v2.1`."""
    names: Literal["lerobot", "maniguard"] = "lerobot"
    """How the features are named: `lerobot` or `maniguard`."""
    layout: Layout = "per_episode"
    """`per_episode`, or `packed` with many episodes to a file. v2.1 cannot be packed."""
    validation: Validation = Validation()
    combined: dict[FolderName, Annotated[list[Text], Field(min_length=1)]] = {}
    """A mapping from a name to a list of families, for one more dataset over them all."""
    keep_versions: Count | None = None
    """How many versions of a dataset to keep. By default, all."""

    @field_validator("layout")
    @classmethod
    def _suits_format(cls, layout: Layout, known: ValidationInfo) -> Layout:
        if layout == "packed" and known.data.get("format") == "v2.1":
            raise ValueError(_NOT_IN_V21)
        return layout


@dataclass(frozen=True)
class BuildOptions:
    """Everything that steers the build of a dataset, for the command and the asset alike."""

    datasets: Datasets
    repo_id: str | None = None
    home: Path | None = None
    """What the candidates' paths are relative to, for the lineage."""
    refuse_misfits: bool = False
    """Refuse the whole build over a new episode with another contract, instead of leaving it out."""
    anew: bool = False
    """Read and write everything again, trusting nothing of the version before."""
    layout: Layout = "per_episode"
    """This one counts, since a recipe has another default than `datasets.layout`."""
    tracing: bool = True
    """False leaves out the columns that lead from a row to its source's. The lineage stays."""
    like: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The features of a dataset that this one is to merge with, as its `meta/info.json` declares them."""
    evaluated: frozenset[Path] = frozenset()
    """The versions that `keep_versions` spares, since evaluated checkpoints were trained on them."""

    def __post_init__(self) -> None:
        if self.layout == "packed" and self.datasets.format == "v2.1":
            raise SimAssetsError(f"`layout` {_NOT_IN_V21}")

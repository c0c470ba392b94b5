"""What users can set of datasets: the `datasets` section of the settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from sim_assets.common.sections import Amount, Count, FolderName, Section, Text


class Validation(Section):
    """Episodes kept out of training, in a dataset of their own."""

    fraction: Annotated[Amount, Field(lt=1)] = 0
    by: Literal["episode", "task", "mask"] = "episode"
    tasks: list[Text] = []


class Datasets(Section):
    format: Literal["v3.0", "v2.1"] = "v3.0"
    names: Literal["lerobot", "maniguard"] = "lerobot"
    validation: Validation = Validation()
    combined: dict[FolderName, Annotated[list[Text], Field(min_length=1)]] = {}
    keep_versions: Count | None = None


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

"""What users can set of datasets: the `datasets` section of the settings."""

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

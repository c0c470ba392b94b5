"""What a user can correct of one episode without touching its recording. This module stays light."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from sim_assets.common.sections import Section, Text, Whole

EDITS = "edits"
"""The key of `Episode.choices`, and so of the lineage's options, that holds an episode's edit."""


def _first_and_last(rows: list[int]) -> list[int]:
    if len(rows) != 2 or rows[0] > rows[1]:
        raise ValueError("should be the first and the last row to keep, such as 10 and 250.")
    return rows


def _has_words(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank. Give the words of the instruction.")
    return text


Instruction = Annotated[str, AfterValidator(_has_words)]


class Edit(Section):
    episode: Text | None = None
    """Its name when it was edited, for whoever reads the file. The id alone says which episode is meant."""
    instruction: Instruction | None = None
    paraphrases: list[Instruction] = []
    keep: Annotated[list[Whole], AfterValidator(_first_and_last)] | None = None
    outcome: Literal["success", "failure"] | None = None
    exclude: bool = False

    def changes(self) -> dict[str, Any]:
        """What it sets."""
        return self.model_dump(exclude={"episode"}, exclude_defaults=True)


NO_EDIT = Edit()

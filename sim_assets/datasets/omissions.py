"""Why an episode is not in a dataset. This module stays light."""

from dataclasses import dataclass
from enum import StrEnum


class Omission(StrEnum):
    """The values are the words of the dataset card, and the `kind` that `to-lerobot --json` prints."""

    # Decided before an episode is offered to a dataset.
    INVALID = "Invalid"
    INCOMPLETE = "Incomplete"
    UNSUCCESSFUL = "Unsuccessful"
    NOT_ACCEPTED = "Turned down by the acceptance rule"
    EXCLUDED = "Excluded by `exclude` in the settings"
    EDITED_OUT = "Excluded by an edit"
    NOT_IN_RECIPE = "Turned down by the recipe's `where`"
    SAME_CONTENT = "Same content as another episode"
    SCREENED = "Held out by the frame screen"
    # Decided by the build.
    DAMAGED = "Damaged export"
    DUPLICATE = "Duplicate episode id"
    MISFIT = "Does not fit the dataset"
    IN_TRAINING = "In the training dataset"
    IN_VALIDATION = "In the validation dataset"


@dataclass(frozen=True)
class LeftOut:
    """An export that is in no dataset.

    Attributes:
        state: `invalid` if the export itself is at fault, `rejected` if it only does not belong in this dataset.
        kind: A few words under which like cases are counted, such as `Damaged export`.
        reason: The cause and the remedy.
    """

    state: str
    kind: str
    reason: str

    @classmethod
    def because(cls, kind: Omission, reason: str) -> "LeftOut":
        is_at_fault = kind in (Omission.DAMAGED, Omission.DUPLICATE)
        return cls("invalid" if is_at_fault else "rejected", kind.value, reason)

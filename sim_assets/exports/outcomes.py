"""What can become of an episode that is to be exported."""

from enum import StrEnum


class ExportOutcome(StrEnum):
    """docs/reference/exports.md describes each."""

    EXPORTED = "exported"
    KEPT = "kept"
    REJECTED = "rejected"
    INCOMPLETE = "incomplete"
    INVALID = "invalid"
    UNAVAILABLE = "unavailable"
    DAMAGED = "damaged"
    OUTDATED = "outdated"
    WITHDRAWN = "withdrawn"
    CONFLICT = "conflict"
    ERROR = "error"

    @property
    def is_delivered(self) -> bool:
        return self in (ExportOutcome.EXPORTED, ExportOutcome.KEPT)

    @property
    def is_skipped(self) -> bool:
        return self in (ExportOutcome.REJECTED, ExportOutcome.INCOMPLETE)

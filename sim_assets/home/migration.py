"""Reading what earlier releases stored in another way. Nothing is rewritten until its asset next runs."""

from typing import Any

from sim_assets.home.rows import Cause

# Where two flags are set, the first is the closer cause.
_CAUSE_FLAGS = {
    "damaged": Cause.DAMAGED_OUTPUT,
    "broken_rule": Cause.BROKEN_RULE,
    "unsuitable": Cause.UNSUITABLE,
    "own_reason": Cause.NOT_APPLICABLE,
}
_CAUSE_REASONS = {"Excluded by `exclude` in the settings.": Cause.EXCLUDED, "No frame failed.": Cause.NOTHING_FAILED}


def implied_cause(details: dict[str, Any], reason: str | None) -> Cause | None:
    """Of a stored row that names none. The first release had a flag among the details, or only the words."""
    if reason in _CAUSE_REASONS:
        return _CAUSE_REASONS[reason]
    for flag, cause in _CAUSE_FLAGS.items():
        if details.get(flag):
            return cause
    return None

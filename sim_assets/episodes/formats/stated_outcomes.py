"""The outcome that a file's name or a stored value states."""

import re
from pathlib import Path
from typing import Any

OUTCOME_WORDS = {
    **dict.fromkeys(("success", "successes", "successful", "succeeded"), True),
    **dict.fromkeys(("fail", "fails", "failed", "failure", "failures", "unsuccessful"), False),
}
_NEGATIONS = ("no", "non", "not", "without")
# After an outcome's word, these make it the subject of the task, as in `failure_recovery`.
_SUBJECTS = ("recovery", "recoveries", "detection", "detector", "rate", "check")
_TRUTH_TEXTS = {"true": True, "false": False}


def outcome_in_name(path: Path) -> bool | None:
    """What `episode_3_failed.hdf5` or `failed/episode_3.hdf5` says. A failure counts for more than a success."""
    words = ["", *re.findall("[a-z]+", path.stem.lower()), ""]
    outcomes = []
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        if word not in OUTCOME_WORDS or after in _SUBJECTS:
            continue
        if before not in _NEGATIONS:
            outcomes.append(OUTCOME_WORDS[word])
        elif OUTCOME_WORDS[word]:
            outcomes.append(False)
    if (folder := path.parent.name.lower()) in OUTCOME_WORDS:
        outcomes.append(OUTCOME_WORDS[folder])
    return all(outcomes) if outcomes else None


def truth_of(value: Any) -> bool | None:
    """Of an attribute: a boolean, 0 or 1, or the text `true` or `false`. None for anything else."""
    if isinstance(value, str):
        return _TRUTH_TEXTS.get(value.strip().lower())
    return bool(value) if value in (True, False) else None

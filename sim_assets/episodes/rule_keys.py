"""Catching a mistyped key in an acceptance rule or a recipe's `where`. jq reads it as null, which is less than any
number. The recording's own keys cannot be known here."""

import re
from collections.abc import Mapping, Sequence

_EPISODE_KEYS = {
    ".episode": (
        *("format", "family", "task", "name", "id"),
        *("length", "fps", "instruction", "success", "unsafe", "splits"),
    ),
}
WHERE_KEYS = _EPISODE_KEYS | {
    ".scores": ("length", "idle_share", "smoothness", "saturation", "nearest_duplicate", "replay_drift"),
    ".scores.nearest_duplicate": ("episode", "distance"),
}
_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|#.*')


def with_known_keys(where: str) -> str:
    """Raises `ValueError` for a plain path such as `.scores.idle`."""
    if slip := _unknown_key(where, WHERE_KEYS):
        raise ValueError(slip)
    return where


def acceptance_warnings(rule: str | None) -> list[str]:
    """Such a rule is not refused, since settings that have one must keep working."""
    slip = _unknown_key(rule or "", _EPISODE_KEYS)
    return [f"The acceptance rule `{rule}` {slip}"] if slip else []


def _unknown_key(expression: str, known: Mapping[str, Sequence[str]]) -> str | None:
    code = _STRING_OR_COMMENT.sub('""', expression)
    for parent, keys in known.items():
        for key in re.findall(rf'(?<![\w\])?"]){re.escape(parent)}\.(\w+)', code):
            if key not in keys:
                return f"reads `{parent}.{key}`, which no episode has. Choose among: {', '.join(keys)}."
    return None

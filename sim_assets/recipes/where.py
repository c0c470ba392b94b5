"""Catching a mistyped key in a recipe's `where`. jq would read it as null, which is less than any number."""

import re

WHERE_KEYS = {
    ".episode": (
        *("format", "family", "task", "name", "id"),
        *("length", "fps", "instruction", "success", "unsafe", "splits"),
    ),
    ".scores": ("length", "idle_share", "smoothness", "saturation", "nearest_duplicate", "replay_drift"),
    ".scores.nearest_duplicate": ("episode", "distance"),
}
_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|#.*')


def with_known_keys(where: str) -> str:
    """Raises `ValueError` for a plain path such as `.scores.idle`. The recording's own keys cannot be known here."""
    code = _STRING_OR_COMMENT.sub('""', where)
    for parent, keys in WHERE_KEYS.items():
        for key in re.findall(rf'(?<![\w\])?"]){re.escape(parent)}\.(\w+)', code):
            if key not in keys:
                raise ValueError(f"reads `{parent}.{key}`, which no episode has. Choose among: {', '.join(keys)}.")
    return where

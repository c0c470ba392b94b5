"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

# Everything that can start markup, raw HTML, an entity or a bare link.
_ACTIVE = re.compile(r"[\\`*\[\]<>&|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?! )|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )")


class Markup(str):
    """Markdown that was made here, and is not escaped again."""


def text(value: object) -> str:
    if isinstance(value, Markup):
        return value
    plain = " ".join(str(value).encode(errors="backslashreplace").decode().split())
    return _ACTIVE.sub(lambda match: f"\\{match[0]}", plain)


def link(name: object, url: str | None) -> Markup:
    """`url` is percent-encoded. Without one, it is just the name."""
    return Markup(text(name) if url is None else f"[{text(name)}]({url})")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

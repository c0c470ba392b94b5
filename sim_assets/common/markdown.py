"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

# Everything that can start markup, raw HTML, an entity or a bare link.
_ACTIVE = re.compile(r"[\\`*\[\]<>&|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?! )|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )")


def text(value: object) -> str:
    plain = " ".join(str(value).encode(errors="backslashreplace").decode().split())
    return _ACTIVE.sub(lambda match: f"\\{match[0]}", plain)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

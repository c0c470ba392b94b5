"""The sources that `sources remove` has taken out, so that their going is not mistaken for a typing slip."""

from collections.abc import Iterable
from pathlib import Path

from sim_assets.common.publish import write_file
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import UnreadableText, json_bytes, read_json_object
from sim_assets.home.layout import Home

FORMAT_VERSION = 1


def note_removal(home: Home, removed: Iterable[str], remaining: list[str]) -> None:
    """Both are paths as the settings state them. The caller holds the lock `settings`."""
    sources = _load(home) | dict.fromkeys(removed, remaining)
    write_file(_path(home), json_bytes({"format_version": FORMAT_VERSION, "sources": sources}))


def stood_beside(home: Home, source: str) -> set[str]:
    """The other sources when that one was removed. None of them can be the same one with its path mistyped."""
    return set(_load(home).get(source, ()))


def _path(home: Home) -> Path:
    return home.records / "removed_sources.json"


def _load(home: Home) -> dict[str, list[str]]:
    """A damaged file reads as empty, which can only make a run refuse to withdraw."""
    path = _path(home)
    try:
        document = read_json_object(path) if path.exists() else {}
    except UnreadableText:
        return {}
    sources = document.get("sources")
    if not isinstance(sources, dict):
        return {}
    require_version(document.get("format_version"), FORMAT_VERSION, path)
    return {source: others for source, others in sources.items() if isinstance(others, list)}

"""Showing the history of a home that has moved, or that the first release made, as if it had always been here.

Dagster's events cannot be changed, so they are corrected as they are served.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import dagster as dg

from sim_assets.common import markdown
from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import json_bytes, read_json_object
from sim_assets.deployment.location import NAMING
from sim_assets.home.layout import Home
from sim_assets.review import links
from sim_assets.stages.graph.assets import STAGES, output_folders

_FILE = "places.json"
_FILE_SCHEME = "file://"


def remember_place(instance: dg.DagsterInstance, home: Home) -> None:
    """Notes where the home is, before events that name that place are stored."""
    with home.lock("instance"):
        known = _remembered(home)
        if str(home.root) not in known:
            places = {*(known or _places_in_history(instance)), str(home.root)}
            write_file(home.dagster / _FILE, json_bytes({"places": sorted(places)}))


def _remembered(home: Home) -> list[str]:
    path = home.dagster / _FILE
    return read_json_object(path).get("places", []) if path.exists() else []


def _places_in_history(instance: dg.DagsterInstance) -> Iterator[str]:
    """The first release noted none, but gave the `folder` of each partition."""
    for stage in STAGES.values():
        for oldest_first in (True, False):
            for record in instance.fetch_materializations(NAMING.asset_key(stage), 1, ascending=oldest_first).records:
                made = record.asset_materialization
                folder = str(made.metadata["folder"].value) if made and "folder" in made.metadata else ""
                of_partition = f"/{stage.folder}/{(record.partition_key or '').replace('|', '/')}"
                for ending in (of_partition, f"/{stage.folder}"):
                    if folder.endswith(ending):
                        yield folder.removesuffix(ending)
                        break


class Relocation:
    """Gives stored metadata the home's present place, and turns `file:` links into those of the review pages."""

    def __init__(self, home: Home) -> None:
        self._root = home.root
        places = [*_remembered(home), str(home.root)]
        self._in_text = _outputs_of(places, output_folders())
        self._in_markdown = _outputs_of(map(markdown.text, places), map(markdown.text, output_folders()))

    def __call__(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        return {label: self._value(value) for label, value in metadata.items()}

    def _value(self, value: Any) -> Any:
        if isinstance(value, dg.PathMetadataValue):
            return dg.MetadataValue.path(self._text(value.value))
        if isinstance(value, dg.TextMetadataValue):
            return dg.MetadataValue.text(self._text(value.value or ""))
        if isinstance(value, dg.JsonMetadataValue):
            return dg.MetadataValue.json(self._within(value.value))
        if isinstance(value, dg.MarkdownMetadataValue):
            return dg.MetadataValue.md(self.markdown(value.value or ""))
        if isinstance(value, dg.UrlMetadataValue) and (value.value or "").startswith(_FILE_SCHEME):
            path = Path(self._text(unquote(str(value.value).removeprefix(_FILE_SCHEME))))
            if path.is_relative_to(self._root):
                return dg.MetadataValue.url(links.output_file(path.relative_to(self._root)))
        return value

    def markdown(self, text: str) -> str:
        return self._in_markdown.sub(lambda _: markdown.text(self._root), text)

    def _text(self, text: str) -> str:
        return self._in_text.sub(lambda _: str(self._root), text)

    def _within(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self._within(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self._within(item) for item in data]
        return self.markdown(self._text(data)) if isinstance(data, str) else data


def _outputs_of(places: Iterable[str], folders: Iterable[str]) -> re.Pattern[str]:
    """Matches a place where a folder of outputs follows. Anything else there, such as a source, has not moved."""
    any_place = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    any_folder = "|".join(map(re.escape, folders))
    return re.compile(rf"(?<![\w/.-])(?:{any_place})(?=/(?:{any_folder})(?![\w-]))")

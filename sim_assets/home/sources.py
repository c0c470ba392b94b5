"""Adding the paths given to `run` to a home's settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sim_assets.common.errors import EpisodeProblem, SimAssetsError, SourceUnavailable, UnsuitableOptions
from sim_assets.common.paths import real_path, resolve
from sim_assets.common.publish import refuse_inside
from sim_assets.common.textfiles import read_yaml, validate
from sim_assets.episodes.acceptance import try_rule
from sim_assets.episodes.discovery import require_episodes
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.home.layout import DATASETS, Home
from sim_assets.home.scan import Scan
from sim_assets.home.settings import Settings, Source, editing_settings, load_settings, read_options
from sim_assets.qa.captures import read_capture


def check_sources(home: Home, paths: Sequence[Path], given: Mapping[str, Any]) -> dict[Path, str] | None:
    """Refuses a path that cannot be a source with the `given` settings.

    Returns the usual family of each recording in them, or None if a damaged file keeps that from being known.
    """
    settings = load_settings(home.settings_path)
    known = {real_path(home.resolve(source.path)): source for source in settings.sources}
    families: dict[Path, str] = {}
    is_any_damaged = False
    for root in _roots(paths):
        if root == home.root:
            raise SimAssetsError(f"{root}: is both the source and the home. Name another folder with --home.")
        if root.is_relative_to(real_path(home.root / DATASETS)):
            raise SimAssetsError(
                f"{root}: was built by this home, which would read its own output. To reshape it, use a recipe; to "
                "start from it, name another home with --home."
            )
        stated = known.get(root) or Source(path=str(root))
        source = validate(Source, stated.model_dump() | dict(given), "run")
        around = (known[folder].format for folder in root.parents if folder in known)
        found = require_episodes(root, source.format or next(filter(None, around), None))
        locations = found.locations
        is_any_damaged |= bool(found.damaged)
        for path in {location.path for location in locations} & {home.root, *home.root.parents}:
            refuse_inside(home.root, path)
        options = ReadOptions(**read_options(settings, source))
        if "accept" in given:
            try_rule(given["accept"], locations, options)
        _require_usable(locations, options)
        families |= {location.path: source.family or location.family for location in locations}
    return None if is_any_damaged else families


def families_fed(usual: Mapping[Path, str], scan: Scan) -> set[str]:
    """What `check_sources` returned, as the families that the home has given those recordings."""
    given = {item.path: item.family for items in scan.items.values() for item, _ in items if isinstance(item, Location)}
    return {given.get(path, family) for path, family in usual.items()}


def add_sources(home: Home, paths: Sequence[Path], given: Mapping[str, Any]) -> None:
    _add_entries(home, "sources", paths, given)


def _roots(paths: Sequence[Path]) -> list[Path]:
    return list(dict.fromkeys(resolve(path) for path in paths))


def _add_entries(home: Home, section: str, paths: Sequence[Path], given: Mapping[str, Any]) -> None:
    with home.lock("settings"), editing_settings(home.settings_path) as document:
        _add_to_document(home, document, section, paths, given)


def _add_to_document(home: Home, document: Any, section: str, paths: Sequence[Path], given: Mapping[str, Any]) -> None:
    """An entry that is there already takes the `given` keys."""
    entries = document[section] = document.get(section) or []
    known = {real_path(home.resolve(entry["path"])): entry for entry in reversed(entries)}
    for root in _roots(paths):
        if root in known:
            known[root].update(given)
        else:
            entries.append({"path": home.stored(root), **given})


def settings_with(home: Home, sources: Sequence[Path], given: Mapping[str, Any], captures: Sequence[Path]) -> Settings:
    """The settings as `add_sources` and `watch_captures` would leave them. Nothing is written."""
    document = read_yaml(home.settings_path) if home.settings_path.exists() else {}
    _add_to_document(home, document, "sources", sources, given)
    _add_to_document(home, document, "captures", captures, {})
    return validate(Settings, document, home.settings_path)


def _require_usable(locations: list[Location], options: ReadOptions) -> None:
    """Refuses a source in which nothing can be read for want of an option. In a mixed one, the rest go ahead."""
    unsuitable = None
    for location in locations:
        try:
            read_episode(location, options)
            return
        except UnsuitableOptions as error:
            unsuitable = unsuitable or error
        except (EpisodeProblem, SourceUnavailable):
            continue
    if unsuitable:
        raise unsuitable


def check_captures(home: Home, paths: Sequence[Path]) -> None:
    """Refuses a path that is not a folder of capture runs."""
    for root in _roots(paths):
        if not root.is_dir():
            raise SimAssetsError(f"{root}: no such folder. Give --captures the folder that holds the capture runs.")
        refuse_inside(home.root, root)
        if _is_one_run(root):
            raise SimAssetsError(f"{root}: is one capture run. Give --captures the folder that holds it, or use `qa`.")


def watch_captures(home: Home, paths: Sequence[Path]) -> None:
    _add_entries(home, "captures", paths, {})


def _is_one_run(root: Path) -> bool:
    for (_, kind), series in read_capture(root).series.items():
        folder = next(iter(series.files.values())).parent
        if folder in (root, root / kind) or (root / "metadata.txt").exists():
            return True
    return False

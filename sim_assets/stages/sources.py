"""Adding the paths given to `run` to a home's settings."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from sim_assets.common.errors import EpisodeProblem, SimAssetsError, SourceUnavailable, UnsuitableOptions
from sim_assets.common.paths import real_path, resolve
from sim_assets.common.publish import refuse_inside
from sim_assets.common.textfiles import validate
from sim_assets.episodes.acceptance import try_rule
from sim_assets.episodes.discovery import require_episodes
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.home.layout import Home
from sim_assets.home.manifest import Partition
from sim_assets.home.settings import Source, editing_settings, load_settings, read_options
from sim_assets.qa.captures import read_capture


def add_sources(home: Home, paths: Sequence[Path], given: Mapping[str, Any]) -> set[Partition]:
    """Returns the partitions that they feed. If any path is refused, nothing is written."""
    settings = load_settings(home.settings_path)
    known = {real_path(home.resolve(source.path)): source for source in settings.sources}
    roots, partitions = list(dict.fromkeys(resolve(path) for path in paths)), set()
    for root in roots:
        if root == home.root:
            raise SimAssetsError(f"{root}: is both the source and the home. Name another folder with --home.")
        locations = require_episodes(root).locations
        for path in {location.path for location in locations} & {home.root, *home.root.parents}:
            refuse_inside(home.root, path)
        source = validate(Source, (known.get(root) or Source(path=str(root))).model_dump() | dict(given), "run")
        _require_usable(locations, ReadOptions(**read_options(settings, source)), given.get("accept"))
        partitions |= {Partition(source.family or location.family, location.task) for location in locations}

    home.create()
    with home.lock("settings"), editing_settings(home.settings_path) as document:
        entries = document["sources"] = document.get("sources") or []
        for root in roots:
            entry = next((each for each in entries if real_path(home.resolve(each["path"])) == root), None)
            if entry is None:
                entries.append({"path": home.stored(root), **given})
            else:
                entry.update(given)
    return partitions


def _require_usable(locations: list[Location], options: ReadOptions, rule: str | None) -> None:
    """Refuses a source in which nothing can be read for want of an option. In a mixed one, the rest go ahead."""
    if rule:
        try_rule(rule, locations, options)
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


def watch_captures(home: Home, paths: Sequence[Path]) -> None:
    roots = [resolve(path) for path in paths]
    for root in roots:
        if not root.is_dir():
            raise SimAssetsError(f"{root}: no such folder. Give --captures the folder that holds the capture runs.")
        refuse_inside(home.root, root)
        if any(
            len(path.relative_to(root).parts) < 2 or path.parent == root / kind or (root / "metadata.txt").exists()
            for (_, kind), series in read_capture(root).series.items()
            for path in islice(series.files.values(), 1)
        ):
            raise SimAssetsError(f"{root}: is one capture run. Give --captures the folder that holds it, or use `qa`.")
    home.create()
    with home.lock("settings"), editing_settings(home.settings_path) as document:
        entries = document["captures"] = document.get("captures") or []
        known = [real_path(home.resolve(each["path"])) for each in entries]
        entries.extend({"path": home.stored(root)} for root in dict.fromkeys(roots) if root not in known)

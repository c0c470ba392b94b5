"""`sources`: what each source has given the home, and taking one out of the settings."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import real_path, resolve
from sim_assets.common.progress import Progress
from sim_assets.home.changes import Action, Change, Ground
from sim_assets.home.layout import Home
from sim_assets.home.removals import note_removal
from sim_assets.home.rows import Outcome
from sim_assets.home.settings import Settings, editing_settings, load_settings
from sim_assets.stages import source_episodes
from sim_assets.stages.graph.forecast import forecast


@dataclass(frozen=True)
class ListedSource:
    path: Path
    exists: bool
    settings: dict[str, Any]
    """The keys that its entry states."""
    episodes: int
    accepted: int
    families: list[str]


@dataclass
class Removal:
    path: Path
    dry_run: bool
    withdrawn: list[Change] = field(default_factory=list)
    """By the next run."""
    warnings: list[str] = field(default_factory=list)


def list_sources(home: Home) -> list[ListedSource]:
    """The counts are those of the last run."""
    stage = source_episodes.STAGE
    outcomes: defaultdict[str, Counter[Outcome]] = defaultdict(Counter)
    families: defaultdict[str, set[str]] = defaultdict(set)
    for task in stage.stored_partitions(home):
        for row in stage.manifest(home, task).rows:
            outcomes[row.details.source][row.outcome] += 1
            families[row.details.source].add(task.family)
    return [
        ListedSource(
            path=home.resolve(source.path),
            exists=home.resolve(source.path).exists(),
            settings=source.model_dump(mode="json", exclude={"path"}, exclude_unset=True),
            episodes=outcomes[source.path].total(),
            accepted=outcomes[source.path][Outcome.ACCEPTED],
            families=sorted(families[source.path]),
        )
        for source in load_settings(home.settings_path).sources
    ]


def remove_source(home: Home, path: Path, dry_run: bool, progress: Progress) -> Removal:
    """Changes only the settings. The recordings need not be there any more."""
    settings = load_settings(home.settings_path)
    root = real_path(resolve(path))
    removed = _entries_for(home, settings, root)
    remaining = [source for source in settings.sources if source.path not in removed]
    found = forecast(home, settings.model_copy(update={"sources": remaining}), progress, removed)

    removal = Removal(root, dry_run, warnings=[*found.postponed, *found.refused])
    withdrawn = (change for change in found.changes if change.action == Action.WITHDRAW)
    removal.withdrawn = [change for change in withdrawn if change.cause == Ground.SOURCE_REMOVED]
    for source in remaining:
        outer = real_path(home.resolve(source.path))
        if root.is_relative_to(outer):
            removal.warnings.append(
                f"It lies in the source {outer}, which takes its episodes. To drop them, `exclude`."
            )
    if not dry_run:
        with home.lock("settings"), editing_settings(home.settings_path) as document:
            entries = document.get("sources") or []
            for position in reversed(range(len(entries))):
                if entries[position]["path"] in removed:
                    del entries[position]
            note_removal(home, removed, [entry["path"] for entry in entries])
    return removal


def _entries_for(home: Home, settings: Settings, root: Path) -> list[str]:
    """The paths, as the settings state them, that lead to `root`. Refuses if there is none."""
    roots = {source.path: real_path(home.resolve(source.path)) for source in settings.sources}
    if entries := [stated for stated, path in roots.items() if path == root]:
        return entries
    if around := [path for path in roots.values() if root.is_relative_to(path)]:
        raise SimAssetsError(
            f"{root}: is only a part of the source {max(around)}. To leave out some of its episodes, add them to "
            f"`exclude` in {home.settings_path}."
        )
    raise SimAssetsError(f"{root}: is not a source of {home.root}. `sim-assets sources list` shows those that are.")

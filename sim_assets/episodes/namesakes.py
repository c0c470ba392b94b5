"""Telling recordings of one name apart by their folders. A name that is in use never changes.

Nothing is stored for this: the caller says under which names its outputs are, and of which recordings.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from sim_assets.common.names import safe_name, short_hash
from sim_assets.episodes.formats import format_named
from sim_assets.episodes.model import Location

_USUAL_FOLDERS = 3
"""In a family's name, unless it takes more to tell it from another."""


class NamesInUse(Protocol):
    """What a home, or a folder of exports, already holds."""

    def families(self) -> Set[str]: ...

    def recordings(self, family: str) -> Iterable[Path]:
        """The paths of those that it has under that family."""

    def may_lie_elsewhere(self) -> bool:
        """Whether it may have recordings that still exist, but were not found this time."""

    def may_be_moved(self, recording: Path, arrival: Location) -> bool:
        """Whether `arrival` can be `recording`, which was not found, at a new place."""


def with_distinct_families(locations: Sequence[Location], in_use: NamesInUse) -> list[Location]:
    """`locations`, where `lift/ph/image.hdf5` beside `can/ph/image.hdf5` has the family `lift_ph_image`.

    Episodes that are folders keep theirs: a collection is laid out by family, and two that name the same one share it.
    """
    origins = [_origin_of(location) for location in locations]
    namesakes: defaultdict[str, dict[Path, Location]] = defaultdict(dict)
    for origin, location in zip(origins, locations, strict=True):
        if origin is not None:
            namesakes[location.family].setdefault(origin, location)

    names: dict[Path, str] = {}
    absent: dict[str, dict[Path, str]] = {}
    for family, found in namesakes.items():
        kept, absent[family] = _names_in_use(family, found, in_use)
        names |= kept
    taken = {*names.values(), *(name for held in absent.values() for name in held.values())}
    for family, found in namesakes.items():
        for origin in found:
            if origin not in names:
                names[origin] = _new_family(origin, [*found, *absent[family]], taken, namesakes.keys())
                taken.add(names[origin])
    return [
        location if origin is None or names[origin] == location.family else replace(location, family=names[origin])
        for origin, location in zip(origins, locations, strict=True)
    ]


def _origin_of(location: Location) -> Path | None:
    is_folder = location.group is None and not format_named(location.format).suffixes
    return None if is_folder else _origin(location.format, location.path, location.family)


@lru_cache(maxsize=256)
def _origin(format: str, path: Path, family: str) -> Path | None:
    """The file or folder that gave the family its name, as that name. Recordings of one origin belong together."""
    named = format_named(format).named_after(path, family)
    return None if named is None else named.parent / family


def _possible_names(origin: Path) -> list[str]:
    """With no folder before it, with one, and so on. The last is its own in any case."""
    parts = origin.parts[1:]
    names = [safe_name("_".join(parts[start:])) for start in reversed(range(len(parts)))]
    return [*names, safe_name(f"{origin.name}_{short_hash(str(origin))}")]


def _names_in_use(
    family: str, found: Mapping[Path, Location], in_use: NamesInUse
) -> tuple[dict[Path, str], dict[Path, str]]:
    """By origin, the families of those `found` that have one, and of their namesakes that were not found."""
    possible = {origin: _possible_names(origin) for origin in found}
    used = {name for names in possible.values() for name in names if name in in_use.families()}
    if len(found) == 1 and used == {family} and not in_use.may_lie_elsewhere():
        return dict.fromkeys(found, family), {}

    format = next(iter(found.values())).format
    kept: dict[Path, str] = {}
    absent: dict[Path, str] = {}
    examples: dict[Path, Path] = {}
    for name in sorted(used):
        for recording in in_use.recordings(name):
            origin = _origin(format, recording, family) or recording
            if origin not in found:
                absent[origin] = name
                examples[origin] = recording
            elif name in possible[origin]:
                kept.setdefault(origin, name)

    shared = set(kept.values())
    moves = [(old, new) for new in found if new not in kept for old in absent if absent[old] in possible[new]]
    for old, new in sorted(moves, key=lambda move: -_shared_ending(*move)):
        if old not in absent or new in kept or (absent[old] in shared and _shared_ending(old, new) < 2):
            continue
        if in_use.may_be_moved(examples[old], found[new]):
            kept[new] = absent.pop(old)
    return kept, absent


def _new_family(origin: Path, namesakes: Sequence[Path], taken: Set[str], plain_names: Set[str]) -> str:
    """It has the folders below the one that it shares with its `namesakes`, among which is `origin` itself."""
    shared = Path(os.path.commonpath([namesake.parent for namesake in namesakes]))
    folders = min(len(origin.parent.parts) - len(shared.parts), _USUAL_FOLDERS)
    alike = max((_shared_ending(origin, other) for other in namesakes if other != origin), default=0)
    if folders:
        folders = max(folders, alike)
    *names, last_resort = _possible_names(origin)
    for name in names[folders:]:
        if name not in taken and (name == origin.name or name not in plain_names):
            return name
    return last_resort


def _shared_ending(first: Path, second: Path) -> int:
    """How many of their last parts are the same."""
    count = 0
    for one, other in zip(reversed(first.parts), reversed(second.parts), strict=False):
        if one != other:
            break
        count += 1
    return count


def name_episodes(
    arrivals: Sequence[Location],
    staying: Mapping[Location, str],
    departed: Mapping[Location, str],
    form: Callable[[str], str],
) -> dict[Location, str]:
    """A name for each of a task's `arrivals` that no other episode has, such as `run_1_demo_0` beside `demo_0`.

    One that has only moved gets the name of the `departed` one back. `form` makes a stored name of a plain one.
    """
    if not arrivals:
        return {}
    names = _names_of_moved(arrivals, departed, form)
    named = {**staying, **names}
    holders = {name: location for location, name in named.items()}
    prefixes = {
        location.path: name.removesuffix(location.name)
        for location, name in named.items()
        if name != form(location.name) and name.endswith(f"_{location.name}")
    }
    by_file: defaultdict[Path, list[Location]] = defaultdict(list)
    for location in arrivals:
        if location not in names:
            by_file[location.path].append(location)

    for path, locations in by_file.items():
        rival = next(filter(None, (holders.get(form(location.name)) for location in locations)), None)
        for location in locations:
            if path in prefixes:
                name = safe_name(prefixes[path] + location.name)
            elif rival is not None:
                name = form(safe_name(f"{_difference(location, rival.path)}_{location.name}"))
            else:
                name = form(location.name)
            if name in holders:
                name = f"{name}_{short_hash(str(location))}"
            names[location] = name
            holders[name] = location
    return names


def _names_of_moved(
    arrivals: Sequence[Location], departed: Mapping[Location, str], form: Callable[[str], str]
) -> dict[Location, str]:
    namesakes: defaultdict[str, list[Location]] = defaultdict(list)
    for location in departed:
        namesakes[location.name].append(location)
    moves = [
        (old, new)
        for new in arrivals
        for old in namesakes.get(new.name, ())
        if old.path.name == new.path.name or departed[old] == form(old.name)
    ]
    free = dict(departed)
    names: dict[Location, str] = {}
    for old, new in sorted(moves, key=lambda move: -_shared_ending(move[0].path, move[1].path)):
        if old in free and new not in names:
            names[new] = free.pop(old)
    return names


def _difference(location: Location, rival: Path) -> str:
    """The last part of its path that is not the rival's too."""
    path = location.path
    shared = _shared_ending(path, rival)
    if shared == 0:
        return path.stem if location.group else path.parent.name
    return path.parts[max(len(path.parts) - shared - 1, 1)]

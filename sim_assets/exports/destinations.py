"""Where `export` puts a collection's episodes, and whose export a folder is."""

from collections import defaultdict
from pathlib import Path

from sim_assets.common.names import short_hash
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.episodes.model import Episode, Location
from sim_assets.exports import layout
from sim_assets.exports.reader import read_record


def destinations(locations: list[Location], output: Path) -> dict[Location, Path]:
    """Of episodes with one name, such as `demo_0` of two files, the plain folder stays with the one exported there."""
    rivals: defaultdict[Path, list[Location]] = defaultdict(list)
    for location in locations:
        rivals[output / location.family / location.task / layout.folder_name(location.name)].append(location)
    chosen = {}
    for plain, namesakes in rivals.items():
        for location in namesakes:
            chosen[location] = Path(f"{plain}_{short_hash(str(location))}")
        unplaced = [location for location in namesakes if not chosen[location].exists()]
        if len(unplaced) > 1:
            unplaced.sort(key=lambda location: not has_origin(plain, location))
        if unplaced:
            chosen[unplaced[0]] = plain
    return chosen


def is_export_of(folder: Path, episode: Episode) -> bool:
    """By the id in `meta.json`. Where that is unreadable, or a demo's id follows its content, by the origin."""
    try:
        episode_id = read_json_object(folder / layout.META).get("source_episode_id")
    except (OSError, UnreadableText):
        return has_origin(folder, episode.location)
    if episode_id == episode.episode_id:
        return True
    return bool(episode.location.group) and has_origin(folder, episode.location)


def has_origin(folder: Path, location: Location) -> bool:
    """Whether the folder's record says that it was exported from `location`."""
    try:
        record = read_record(folder)
    except (OSError, UnreadableText):
        return False
    return record is not None and (record.origin.path, record.origin.name) == (str(location.path), location.name)

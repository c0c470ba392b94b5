"""`source_episodes`: every episode validated, and accepted or not."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from sim_assets.episodes import formats
from sim_assets.episodes.acceptance import BrokenRule, rejection
from sim_assets.episodes.formats import episode_fingerprint, read_episode, source_stamp
from sim_assets.episodes.model import Episode, Location, ReadOptions
from sim_assets.errors import SourceUnavailable
from sim_assets.names import natural_key, safe_name, short_hash
from sim_assets.pipeline.context import Context
from sim_assets.pipeline.stage import EpisodeStage, Work
from sim_assets.settings import Source
from sim_assets.store.fingerprint import digest
from sim_assets.store.manifest import Manifest, Partition, Row

ASSET = "source_episodes"


def location_of(context: Context, partition: Partition, row: Row) -> Location:
    details = row.details
    return Location(details["format"], context.home.root / details["path"], *partition, details["group"])


def require_unchanged(location: Location, row: Row) -> None:
    """Later stages describe their outputs by this row, so they must read what it saw."""
    if source_stamp(location) != row.details["stamp"]:
        raise SourceUnavailable(
            f"{location}: is gone, or has changed since `{ASSET}` saw it. It waits for the next run."
        )


def reopen(context: Context, partition: Partition, row: Row) -> Episode:
    location = location_of(context, partition, row)
    require_unchanged(location, row)
    return read_episode(location, ReadOptions(**row.details["options"]))


def _plan(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    found = context.episodes(partition)
    known = {location_of(context, partition, row): row for row in earlier.rows}
    out_of_reach = [
        row
        for location, row in known.items()
        if location not in found and any(map(location.path.is_relative_to, context.scan.unavailable))
    ]
    plan = [Work(row) for row in out_of_reach]
    taken = {row.key for row in out_of_reach} | {known[location].key for location in found if location in known}
    for location, source in found.items():
        if location in known:
            key = known[location].key
        else:  # such as demo_0 in both a file and its `_failed` sibling
            key = safe_name(location.name)
            key = f"{key}_{short_hash(str(location))}" if key in taken else key
            taken.add(key)
        plan.append(_work(context, location, source, key, known.get(location)))
    return sorted(plan, key=lambda work: natural_key(work.row.key))


def _work(context: Context, location: Location, source: Source, key: str, earlier: Row | None) -> Work:
    export = context.settings.export
    options = ReadOptions(source.fps, source.prompt, export.state_field, export.action_source)
    details = {
        "format": location.format,
        "path": context.home.stored(location.path),
        "group": location.group,
        "stamp": source_stamp(location),
        "options": vars(options),
    }
    rule = source.accept or context.settings.accept
    before = earlier.details if earlier else {}
    trigger = _trigger(details, rule, _is_excluded(context, location, before.get("episode_id")))
    # Until it has been read, its fingerprint is only where it lies: that is all a damaged episode ever has.
    row = Row(
        key, location.name, "", fingerprint=digest(details["path"], location.group), trigger=trigger, details=details
    )
    content = before.get("content") if before.get("stamp") == details["stamp"] else None
    return Work(row, partial(_inspect, context, location, rule, content))


def _trigger(details: Mapping[str, object], rule: str | None, excluded: bool) -> str:
    return digest(formats.VERSION, details, rule, excluded)


def _is_excluded(context: Context, location: Location, episode_id: str | None) -> bool:
    path = f"{location.family}/{location.task}/{location.name}"
    return any(entry in (episode_id, path) or fnmatchcase(path, entry) for entry in context.settings.exclude)


def _inspect(context: Context, location: Location, rule: str | None, content: str | None, row: Row) -> Row:
    episode = read_episode(location, ReadOptions(**row.details["options"]))
    content = content or episode.content_digest()
    require_unchanged(location, row)
    excluded = _is_excluded(context, location, episode.episode_id)
    try:
        reason = "Excluded by `exclude` in the settings." if excluded else rejection(episode, rule)
        broken_rule = False
    except BrokenRule as error:
        reason, broken_rule = str(error), True
    details = {
        "episode_id": episode.episode_id,
        "content": content,
        "steps": episode.length,
        "fps": episode.fps,
        "prompt": episode.instruction,
        "simulator": episode.provenance["simulator"],
        "broken_rule": broken_rule,
    }
    return replace(
        row,
        outcome="rejected" if reason else "accepted",
        reason=reason,
        fingerprint=episode_fingerprint(episode, content),
        trigger=_trigger(row.details, rule, excluded),
        warnings=list(episode.warnings),
        details=row.details | details,
    )


STAGE = EpisodeStage(ASSET, "Reading", _plan, owns_outputs=False)

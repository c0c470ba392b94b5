"""`source_episodes`: every episode validated, and accepted or not."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SourceUnavailable, UnsuitableOptions
from sim_assets.common.fingerprint import digest, file_sha256
from sim_assets.common.names import names_episode, natural_key, safe_name, short_hash
from sim_assets.episodes import formats
from sim_assets.episodes.acceptance import BrokenRule, rejection
from sim_assets.episodes.formats import episode_fingerprint, format_named, read_episode, source_stamp
from sim_assets.episodes.model import Episode, Location, ReadOptions
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.home.settings import Source, read_options
from sim_assets.simulation.planning import rerender_inputs
from sim_assets.stages.context import Context
from sim_assets.stages.stage import EpisodeStage, Work

ASSET = "source_episodes"
EXCLUDED = "Excluded by `exclude` in the settings."


def location_of(context: Context, partition: Partition, row: Row) -> Location:
    details = row.details
    return Location(details["format"], context.home.root / details["path"], *partition, details["group"])


def require_unchanged(location: Location, row: Row) -> None:
    """Later stages describe their outputs by this row, so they must read what it saw."""
    if source_stamp(location) != row.details["stamp"]:
        raise SourceUnavailable(
            f"{location}: is gone, or has changed since `{ASSET}` saw it. It waits for the next run."
        )


def unchanged(context: Context, partition: Partition, row: Row) -> Location:
    location = location_of(context, partition, row)
    require_unchanged(location, row)
    return location


def reopen(context: Context, partition: Partition, row: Row) -> Episode:
    return read_episode(unchanged(context, partition, row), ReadOptions(**row.details["options"]))


def _plan(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    found = context.episodes(partition)
    known = {location_of(context, partition, row): row for row in earlier.rows}
    out_of_reach = {
        location: row
        for location, row in known.items()
        if location not in found and _is_out_of_reach(context, location, row)
    }
    plan = [_carried(context, *item) for item in out_of_reach.items()]
    taken = {row.key for location, row in known.items() if location in found or location in out_of_reach}
    stated = {key: _stated(context, source) for key, source in {id(each): each for each in found.values()}.items()}
    for location, source in found.items():
        if location in known:
            key = known[location].key
        else:  # such as demo_0 in both a file and its `_failed` sibling
            key = safe_name(location.name)
            key = f"{key}_{short_hash(str(location))}" if key in taken else key
            taken.add(key)
        plan.append(_work(context, location, source, stated[id(source)], key, known.get(location)))
    return sorted(plan, key=lambda work: natural_key(work.row.key))


def _is_out_of_reach(context: Context, location: Location, row: Row) -> bool:
    scan, mount = context.scan, row.details.get("mount")
    return (
        row.details["source"] in scan.absent_sources
        or any(map(location.path.is_relative_to, scan.unavailable))
        or bool(mount and not os.path.ismount(mount) and not any(Path(mount).glob("*")))
    )


def _inner_mount(context: Context, location: Location, source: str) -> str | None:
    """The file system that holds the episode, if it is mounted below the source. Unmounted, it looks emptied."""
    root = context.home.resolve(source).resolve()
    inner = (path for path in (location.path, *location.path.parents) if root in path.parents)
    return next((str(path) for path in inner if os.path.ismount(path)), None)


def _carried(context: Context, location: Location, row: Row) -> Work:
    """A row stays as it is while its episode is out of reach, except that the user can still exclude it."""
    if row.outcome == "accepted" and _is_excluded(context, location, row.details.get("episode_id")):
        return Work(replace(row, outcome="rejected", reason=EXCLUDED, trigger=digest(row.trigger)))
    return Work(row)


def _stated(context: Context, source: Source) -> dict[str, Any]:
    """The details that all of a source's episodes share."""
    settings, rerender = context.settings, None
    if source.rerender:
        rerender = rerender_inputs(source.rerender, context.simulators, settings.simulators)
    return {
        "source": source.path,
        "options": read_options(settings, source),
        "keep_failed": settings.keep_failed if source.keep_failed is None else source.keep_failed,
        "rerender": rerender,
        "stage": source.stage and source.stage.model_dump(),
    }


def _work(
    context: Context, location: Location, source: Source, stated: dict[str, Any], key: str, earlier: Row | None
) -> Work:
    details = {
        "format": location.format,
        "path": context.home.stored(location.path),
        "group": location.group,
        "stamp": source_stamp(location),
        **stated,
    }
    rule = source.accept or context.settings.accept
    before = earlier.details if earlier else {}
    known = ASSET not in context.forced and all(before.get(key) == details[key] for key in ("stamp", "options"))
    trigger = _trigger(details, rule, _is_excluded(context, location, before.get("episode_id")))
    # Until it has been read, its fingerprint is only where it lies: that is all a damaged episode ever has.
    row = Row(
        key, location.name, "", fingerprint=digest(details["path"], location.group), trigger=trigger, details=details
    )
    content = before.get("content") if known else None
    return Work(row, partial(_inspect, context, location, rule, content))


def _trigger(details: Mapping[str, object], rule: str | None, excluded: bool) -> str:
    return digest(formats.VERSION, details, rule, excluded)


def _is_excluded(context: Context, location: Location, episode_id: str | None) -> bool:
    path = f"{location.family}/{location.task}/{location.name}"
    return any(names_episode(entry, path, episode_id) for entry in context.settings.exclude)


def _inspect(context: Context, location: Location, rule: str | None, content: str | None, row: Row) -> Row:
    episode = read_episode(location, ReadOptions(**row.details["options"]))
    rerender, unrenderable = row.details["rerender"], episode.provenance.get("unrenderable")
    if rerender and (unrenderable or not format_named(location.format).takes_rendered_pictures):
        why = unrenderable or "Only robosuite, robomimic and LIBERO demos can take rendered pictures."
        raise UnsuitableOptions(f"{location}: {why} Or remove `rerender` from its source.")
    content = content or episode.content_digest()
    require_unchanged(location, row)
    excluded = _is_excluded(context, location, episode.episode_id)
    sidecar = format_named(location.format).env_config(location)
    try:
        reason = EXCLUDED if excluded else rejection(episode, rule, row.details["keep_failed"])
        broken_rule = False
    except BrokenRule as error:
        reason, broken_rule = str(error), True
    details = {
        "episode_id": episode.episode_id,
        "content": content,
        "success": episode.outcome.success,
        "steps": episode.length,
        "fps": episode.fps,
        "cameras": [camera.name for camera in episode.cameras],
        "prompt": episode.instruction,
        "simulator": episode.provenance["simulator"],
        "env_config": file_sha256(sidecar) if sidecar.is_file() else None,
        "unrenderable": unrenderable,
        "broken_rule": broken_rule,
        "unsuitable": broken_rule,
        "mount": _inner_mount(context, location, row.details["source"]),
    }
    fingerprint = episode_fingerprint(episode, content)
    return replace(
        row,
        outcome="rejected" if reason else "accepted",
        reason=reason,
        fingerprint=digest(fingerprint, rerender) if rerender else fingerprint,
        trigger=_trigger(row.details, rule, excluded),
        warnings=list(episode.warnings),
        details=row.details | details,
    )


STAGE = EpisodeStage(ASSET, "Reading", _plan, owns_outputs=False, delivered="accepted")

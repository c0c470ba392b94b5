"""Matching the episodes that are there now with the rows that a partition had."""

from dataclasses import replace
from functools import partial

from sim_assets.common.fingerprint import digest
from sim_assets.common.names import natural_key, safe_name
from sim_assets.episodes.discovery import locations_of, search
from sim_assets.episodes.formats import source_stamp
from sim_assets.episodes.model import Location
from sim_assets.episodes.namesakes import name_episodes
from sim_assets.home.decisions import Decisions
from sim_assets.home.rows import Cause, Manifest, Outcome, Row
from sim_assets.home.scan import Listed
from sim_assets.home.settings import Source, read_options
from sim_assets.simulation.planning import rerender_inputs
from sim_assets.stages import collected_episodes
from sim_assets.stages.base.recordings import Recorded, location_of
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work
from sim_assets.stages.source_episodes.inspecting import Inspection
from sim_assets.stages.source_episodes.missing import row_of_missing


def plan_partition(
    step: Step, listed: list[Listed], earlier: Manifest[Recorded], decisions: Decisions
) -> list[Work[Recorded]]:
    found = _found(step, listed)
    known = {location_of(step, row): row for row in earlier.rows}
    inspection = Inspection(step, decisions)

    arrivals = {location.name for location in found if location not in known}
    plan = []
    keys = {}
    departed = {}
    for location, row in known.items():
        if location in found:
            keys[location] = row.key
        elif standing := row_of_missing(step, location, row, has_namesake=location.name in arrivals):
            keys[location] = row.key
            plan.append(Work(inspection.excluded_if_named(standing)))
        else:
            departed[location] = row.key
    keys |= name_episodes([location for location in found if location not in known], keys, departed, safe_name)

    by_key = earlier.by_key()
    shared: dict[int, Recorded] = {}
    for location, source in found.items():
        key = keys[location]
        if id(source) not in shared:
            shared[id(source)] = _of_source(step, source)
        plan.append(_work(inspection, location, source, shared[id(source)], key, by_key.get(key)))
    return sorted(plan, key=lambda work: natural_key(work.row.key))


def _found(step: Step, listed: list[Listed]) -> dict[Location, Source]:
    """Collected episodes are looked for afresh, since an earlier step may just have recorded them."""
    folder = collected_episodes.STAGE.outputs(step.home, step.partition)
    found = dict.fromkeys(search(folder).locations, Source(path=step.home.stored(folder)))
    for item, source in listed:
        found |= dict.fromkeys(locations_of(item), source)
    return found


def _name(location: Location, key: str, earlier: Row[Recorded] | None) -> str:
    if earlier:
        return earlier.name
    return location.name if key == safe_name(location.name) else key


def _of_source(step: Step, source: Source) -> Recorded:
    """The details that all of a source's episodes share."""
    settings = step.settings
    rerender = None
    if source.rerender:
        rerender = rerender_inputs(source.rerender, step.context.simulators, settings.simulators)
    unstated = source.stage.gripper.unstated_commands if source.stage and source.stage.gripper else set()
    return Recorded(
        source=source.path,
        options=read_options(settings, source),
        keep_failed=settings.keep_failed if source.keep_failed is None else source.keep_failed,
        rerender=rerender,
        stage=source.stage.model_dump(exclude={"gripper": unstated}) if source.stage else None,
    )


def _accepted_with(earlier: Row[Recorded], now: Recorded) -> list[str] | None:
    before = earlier.details
    if before.options != now.options:
        return None
    if earlier.outcome == Outcome.ACCEPTED:
        return before.cameras if before.stamp != now.stamp else None
    return before.accepted_with


def _work(
    inspection: Inspection,
    location: Location,
    source: Source,
    shared: Recorded,
    key: str,
    earlier: Row[Recorded] | None,
) -> Work[Recorded]:
    """`earlier` has the same key. It is of another place if the source has moved."""
    step = inspection.step
    before = earlier.details if earlier else Recorded()
    details = replace(
        shared,
        format=location.format,
        path=step.home.stored(location.path),
        group=location.group,
        stamp=source_stamp(location),
        episode_id=before.episode_id,
        inherited=before.inherited,
        mount=before.mount,
    )
    if earlier and not step.force:
        details.accepted_with = _accepted_with(earlier, details)
    # Until it has been read, its fingerprint is only where it lies: that is all a damaged episode ever has.
    row = Row(key, _name(location, key, earlier), details, fingerprint=digest(details.path, location.group))
    rule = source.accept or step.settings.accept
    row.trigger = inspection.trigger(row, rule)
    if earlier and earlier.cause == Cause.OWN_ERROR and inspection.is_excluded(row):
        return Work(replace(inspection.excluded_if_named(row), trigger=row.trigger))
    if earlier and inspection.can_stand(earlier, row, rule):
        inspection.untouched.expect(location)
        return Work(row, partial(inspection.inspect_if_touched, location, rule, earlier))
    is_same_file = (before.path, before.stamp, before.options) == (details.path, details.stamp, details.options)
    known_content = before.content if is_same_file and not step.force else None
    return Work(row, partial(inspection.inspect, location, rule, known_content))

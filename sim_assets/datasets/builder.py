"""Bringing a dataset and its validation dataset up to date with their exports. The command and the asset come here.

They are two datasets rather than two ranges of one, so that indices stay put and statistics cover training rows alone.
They are chosen, checked and published as one, so that they share a contract and no episode is in both.
"""

import json
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from sim_assets import __version__
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, digest_with_items
from sim_assets.common.names import counted
from sim_assets.common.publish import staged_directory
from sim_assets.common.sound_files import SoundFiles
from sim_assets.common.versions import now
from sim_assets.datasets import lineage, packing, split
from sim_assets.datasets.cache import ContentsCache
from sim_assets.datasets.candidates import Candidate, Offer, Places, Published, newest
from sim_assets.datasets.contract import Contract
from sim_assets.datasets.features import Features
from sim_assets.datasets.omissions import LeftOut, Omission
from sim_assets.datasets.options import BuildOptions, Validation
from sim_assets.datasets.output import Output
from sim_assets.datasets.rows import Rows
from sim_assets.datasets.selection import Chosen, Earlier, Selection, select
from sim_assets.datasets.validating.checks import check_dataset
from sim_assets.datasets.validating.findings import (
    Fault,
    Finding,
    Severity,
    has_errors,
    load_faults,
    save_faults,
    summarise,
)
from sim_assets.datasets.versions import Versions
from sim_assets.datasets.writer import Draft, Shared, lineage_entry, shareable_names, write_version
from sim_assets.exports.layout import video_name

# Raise when the same exports give a different dataset, so that a new version is built.
VERSION = 1


class VersionRefused(SimAssetsError):
    """A new version has errors, so it is not published. The versions that were current stay so."""

    def __init__(self, link: Path, findings: list[Finding]) -> None:
        errors = "; ".join(finding.message for finding in findings if finding.severity == Severity.ERROR)
        super().__init__(
            f"{link}: the new version fails validation, so nothing is published: {errors}. "
            "Export the episodes concerned again, or withdraw them."
        )
        self.link = link
        self.name = link.name
        self.findings = findings

    def __reduce__(self) -> tuple[object, ...]:
        """So that it can be raised in a process pool."""
        return type(self), (self.link, self.findings)


@dataclass(frozen=True)
class Build:
    """What became of one dataset."""

    name: str
    path: Path | None
    """The current version. None if no episode is left, and so is `record`."""
    record: lineage.Record | None
    published: bool
    """Whether another version is current than before."""
    included: list[str]
    """Candidates' keys, by episode index."""
    left_out: dict[str, LeftOut]
    written: int
    """How many episodes were written. Those before them are as in the previous version."""
    notes: list[str]
    findings: list[Finding]
    """All that stand against the current version, with paths relative to it."""


@dataclass(frozen=True)
class _Side:
    """The training or the validation dataset, with its part of the selection."""

    versions: Versions
    previous: Published | None
    chosen: list[Chosen]
    left_out: dict[str, LeftOut]
    omitted: Mapping[str, int]
    recorded_names: tuple[tuple[str, ...] | None, ...] | None = None
    """As `Features` has them. None for a dataset that keeps its generic names."""


@dataclass(frozen=True)
class _Checked:
    """A version that may become current."""

    path: Path
    record: lineage.Record
    faults: list[Fault]
    written: int = 0
    is_new: bool = False


def build_datasets(link: Path, offer: Offer, options: BuildOptions) -> list[Build]:
    """Updates the dataset at `link` and then, where asked for or already there, `<name>.validation` beside it.

    A new version is published only if something differs, and only once it has been checked.

    Raises:
        MemberAtRisk: An offered episode that is in the dataset would have to be left out.
        VersionRefused: Validation found errors in a new version.
        SourceUnavailable: An export cannot be read just now.
    """
    training = Versions(link)
    held_out = {candidate.key for candidate in offer.candidates if _is_held_out(candidate, options.datasets.validation)}
    stores = [training]
    # A split that is switched off must not leave a dataset behind whose episodes are now trained on.
    if held_out or training.validation.current():
        stores.append(training.validation)
    for versions in stores:
        versions.require_ours()
    with ExitStack() as locks:
        for versions in stores:
            locks.enter_context(versions.lock())
        sound = SoundFiles() if options.anew else training.sound_files()
        complete = False
        try:
            previous = [newest(versions) for versions in stores]
            cache = ContentsCache(training.folder, empty=options.anew)
            selection = _select(stores, previous, offer, options, cache, sound)
            sides = [
                _side(versions, before, selection, held_out, offer, is_validation=versions is not training)
                for versions, before in zip(stores, previous, strict=True)
            ]
            if all(before is None or before.record.recorded_names for before in previous):
                sides = [replace(side, recorded_names=_recorded_names(selection, options)) for side in sides]
            builds = _publish(sides, options, cache, sound)
            complete = True
        finally:
            sound.save(training.ledger, complete=complete)
    return builds


def is_settled(versions: Versions, version: Path, keep_versions: int | None, evaluated: Container[Path] = ()) -> bool:
    """Whether `version` is current, checked and known to be intact, with nothing to prune. It costs a `stat` per file.

    False does not mean damage. A build then hashes what is in doubt, and publishes nothing if all is well.
    """
    if versions.current() != version or versions.prunable(keep_versions, evaluated):
        return False
    try:
        is_checked = load_faults(version, lineage.read_record(version)) is not None
        return is_checked and versions.sound_files().knows(version, lineage.read_files(version))
    except lineage.NoLineage:
        return False


def _is_held_out(candidate: Candidate, validation: Validation) -> bool:
    if candidate.held_out or split.holds_out_task(candidate.family, candidate.task, validation):
        return True
    made = candidate.trajectory.provenance
    masks = json.loads(made.options).get("splits", ()) if made is not None and validation.by == "mask" else ()
    return split.holds_out_episode(candidate.episode_id, masks, validation)


def _select(
    stores: Sequence[Versions],
    previous: Sequence[Published | None],
    offer: Offer,
    options: BuildOptions,
    cache: ContentsCache,
    sound: SoundFiles,
) -> Selection:
    # A dataset whose link is gone has no episodes left to lose.
    standing = [before for versions, before in zip(stores, previous, strict=True) if before and versions.pointed_at()]
    members = Places([entry for before in standing for entry in before.entries], offer.candidates)
    contract = next((before.record.contract for before in previous if before), None)
    selection = select(offer, Earlier(members, contract, cache, sound), options)
    if selection.chosen:
        cache.keep_only(chosen.candidate.trajectory for chosen in selection.chosen)
    return selection


def _recorded_names(selection: Selection, options: BuildOptions) -> tuple[tuple[str, ...] | None, ...]:
    """Of the state and of the action, each only if all the episodes that have such names agree on them."""
    agreed = []
    for vector in range(2):
        names = {chosen.candidate.trajectory.recorded_names[vector] for chosen in selection.chosen} - {None}
        agreed.append(names.pop() if len(names) == 1 and options.datasets.names == "lerobot" else None)
    return tuple(agreed)


def _side(
    versions: Versions,
    previous: Published | None,
    selection: Selection,
    held_out: set[str],
    offer: Offer,
    *,
    is_validation: bool,
) -> _Side:
    chosen = [episode for episode in selection.chosen if (episode.candidate.key in held_out) == is_validation]
    places = Places(previous.entries if previous else [], [episode.candidate for episode in chosen])
    chosen.sort(key=lambda episode: places.order(episode.candidate))
    left_out = {key: why for key, why in selection.left_out.items() if (key in held_out) == is_validation}
    omitted = Counter(offer.not_offered)
    originals = [episode.candidate.key for episode in selection.chosen if not episode.candidate.variant]
    on_other_side = sum((key in held_out) != is_validation for key in originals)
    omitted[Omission.IN_TRAINING if is_validation else Omission.IN_VALIDATION] = on_other_side
    omitted += Counter(Omission(why.kind) for why in left_out.values())
    return _Side(versions, previous, chosen, left_out, omitted)


def _publish(sides: Sequence[_Side], options: BuildOptions, cache: ContentsCache, sound: SoundFiles) -> list[Build]:
    try:
        with ExitStack() as staging:
            checked = [_prepare(side, options, cache, sound, staging) if side.chosen else None for side in sides]
    except BaseException:
        sound.unlinked(_linked_files(sides))
        raise
    builds = [_make_current(side, version) for side, version in zip(sides, checked, strict=True)]
    pruned = [path for side in sides for path in side.versions.prune(options.datasets.keep_versions, options.evaluated)]
    if pruned:
        sound.unlinked(_linked_files(sides))
    return builds


def _linked_files(sides: Sequence[_Side]) -> Iterator[str]:
    """The files in use that a version which was just deleted may have had links to."""
    for side in sides:
        for chosen in side.chosen:
            yield from (f"{chosen.candidate.trajectory.folder}/{video_name(name)}" for name in chosen.videos)
        if current := side.versions.current():
            for pattern in ("data/*/*", "videos/*/*/*", "meta/*", "meta/episodes/*/*", f"{lineage.LINEAGE}/*"):
                yield from map(str, current.glob(pattern))


def _prepare(
    side: _Side, options: BuildOptions, cache: ContentsCache, sound: SoundFiles, staging: ExitStack
) -> _Checked:
    """The version before, if it is intact and the same. Otherwise a new one, which appears when `staging` closes."""
    path = side.versions.next()
    draft = _draft(side, path, options, cache, sound)
    previous = None if options.anew else side.previous
    shared = None
    carried = None
    if previous is not None:
        known = load_faults(previous.path, previous.record)
        if previous.record.fingerprint == draft.record.fingerprint and lineage.is_intact(previous.path, sound):
            if known is None:
                known = _check(previous.path, range(previous.record.episodes))
                save_faults(previous.path, previous.record, known)
            return _Checked(previous.path, previous.record, known)
        if not has_errors(known or ()):
            shared = _shared(previous, draft, sound)
            carried = known

    root = staging.enter_context(staged_directory(path))
    untouched = write_version(Output(root, sound), draft, shared)
    first_checked = 0 if carried is None else untouched
    if draft.record.packed:  # a data file is checked whole
        first_checked = max(start for start in packing.data_file_starts(root) if start <= first_checked)
    faults = [fault for fault in carried or () if fault.episode is not None and fault.episode < first_checked]
    faults += _check(root, range(first_checked, draft.record.episodes))
    if has_errors(faults):
        raise VersionRefused(side.versions.link, summarise(_naming_episode(fault, draft) for fault in faults))
    written = draft.record.episodes - (0 if shared is None else shared.episodes)
    return _Checked(path, draft.record, faults, written, is_new=True)


def _check(root: Path, episodes: range) -> list[Fault]:
    return [fault.relative_to(root) for fault in check_dataset(root, episodes=episodes, decode=False)]


def _naming_episode(fault: Fault, draft: Draft) -> Fault:
    """A refused version is not there to be traced, so its findings say which export they are about."""
    if fault.episode is None:
        return fault
    return replace(fault, message=f"{fault.message} (from {draft.entries[fault.episode].export})")


def _draft(side: _Side, path: Path, options: BuildOptions, cache: ContentsCache, sound: SoundFiles) -> Draft:
    settings = options.datasets
    candidates = [chosen.candidate for chosen in side.chosen]
    with_success = any(candidate.keeps_failed or candidate.trajectory.meta.success is False for candidate in candidates)
    if options.like.keys() & {"success", "next.success"}:
        with_success = "success" in options.like
    has_copied_video = any(candidate.trajectory.has_copied_video for candidate in candidates)
    contract = Contract.of(candidates[0].trajectory)
    features = Features(contract, settings.names, with_success, has_copied_video, options.tracing)
    features = replace(features, recorded_names=side.recorded_names or (None, None), like=options.like)
    entries = [lineage_entry(index, chosen) for index, chosen in enumerate(side.chosen)]
    layout = digest(VERSION, settings.format, settings.names, features.contract.key, with_success)
    is_packed = options.layout == "packed"
    if is_packed or not options.tracing:
        layout = digest(layout, is_packed, options.tracing)
    if any(features.recorded_names) or options.like:
        layout = digest(layout, features.recorded_names, options.like)
    episodes = (
        (entry.fingerprint, entry.source, entry.export, sorted(chosen.videos.items()))
        for entry, chosen in zip(entries, side.chosen, strict=True)
    )
    record = lineage.Record(
        name=side.versions.name,
        version=path.name,
        created=now(),
        fingerprint=digest_with_items(layout, options.repo_id, items=episodes),
        layout=layout,
        contract=features.contract.key,
        format=settings.format,
        names=settings.names,
        episodes=len(entries),
        frames=sum(entry.length for entry in entries),
        repo_id=options.repo_id,
        home=None if options.home is None else str(options.home),
        code_version=f"{__version__}+dataset.{VERSION}",
        packed=is_packed,
        tracing=options.tracing,
        recorded_names=side.recorded_names is not None,
    )
    return Draft(record, Rows(features, side.chosen, cache, sound), entries, side.omitted, side.previous)


def _shared(previous: Published, draft: Draft, sound: SoundFiles) -> Shared | None:
    """What the new version can take over. None if any of that is damaged."""
    try:
        recorded = lineage.read_files(previous.path)
    except lineage.NoLineage:
        return None
    episodes = 0
    if previous.record.layout == draft.record.layout:
        earlier_files = set(recorded.values())
        for old, new, chosen in zip(previous.entries, draft.entries, draft.rows.chosen, strict=False):
            has_its_videos = draft.record.packed or earlier_files.issuperset(chosen.videos.values())
            if old.fingerprint != new.fingerprint or not has_its_videos:
                break
            episodes += 1
    names = shareable_names(draft.record, episodes)
    files = {name: recorded[name] for name in names if name in recorded}
    if len(files) < len(names) or sound.changed_file(previous.path, files):
        return None
    return Shared(previous.path, episodes, files)


def _make_current(side: _Side, version: _Checked | None) -> Build:
    versions = side.versions
    path = None if version is None else version.path
    published = path != versions.current()
    if version is None:
        versions.remove_link()
    else:
        if version.is_new:
            save_faults(version.path, version.record, version.faults)
        versions.make_current(version.path)
    return Build(
        name=versions.name,
        path=path,
        record=None if version is None else version.record,
        published=published,
        included=[chosen.candidate.key for chosen in side.chosen],
        left_out=side.left_out,
        written=0 if version is None else version.written,
        notes=_departures(side) if published else [],
        findings=[] if version is None else summarise(version.faults),
    )


def _departures(side: _Side) -> list[str]:
    if side.previous is None:
        return []
    places = Places(side.previous.entries, [chosen.candidate for chosen in side.chosen])
    kept = {places.of(chosen.candidate) for chosen in side.chosen} - {None}
    gone = len(side.previous.entries) - len(kept)
    if not gone:
        return []
    return [f"{counted(gone, 'episode')} of {side.previous.path.name} left; any after them have moved up."]

"""Which of the offered exports go into a dataset. None that is in it already is ever left out."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SourceUnavailable
from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.parallel import ordered_map
from sim_assets.common.sound_files import SoundFiles
from sim_assets.datasets.cache import ContentsCache
from sim_assets.datasets.candidates import Candidate, Offer, Places
from sim_assets.datasets.contract import Contract
from sim_assets.datasets.features import extras_refusal, naming_refusal, timing_refusal
from sim_assets.datasets.lineage import Entry
from sim_assets.datasets.omissions import LeftOut, Omission
from sim_assets.datasets.options import BuildOptions
from sim_assets.exports.contents import read_contents, recorded_videos
from sim_assets.exports.layout import video_name
from sim_assets.exports.reader import require_intact
from sim_assets.exports.seals import is_as_sealed


class MemberAtRisk(SourceUnavailable):
    """An episode would leave its dataset although nobody decided that. The dataset stays as it is."""

    def __init__(self, message: str, left_out: Mapping[str, LeftOut]) -> None:
        super().__init__(message)
        self.left_out = left_out
        """All such episodes, by their candidates' keys. The message names the first."""

    def __reduce__(self) -> tuple[object, ...]:
        """So that it can be raised in a process pool."""
        return type(self), (str(self), self.left_out)


class Chosen(NamedTuple):
    candidate: Candidate
    measured: dict[str, FileRecord] | None
    """The videos of an export of ManiGuard's, which has no hashes of its own, as they were when it was read."""

    @property
    def videos(self) -> dict[str, FileRecord]:
        """By camera or further feature."""
        return recorded_videos(self.candidate.trajectory) if self.measured is None else self.measured

    @property
    def hashed_files(self) -> Mapping[str, FileRecord]:
        if self.measured is None:
            return self.candidate.trajectory.files
        return {video_name(camera): record for camera, record in self.measured.items()}


@dataclass
class Selection:
    chosen: list[Chosen] = field(default_factory=list)
    left_out: dict[str, LeftOut] = field(default_factory=dict)


@dataclass(frozen=True)
class Earlier:
    """What the builds before this one left, of the dataset and its validation dataset together."""

    members: Places
    contract: str | None
    cache: ContentsCache
    sound: SoundFiles


def select(offer: Offer, earlier: Earlier, options: BuildOptions) -> Selection:
    """Raises `MemberAtRisk` rather than leave out an episode that is in the dataset."""
    left_out = {export.key: LeftOut.because(Omission.DAMAGED, export.reason) for export in offer.unopened}
    ordered = sorted(offer.candidates, key=earlier.members.order)
    # Damage is looked for first: a `meta.json` that misstates its files would otherwise pass for another contract.
    readable, damaged = _read_all(ordered, earlier, options)
    left_out |= damaged
    sound = [candidate for candidate in ordered if candidate.key in readable]
    other_contracts = _other_contracts(sound, earlier, options)
    left_out |= other_contracts

    by_id: dict[tuple[str, int], list[Chosen]] = {}
    for candidate in sorted(ordered, key=earlier.members.had_its_id, reverse=True):
        if candidate.key in left_out:
            continue
        meta = candidate.trajectory.meta
        if too_long := timing_refusal(meta.n_steps, meta.fps, options.datasets.format):
            left_out[candidate.key] = LeftOut.because(Omission.MISFIT, too_long)
            continue
        episode = readable[candidate.key]
        with_its_id = by_id.setdefault((candidate.episode_id, candidate.variant), [])
        if first := next((other for other in with_its_id if not _has_other_pictures(episode, other, earlier)), None):
            left_out[candidate.key] = _duplicate(candidate, first.candidate)
        else:
            with_its_id.append(episode)

    chosen = [readable[candidate.key] for candidate in ordered if candidate.key not in left_out]
    selection = Selection(chosen, left_out)
    _require_members_kept(offer, selection, earlier.members)
    if options.refuse_misfits and other_contracts:
        misfit = next(candidate for candidate in ordered if candidate.key in other_contracts)
        raise SimAssetsError(f"{misfit.trajectory.folder}: {other_contracts[misfit.key].reason}")
    return selection


def _read_all(
    candidates: Sequence[Candidate], earlier: Earlier, options: BuildOptions
) -> tuple[dict[str, Chosen], dict[str, LeftOut]]:
    """The sound candidates, whose contents are then in the cache, and the damaged ones, by key."""
    readable = {}

    def unknown() -> Iterator[Candidate]:
        for candidate in candidates:
            cached = _cached(candidate, earlier.cache)
            if cached is not None and earlier.sound.knows(candidate.trajectory.folder, cached.hashed_files):
                readable[candidate.key] = cached
            else:
                yield candidate

    damaged = {}
    for candidate, found in ordered_map(lambda candidate: (candidate, _read(candidate, earlier, options)), unknown()):
        if isinstance(found, InvalidEpisode):
            damaged[candidate.key] = LeftOut.because(Omission.DAMAGED, str(found))
        else:
            readable[candidate.key] = found
    return readable, damaged


def _cached(candidate: Candidate, cache: ContentsCache) -> Chosen | None:
    if candidate.trajectory.provenance is not None:
        return Chosen(candidate, None) if cache.has(candidate.trajectory) else None
    contents = cache.get(candidate.trajectory)
    return None if contents is None else Chosen(candidate, contents.videos)


def _read(candidate: Candidate, earlier: Earlier, options: BuildOptions) -> Chosen | InvalidEpisode:
    trajectory = candidate.trajectory
    sound = earlier.sound
    if candidate.seal is not None and not options.anew and is_as_sealed(trajectory.folder, candidate.seal, sound):
        for name, record in trajectory.files.items():
            sound.trust(os.stat(trajectory.folder / name), record)
    cached = _cached(candidate, earlier.cache)
    try:
        require_intact(trajectory.folder, trajectory.files, sound)
        if cached is not None and not sound.changed_file(trajectory.folder, cached.hashed_files):
            return cached
        contents = read_contents(trajectory, sound)
    except InvalidEpisode as error:
        return error
    earlier.cache.put(trajectory, contents)
    return Chosen(candidate, contents.videos if trajectory.provenance is None else None)


def _other_contracts(candidates: Sequence[Candidate], earlier: Earlier, options: BuildOptions) -> dict[str, LeftOut]:
    """The candidates that lack the dataset's contract, by key."""
    groups: list[tuple[Contract, list[Candidate]]] = []
    for candidate in candidates:
        contract = Contract.of(candidate.trajectory)
        group = next((group for known, group in groups if known == contract), None)
        if group is None:
            groups.append((contract, [candidate]))
        else:
            group.append(candidate)
    if not groups:
        return {}

    def claim(item: tuple[Contract, list[Candidate]]) -> tuple[bool, bool, bool, int]:
        """The members' contract, and the earlier one if they disagree. For a new dataset, the most common."""
        contract, group = item
        can_be_held = _refusal(contract, options) is None
        has_member = any(earlier.members.of(candidate) is not None for candidate in group)
        return can_be_held, has_member, contract.key == earlier.contract, len(group)

    best, _ = max(groups, key=claim)
    left_out: dict[str, LeftOut] = {}
    for contract, group in groups:
        reason = _refusal(contract, options)
        if reason is None and contract is not best:
            reason = (
                f"It cannot share a dataset with the other episodes: {contract.differences(best)}. "
                "Give such episodes a family of their own."
            )
        if reason is not None:
            left_out |= {candidate.key: LeftOut.because(Omission.MISFIT, reason) for candidate in group}
    return left_out


def _has_other_pictures(episode: Chosen, other: Chosen, earlier: Earlier) -> bool:
    """Whether it is a copy of `other` that looks different. One that was merely encoded again does not."""
    fingerprint = episode.candidate.trajectory.fingerprint
    return (
        episode.candidate.trajectory.provenance is not None
        and other.candidate.trajectory.provenance is not None
        and fingerprint != other.candidate.trajectory.fingerprint
        and episode.videos != other.videos
        and np.array_equal(_actions(episode, earlier), _actions(other, earlier))
    )


def _actions(episode: Chosen, earlier: Earlier) -> np.ndarray:
    return earlier.cache.read(episode.candidate.trajectory, earlier.sound).columns["actions"]


def _refusal(contract: Contract, options: BuildOptions) -> str | None:
    settings = options.datasets
    return naming_refusal(contract, settings.names) or extras_refusal(contract, settings.names, settings.format)


def _duplicate(candidate: Candidate, first: Candidate) -> LeftOut:
    return LeftOut.because(
        Omission.DUPLICATE,
        f"{candidate.source}: its episode id is a duplicate of {first.source} ({first.name}). "
        "If it was moved here, take its old path out of `sources`; if it was copied, remove one.",
    )


def _require_members_kept(offer: Offer, selection: Selection, members: Places) -> None:
    if not selection.left_out:
        return
    kept = {members.of(chosen.candidate) for chosen in selection.chosen}
    at_risk: dict[str, Entry] = {}
    for candidate in offer.candidates:
        if candidate.key not in selection.left_out:
            continue
        position = members.of(candidate)
        if candidate.export in members.by_export:
            at_risk[candidate.key] = members.entries[members.by_export[candidate.export]]
        elif position is not None and position not in kept:
            at_risk[candidate.key] = members.entries[position]
    # An export that cannot be opened shows no id. If its task was renamed too, only its folder's name is left.
    missing = {
        os.path.basename(entry.export): entry for position, entry in enumerate(members.entries) if position not in kept
    }
    for export in offer.unopened:
        if export.export in members.by_export:
            at_risk[export.key] = members.entries[members.by_export[export.export]]
        elif os.path.basename(export.export) in missing:
            at_risk[export.key] = missing[os.path.basename(export.export)]
    if not at_risk:
        return
    key, entry = next(iter(at_risk.items()))
    raise MemberAtRisk(
        f"{entry.family}/{entry.task}/{entry.name} is episode {entry.episode_index}, and leaving it out would renumber "
        f"those after it, so nothing is published. {selection.left_out[key].reason} Restore it as it was, or withdraw "
        "it: add it to `exclude` or, without a home, remove its export's folder.",
        {key: selection.left_out[key] for key in at_risk},
    )

"""Which exports go into a dataset, and in what order."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sim_assets.common.errors import InvalidEpisode, SimAssetsError
from sim_assets.common.parallel import ordered_map
from sim_assets.datasets.cache import cache_key
from sim_assets.datasets.contract import Contract
from sim_assets.datasets.features import naming_refusal, timing_refusal
from sim_assets.datasets.lineage import Entry
from sim_assets.exports.reader import Contents, Trajectory


@dataclass(frozen=True)
class Candidate:
    key: str
    trajectory: Trajectory
    family: str
    task: str
    name: str
    source: str
    export: str
    keeps_failed: bool = False


@dataclass(frozen=True)
class LeftOut:
    state: str
    """`invalid` if the episode itself is at fault, `rejected` if it only does not fit this dataset."""
    kind: str
    """A few words under which like cases are counted."""
    reason: str


@dataclass
class Selection:
    chosen: list[tuple[Candidate, Contents]] = field(default_factory=list)
    left_out: dict[str, LeftOut] = field(default_factory=dict)


def earlier_place(earlier: Sequence[Entry]) -> Callable[[Candidate], tuple[int, bool]]:
    """A sort key that keeps the order of `earlier` and puts new episodes last.

    An episode is known by its id or, since a demo's id follows its content, by its export's folder.
    """
    by_id = {entry.episode_id: index for index, entry in enumerate(earlier)}
    by_export = {entry.export: index for index, entry in enumerate(earlier)}

    def place(candidate: Candidate) -> tuple[int, bool]:
        in_its_folder = by_export.get(candidate.export, len(earlier))
        index = by_id.get(candidate.trajectory.meta.source_episode_id, in_its_folder)
        return index, index != in_its_folder  # of two with one id, the one already there stays

    return place


def select(
    candidates: Sequence[Candidate],
    *,
    earlier: Sequence[Entry],
    earlier_contract: str | None,
    cache: Mapping[str, Contents],
    dataset_format: str,
    naming: str,
    refuse_misfits: bool,
) -> Selection:
    selection = Selection()
    ordered = sorted(candidates, key=earlier_place(earlier))
    # Damage is looked for first: a `meta.json` that misstates its files would otherwise pass for another contract.
    contents = {each.key: cache[key] for each in ordered if (key := cache_key(each.trajectory)) in cache}
    unread = [candidate for candidate in ordered if candidate.key not in contents]
    for candidate, found in zip(unread, ordered_map(_read, unread), strict=True):
        if isinstance(found, InvalidEpisode):
            if refuse_misfits:
                require_no_member(candidate.export, earlier, found)
            selection.left_out[candidate.key] = LeftOut("invalid", "Damaged export", str(found))
        else:
            contents[candidate.key] = found

    sound = [candidate for candidate in ordered if candidate.key in contents]
    first_with: dict[str, Candidate] = {}
    for candidate in _fitting(sound, earlier_contract, dataset_format, naming, refuse_misfits, selection.left_out):
        first = first_with.setdefault(candidate.trajectory.meta.source_episode_id, candidate)
        if first is candidate:
            selection.chosen.append((candidate, contents[candidate.key]))
        else:
            reason = (
                f"{candidate.source}: its episode id is a duplicate of {first.source} ({first.name}). "
                "If it was moved here, take its old path out of `sources`; if it was copied, remove one."
            )
            selection.left_out[candidate.key] = LeftOut("invalid", "Duplicate episode id", reason)
    return selection


def require_no_member(export: str, earlier: Sequence[Entry], damage: InvalidEpisode) -> None:
    if index := [entry.episode_index for entry in earlier if entry.export == export]:
        raise SimAssetsError(
            f"{damage} It is episode {index[0]}, and leaving it out would renumber those after it, so the dataset "
            "stays as it is. To withdraw the episode, remove its folder."
        )


def _read(candidate: Candidate) -> Contents | InvalidEpisode:
    try:
        return candidate.trajectory.read()
    except InvalidEpisode as error:
        return error


def _fitting(
    candidates: list[Candidate],
    earlier_contract: str | None,
    dataset_format: str,
    naming: str,
    refuse_misfits: bool,
    left_out: dict[str, LeftOut],
) -> list[Candidate]:
    """Those with the dataset's contract: its earlier one while any episode has it, or else the most common."""
    contracts: list[Contract] = []
    groups: list[int] = []
    for candidate in candidates:
        if (contract := Contract.of(candidate.trajectory)) not in contracts:
            contracts.append(contract)
        groups.append(contracts.index(contract))
    if not contracts:
        return []
    sizes, refusals = Counter(groups), [naming_refusal(contract, naming) for contract in contracts]
    best = max(sizes, key=lambda group: (not refusals[group], contracts[group].key == earlier_contract, sizes[group]))

    fitting = []
    for candidate, group in zip(candidates, groups, strict=True):
        meta, reason = candidate.trajectory.meta, refusals[group]
        if not reason and group != best:
            reason = (
                f"It cannot share a dataset with the other episodes: {contracts[group].differences(contracts[best])}. "
                "Give such episodes a family of their own."
            )
        if reason and refuse_misfits:
            raise SimAssetsError(f"{candidate.trajectory.folder}: {reason}")
        if reason := reason or timing_refusal(meta.n_steps, meta.fps, dataset_format):
            left_out[candidate.key] = LeftOut("rejected", "Does not fit the dataset", reason)
        else:
            fitting.append(candidate)
    return fitting

"""An episode that is not offered to its dataset is withdrawn, so every such absence has to be accounted for."""

from collections.abc import Container, Iterable

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.names import safe_name
from sim_assets.datasets.lineage import Entry
from sim_assets.home.decisions import Named, Place, exclusions
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Outcome
from sim_assets.stages.base.step import Step
from sim_assets.stages.lerobot_datasets.upstream import manifests_of


def require_decided(
    step: Step, leaving: list[Entry], families: Container[str], tasks: list[Partition], offered_ids: set[str]
) -> None:
    """Raises `SourceUnavailable` unless a deletion or a decision explains why each of those members has no export.

    One whose id is among the `offered_ids` shares it with a copy that has other pictures.
    """
    rules = exclusions(step.settings)

    def is_excluded(entry: Entry) -> bool:
        return step.context.edit_of(entry.episode_id).exclude or any(rule.names(_named(entry)) for rule in rules)

    unexplained = [entry for entry in leaving if entry.family in families and not is_excluded(entry)]
    if not unexplained:
        return
    survey = _Survey(step, families, tasks)
    for entry in unexplained:
        if survey.may_want(entry, by_id=entry.episode_id not in offered_ids):
            name = f"{entry.family}/{entry.task}/{entry.name}"
            raise SourceUnavailable(
                f"{name} is in it, but has no export now. Materialize `source_episodes` and `accepted_exports` for "
                f"its family; if {step.home.root / entry.source} is out of reach, mount it. Or add {name} to `exclude`."
            )


def _named(entry: Entry) -> Named:
    return Named(Partition(entry.family, entry.task), entry.name, entry.episode_id, Place(entry.source, None))


class _Survey:
    """What the manifests of a dataset's tasks say of episodes that have no export."""

    def __init__(self, step: Step, families: Container[str], tasks: Iterable[Partition]) -> None:
        self._step = step
        self._wanted: set[object] = set()
        """The ids, and the paths with names, of those that nobody has turned down."""
        self._turned_down: set[object] = set()
        self._pending: set[str] = set()
        read = set()
        for task in tasks:
            sources, exports = manifests_of(step.home, task)
            screened = {row.key for row in exports.having(Outcome.REJECTED)}
            self._pending.update(sources.pending)
            if sources.rows or sources.pending:
                read.add(task)
            for row in sources.rows:
                is_turned_down = row.key in screened or row.is_turned_down
                known = self._turned_down if is_turned_down else self._wanted
                known.update([row.details.episode_id, (row.details.path, row.name)])
        # An episode may have moved to a task that has yet to be read, as when its folder is renamed.
        self._has_unread_task = any(task.family in families and task not in read for task in step.context.scan.items)

    def may_want(self, entry: Entry, *, by_id: bool) -> bool:
        """Whether the episode is, or may be, still there and not turned down."""
        identities: set[object] = {(entry.source, entry.name)}
        if by_id:
            identities.add(entry.episode_id)
        if identities & self._wanted:
            return True
        if identities & self._turned_down:
            return False
        scan = self._step.context.scan
        path = self._step.home.root / entry.source
        return (
            self._has_unread_task or safe_name(entry.name) in self._pending or scan.hides(path) or path in scan.damaged
        )

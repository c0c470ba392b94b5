"""The episodes that are not in a dataset, whichever step left them out."""

from collections.abc import Iterable

from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Manifest, Outcome
from sim_assets.stages import accepted_exports, source_episodes
from sim_assets.stages.base.stage import Absence
from sim_assets.stages.lerobot_datasets.records import Member

_NOT_YET = "The dataset has not been built with it yet."


def absent_upstream(home: Home, tasks: Iterable[Partition], dataset: Manifest[Member]) -> list[Absence]:
    """Those of the tasks' episodes of which the dataset's own manifest knows nothing."""
    absences = []
    for task in tasks:
        exports = accepted_exports.STAGE.salvaged(home, task).index
        for source in source_episodes.STAGE.salvaged(home, task).rows:
            key = f"{task}/{source.key}"
            if key in dataset.keys:
                continue
            export = exports.get(source.key)
            if source.outcome != Outcome.ACCEPTED:
                absences.append(Absence(key, source_episodes.STAGE.name, source.outcome, source.reason))
            elif export and export.outcome != Outcome.EXPORTED:
                absences.append(Absence(key, accepted_exports.STAGE.name, export.outcome, export.reason))
            else:
                absences.append(Absence(key, accepted_exports.STAGE.name, "waiting", _NOT_YET))
    return absences

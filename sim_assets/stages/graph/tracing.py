"""From a training episode back to its recording."""

from pathlib import Path
from typing import Any, TypedDict, cast

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import resolve
from sim_assets.datasets import lineage
from sim_assets.datasets.comparing import Difference, compare_versions
from sim_assets.datasets.versions import FOLDER
from sim_assets.episodes.edits import EDITS, NO_EDIT
from sim_assets.evaluation.results import RESULT, read_evaluation
from sim_assets.home.edits import load_edits
from sim_assets.home.layout import DATASETS, Home
from sim_assets.home.partition import Partition
from sim_assets.stages import qa_reports, source_episodes
from sim_assets.stages.graph.status_document import Brief, brief


class Trace(TypedDict):
    """Where a training episode came from. docs/reference/datasets.md describes each key."""

    dataset: str
    version: str
    episode_index: int
    episode_id: str
    family: str
    task: str
    name: str
    source: str
    source_format: str
    export: str
    fingerprint: str
    options: dict[str, Any]
    code_version: str
    length: int
    prompt: str
    qa: Brief | None
    edits: dict[str, Any]
    variant: dict[str, Any] | None


def trace(dataset: Path | str, index: int) -> Trace:
    """Follows an episode of a dataset back to its recording.

    Args:
        dataset: A dataset that sim_assets built: its link, one of its versions, or a copy. An evaluation's folder
            stands for the version that its policy was trained on.
        index: The episode's index in it.

    Returns:
        What `trace --json` prints. `qa` is None unless the home that built the dataset is within reach.

    Raises:
        SimAssetsError: The dataset has no lineage, or no such episode.
    """
    root = resolve(dataset)
    if (root / RESULT).is_file():
        root = _trained_on(root)
    record = lineage.read_record(root)
    entries = lineage.read_entries(root)
    if not 0 <= index < len(entries):
        raise SimAssetsError(f"{root}: has no episode {index}. Choose from 0 to {len(entries) - 1}.")
    entry = entries[index]
    home = _home_of(root, record.home) if record.home else None
    described = lineage.describe_entry(entry, home.root if home else None)
    result = _qa_result(home, entry) if home else None
    edits = described["options"].pop(EDITS, {})
    variant = described["options"].pop(lineage.VARIANT, None)
    found = {"dataset": str(root), "version": record.version, **described, "qa": result}
    return cast(Trace, found | {"edits": edits, "variant": variant})


def difference(old: Path, new: Path) -> Difference:
    """What `versions diff` shows. An episode that an edit took out left no lineage, so its edit is the home's."""
    found = compare_versions(old, new)
    recorded_home = lineage.read_record(new).home
    edits = load_edits(_home_of(new, recorded_home)) if recorded_home and found["removed"] else {}
    for episode in found["removed"]:
        edit = edits.get(episode["episode_id"], NO_EDIT)
        if edit.exclude or edit.outcome == "failure":
            found["edited"].append({**episode, "edits": edit.changes()})
    return found


def _trained_on(evaluation: Path) -> Path:
    """A home may have moved with its evaluations, and another dataset may have taken the version's place."""
    named = read_evaluation(evaluation).dataset
    if named is None:
        raise SimAssetsError(f"{evaluation}: its policy names no dataset. Evaluate it with --dataset.")
    beside = evaluation.parent.parent / DATASETS / FOLDER / named.name / named.version
    for version in (beside, Path(named.path)):
        if (version / lineage.RECORD).is_file() and lineage.read_record(version).fingerprint == named.fingerprint:
            return resolve(version)
    raise SimAssetsError(
        f"{evaluation}: its policy was trained on {named.name} {named.version}, which is no longer at {named.path}. "
        "Restore it, or name a copy of it."
    )


def _home_of(version: Path, recorded: str) -> Home:
    """The home may have moved, taking the dataset with it."""
    if version.parent.parent.name == FOLDER and Home(version.parents[3]).exists():
        return Home(version.parents[3])
    return Home(Path(recorded))


def _qa_result(home: Home, entry: lineage.Entry) -> Brief | None:
    """Looked up now rather than stored, because a dataset never waits for a render."""
    task = Partition(entry.family, entry.task)
    reports = qa_reports.STAGE.salvaged(home, task).by_key()
    for source in source_episodes.STAGE.salvaged(home, task).rows:
        if (source.details.episode_id, source.details.path) == (entry.episode_id, entry.source):
            return brief(home, reports.get(source.key))
    return None

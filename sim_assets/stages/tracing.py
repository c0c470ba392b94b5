"""From a training episode back to its recording."""

from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import resolve
from sim_assets.datasets import lineage
from sim_assets.home.layout import Home
from sim_assets.home.manifest import Partition


def trace(dataset: Path | str, index: int) -> dict[str, Any]:
    """Where episode `index` came from. `qa` is None unless the home that built the dataset is within reach."""
    root = resolve(dataset)
    record, entries = lineage.read_record(root), lineage.read_entries(root)
    if not 0 <= index < len(entries):
        raise SimAssetsError(f"{root}: has no episode {index}. Choose from 0 to {len(entries) - 1}.")
    entry, home = entries[index], None
    if record.home:  # the home may have moved, taking the dataset with it
        around = Home(root.parents[3]) if root.parent.parent.name == ".versions" else None
        home = around if around and around.exists() else Home(Path(record.home))
    described = lineage.describe_entry(entry, home.root if home else None)
    return {"dataset": str(root), "version": record.version, **described, "qa": home and _qa_result(home, entry)}


def _qa_result(home: Home, entry: lineage.Entry) -> dict[str, Any] | None:
    """Looked up now rather than stored, because a dataset never waits for a render."""
    partition = Partition(entry.family, entry.task)
    reports = home.manifest("qa_reports", partition).by_key()
    for source in home.manifest("source_episodes", partition).rows:
        same = source.details.get("episode_id") == entry.episode_id and source.details["path"] == entry.source
        if same and (row := reports.get(source.key)):
            return {"outcome": row.outcome, "reason": row.reason, "path": row.folder and str(home.root / row.folder)}
    return None

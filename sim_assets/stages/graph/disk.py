"""`status --disk`: a home's disk use by kind."""

import shutil
from dataclasses import dataclass

from sim_assets.common.disk import Meter
from sim_assets.datasets.versions import Versions
from sim_assets.home import log
from sim_assets.home.layout import DATASETS, SHAPED, Home
from sim_assets.stages.graph.assets import output_folders


@dataclass(frozen=True)
class DiskUse:
    kinds: dict[str, int]
    """Bytes. A file that several kinds share counts for the first."""
    total: int
    free: int


def disk_use(home: Home) -> DiskUse:
    """What `prune` can delete comes after what it cannot, and so is counted with only the files that are its own."""
    root = home.root
    stores = Versions.all_in(root / DATASETS)
    places = {folder: [root / folder] for folder in output_folders() if folder != DATASETS}
    places |= {
        "current_versions": [version for store in stores if (version := store.current())],
        "shaped_exports": [root / SHAPED],
        "old_versions": [version for store in stores for version in store.all()],
        "run_history": [home.dagster],
        "logs": [root / log.FOLDER],
        "other": [root / DATASETS, root],
    }
    meter = Meter()
    kinds = {kind: meter.measure(paths) for kind, paths in places.items()}
    return DiskUse(kinds, sum(kinds.values()), shutil.disk_usage(root).free)

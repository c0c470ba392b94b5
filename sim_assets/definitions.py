"""sim_assets in Dagster. It loads with no home, and without the codecs or the simulator.

`defs` is the code location that `sim-assets ui` serves. For a deployment of your own, use `build_definitions` or
`SimAssetsComponent`.
"""

from sim_assets.defs.assets import Rebuild
from sim_assets.defs.build import build_definitions
from sim_assets.defs.component import SimAssetsComponent
from sim_assets.defs.inputs import DatasetVersion
from sim_assets.defs.naming import PartitionsDefinitions, partitions_definitions
from sim_assets.deployment.location import standalone_definitions

__all__ = [
    "CAPTURE_RUNS",
    "CHECKPOINTS",
    "FAMILIES",
    "TASKS",
    "DatasetVersion",
    "PartitionsDefinitions",
    "Rebuild",
    "SimAssetsComponent",
    "build_definitions",
    "defs",
    "partitions_definitions",
]

TASKS, FAMILIES, CAPTURE_RUNS, CHECKPOINTS = partitions_definitions()
"""The partitions definitions where there is no key prefix."""

defs = standalone_definitions()

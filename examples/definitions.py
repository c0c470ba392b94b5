"""`train.py` as an asset downstream of a home's datasets.

SIM_ASSETS_HOME=/srv/robots dagster dev -f examples/definitions.py
"""

import json
import subprocess
from pathlib import Path

import dagster as dg

from sim_assets.definitions import FAMILIES, DatasetVersion, build_definitions


class Training(dg.Config):
    python: str
    """An interpreter with torch, av and pyarrow."""
    output: str = "policies"
    steps: int = 5000
    batch_rows: int = 32
    colour_jitter: bool = False


@dg.asset(ins={"dataset": dg.AssetIn("lerobot_datasets")}, partitions_def=FAMILIES, pool="gpu", kinds={"pytorch"})
def trained_policy(config: Training, dataset: DatasetVersion) -> dg.MaterializeResult:
    """A small policy, trained on the current version of a family's or a recipe's dataset."""
    folder = Path(config.output, dataset.name, dataset.version).resolve()
    command = [config.python, Path(__file__).with_name("train.py"), dataset.path, folder]
    command += ["--steps", str(config.steps), "--batch-rows", str(config.batch_rows)]
    if config.colour_jitter:
        command.append("--colour-jitter")
    summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    paths = {"policy": dg.MetadataValue.path(folder / "policy.py"), "dataset": dg.MetadataValue.path(dataset.path)}
    return dg.MaterializeResult(metadata=summary | paths)


defs = dg.Definitions.merge(dg.Definitions(assets=[trained_policy]), build_definitions())

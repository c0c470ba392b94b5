"""Episode assets are partitioned by family × task, and datasets by family and captures by run."""

import dagster as dg

from sim_assets.home.manifest import Partition

FAMILIES = dg.DynamicPartitionsDefinition(name="family")
TASKS = dg.DynamicPartitionsDefinition(name="task")
CAPTURE_RUNS = dg.DynamicPartitionsDefinition(name="capture")
GRID = dg.MultiPartitionsDefinition({"family": FAMILIES, "task": TASKS})


def partition_of(key: str) -> Partition:
    return Partition(*key.split("|"))


def key_of(partition: Partition) -> str:
    if not partition.task:
        return partition.family
    return dg.MultiPartitionKey({"family": partition.family, "task": partition.task})

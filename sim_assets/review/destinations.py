"""Which page shows an asset's partition, or one of its rows. Dagster's links and the overview's both go by this."""

from typing import Any

from sim_assets.home.partition import Partition, Partitioning
from sim_assets.review import links
from sim_assets.stages import collected_episodes, diff_gifs, lerobot_datasets, qa_reports
from sim_assets.stages.base.stage import Stage

_ABOUT_QA = (qa_reports.STAGE, diff_gifs.STAGE)
_NAMES_IN_AN_ADDRESS = 3
"""Family, task and episode. A variant's key goes on after them."""


def partition_page(stage: Stage[Any], partition: Partition) -> str:
    if stage.partitioning == Partitioning.FAMILY:
        return links.dataset(partition.family)
    if stage.partitioning == Partitioning.CHECKPOINT:
        return links.evaluation(partition.family)
    if stage.partitioning == Partitioning.CAPTURE:
        return links.capture_report(partition.family)
    if stage.partitioning == Partitioning.NONE or stage in _ABOUT_QA:
        return links.reports()
    return links.overview()


def subject_page(stage: Stage[Any], partition: Partition, subject: str) -> str | None:
    """`subject` is a row's key, or what else a check has found at fault."""
    if stage is collected_episodes.STAGE:  # an attempt may have left no episode
        return None
    if stage in _ABOUT_QA:
        return links.episode_report(f"{partition}/{subject}")
    if stage.partitioning == Partitioning.TASK:
        return links.episode(_episode(f"{partition}/{subject}"))
    if stage is lerobot_datasets.STAGE and "/" in subject:
        return links.episode(_episode(subject), dataset=partition.family)
    return partition_page(stage, partition)


def _episode(key: str) -> str:
    return "/".join(key.split("/")[:_NAMES_IN_AN_ADDRESS])

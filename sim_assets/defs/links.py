"""Links from Dagster's UI to the review pages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sim_assets.common import markdown
from sim_assets.home.partition import Partition, Partitioning
from sim_assets.review import links as pages
from sim_assets.stages import diff_gifs, lerobot_datasets, qa_reports
from sim_assets.stages.base.stage import Stage

if TYPE_CHECKING:
    from sim_assets.defs.wiring import Wiring
    from sim_assets.home.settings import Settings

MAX_LISTED = 200
_ABOUT_QA = (qa_reports.STAGE, diff_gifs.STAGE)
_NAMES_IN_AN_ADDRESS = 3
"""Family, task and episode. A variant's key goes on after them."""


@dataclass(frozen=True)
class Links:
    site: str | None
    """Goes before each address. It is empty if Dagster's own port has the pages, and None if nothing serves them."""

    @classmethod
    def of(cls, wiring: Wiring, settings: Settings) -> Links:
        return cls(settings.ui.review_url or ("" if wiring.serves_review else None))

    def url(self, address: str | None) -> str | None:
        return None if address is None or self.site is None else self.site + address

    def named(self, name: object, address: str | None) -> markdown.Markup:
        return markdown.link(name, self.url(address))


def partition_page(stage: Stage[Any], partition: Partition) -> str:
    if stage.partitioning == Partitioning.FAMILY:
        return pages.dataset(partition.family)
    if stage.partitioning == Partitioning.CHECKPOINT:
        return pages.evaluation(partition.family)
    if stage.partitioning == Partitioning.CAPTURE:
        return pages.capture_report(partition.family)
    if stage.partitioning == Partitioning.NONE or stage in _ABOUT_QA:
        return pages.reports()
    return pages.overview()


def subject_page(stage: Stage[Any], partition: Partition, subject: str) -> str:
    """`subject` is a row's key, or what else a check has found at fault."""
    if stage in _ABOUT_QA:
        return pages.episode_report(f"{partition}/{subject}")
    if stage.partitioning == Partitioning.TASK:
        return pages.episode(_episode(f"{partition}/{subject}"))
    if stage is lerobot_datasets.STAGE and "/" in subject:
        return pages.episode(_episode(subject), dataset=partition.family)
    return partition_page(stage, partition)


def _episode(key: str) -> str:
    return "/".join(key.split("/")[:_NAMES_IN_AN_ADDRESS])


def listed(lines: Sequence[str], most: int = MAX_LISTED) -> str:
    """A Markdown list. Unlike a table's last column, it has the whole width for a sentence."""
    rest = f"\n\n{len(lines) - most:,} more are listed by `sim-assets status --json`." if len(lines) > most else ""
    return "\n".join(f"- {line}" for line in lines[:most]) + rest


def reasons(named: Iterable[tuple[markdown.Markup, str]]) -> list[str]:
    return [f"{name}: {markdown.text(reason)}" for name, reason in named]

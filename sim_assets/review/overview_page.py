"""The first page: each dataset with its versions and yield, and all that needs attention."""

from collections import defaultdict
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from sim_assets.common.errors import SimAssetsError
from sim_assets.datasets.comparing import ListedVersion, list_versions
from sim_assets.exports.layout import PREVIEW
from sim_assets.home.partition import Partitioning
from sim_assets.review import links
from sim_assets.review.catalogue import Dataset, Fate, count_fates, datasets_of, items_of
from sim_assets.review.destinations import subject_page
from sim_assets.review.pages import home_of, render
from sim_assets.stages.base.checks import Check
from sim_assets.stages.graph.assets import STAGES
from sim_assets.stages.graph.status import Fault, Status


@dataclass(frozen=True)
class _Card:
    dataset: Dataset
    versions: list[ListedVersion]
    fates: dict[Fate, int]
    picture: str | None


@dataclass(frozen=True)
class _Trouble:
    subject: str
    reason: str
    address: str | None


def show(request: Request) -> Response:
    home = home_of(request)
    status = Status(home)
    troubles: defaultdict[tuple[str, Check], list[_Trouble]] = defaultdict(list)
    for fault in sorted(status.faults(), key=lambda fault: fault.check.warning):
        troubles[fault.asset, fault.check].append(_trouble(fault))
    warnings = status.warnings()
    cards = [_card(dataset, warnings) for dataset in datasets_of(home).values()]
    unchecked = sorted({item.check.name for item in status.unchecked() if item.check.compares})
    return render(request, "overview.html", cards=cards, troubles=troubles, warnings=warnings, unchecked=unchecked)


def _card(dataset: Dataset, warnings: list[str]) -> _Card:
    """A version that cannot be read adds to `warnings`, and hides none of the other datasets."""
    try:
        items = items_of(dataset, dataset.version(None))
        versions = list_versions(dataset.versions)
    except (SimAssetsError, HTTPException) as error:
        warnings.append(error.detail if isinstance(error, HTTPException) else str(error))
        return _Card(dataset, [], {}, None)
    export = next((item.export for item in items if item.entry and item.export), None)
    return _Card(dataset, versions, count_fates(items), export and links.output_file(f"{export}/{PREVIEW}"))


def _trouble(fault: Fault) -> _Trouble:
    stage = STAGES[fault.asset]
    subject = str(fault.partition)
    if stage.partitioning == Partitioning.TASK:
        subject = f"{fault.partition}/{fault.subject}"
    elif stage.partitioning == Partitioning.NONE:
        subject = fault.subject
    elif stage.partitioning == Partitioning.FAMILY and fault.subject.count("/") >= 2:
        subject = f"{fault.subject} in {fault.partition}"
    return _Trouble(subject, fault.reason, subject_page(stage, fault.partition, fault.subject))

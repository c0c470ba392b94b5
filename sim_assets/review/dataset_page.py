"""A dataset's page: its episodes, its duplicates, and its versions with what changed between two."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from sim_assets.common.names import natural_key
from sim_assets.datasets import lineage
from sim_assets.datasets.comparing import list_versions
from sim_assets.home.edits import load_edits
from sim_assets.review.catalogue import Dataset, Item, count_fates, dataset_named, items_of, nearest_duplicates
from sim_assets.review.listing import SCORES, Listing
from sim_assets.review.pages import home_of, query_of, render
from sim_assets.stages import lerobot_datasets, published_datasets
from sim_assets.stages.graph.tracing import difference
from sim_assets.stages.lerobot_datasets.records import Summary

_PAGE_ROWS = 50


class _Named(BaseModel):
    name: str


class _Query(Listing, _Named):
    version: str | None = None
    tab: Literal["episodes", "duplicates", "versions"] = "episodes"
    page: PositiveInt = 1
    since: str | None = None
    """The version to compare with. By default, the one before."""


def show(request: Request) -> Response:
    query = query_of(request, _Query)
    dataset = dataset_named(home_of(request), query.name)
    version = dataset.version(query.version)
    items = items_of(dataset, version)
    if query.tab == "episodes":
        tasks = sorted({item.task for item in items}, key=natural_key)
        own = _paged(query.apply(items), query.page) | {"tasks": tasks, "edits": load_edits(dataset.home)}
    elif query.tab == "duplicates":
        own = _paged(_closest_pairs(dataset, items), query.page)
    else:
        own = _changes(dataset, version, query.since)
    summary = Summary.of(lerobot_datasets.STAGE.salvaged(dataset.home, dataset.partition))
    path = version and dataset.home.stored(version)
    return render(
        request,
        f"dataset_{query.tab}.html",
        query=query,
        dataset=dataset,
        version=version,
        record=lineage.read_record(version) if version else None,
        current=dataset.versions.current(),
        fates=count_fates(items),
        scores=SCORES,
        holds=summary.held + [error for refused in summary.refused for error in refused.errors],
        publishing=published_datasets.STAGE.salvaged(dataset.home, dataset.partition).rows,
        warnings=[warning for built in summary.datasets if built.path == path for warning in built.warnings],
        **own,
    )


def current_version(request: Request) -> Response:
    """A page whose edit waits for the next version asks this now and then."""
    current = dataset_named(home_of(request), query_of(request, _Named).name).versions.current()
    return JSONResponse(current and current.name)


def _paged(rows: Sequence[Any], page: int) -> dict[str, Any]:
    pages = max(1, math.ceil(len(rows) / _PAGE_ROWS))
    page = min(page, pages)
    return {"rows": rows[(page - 1) * _PAGE_ROWS :][:_PAGE_ROWS], "total": len(rows), "page": page, "pages": pages}


def _closest_pairs(dataset: Dataset, items: list[Item]) -> list[tuple[float, Item, Item]]:
    """Each episode of the dataset with the most similar one of its family. A pair is listed once."""
    nearest = nearest_duplicates(dataset)
    originals = [item for item in items if not item.variant]
    by_name = {f"{item.task}/{item.name}": item for item in originals}
    pairs: dict[frozenset[str], tuple[float, Item, Item]] = {}
    for item in originals:
        found = nearest.get(item.address)
        if item.entry and found and (other := by_name.get(found["episode"])):
            pairs.setdefault(frozenset((item.address, other.address)), (found["distance"], item, other))
    return sorted(pairs.values(), key=lambda pair: pair[0])


def _changes(dataset: Dataset, version: Path | None, since: str | None) -> dict[str, Any]:
    versions = list_versions(dataset.versions)
    paths = [listed.path for listed in versions]
    if not since and version in paths[1:]:
        since = paths[paths.index(version) - 1].name
    earlier = dataset.version(since) if since else None
    return {"versions": versions[::-1], "changes": difference(earlier, version) if earlier and version else None}

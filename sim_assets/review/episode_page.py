"""An episode's page: its player, its lineage, and its edits, which are those of `sim-assets edit`."""

from typing import Any, NamedTuple

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from sim_assets.common.errors import EpisodeProblem, SimAssetsError, SourceUnavailable
from sim_assets.datasets import lineage
from sim_assets.episodes.edits import EDITS, NO_EDIT, Edit
from sim_assets.episodes.signals import Feature
from sim_assets.home.context import Context
from sim_assets.home.edits import load_edits
from sim_assets.home.rows import Outcome, Row
from sim_assets.review import links
from sim_assets.review.catalogue import Fate, Item, datasets_of
from sim_assets.review.listing import SCORES
from sim_assets.review.pages import body_of, home_of, query_of, render
from sim_assets.review.playback import Span
from sim_assets.review.subject import EpisodeQuery, Subject, find_subject
from sim_assets.stages import action_replays, debug_views, lerobot_datasets, qa_reports, state_renders, variant_renders
from sim_assets.stages.base.recordings import reopen
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Step
from sim_assets.stages.graph.editing import edit_episode
from sim_assets.stages.source_episodes.inspecting import EDITED_OUT

_CHECKS: dict[str, Stage[Any]] = {
    "Render": state_renders.STAGE,
    "Replay": action_replays.STAGE,
    "Debug views": debug_views.STAGE,
    "QA": qa_reports.STAGE,
}


class _Editing(BaseModel):
    episode_id: str
    changes: dict[str, Any] = {}
    undo: bool = False


class _Appearance(NamedTuple):
    dataset: str
    episode_index: int | None
    reason: str | None


def show(request: Request) -> Response:
    home = home_of(request)
    query = query_of(request, EpisodeQuery)
    subject = find_subject(home, query)
    item = subject.item
    dataset = subject.dataset
    try:
        playback = subject.playback
        player = playback and vars(playback) | {"recorded": subject.recorded_rows}
        damage = None
    except SimAssetsError as error:
        playback = player = None
        damage = str(error)
    options = dict(playback.options) if playback else {}
    edit = load_edits(home).get(item.episode_id or "", NO_EDIT)
    listed = query.apply(subject.items, always=item)
    position = next(position for position, other in enumerate(listed) if other is item)

    def address_of(other: Item, page: str = "episode") -> str:
        own = {"name": other.address, "variant": other.variant or None}
        version = subject.version.name if query.version and subject.version else None
        return links.page(page, **own, dataset=dataset.name, version=version, **query.parameters())

    return render(
        request,
        "episode.html",
        query=query,
        subject=subject,
        player=player,
        damage=damage,
        edit=edit,
        is_waiting=not query.version and _is_waiting(subject, edit, options.get(EDITS, {})),
        is_automatic=Context(home).settings.automation.enabled,
        look=options.pop(lineage.VARIANT, None),
        options=options,
        address_of=address_of,
        position=position,
        listed=listed,
        variants=[other for other in subject.items if other.address == item.address],
        copies=[other for other in subject.items if _is_copy(other, item)],
        appearances=_appearances(subject),
        checks=_checks(subject),
        failed_renders=_failed_renders(subject),
        scores=SCORES,
    )


async def edit(request: Request) -> Response:
    asked = await body_of(request, _Editing)
    edited = await run_in_threadpool(edit_episode, home_of(request), asked.episode_id, asked.changes, asked.undo)
    return JSONResponse(edited["edits"])


def subtasks(request: Request) -> Response:
    """From the recording, for a dataset that has none. The page asks afterwards, since a source may be slow."""
    home = home_of(request)
    subject = find_subject(home, query_of(request, EpisodeQuery))
    rows = subject.recorded_rows
    if not (rows and subject.task and subject.source):
        return JSONResponse([])
    try:
        series = reopen(Step(Context(home), subject.task), subject.source).features.get(Feature.SUBTASK)
        names = [""] * series.first + series.read().tolist() if series else []
    except (EpisodeProblem, SourceUnavailable):
        return JSONResponse(None)
    names = ([""] * -rows.first + names)[max(0, rows.first) :][: rows.last - rows.first + 1 : rows.step]
    return JSONResponse([Span(row, name) for row, name in enumerate(names) if not row or name != names[row - 1]])


def _is_waiting(subject: Subject, edit: Edit, built_with: dict[str, Any]) -> bool:
    """Whether the home has an edit, or its undoing, that this dataset has yet to follow."""
    item = subject.item
    if item.entry:
        return edit.changes() != built_with
    is_let_in_again = item.reason == EDITED_OUT and not edit.exclude
    has_new_outcome = edit.outcome == "success" and item.fate == Fate.REJECTED and not item.success
    return item.fate == Fate.WAITING or is_let_in_again or has_new_outcome


def _is_copy(other: Item, item: Item) -> bool:
    return other.episode_id == item.episode_id is not None and other.address != item.address and not other.variant


def _appearances(subject: Subject) -> list[_Appearance]:
    """What each dataset that chooses from its task has made of it."""
    home = subject.dataset.home
    found = []
    for dataset in datasets_of(home).values():
        if subject.task in dataset.tasks and dataset.kind != "validation":
            row = lerobot_datasets.STAGE.salvaged(home, dataset.partition).index.get(subject.item.address)
            if row:
                found.append(_Appearance(row.details.dataset or dataset.name, row.details.episode_index, row.reason))
    return found


def _checks(subject: Subject) -> dict[str, Row[Any]]:
    """Its rows in the assets that check it, without those that were skipped."""
    if not (subject.task and subject.source):
        return {}
    home = subject.dataset.home
    rows = {title: stage.salvaged(home, subject.task).index.get(subject.source.key) for title, stage in _CHECKS.items()}
    return {title: row for title, row in rows.items() if row and row.outcome != Outcome.SKIPPED}


def _failed_renders(subject: Subject) -> list[str]:
    """The reasons, of its renders for recipes."""
    if not (subject.task and subject.source):
        return []
    rows = variant_renders.STAGE.salvaged(subject.dataset.home, subject.task).having(Outcome.FAILED, Outcome.INVALID)
    return sorted({row.reason for row in rows if row.reason and row.key.startswith(f"{subject.source.key}/")})

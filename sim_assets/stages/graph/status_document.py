"""The output of `status --json`."""

from itertools import groupby
from typing import Any, TypedDict

from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Outcome, Row
from sim_assets.stages import (
    action_replays,
    capture_qa_reports,
    captures,
    lerobot_datasets,
    policy_evaluations,
    published_datasets,
    qa_reports,
    state_renders,
)
from sim_assets.stages.graph.status import Standing, Status
from sim_assets.stages.lerobot_datasets.records import Member
from sim_assets.stages.lerobot_datasets.scoring import Scores, scores_of
from sim_assets.stages.policy_evaluations.records import Score


class Brief(TypedDict):
    outcome: str
    """The value of an `Outcome`, since `trace` returns it to users."""
    reason: str | None
    path: str | None


class Membership(TypedDict):
    dataset: str | None
    episode_index: int | None
    reason: str | None


class EpisodeEntry(TypedDict):
    family: str
    task: str
    name: str
    episode_id: str | None
    state: Outcome
    reason: str | None
    source: str
    warnings: list[str]
    dataset: str | None
    episode_index: int | None
    render: Brief | None
    replay: Brief | None
    qa: Brief | None
    scores: Scores | None
    recipes: dict[str, Membership]


class DatasetEntry(TypedDict):
    family: str
    path: str
    format: str
    episodes: int
    frames: int
    warnings: list[str]


class PublishedEntry(TypedDict):
    name: str
    version: str | None
    path: str | None
    current: bool
    """False while the target has an earlier version than the home, or none."""


class CaptureEntry(TypedDict):
    name: str
    path: str
    qa: Brief | None


class EvaluationEntry(Brief):
    name: str
    run: str
    step: int | None
    checkpoint: str
    deleted: bool
    digest: str | None
    episodes: int | None
    successes: int | None
    interval: list[float] | None
    dataset: dict[str, str] | None
    warnings: list[str]


class CheckEntry(TypedDict):
    asset: str
    check: str
    partition: str


class FailedCheckEntry(CheckEntry):
    subject: str
    reason: str
    severity: str


class StatusDocument(TypedDict):
    home: str
    episodes: list[EpisodeEntry]
    datasets: list[DatasetEntry]
    published: list[PublishedEntry]
    captures: list[CaptureEntry]
    evaluations: list[EvaluationEntry]
    failed_checks: list[FailedCheckEntry]
    unchecked: list[CheckEntry]
    warnings: list[str]


def brief(home: Home, row: Row[Any] | None) -> Brief | None:
    if row is None:
        return None
    return Brief(outcome=row.outcome.value, reason=row.reason, path=str(home.root / row.folder) if row.folder else None)


def status_document(status: Status) -> StatusDocument:
    root = status.home.root
    datasets = [
        DatasetEntry(
            family=dataset.name,
            path=str(root / dataset.path),
            format=dataset.format,
            episodes=dataset.episodes,
            frames=dataset.frames,
            warnings=dataset.warnings,
        )
        for dataset in status.datasets()
    ]
    failed_checks = [
        FailedCheckEntry(
            asset=fault.asset,
            check=fault.check.name,
            partition=str(fault.partition),
            subject=fault.subject,
            reason=fault.reason,
            severity="warning" if fault.check.warning else "error",
        )
        for fault in status.faults()
    ]
    unchecked = [
        CheckEntry(asset=item.asset, check=item.check.name, partition=str(item.partition))
        for item in status.unchecked()
    ]
    return StatusDocument(
        home=str(root),
        episodes=_episodes(status),
        datasets=datasets,
        published=_published(status),
        captures=_captures(status),
        evaluations=[_evaluation(status.home, row) for row in status.rows(policy_evaluations.STAGE)],
        failed_checks=failed_checks,
        unchecked=unchecked,
        warnings=status.warnings(),
    )


def _episodes(status: Status) -> list[EpisodeEntry]:
    entries = []
    recipes = {name: status.manifest(lerobot_datasets.STAGE, Partition(name)).by_key() for name in status.recipes}
    scores = scores_of(status.home, status.tasks())
    for partition, standings in groupby(status.standings(), lambda standing: standing.partition):
        renders = status.manifest(state_renders.STAGE, partition).by_key()
        replays = status.manifest(action_replays.STAGE, partition).by_key()
        reports = status.manifest(qa_reports.STAGE, partition).by_key()
        for standing in standings:
            key = standing.source.key
            entry = _episode(status.home, standing, renders.get(key), replays.get(key), reports.get(key))
            full_key = f"{partition}/{key}"
            entry["scores"] = scores.get(full_key)
            entry["recipes"] = {name: _membership(rows[full_key]) for name, rows in recipes.items() if full_key in rows}
            entries.append(entry)
    return entries


def _episode(
    home: Home, standing: Standing, render: Row[Any] | None, replay: Row[Any] | None, report: Row[Any] | None
) -> EpisodeEntry:
    member = standing.member
    included = member.details if member and member.outcome == Outcome.INCLUDED else None
    return EpisodeEntry(
        family=standing.partition.family,
        task=standing.partition.task,
        name=standing.source.name,
        episode_id=standing.source.details.episode_id,
        state=standing.state,
        reason=standing.reason,
        source=str(home.root / standing.source.details.path),
        warnings=standing.warnings,
        dataset=included.dataset if included else None,
        episode_index=included.episode_index if included else None,
        render=brief(home, render),
        replay=brief(home, replay),
        qa=brief(home, report),
        scores=None,
        recipes={},
    )


def _published(status: Status) -> list[PublishedEntry]:
    return [
        PublishedEntry(
            name=row.name, version=row.details.version, path=row.details.path, current=row.outcome == Outcome.WRITTEN
        )
        for row in status.rows(published_datasets.STAGE)
    ]


def _membership(row: Row[Member]) -> Membership:
    dataset = row.details.dataset if row.outcome == Outcome.INCLUDED else None
    return Membership(dataset=dataset, episode_index=row.details.episode_index, reason=row.reason)


def _evaluation(home: Home, row: Row[Score]) -> EvaluationEntry:
    score = row.details
    return EvaluationEntry(
        name=row.name,
        run=score.run,
        step=score.step,
        checkpoint=str(home.root / score.path),
        deleted=score.deleted,
        outcome=row.outcome.value,
        reason=row.reason,
        path=str(home.root / row.folder) if row.folder else None,
        digest=score.digest,
        episodes=score.episodes,
        successes=score.successes,
        interval=score.interval,
        dataset=score.dataset | {"path": str(home.root / score.dataset["path"])} if score.dataset else None,
        warnings=row.warnings,
    )


def _captures(status: Status) -> list[CaptureEntry]:
    entries = []
    for partition, manifest in status.manifests(captures.STAGE):
        reports = status.manifest(capture_qa_reports.STAGE, partition).by_key()
        for row in manifest.rows:
            path = str(status.home.root / row.details.path)
            entries.append(CaptureEntry(name=row.name, path=path, qa=brief(status.home, reports.get(row.key))))
    return entries

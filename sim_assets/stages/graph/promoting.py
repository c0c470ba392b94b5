"""Changing a home's golden sets, with regard for the runs that they have judged."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, file_sha256
from sim_assets.home.context import Context
from sim_assets.home.layout import Home
from sim_assets.home.partition import WHOLE, Partition
from sim_assets.home.rows import Outcome
from sim_assets.qa.goldens import Golden
from sim_assets.qa.promotions import Promotion, default_name, run_checksum
from sim_assets.qa.standing import Kept, PassedRun
from sim_assets.stages import capture_qa_reports, captures, golden_sets, state_renders
from sim_assets.stages.base.reports import ReportStage
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import folder_of, has_outputs
from sim_assets.stages.graph.assets import create_home


class ReportOutdated(SimAssetsError):
    """What would be promoted is not what someone has looked at."""


def promote_golden(
    source: Path | str,
    *,
    repeats: Sequence[Path | str] = (),
    name: str | None = None,
    home: Path | str | None = None,
) -> dict[str, Any]:
    """Copies a capture run or a render into a new version of a golden set, and makes it current for its renderer.

    Args:
        source: A folder of frames.
        repeats: Other renders of the same frames, from which QA learns the renderer's noise. A render that the
            graph made brings its own.
        name: The set. By default a render's episode, or the folder's name less its date.
        home: By default `SIM_ASSETS_HOME`, else `./sim-assets-home`. It is made if there is none.

    Returns:
        What `golden promote --json` prints, such as `name`, `version` and `path`.

    Raises:
        SimAssetsError: A frame cannot be read, or a repeat has other frames or another renderer. Nothing changes.
    """
    located = Home.locate(home)
    promotion = Promotion.of(source, repeats)  # a refusal must leave no new home behind
    create_home(located)
    return promote(Context(located), promotion, name).describe()


def promote(context: Context, promotion: Promotion, name: str | None) -> Golden:
    """One of the home's own renders is named after its place there."""
    root = promotion.capture.root
    renders = state_renders.STAGE.outputs(context.home)
    if not name:
        name = root.relative_to(renders).as_posix() if renders in root.parents else default_name(root)
    # Where a version was deleted before its number had been noted, the manifest may still know of it.
    row = golden_sets.STAGE.salvaged(context.home, WHOLE).by_key().get(name)
    if row and row.details.version:
        context.goldens.reserve(name, row.details.version)
    return context.goldens.promote(promotion, name, _passed_runs(context, name))


def promote_judged(context: Context, stage: ReportStage, partition: Partition, key: str, shown: str) -> Golden:
    """Promotes the run or render of a report, whose row had the fingerprint `shown` when someone looked at it.

    Raises `ReportOutdated` if there is another report by now, or if the files are no longer those that it judged.
    """
    home = context.home
    report = stage.manifest(home, partition).index.get(key)
    source = stage.reads[0].manifest(home, partition).index.get(key)
    if report is None or source is None or not report.has_result or report.fingerprint != shown:
        raise ReportOutdated(f"The report of {key} has changed since it was shown. Look at it again, then promote.")
    is_capture = stage is capture_qa_reports.STAGE
    if not is_capture and not source.has_result:
        raise SimAssetsError(f"{partition}/{key}: has no render to promote. {source.reason or ''}".strip())
    folder = home.root / source.details.path if is_capture else folder_of(home, source)
    outdated = ReportOutdated(
        f"{folder}: its files are no longer those that the report judged, so nothing is promoted. "
        "Run `sim-assets run`, and look at the new report."
    )
    if not folder.is_dir() or not has_outputs(home, source):
        raise outdated
    promotion = Promotion.of(folder)
    if is_capture:
        checksum = run_checksum(promotion.files)
    else:  # a render's checksum also covers its preview, which no golden keeps
        hashes = {name: file.sha256 for name, file in promotion.files.items()}
        checksum = digest(hashes | {name: file_sha256(folder / name) for name in source.files.keys() - hashes.keys()})
    judged = report.details.judged
    if judged is None and stage.is_current(Step(context, partition)):
        judged = source.fingerprint if is_capture else source.checksum
    if checksum != judged:
        raise outdated
    return promote(context, promotion, source.details.golden_set if is_capture else f"{partition}/{key}")


def rollback(context: Context, name: str, version: str | None) -> Golden:
    return context.goldens.rollback(name, version, _passed_runs(context, name))


def rejudge(context: Context, name: str, runs: Sequence[str]) -> list[str]:
    """Has those runs of the set, by default all, judged by its current version. Returns those that were not."""
    known = {
        str(partition): run.name
        for partition in captures.STAGE.stored_partitions(context.home)
        for run in captures.STAGE.salvaged(context.home, partition).rows
        if run.details.golden_set == name
    }
    keys = set()
    for run in runs:
        found = {key for key, folder in known.items() if Path(run).name in (key, folder)}
        if not found:
            raise SimAssetsError(f"`{name}` judges no run `{run}`. Name its folder, as `sim-assets status` lists it.")
        keys |= found
    return context.goldens.release(name, keys)


def _passed_runs(context: Context, name: str) -> list[PassedRun]:
    """The capture runs of that set whose latest report passed."""
    home = context.home
    titles = {capture_qa_reports.title_of(name, path): path.name for path in context.goldens.version_folders(name)}
    passed = []
    for partition in capture_qa_reports.STAGE.stored_partitions(home):
        runs = captures.STAGE.salvaged(home, partition).index
        for report in capture_qa_reports.STAGE.salvaged(home, partition).having(Outcome.PASSED):
            run = runs.get(report.key)
            title = report.details.golden
            if run and run.details.golden_set == name and (title is None or title in titles):
                judged = Kept(checksum=report.details.judged or run.fingerprint, version=titles.get(title or ""))
                passed.append(PassedRun(str(partition), run.name, run.details.drawn_by, judged))
    return passed

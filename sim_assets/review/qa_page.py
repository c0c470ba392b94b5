"""The QA page: every report, worst first, and one of them with its frames, its GIFs and its promotion."""

from dataclasses import dataclass
from typing import Any, Literal, cast

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from sim_assets.common.textfiles import read_json_object
from sim_assets.home.context import Context
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Outcome, Row
from sim_assets.qa import schema
from sim_assets.qa.options import PAGE, REPORT
from sim_assets.qa.outline import describe_comparison, describe_gaps
from sim_assets.review import links
from sim_assets.review.files import output_file
from sim_assets.review.judged_frames import judged_frames
from sim_assets.review.pages import body_of, home_of, missing, query_of, render
from sim_assets.stages import capture_diff_gifs, capture_qa_reports, captures, diff_gifs, qa_reports
from sim_assets.stages.base.animations import Animations
from sim_assets.stages.base.reports import Report, ReportStage
from sim_assets.stages.base.step import Step
from sim_assets.stages.graph.promoting import promote_judged

Kind = Literal["episode", "capture"]
_REPORTS: dict[Kind, ReportStage] = {"episode": qa_reports.STAGE, "capture": capture_qa_reports.STAGE}
_GIFS = {"episode": diff_gifs.STAGE, "capture": capture_diff_gifs.STAGE}
_WORST_FIRST = (Outcome.FAILED, Outcome.INVALID, Outcome.FLAGGED, Outcome.INCOMPLETE, Outcome.PASSED, Outcome.SKIPPED)
_LISTED_NEARBY = 50


class _Query(BaseModel):
    episode: str | None = None
    capture: str | None = None


class _Promoting(BaseModel):
    kind: Kind
    name: str
    shown: str
    """The fingerprint of the report on the page."""


@dataclass(frozen=True)
class _Case:
    kind: Kind
    partition: Partition
    row: Row[Report]

    @property
    def name(self) -> str:
        return f"{self.partition}/{self.row.key}" if self.kind == "episode" else str(self.partition)

    @property
    def address(self) -> str:
        return links.episode_report(self.name) if self.kind == "episode" else links.capture_report(self.name)

    def badness(self) -> tuple[int, float, float]:
        """Lowest is worst: by the share of frames that failed, and then by the worst frame."""
        details = self.row.details
        share = details.frames_failed / (details.frames or 1)
        return _WORST_FIRST.index(self.row.outcome), -share, -(details.mean_difference or 0)


def show(request: Request) -> Response:
    home = home_of(request)
    query = query_of(request, _Query)
    cases = _cases(home)
    chosen = None
    if query.episode:
        chosen = _named(cases, "episode", query.episode)
    elif query.capture:
        chosen = _named(cases, "capture", query.capture)
    cases = [case for case in cases if case.row.outcome != Outcome.SKIPPED or case is chosen]
    if not cases:
        return render(request, "qa_empty.html")
    chosen = chosen or cases[0]
    position = cases.index(chosen)
    return render(
        request,
        "qa.html",
        cases=cases,
        nearby=cases[max(0, position - _LISTED_NEARBY) : position + _LISTED_NEARBY],
        position=position,
        case=chosen,
        failing=sum(case.row.outcome not in (Outcome.PASSED, Outcome.SKIPPED) for case in cases),
        **_evidence(home, chosen),
    )


async def promote(request: Request) -> Response:
    asked = await body_of(request, _Promoting)
    return JSONResponse(await run_in_threadpool(_promote, home_of(request), asked))


def _promote(home: Home, asked: _Promoting) -> dict[str, str]:
    case = _named(_cases(home), asked.kind, asked.name)
    golden = promote_judged(Context(home), _REPORTS[case.kind], case.partition, case.row.key, asked.shown)
    return {"name": golden.record.name, "version": golden.record.version}


def _cases(home: Home) -> list[_Case]:
    found = [
        _Case(kind, partition, row)
        for kind, stage in _REPORTS.items()
        for partition in stage.stored_partitions(home)
        for row in stage.salvaged(home, partition).rows
    ]
    # A run that cannot be read has no report, and is a failure all the same.
    for partition in captures.STAGE.stored_partitions(home):
        for run in captures.STAGE.salvaged(home, partition).having(Outcome.INVALID, Outcome.FAILED):
            found = [case for case in found if (case.kind, case.partition) != ("capture", partition)]
            found.append(_Case("capture", partition, Row(run.key, run.name, Report(), Outcome.INVALID, run.reason)))
    return sorted(found, key=_Case.badness)


def _named(cases: list[_Case], kind: Kind, name: str) -> _Case:
    of_kind = [case for case in cases if case.kind == kind]
    matches = [case for case in of_kind if case.name == name]
    matches += [case for case in of_kind if f"{case.partition}/{case.row.name}" == name]
    if not matches:
        raise missing(f"There is no QA report of `{name}`. It may not have been checked yet.")
    return matches[0]


def _evidence(home: Home, case: _Case) -> dict[str, Any]:
    row = case.row
    if not row.has_result:
        return {"report": None}
    report = cast(schema.Report, read_json_object(output_file(home, f"{row.folder}/{REPORT}")))
    return {
        "report": report,
        "comparison": describe_comparison(report),
        "gaps": describe_gaps(report),
        "page": links.output_file(f"{row.folder}/{PAGE}"),
        "frames": judged_frames(home, row),
        "animated": _animated(home, case),
    }


def _animated(home: Home, case: _Case) -> Row[Animations] | None:
    """The row of its GIFs. Those of an earlier report are not shown for this one."""
    stage = _GIFS[case.kind]
    manifest = stage.salvaged(home, case.partition)
    made = manifest.index.get(case.row.key)
    wanted = {work.row.fingerprint for work in stage.plan(Step(Context(home), case.partition), manifest)}
    return made if made and made.fingerprint in wanted else None

"""A QA report as JUnit XML: a suite per camera with a case per frame, and a suite for the run."""

import re
from dataclasses import dataclass
from enum import StrEnum
from xml.etree import ElementTree

from sim_assets.qa.outline import describe_comparison, describe_gaps, frames_compared
from sim_assets.qa.patterns import by_camera
from sim_assets.qa.schema import FrameEntry, PartOutcome, Report, Verdict

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Tag(StrEnum):
    FAILURE = "failure"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class _Case:
    name: str
    tag: _Tag | None = None
    """None if it passed."""
    type: str = ""
    message: str = ""


def junit_xml(report: Report) -> bytes:
    """A failed frame of a run that passes is reported as skipped, so that CI agrees with the verdict."""
    root = ElementTree.Element("testsuites", name="sim-assets qa")
    _add_suite(root, "run", [_verdict_case(report), *_cases_not_run(report)])
    tag = _Tag.FAILURE if report["verdict"] == Verdict.FAIL else _Tag.SKIPPED
    for camera, entries in by_camera(report["frame_metrics"]).items():
        _add_suite(root, camera, [_frame_case(entry, tag) for entry in entries])
    ElementTree.indent(root)
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(root, "unicode")).encode() + b"\n"


def _verdict_case(report: Report) -> _Case:
    if report["verdict"] == Verdict.PASS:
        return _Case("verdict")
    return _Case("verdict", _Tag.FAILURE, "verdict", " ".join(report["failures"]))


def _cases_not_run(report: Report) -> list[_Case]:
    reasons = {}
    if not frames_compared(report):
        reasons["comparison"] = describe_comparison(report)
    gaps = describe_gaps(report)
    if gaps:
        reasons["other kinds"] = " ".join(gaps)
    if "episode" in report:
        episode = report["episode"]
        parts = {"frame screen": episode["frame_screen"], "render": episode["render"], "replay": episode["replay"]}
        for name, part in parts.items():
            if part["outcome"] == PartOutcome.NOT_RUN:
                reasons[name] = part["reason"] or "It was not run."
    return [_Case(name, _Tag.SKIPPED, "not_run", reason) for name, reason in reasons.items()]


def _frame_case(entry: FrameEntry, tag_if_failed: _Tag) -> _Case:
    name = f"frame {entry['frame']}"
    cause = entry["cause"]
    return _Case(name, tag_if_failed, cause["name"], cause["evidence"]) if cause else _Case(name)


def _add_suite(root: ElementTree.Element, name: str, cases: list[_Case]) -> None:
    tags = [case.tag for case in cases]
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        tests=str(len(cases)),
        failures=str(tags.count(_Tag.FAILURE)),
        skipped=str(tags.count(_Tag.SKIPPED)),
        errors="0",
        name=name,
    )
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=name, name=case.name)
        if case.tag:
            ElementTree.SubElement(element, case.tag, message=case.message, type=case.type)

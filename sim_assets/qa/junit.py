"""A QA report as JUnit XML: a suite per camera, a case per frame, and one for the run."""

import re
from collections.abc import Mapping
from itertools import groupby
from typing import Any
from xml.etree import ElementTree

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(report: Mapping[str, Any]) -> bytes:
    """A failed frame of a run that passes is reported as skipped, so that CI agrees with the verdict."""
    root, run_failed = ElementTree.Element("testsuites", name="sim-assets qa"), report["verdict"] == "FAIL"
    suites = {
        camera: [(f"frame {each['frame']}", None if each["passed"] else each["cause"]) for each in entries]
        for camera, entries in groupby(report["frame_metrics"], lambda entry: entry["camera"])
    }
    verdict = {"name": "verdict", "evidence": " ".join(report["failures"])} if run_failed else None
    for name, cases in [("run", [("verdict", verdict)]), *suites.items()]:
        count = sum(cause is not None for _, cause in cases)
        totals = {"tests": len(cases), "failures": count * run_failed, "skipped": count * (not run_failed), "errors": 0}
        suite = ElementTree.SubElement(root, "testsuite", {key: str(value) for key, value in totals.items()}, name=name)
        for title, cause in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=title)
            if cause:
                ElementTree.SubElement(
                    case, "failure" if run_failed else "skipped", message=cause["evidence"], type=cause["name"]
                )
    ElementTree.indent(root)
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(root, "unicode")).encode() + b"\n"

"""A check that compared nothing says so, in every output."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from sim_assets.api import qa
from sim_assets.qa.checking import ReportFiles, run_qa
from sim_assets.qa.episodes import EpisodeFacts, Replay, without_render
from sim_assets.qa.options import Gifs, QaOptions, Tolerances
from sim_assets.qa.outline import outline
from sim_assets.qa.schema import PartOutcome
from sim_assets_tests.qa.pictures import capture, patched, scene
from sim_assets_tests.qa.test_kinds import BOX, BOXES, DEPTH, put


def skipped_cases(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): skip.get("message") for case in cases for skip in case.iter("skipped")}


def test_a_capture_with_no_golden_has_no_difference(tmp_path, cli):
    capture(tmp_path / "new", {0: scene()})
    result = cli("qa", "new", "--junit", "junit.xml")
    words = "Nothing was compared: there is no golden"
    assert result.code == 0 and words in result.out
    assert words in Path("new/qa_report.html").read_text() and words in skipped_cases("junit.xml")["comparison"]
    brief = outline(json.loads(Path("new/qa_report.json").read_text()))
    assert (brief.frames, brief.frames_compared, brief.mean_difference, brief.local_difference) == (1, 0, None, None)
    assert brief.outcome == "passed" and words in brief.reason


def test_only_frames_that_were_measured_count_as_compared(tmp_path, cli):
    capture(tmp_path / "golden", dict.fromkeys(range(3), scene()))
    capture(tmp_path / "new", {0: scene(), 1: scene(80, 96), 7: scene()})
    assert "Compared 1 of 4 frames with" in cli("qa", "new", "--golden", "golden").out
    assert outline(qa("new", golden="golden")).mean_difference == 0
    capture(tmp_path / "other", {9: scene()})
    assert "Nothing was compared: no frame could be measured" in cli("qa", "other", "--golden", "golden").out


def test_depth_alone_is_compared_but_gives_no_difference_of_colour():
    for root in ("golden", "new"):
        put(root, DEPTH, np.ones((8, 8), np.float32))
    put("new", "rgb", scene(), suffix="png")
    brief = outline(qa("new", golden="golden", junit="junit.xml"))
    assert (brief.frames_compared, brief.mean_difference, brief.reason) == (1, None, None)
    assert skipped_cases("junit.xml") == {"other kinds": "The golden has no rgb to compare with."}
    assert "The golden has no rgb to compare with." in Path("new/qa_report.html").read_text()


def test_a_camera_that_was_not_captured_is_not_said_to_differ_by_nothing(tmp_path):
    capture(tmp_path / "golden", {0: scene()}, ("front", "side"))
    report = qa(capture(tmp_path / "new", {0: scene() + 20}), golden="golden")
    assert [cause["name"] for cause in report["causes"]] == ["brightness_shift", "missing_frame"]


def test_a_failed_frame_that_has_only_boxes_is_named_as_missing_from_the_gifs(tmp_path, cli):
    for root, right in (("golden", 15), ("new", 40)):
        capture(tmp_path / root, {0: patched(scene())})
        put(root, BOXES, np.array([(0, 5, 5, right, 25)], BOX), number=4)
    assert qa("new", golden="golden")["verdict"] == "FAIL"
    result = cli("diff-gifs", "new", "golden", "new/qa_report.json", "--json")
    assert (result.code, result.json) == (0, {"gifs": [], "skipped": ["default, frame 4: boxes have no GIF."]})


@pytest.mark.parametrize(("tracked", "outcome"), [(True, "passed"), (False, "flagged")])
def test_an_episode_with_only_a_replay(tmp_path, tracked, outcome):
    stored = {"passed": tracked, "recorded_success": True, "replayed_success": tracked, "drift": None}
    episode = EpisodeFacts(
        name="jars/task/one",
        prompt=None,
        screen=PartOutcome.PASSED,
        screen_reason=None,
        rendered=False,
        render_reason="It has no snapshots.",
        replay=Replay(stored, tmp_path / "drift.png"),
        replay_reason="The replay's own words.",
    )
    options = QaOptions(Tolerances(), Gifs())
    report = run_qa(without_render(tmp_path), ReportFiles.inside(tmp_path), options, title="one", episode=episode)
    brief = outline(report)
    assert (brief.outcome, brief.golden, brief.frames_compared, brief.mean_difference) == (outcome, None, 0, None)
    assert brief.reason == ("Nothing was compared: there are no frames." if tracked else "The replay's own words.")
    page = Path("qa_report.html").read_text()
    assert "Nothing was compared" in page and "0 of 0" not in page
    assert skipped_cases("qa_report.xml").keys() == {"comparison", "render"}

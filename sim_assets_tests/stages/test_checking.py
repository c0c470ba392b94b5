import json
import shutil

import numpy as np
import pytest
from PIL import Image

from sim_assets.api import promote_golden
from sim_assets.home.context import Context
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.stages import qa_reports
from sim_assets.stages.graph.promoting import ReportOutdated, promote_judged
from sim_assets_tests.factories import CAMERAS, edit_json, overwrite, record_attempt
from sim_assets_tests.qa.pictures import gif_frames
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE, TINY


def test_a_moved_light_is_found_shown_and_cleared(platform, tmp_path):
    (platform.home.root / "tiny.yaml").write_text(TINY)
    settings = {"sources": [], "collect": [{"attempts": 2, "profile": "tiny.yaml"}]}
    light = {"episodes": "*/attempt_000001_g0", "light": "key", "position": [1.2, -0.4, 2.0]}
    platform.configure(**settings, renders={"samples": 3})
    platform.update()
    assert platform.failed_checks() == set()
    task = "cube_transport/task_0000"
    report = json.loads((platform.home.root / f"qa/{task}/attempt_000000_g0/qa_report.json").read_text())
    assert [(each["camera"], each["frame"]) for each in report["frame_metrics"]] == [
        (camera, at) for camera in sorted(CAMERAS) for at in (0, 52, 105)
    ]
    assert {each["checks"]["local_difference"] for each in report["frame_metrics"]} == {0}

    platform.configure(**settings, renders={"samples": 3, "moved_lights": [light]})
    assert platform.update() == {"state_renders": 1, "qa_reports": 1, "diff_gifs": 1}
    assert [each["qa"]["outcome"] for each in platform.status()["episodes"]] == ["passed", "failed"]
    frames = gif_frames(platform.home.root / f"diff_gifs/{task}/attempt_000001_g0/image_left/rgb/diff_animation.gif")
    assert len(frames) == 3 and 0.005 < np.mean(frames[0].min(axis=2) == 255) < 0.3  # the two shadows

    report = json.loads((platform.home.root / f"qa/{task}/attempt_000001_g0/qa_report.json").read_text())
    assert [part["outcome"] for part in report["episode"].values()] == ["passed", "failed", "passed"]
    assert report["causes"][0]["name"] == "lighting" and report["settings_that_differ"][0]["setting"] == "changes"

    render = platform.home.root / f"renders/{task}/attempt_000001_g0"
    promoted = promote_golden(render, home=platform.home.root)
    assert (promoted["name"], promoted["profile"]["name"]) == (f"{task}/attempt_000001_g0", "tiny") and promoted[
        "renderer"
    ]
    assert platform.update() == {"golden_sets": 1, "qa_reports": 1} and platform.failed_checks() == set()

    platform.configure(**settings, renders={"samples": 3})
    platform.update()
    assert platform.failed_checks() == {"frames_match"}
    assert not np.any(gif_frames(next(platform.home.root.glob("diff_gifs/*/*/*/image_left/distance*/*.gif"))))
    partition = Partition(*task.split("/"))
    shown = qa_reports.STAGE.manifest(platform.home, partition).index[render.name]
    whole = (render / "preview.mp4").read_bytes()
    overwrite(render / "preview.mp4", 0)
    with pytest.raises(ReportOutdated):
        promote_judged(Context(platform.home), qa_reports.STAGE, partition, shown.key, shown.fingerprint)
    (render / "preview.mp4").write_bytes(whole)
    promote_judged(Context(platform.home), qa_reports.STAGE, partition, shown.key, shown.fingerprint)
    platform.configure(**settings, renders={"samples": 3, "repeats": 5})  # which a deterministic renderer ignores
    assert platform.update() == {"golden_sets": 1, "qa_reports": 1} and platform.failed_checks() == set()
    assert not list(platform.home.root.rglob(".repeats"))
    assert not list(platform.home.root.rglob("*.gif"))

    platform.home = Home(shutil.copytree(platform.home.root, tmp_path / "copy", symlinks=True))
    platform.configure(sources=[], renders={"samples": 3})
    assert platform.update() == {"source_episodes": 2, "golden_sets": 1}
    assert platform.states() == ["accepted", "accepted"]


def test_episodes_of_another_simulator_are_skipped_with_the_reason(platform):
    record_attempt(platform.source, 1)
    platform.update()
    (episode,) = platform.status()["episodes"]
    assert episode["render"]["outcome"] == episode["qa"]["outcome"] == "skipped"
    assert "OmniGibson" in episode["render"]["reason"]
    assert platform.failed_checks() == set()


def test_a_replay_is_redone_for_its_own_inputs_and_a_missing_asset_is_tried_again(platform):
    root = platform.home.root
    Image.new("RGB", (4, 4), "red").save(root / "rug.png")
    scene = SCENE.replace("<worldbody>", '<asset><texture type="2d" file="rug.png"/></asset><worldbody>')
    for name, text in (("tiny.yaml", TINY), ("push.xml", scene), ("push.py", CONTROLLER)):
        (root / name).write_text(text)
    collection = {"family": "push", "scene": "push.xml", "controller": "push.py", "cameras": ["front"]}
    platform.configure(sources=[], collect=[collection | {"attempts": 2, "profile": "tiny.yaml"}])
    redone = platform.update()
    assert (redone["action_replays"], redone["debug_views"], platform.failed_checks()) == (2, 1, set())
    assert platform.update() == {}

    edit_json(root / "collected/push/task_0000/attempt_000001_g0/env_cfg.json", decimation=5)
    assert platform.update().keys() - {"collected_episodes", "qa_reports"} == {"source_episodes", "action_replays"}
    replays = [episode["replay"] for episode in platform.status()["episodes"]]
    assert [each["outcome"] for each in replays] == ["tracked", "diverged"] and "from step" in replays[1]["reason"]
    assert "replays_track" in platform.failed_checks() and "frames_match" not in platform.failed_checks()
    report = json.loads((root / "qa/push/task_0000/attempt_000001_g0/qa_report.json").read_text())
    assert report["verdict"] == "FAIL" and report["episode"]["replay"]["drift"]["diverged"]

    (root / "rug.png").rename(root / "away.png")
    platform.configure(sources=[], renders={"samples": 2}, replays={"enabled": False})
    platform.update()
    assert "rug.png is missing" in platform.status()["episodes"][0]["render"]["reason"]
    assert platform.states() == ["accepted"] * 2 and platform.failed_checks() == {"all_rendered"}
    (root / "away.png").rename(root / "rug.png")
    assert platform.update()["state_renders"] == 2 and platform.failed_checks() == set()

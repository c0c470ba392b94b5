import json
import shutil

import numpy as np

from sim_assets.pipeline.status import Status
from sim_assets.store.home import Home
from sim_assets_tests.factories import CAMERAS, record_attempt
from sim_assets_tests.qa.test_qa import gif_frames
from sim_assets_tests.simulation.test_simulation import TINY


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
        (camera, at) for camera in CAMERAS for at in (0, 52, 105)
    ]
    assert {each["checks"]["local_difference"] for each in report["frame_metrics"]} == {0}

    platform.configure(**settings, renders={"samples": 3, "moved_lights": [light]})
    assert platform.update() == {"state_renders": 1, "qa_reports": 1, "diff_gifs": 1}
    assert [each["qa"]["outcome"] for each in Status(platform.home).episodes()] == ["passed", "failed"]
    frames = gif_frames(platform.home.root / f"diff_gifs/{task}/attempt_000001_g0/image_left/rgb/diff_animation.gif")
    assert len(frames) == 3 and 0.005 < np.mean(frames[0].min(axis=2) == 255) < 0.3  # the two shadows

    platform.configure(**settings, renders={"samples": 3})
    platform.update()
    assert platform.failed_checks() == set()
    assert not list(platform.home.root.rglob("*.gif"))

    platform.home = Home(shutil.copytree(platform.home.root, tmp_path / "copy", symlinks=True))
    platform.configure(sources=[], renders={"samples": 3})
    assert platform.update() == {"source_episodes": 2}
    assert platform.states() == ["accepted", "accepted"]


def test_episodes_of_another_simulator_are_skipped_with_the_reason(platform):
    record_attempt(platform.source, 1)
    platform.update()
    (episode,) = Status(platform.home).episodes()
    assert episode["render"]["outcome"] == episode["qa"]["outcome"] == "skipped"
    assert "OmniGibson" in episode["render"]["reason"]
    assert platform.failed_checks() == set()

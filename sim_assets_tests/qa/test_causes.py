import json

from benchmarks.faults import FAULTS, plant
from sim_assets.api import qa
from sim_assets_tests.qa.pictures import capture, patched, scene


def test_each_fault_planted_in_the_simulator_is_found_and_explained(tmp_path):
    for fault, folder in plant(range(len(FAULTS)), tmp_path, episodes=1):
        assert qa(folder / "faulty", golden=folder / "golden")["causes"][0]["name"] == FAULTS[fault][1]
        assert qa(folder / "clean", golden=folder / "golden")["verdict"] == "PASS"


def test_a_local_change_has_its_box_and_a_late_frame_its_neighbour(tmp_path):
    golden = capture(tmp_path / "golden", {at: patched(scene(), side=4 * at) for at in (1, 3, 5)})
    changed = patched(scene(), side=4)
    changed[50:60, 70:90] = 0
    first, second, _ = qa(
        capture(tmp_path / "new", {1: changed, 3: patched(scene(), side=20), 5: scene()}), golden=golden
    )["frame_metrics"]
    assert first["cause"]["name"] == "local_change" and first["cause"]["box"] == [69, 49, 91, 61]
    assert (second["cause"]["name"], second["cause"]["better_frame"]) == ("wrong_time", 5)


def test_patterns_across_frames_and_the_settings_that_differ(tmp_path):
    def causes(frames, cameras):
        for root in ("golden", "new"):
            capture(tmp_path / root, dict.fromkeys(range(8), scene()), "abc")
        capture(tmp_path / "new", dict.fromkeys(frames, patched(scene())), cameras)
        return qa("new", golden="golden")["causes"][1:]

    assert [(cause["name"], cause["camera"]) for cause in causes(range(8), "b")] == [("one_camera", "b")]
    assert [(cause["name"], cause["frames"]) for cause in causes((2, 6), "abc")] == [("clustered_frames", [2, 6])]
    assert causes(range(8), "abc") == causes([4], "a") == []
    for root, gpu, seed in (("golden", "L40", 1), ("new", "RTX 4090", 1)):
        (tmp_path / root / "capture_info.json").write_text(json.dumps({"gpu": gpu, "settings": {"spp": 4}}))
        (tmp_path / root / "metadata.txt").write_text(json.dumps({"replicator_global_seed:": seed}))
    assert qa("new", golden="golden")["settings_that_differ"] == [
        {"setting": "gpu", "golden": "L40", "captured": "RTX 4090"}
    ]

import re

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import drift
from sim_assets_tests.factories import write_demos

POSE, VELOCITY = "rigid_object/cube/root_pose", "rigid_object/cube/root_velocity"


def demo(path, change=lambda fields: None, version=0):
    fields = {POSE: np.tile([0, 0, 0, 1.0, 0, 0, 0], (10, 1)), VELOCITY: np.zeros((10, 6))}
    change(fields)
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = version
        for name, rows in fields.items():
            file[f"data/demo_0/states/{name}"] = rows
    return path


def setting(name, where, value):
    return lambda fields: fields[name].__setitem__(where, value)


@pytest.mark.parametrize(
    ("change", "first", "largest", "quantity"),
    [
        (setting(POSE, np.s_[4:, 3], -1), None, 0, "position_m"),
        (setting(POSE, np.s_[4:, 1], 0.01), None, 0.01, "position_m"),
        (setting(POSE, np.s_[4:, 1], 0.011), 4, 0.011, "position_m"),
        (setting(POSE, np.s_[6, 3:], [-np.cos(0.15), 0, -np.sin(0.15), 0]), 6, 0.3, "angle_rad"),
        (setting(VELOCITY, np.s_[2, 0], 0.4), None, 0.4, "velocity"),
        (setting(VELOCITY, np.s_[2, 0], -0.6), 2, 0.6, "velocity"),
    ],
)
def test_each_quantity_has_its_own_tolerance(change, first, largest, quantity):
    report = drift(demo("a.hdf5"), demo("b.hdf5", change))
    assert (report["diverged"], report["first_step_over"]) == (first is not None, first)
    assert report["max_drift"] == pytest.approx(largest)
    assert {row["field"]: row["quantity"] for row in report["fields"]}[report["max_drift_field"]] == quantity


@pytest.mark.parametrize(
    ("change", "first", "finding"),
    [
        (setting(VELOCITY, np.s_[7, 0], np.nan), 7, "holds NaN or infinity, first at step 7"),
        (lambda fields: fields.pop(VELOCITY), 0, "is missing from the replay"),
        (lambda fields: fields.update({VELOCITY: np.zeros((10, 3))}), 0, "has the shape (3,)"),
        (lambda fields: fields.update({POSE: fields[POSE][:8]}), 8, "ends after 8 of 10 steps"),
    ],
)
def test_what_cannot_be_compared_is_a_finding(cli, change, first, finding):
    result = cli("drift", demo("a.hdf5"), demo("b.hdf5", change), "--json", "--plot", "plot.png")
    assert (result.code, result.json["first_step_over"]) == (1, first) and finding in result.json["findings"][0]
    assert "NaN," not in result.out and finding in cli("drift", "a.hdf5", "b.hdf5").out


def test_quaternions_are_compared_in_one_order():
    assert drift(demo("a.hdf5"), demo("b.hdf5", setting(POSE, np.s_[:, 3:], [0, 0, 0, 1]), version=1))["max_drift"] == 0


def test_another_episode_is_noticed(cli):
    result = cli("drift", write_demos("a.hdf5", {0: (4, True), 1: (4, True)}), "a.hdf5", "--replay-episode", 1)
    assert result.code == 1 and "different actions" in result.err


def test_the_plot_crosses_the_tolerance_at_the_step_that_does():
    drift(demo("a.hdf5"), demo("b.hdf5", setting(POSE, np.s_[6:, 1], 0.05)), plot="plot.png")
    picture = np.asarray(Image.open("plot.png"))
    line = np.flatnonzero((picture[:, 100:300] == 0).all(axis=(1, 2)))[0]
    above = np.flatnonzero((picture[:line] == (0, 0x72, 0xB2)).all(axis=2).any(axis=0))
    assert 5 < (above[0] - 70) / 620 * 9 < 6


def test_the_real_recording_and_replay_give_the_published_table(samples):
    folder = samples / "public/isaaclab-stack-cube"
    table = re.findall(
        r"^\| (\d+) \| (\d+) \| (\d+) \| (\d+) \| (\S+) \((\d+)\) \| (\d+) \| (\S+) \|",
        (folder.parent / "SOURCES.md").read_text(),
        re.M,
    )
    assert len(table) == 10
    for ours, theirs, *expected in table:
        found = drift(
            folder / "dataset.hdf5",
            folder / "annotated_dataset.hdf5",
            episode=int(ours),
            replay_episode=int(theirs),
            tolerance=0.01,
        )
        gap = max(row["largest"].get("position_m", 0) for row in found["fields"])
        measured = [found[key] for key in ("steps", "first_step_over", "max_drift", "max_drift_step", "fields_over")]
        assert [round(each, 4) for each in (*measured, gap)] == list(map(float, expected))
        assert found["warnings"] == []

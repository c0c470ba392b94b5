"""Today's render of a demo against its stored pictures. `slow/test_robosuite.py` has robosuite's own demos."""

import io
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import qa_demos, render
from sim_assets.common.errors import BrokenEnvironment, SimulationFailed
from sim_assets_tests.qa.pictures import save

STEPS = 6
MODEL = """<mujoco><visual><quality shadowsize="256"/></visual>
<asset><texture name="tiles" type="2d" file="{tiles}"/><material name="tiles" texture="tiles"/></asset>
<worldbody><light pos="0 0 3" castshadow="false"/><camera name="agentview" pos="0 0 2"/>
<geom name="floor" type="plane" size="2 2 .1" material="tiles" group="1"/>
<geom name="hull" type="box" size=".2 .2 .2" pos=".4 -.4 .2" rgba="0 1 0 1"/>
<body name="cube" pos="-.4 .3 .1"><joint name="robot0_joint1" type="slide" axis="1 0 0"/>
<geom type="box" size=".2 .2 .1" rgba=".8 .1 .1 1" mass="1" group="1"/><geom size=".05"/>
<site name="gripper0_grip_site" size=".1" pos="0 0 .2" rgba="0 0 1 {marker}"/></body></worldbody></mujoco>"""
PLACES = 0.15 * np.arange(-1, STEPS + 1)[:, None]
"""Row 1 is that of the first state."""


def write_tiles(path, level=150):
    save(path, np.full((8, 8, 3), level, np.uint8))


def add_demo(file, name, tiles, frames, *, seen=PLACES[1:-1], marker=-1):
    demo = file.create_group(f"data/{name}")
    file["data"].attrs["env_args"] = json.dumps(
        {"env_name": "Push", "env_version": "1.4.1", "mujoco_version": "2.3.7", "env_kwargs": {"control_freq": 20}}
    )
    demo.attrs.update(model_file=MODEL.format(tiles=tiles, marker=marker), success=True)
    demo["actions"] = np.full((STEPS, 1), float(name[5:]))
    demo["states"] = np.column_stack([np.arange(STEPS) / 20, PLACES[1:-1], np.zeros(STEPS)])
    demo["obs/robot0_joint_pos"] = seen
    if frames is not None:
        demo["obs/agentview_image"] = frames


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """One for each of `PLACES`."""
    folder = tmp_path_factory.mktemp("pictures")
    write_tiles(folder / "tiles.png")
    with h5py.File(folder / "all.hdf5", "w") as file:
        add_demo(file, "demo_0", folder / "tiles.png", None)
        for name in ("states", "actions", "obs"):
            del file["data/demo_0"][name]
        file["data/demo_0/states"] = np.column_stack([np.arange(len(PLACES)) / 20, PLACES, 0 * PLACES])
        file["data/demo_0/actions"] = PLACES
    render(folder / "all.hdf5", folder / "out", resolution=[48, 64], kinds=["rgb"])
    return np.array([Image.open(path) for path in sorted(folder.glob("out/agentview/rgb/*.png"))])


def compressed(frames):
    for frame in frames:
        Image.fromarray(frame).save(buffer := io.BytesIO(), "JPEG", quality=70)
        yield np.asarray(Image.open(buffer))


def test_only_a_change_in_the_simulator_fails_however_the_pictures_were_stored(pictures, tmp_path):
    tiles, darker = tmp_path / "tiles.png", tmp_path / "darker.png"
    write_tiles(tiles)
    write_tiles(darker, 146)
    before, after, earlier = pictures[1:-1], pictures[2:], pictures[:-2]
    strayed = np.where(np.arange(STEPS)[:, None] == 4, PLACES[1], PLACES[1:-1])
    with h5py.File("demos.hdf5", "w") as file:
        add_demo(file, "demo_0", tiles, before, marker=1)
        add_demo(file, "demo_1", tiles, list(compressed(after)), seen=PLACES[2:])
        add_demo(file, "demo_2", tiles, earlier, seen=PLACES[:-2])
        add_demo(file, "demo_3", tiles, before[[0, 1, 2, 3, 0, 5]], seen=strayed)
        add_demo(file, "demo_4", tiles, before[:, ::-1])
        add_demo(file, "demo_5", tiles, after)
        add_demo(file, "demo_6", darker, list(compressed(before)))
        add_demo(file, "demo_7", tiles, np.roll(before, 6, axis=1))
        add_demo(file, "demo_8", tmp_path / "absent.png", before)
    found = qa_demos("demos.hdf5", demos=9)
    assert [report["verdict"] for report in found.reports] == ["PASS"] * 6 + ["FAIL"] * 2
    warnings = [" ".join(report["summary"]["warnings"]) for report in found.reports]
    assert warnings[:4] == [""] * 4 and "upside down" in warnings[4] and "a row ahead of the states" in warnings[5]
    assert [entry["frame"] for entry in found.reports[3]["frame_metrics"]] == [1, 2, 3]
    darkened = found.reports[6]
    assert darkened["causes"][0]["name"] == "surface_changed"
    assert "`floor` is" in darkened["causes"][0]["evidence"] and "(3%) darker" in darkened["causes"][0]["evidence"]
    assert darkened["versions"]["recorded"] == {"robosuite": "1.4.1", "mujoco": "2.3.7"}
    assert "mujoco 2.3.7 then, 4." in Path(darkened["config"]["page"]).read_text()
    (skipped,) = found.skipped
    assert "absent.png is missing" in skipped and "--asset-dir" in skipped


def test_the_graph_compares_the_first_demos_once_it_has_their_textures_and_sees_those_change(pictures, platform, cli):
    platform.source.mkdir()
    with h5py.File(platform.source / "push.hdf5", "w") as file:
        for name in ("demo_0", "demo_1", "demo_2"):
            add_demo(file, name, "/another/machine/tiles.png", pictures[1:-1])
        unfit = file["data/demo_1"].attrs
        unfit["model_file"] = unfit["model_file"].replace("<joint ", '<joint axis="0 1 0"/><joint ')
    assets = ["source_episodes", "state_renders", "qa_reports", "diff_gifs"]

    def outcomes():
        platform.update(assets)
        return [episode["qa"] for episode in platform.status()["episodes"]]

    platform.configure(renders={"demos": 2})
    assert [qa["outcome"] for qa in outcomes()] == ["skipped"] * 3 and not platform.failed_checks()
    write_tiles(platform.source / "assets/tiles.png")
    platform.configure(renders={"demos": 2}, simulators={"mujoco": {"asset_dirs": [str(platform.source / "assets")]}})
    first, second, third = outcomes()
    assert first["outcome"] == "passed" and not platform.failed_checks()
    assert "does not fit this scene" in second["reason"] and "renders.demos" in third["reason"]
    assert platform.update(assets) == {}
    write_tiles(platform.source / "assets/tiles.png", 140)
    changed = outcomes()[0]
    assert changed["outcome"] == "flagged" and "darker" in changed["reason"] and "(--python)" in changed["reason"]
    status = platform.status()
    assert [(check["check"], check["severity"]) for check in status["failed_checks"]] == [("demos_match", "warning")]
    assert not status["unchecked"]
    assert "warning qa_reports.demos_match" in cli("status", "--home", platform.home.root).out
    assert len(list(platform.home.root.glob("diff_gifs/**/*.gif"))) == 1

    (rendered,) = platform.home.root.glob("renders/*/*/demo_0")
    assert cli("golden", "promote", rendered, "--home", platform.home.root).code == 0
    write_tiles(platform.source / "assets/tiles.png")
    platform.update(["golden_sets", *assets])
    assert platform.failed_checks() == {"frames_match"}


@pytest.mark.parametrize("fault", [SimulationFailed, BrokenEnvironment])
def test_a_demo_that_cannot_be_rendered_here_fails_nothing(pictures, platform, monkeypatch, fault):
    def render_demo_sample(*arguments):
        raise fault("OpenGL gave up.")

    monkeypatch.setattr("sim_assets.simulation.demo_samples.render_demo_sample", render_demo_sample)
    platform.source.mkdir()
    with h5py.File(platform.source / "push.hdf5", "w") as file:
        add_demo(file, "demo_0", "tiles.png", pictures[1:-1])
    platform.configure()
    platform.update(["source_episodes", "state_renders", "qa_reports"])
    (episode,) = platform.status()["episodes"]
    assert (episode["qa"]["outcome"], episode["qa"]["reason"]) == ("skipped", "OpenGL gave up.")
    assert not platform.failed_checks()


def test_markers_that_robosuite_hides_at_a_reset_are_in_no_training_picture(pictures, platform, monkeypatch, cli):
    """robosuite 1.5.2, `environments/base.py`: `reset` ends by switching off the sites of robots and objects."""
    platform.source.mkdir()
    write_tiles(tiles := platform.source / "tiles.png")
    with h5py.File(platform.source / "push.hdf5", "w") as file:
        add_demo(file, "demo_0", tiles, None)
        add_demo(file, "demo_1", tiles, None, marker=1)
        shown = file["data/demo_1"].attrs
        shown["model_file"] = shown["model_file"].replace("</body>", '<site name="nut_handle" size=".3"/></body>')
    rerender = {"cameras": ["agentview"], "resolution": [48, 64]}
    platform.configure(sources=[{"path": str(platform.source), "rerender": rerender}])
    assets = ["source_episodes", "state_renders", "accepted_exports"]

    def have_markers():
        frames = sorted(platform.home.root.glob("renders/*/*/*/agentview/rgb/rgb_0000.png"))
        return [not np.array_equal(Image.open(frame), pictures[1]) for frame in frames]

    with monkeypatch.context() as first_release:
        first_release.setattr("sim_assets.simulation.scenes.mjcf.ALL_SITES", ())
        platform.update(assets)
    assert have_markers() == [False, True]
    before = [path.read_bytes() for path in sorted(platform.videos())]
    assert cli("backfill", "source_episodes", "--force", "--home", platform.home.root).code == 0
    assert platform.update(assets) == {"state_renders": 1, "accepted_exports": 1}
    assert have_markers() == [False, False] and before[0] != before[1]
    assert [path.read_bytes() for path in sorted(platform.videos())] == [before[0]] * 2


def test_a_file_with_no_pictures_is_refused(samples, cli):
    result = cli("qa-demos", samples / "public/robosuite-lift")
    assert result.code == 2 and "has no stored pictures" in result.err

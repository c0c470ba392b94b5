"""What a recipe's `render` and `variants` put into the files."""

import shutil

import numpy as np
import pytest
from PIL import Image

from sim_assets.api import trace
from sim_assets.simulation.variants.textures import Textures
from sim_assets_tests import lerobot_sources, readback
from sim_assets_tests.stages import balls
from sim_assets_tests.stages.balls import ball_at, cook, projected, seen_at
from sim_assets_tests.stages.conftest import Platform

SEEING = ["depth", "segmentation", "calibration"]
ABOVE = {"name": "above", "position": [0, 0, 1.4], "look_at": [0, 0, 0]}
RIDING = {"name": "riding", "body": "ball", "position": [0, -0.3, 0.4], "look_at": [0, 0, 0], "fovy": 60}
SHAKEN = {"position_m": 0.1, "rotation_deg": 4, "zoom": [0.85, 0.95]}
ENV_ARGS = {"env_name": "Roll", "type": 1, "env_kwargs": {"robots": ["Panda"], "control_freq": 20}}


@pytest.fixture
def rolling(platform, ball_recordings):
    shutil.copytree(ball_recordings, platform.source, ignore=shutil.ignore_patterns("attempt_000001*"))
    return platform


@pytest.fixture(scope="module")
def rich(tmp_path_factory, ball_recordings):
    """The folder of a dataset with all that a render gives, and its episodes."""
    platform = Platform(tmp_path_factory.mktemp("rich"))
    platform.source = ball_recordings
    found = cook(
        platform,
        render={"cameras": ["agentview", ABOVE, RIDING, "on_marker"], "resolution": [72, 96]},
        variants={"count": 2, "cameras": SHAKEN},
        features=SEEING,
        drop_duplicates=True,
        source={"cameras": []},
    )
    assert not platform.failed_checks()
    return platform.dataset("train"), found


def test_each_row_shows_its_own_state_where_its_calibration_says(rich):
    _, found = rich
    assert len(found) == 6
    for episode in found:
        for camera in ("agentview", "above", "riding"):
            assert np.abs(seen_at(episode, camera) - projected(episode, camera, ball_at(episode))[:, :2]).max() < 1
        marker = [[0.25 if row >= balls.JUMP else -0.25, 0.3, 0.1] for row in episode["frame_index"]]
        assert np.abs(seen_at(episode, "above", 2) - projected(episode, "above", marker)[:, :2]).max() < 1
    original, variant = found[:2]
    assert np.diff(seen_at(original, "above")[5:, 0]).min() > 2  # so a row's slip would show
    assert np.abs(seen_at(original, "above") - seen_at(variant, "above")).max() > 2  # and so would a camera's


def test_new_cameras_stand_where_they_were_placed_and_leave_the_scripts_own_alone(rich):
    original = rich[1][0]
    assert np.allclose(original["camera.above.extrinsics"][:, :3], [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 1.4]])
    assert np.allclose(
        original["camera.riding.extrinsics"][:, :3, 3], np.add(ball_at(original), [0, -0.3, 0.4]), atol=1e-5
    )
    assert np.allclose(original["camera.riding.intrinsics"][0, 1, 1], 36 / np.tan(np.radians(30)))
    heights = original["camera.on_marker.extrinsics"][:, 2, 3]
    assert np.allclose(heights, np.where(original["frame_index"] < balls.JUMP, 0.8, 0.5))


def test_depth_and_masks_agree_with_the_picture(rich):
    root, found = rich
    depths = balls.depths(root, "agentview")
    assert len(depths) == sum(len(episode["index"]) for episode in found)
    for index, episode in enumerate(found):
        labels = trace(root, index)["options"]["render"]["labels"]
        assert labels == trace(root, 0)["options"]["render"]["labels"] and labels["BACKGROUND"] == 0
        places = projected(episode, "agentview", ball_at(episode))
        rows = zip(episode["frames"]["agentview"], balls.masks(episode, "agentview"), places, strict=True)
        for depth, (frame, mask, place) in zip(depths[episode["index"]], rows, strict=True):
            ball = mask == labels["ball"]
            assert np.abs(balls.middle(ball) - place[:2]).max() < 0.4
            assert ball[balls.pure(frame, 0)].mean() > 0.97
            assert abs(depth[ball].min() - (place[2] - balls.RADIUS_M)) < 0.004
            assert (mask[depth > 9] == 0).all()


def test_variants_differ_in_their_pictures_alone_and_say_how(rich):
    root, found = rich
    traces = [trace(root, index) for index in range(6)]
    assert [one["variant"] and one["variant"]["number"] for one in traces] == [None, 1, 2] * 2
    assert len({one["variant"]["seed"] for one in traces if one["variant"]}) == 4
    card = (root / "README.md").read_text()
    assert "include 4 variants" in card and "| In this dataset | 2 | 100% |" in card
    for index in (1, 2, 4, 5):
        original, variant = found[index // 3 * 3], found[index]
        assert traces[index]["episode_id"] == traces[index // 3 * 3]["episode_id"]
        for column in ("observation.state", "action", "timestamp", "source_observation_id", "prompts"):
            assert np.array_equal(variant[column], original[column])
        assert np.abs(np.subtract(variant["frames"]["above"], original["frames"]["above"], dtype=float)).mean() > 8

        drawn = traces[index]["variant"]["values"]["cameras"]["agentview"]
        moved = np.linalg.inv(original["camera.agentview.extrinsics"]) @ variant["camera.agentview.extrinsics"]
        assert np.allclose(moved[:, :3, 3] * [1, -1, -1], drawn["shift_m"], atol=1e-5)
        focal = [episode["camera.agentview.intrinsics"][:, 0, 0] for episode in (variant, original)]
        assert np.allclose(focal[0] / focal[1], drawn["zoom"], atol=1e-4)
        assert np.linalg.norm(traces[index]["variant"]["values"]["cameras"]["riding"]["shift_m"]) <= 0.005


def test_the_datasets_videos_are_the_renders_own_files(rich):
    home = rich[0].parents[3]
    rendered = {path.stat().st_ino for path in home.glob("variant_renders/*/*/*/*.mp4")}
    assert len(rendered) == 6 * 4 * 2 and not list(home.glob("variant_renders/**/*.png"))
    assert {path.stat().st_ino for path in home.glob("datasets/.shaped/train/*/*.mp4")} == rendered


def test_rows_stay_aligned_with_a_lower_rate_trimming_an_edit_and_a_new_size(rolling, cli):
    cook(rolling)
    assert cli("edit", "balls/task_0000/attempt_000000_g0", "--keep", 1, 12, "--home", rolling.home.root).code == 0
    recipe = {"fps": 10, "trim_idle": True, "resize": [96, 160], "features": ["calibration"]}
    original, variant = cook(rolling, variants={"count": 1, "cameras": SHAKEN}, **recipe)
    assert original["source_observation_id"][0] > 1 and original["source_observation_id"][-1] in (11, 12)
    assert balls.JUMP in variant["source_observation_id"] or balls.JUMP + 1 in variant["source_observation_id"]
    assert "render" not in trace(rolling.dataset("train"), 0)["options"]
    for episode in (original, variant):
        expected = projected(episode, "agentview", ball_at(episode))[:, :2]
        assert np.abs(seen_at(episode, "agentview") - expected).max() < 2
        assert np.diff(expected[1:, 0]).min() > 8


def test_recorded_pictures_show_the_ball_where_their_resized_calibration_says(rolling):
    (episode,) = cook(rolling, resize=[160, 120], features="calibration")
    errors = seen_at(episode, "agentview") - projected(episode, "agentview", ball_at(episode))[:, :2]
    assert np.abs(errors.mean(axis=0)).max() < 0.4  # half a recorded pixel would be 0.75 across and 1.25 down


def colours(episode, camera, point):
    """At that point of the scene, in each row."""
    pixels = projected(episode, camera, point)[:, :2].round().astype(int)
    frames = episode["frames"][camera]
    return np.array([frame[row, column] for frame, (column, row) in zip(frames, pixels, strict=True)], float)


TABLE = [0.35, -0.2, 0]
PAD = [0, -0.25, 0]


def test_only_scenery_changes_its_colour_unless_the_user_says_otherwise(rolling, cli):
    def changed(**materials):
        variants = {"count": 2, "vary": "materials", "materials": {"tint": 1, "textured": 0} | materials}
        original, *others = cook(rolling, render={}, variants=variants, features="calibration")
        points = {"table": TABLE, "pad": PAD, "ball": ball_at(original), "marker": [-0.25, 0.3, 0.1]}
        return {
            name
            for name, point in points.items()
            for variant in others
            if np.abs(colours(variant, "agentview", point) - colours(original, "agentview", point))[0].max() > 14
        }

    assert changed() == {"table"}
    assert changed(recolour=["ba*", "pad", "bal"], keep="table") == {"ball", "pad"}
    assert "`bal` in `variants.materials` matches no" in " ".join(rolling.status()["datasets"][-1]["warnings"])
    told = ("--instruction", "Roll it over the grey table.", "--home", rolling.home.root)
    assert cli("edit", "balls/task_0000/attempt_000000_g0", *told).code == 0
    assert changed() == set()
    assert "No part of the scene counts as scenery" in " ".join(rolling.status()["datasets"][-1]["warnings"])


def test_a_users_picture_lies_on_the_table_in_every_row_and_camera(rolling, tmp_path):
    folder = tmp_path / "pictures" / "größe"
    folder.mkdir(parents=True)
    Image.new("P", (30, 20), (0, 200, 0)).save(folder / "Lawn.PNG")
    (folder / "._Lawn.PNG").write_bytes(b"what macOS leaves")
    (folder / "notes.txt").write_text("no picture")
    (folder / "IMG_1.HEIC").write_text("a phone's")
    variants = {"count": 1, "vary": "materials", "materials": {"textures": "../pictures", "textured": 1}}
    _, variant = cook(rolling, render={"cameras": ["agentview", ABOVE]}, variants=variants, features="calibration")
    assert trace(rolling.dataset("train"), 1)["variant"]["values"]["materials"]["paint"]["texture"] == "größe/Lawn.PNG"
    assert "not read, such as größe/IMG_1.HEIC" in " ".join(rolling.status()["datasets"][-1]["warnings"])
    for camera in ("agentview", "above"):
        assert balls.pure(colours(variant, camera, TABLE), 1).all()

    Image.fromarray(np.full((8, 8), 20_000, np.uint16)).save(folder / "Lawn.PNG")
    original, variant = cook(
        rolling, render={"cameras": ["agentview", ABOVE]}, variants=variants, features="calibration"
    )
    assert rolling.redone["variant_renders"] == 1
    darker = colours(variant, "above", TABLE) / colours(original, "above", TABLE)
    assert np.allclose(darker, 20_000 / 65_535 / 0.7, atol=0.05)


def test_a_phones_photo_in_a_linked_folder_is_read_once_and_its_thumbnail_never(tmp_path):
    for folder in ("pictures", "drive/@eaDir"):
        (tmp_path / folder).mkdir(parents=True)
    Image.new("L", (8064, 6048), 90).save(tmp_path / "drive/photo.jpg")
    Image.new("L", (8, 8)).save(tmp_path / "drive/@eaDir/SYNOPHOTO_THUMB_M.jpg")
    (tmp_path / "pictures/linked").symlink_to(tmp_path / "drive")
    (tmp_path / "drive/back").symlink_to(tmp_path / "pictures")
    pictures = Textures.in_folder(tmp_path / "pictures", "`textures`").pictures(seed=0)
    assert list(pictures) == ["linked/photo.jpg"] and (pictures["linked/photo.jpg"] == 90).all()


def test_lights_change_by_the_stated_factor(rolling):
    lights = {"brightness": 0.5, "ambient": 0.5, "tint": 0, "direction_deg": 0}
    variants = {"count": 1, "vary": "lights", "lights": lights}
    original, variant = cook(rolling, variants=variants, features="calibration")
    assert np.allclose(colours(variant, "agentview", TABLE) / colours(original, "agentview", TABLE), 0.5, atol=0.03)
    assert np.allclose(variant["camera.agentview.extrinsics"], original["camera.agentview.extrinsics"], atol=1e-6)


RESTYLING = """
import numpy as np
from sim_assets.controller import Chunk, Controller

class Restyle(Controller):
    prompt = "Wait."

    def reset(self):
        self.model.geom("table").matid = self.model.material("matt").id
        self.model.geom("table").rgba = [0.8, 0.1, 0.8, 1]
        self.model.light("sun").diffuse = [0.1, 0.1, 0.1]
        self.model.vis.headlight.ambient = [0.7, 0.7, 0.7]
        self.model.camera("agentview").pos += [0.05, 0.05, 0.05]

    def plan(self):
        yield Chunk(np.zeros((2, 1)), "wait")
        self.model.camera("agentview").pos += [0.05, 0.05, 0.05]
        self.model.geom("table").rgba = [0, 0, 0.9, 1]
        yield Chunk(np.ones((2, 1)) / 10, "go")

    def success(self):
        return True
"""


def test_a_look_changes_what_the_controller_has_set_but_leaves_its_later_signal(platform, tmp_path, cli):
    balls.collect_balls(tmp_path, attempts=1, controller=RESTYLING).rename(platform.source)
    (tmp_path / "pictures").mkdir()
    Image.new("RGB", (8, 8), (0, 255, 0)).save(tmp_path / "pictures" / "lawn.png")
    variants = {
        "count": 1,
        "lights": {"brightness": 0.5, "ambient": 0.5, "tint": 0, "direction_deg": 0},
        "materials": {"textures": str(tmp_path / "pictures"), "textured": 1},
        "cameras": SHAKEN,
    }
    original, variant = cook(platform, variants=variants, features="calibration")
    drawn = trace(platform.dataset("train"), 1)["variant"]["values"]
    assert "by mujoco on " in cli("trace", platform.dataset("train"), 1).out
    assert drawn["materials"]["matt"]["texture"] == "lawn.png"
    table = colours(variant, "agentview", TABLE)
    assert balls.pure(table[:2], 1).all() and balls.pure(table[2:], 2).all()
    assert np.allclose(table[2:, 2] / colours(original, "agentview", TABLE)[2:, 2], 0.5, atol=0.03)
    moved = np.linalg.inv(original["camera.agentview.extrinsics"]) @ variant["camera.agentview.extrinsics"]
    assert np.allclose(moved[:, :3, 3] * [1, -1, -1], drawn["cameras"]["agentview"]["shift_m"], atol=1e-5)


def test_a_robosuite_demo_with_no_pictures_gets_them(platform):
    balls.write_demo(platform.source / "demo.hdf5", {"env": "Roll", "env_info": {"control_freq": 20}})
    found = cook(platform, variants={"count": 1}, resize=[64, 96], features="calibration", source={"accept": "true"})
    assert len(found) == 2 and readback.info(platform.dataset("balls"))["features"].keys() >= {"action"}
    for episode in found:
        expected = projected(episode, "agentview", ball_at(episode))[:, :2]
        assert np.abs(seen_at(episode, "agentview") - expected).max() < 1


def test_liberos_variants_begin_at_the_row_that_its_pictures_do(platform):
    """It observes after each action, so its first row has no picture and is left out."""
    after = np.arange(1, 7)[:, None] / 10
    noise = np.random.default_rng(0).integers(255, size=(6, 64, 96, 3), dtype=np.uint8)
    observations = {"agentview_rgb": noise, "eye_in_hand_rgb": noise, "joint_states": after, "gripper_states": after}
    attributes = {"problem_info": {"language_instruction": "roll"}, "env_args": ENV_ARGS}
    balls.write_demo(platform.source / "roll_demo.hdf5", attributes, observations)
    original, variant = cook(platform, variants={"count": 1}, features="calibration")
    assert variant["frames"].keys() == original["frames"].keys() == {"agentview_rgb", "eye_in_hand_rgb"}
    assert np.allclose(ball_at(variant)[:, 0], [-0.2, -0.1, 0, 0.1, 0.2], atol=1e-6)
    for camera in variant["frames"]:
        assert np.abs(seen_at(variant, camera) - projected(variant, camera, ball_at(variant))[:, :2]).max() < 1


def test_a_mirrored_source_has_mirrored_renders(platform):
    balls.write_demo(
        platform.source / "demo.hdf5", {"env_args": ENV_ARGS}, {"robot0_joint_pos": np.arange(6)[:, None] / 10}
    )
    (episode,) = cook(platform, render={"resolution": [64, 96]}, source={"mirror": True})
    assert np.diff(seen_at(episode, "agentview")[:, 0]).max() < -4


def test_robocasas_copied_videos_and_their_variants_share_a_dataset(platform):
    lerobot_sources.write_robocasa(platform.source / "casa", {1: 7})
    original, variant = cook(platform, variants={"count": 1}, cameras=["top"], source={"accept": "true"})
    assert trace(platform.dataset("train"), 0)["options"]["copied"] == ["top"]
    assert len(variant["frames"]["top"]) == 7
    assert np.array_equal(variant["observation.state"], original["observation.state"])


@pytest.mark.slow
def test_variants_and_renders_of_a_source_that_is_rendered_again_itself(platform):
    balls.write_demo(platform.source / "demo.hdf5", {"env": "Roll", "env_info": {"control_freq": 20}})
    source = {"accept": "true", "rerender": {"cameras": ["agentview"], "resolution": [48, 64]}}
    original, variant = cook(platform, variants={"count": 1, "vary": "lights"}, source=source)
    assert np.abs(seen_at(variant, "agentview") - seen_at(original, "agentview")).max() < 1

    (rendered,) = cook(platform, render={}, features=SEEING, source=source)
    assert np.abs(seen_at(rendered, "agentview") - seen_at(original, "agentview")).max() < 1
    assert len(balls.depths(platform.dataset("train"), "agentview")) == len(original["index"])

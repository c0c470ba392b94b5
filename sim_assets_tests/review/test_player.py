"""The episode page in Chromium. The pictures encode their episode, row and camera."""

import shutil

import pytest
from playwright.sync_api import expect

from sim_assets.home.edits import load_edits
from sim_assets.media import joining
from sim_assets.review import links
from sim_assets_tests import lerobot_sources, readback
from sim_assets_tests.factories import action_at, read_code, state_at
from sim_assets_tests.review.browsing import click_row, codes_at, pixels_of, seen
from sim_assets_tests.review.conftest import STEPS, jar, record
from sim_assets_tests.stages import balls
from sim_assets_tests.stages.conftest import Platform

pytestmark = pytest.mark.slow
LONG_PROMPT = "Move the jar to the goal region, and keep it upright on the way.\nThen open the gripper."
LAYOUTS = {
    "packed": {},
    "av1": {"codec": "av1"},
    "hevc": {"codec": "hevc"},
    "old": {"format": "v2.1"},
}


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    shared = Platform(tmp_path_factory.mktemp("layouts"))
    shared.configure(recipes={name: {"families": "jars", **recipe} for name, recipe in LAYOUTS.items()})
    for draw, steps in STEPS.items():
        record(shared, draw, steps=steps)
    shared.update()
    return shared


def numbers(page, plot):
    return [float(text) for text in page.locator(".plot").nth(plot).locator("output").all_inner_texts()]


def stored_edit(platform):
    return next((edit.changes() for edit in load_edits(platform.home).values()), {})


def press_to_edit(page, key):
    with page.expect_event("load"):
        page.keyboard.press(key)


@pytest.mark.parametrize("dataset", ["jars", *LAYOUTS])
def test_every_camera_shows_the_row_under_the_cursor(layouts, visit, dataset):
    rows = STEPS[2]
    if dataset not in ("jars", "old"):
        assert min(readback.episodes(layouts.dataset(dataset))[1]["first_frames"].values()) > 0
    page = visit(layouts.home, links.episode(jar(2), dataset))

    def expected(row):
        return [(2, row, camera) for camera in (0, 1)]

    for row in range(13):  # past the second key frame
        assert codes_at(page, row) == expected(row)
        page.keyboard.press("ArrowRight")
    for track, row in enumerate((11, 0, 9)):
        click_row(page, page.locator(".track").nth(track), row, rows)
        assert codes_at(page, row) == expected(row)
    assert numbers(page, 0) == pytest.approx(state_at(2, 9), abs=1e-3)
    assert numbers(page, 1) == pytest.approx(action_at(2, 9), abs=1e-2)
    assert ("A copy, since this browser cannot play its HEVC" in page.inner_text(".cameras")) == (dataset == "hevc")

    if dataset != "packed":
        return
    page.get_by_label("Speed").select_option("0.5")
    page.get_by_role("button", name="Play").click()
    played = set()
    while page.inner_text("#play") == "Pause":
        row, codes = seen(page)
        assert codes == expected(row)
        played.add(row)
    assert len(played) > 1 and codes_at(page, rows - 1) == expected(rows - 1)


def test_the_screen_itself_shows_the_row_that_was_dragged_to(layouts, visit):
    page = visit(layouts.home, links.episode(jar(2), "packed"), viewport={"width": 390, "height": 900})
    codes_at(page, 0)
    box = page.locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 30.5 / STEPS[2], box["y"] + 5, steps=20)
    page.mouse.up()
    codes_at(page, 30)
    assert [read_code(pixels_of(canvas))[:3] for canvas in page.locator("canvas").all()] == [(2, 30, 0), (2, 30, 1)]

    page.get_by_role("button", name="Show wrist larger").click()
    assert page.locator("canvas").last.bounding_box()["width"] > 300
    state = page.locator(".plot").first
    state.get_by_role("button", name="panda_joint2").click()
    expect(state.locator("polyline")).to_have_count(1)
    assert float(state.locator(".high").inner_text()) == pytest.approx(state_at(2, STEPS[2] - 1)[1], abs=1e-3)
    page.keyboard.press("Space")
    assert codes_at(page, STEPS[2] - 1)[0] == (2, STEPS[2] - 1, 0)


def test_seven_cameras_at_the_far_end_of_a_full_packed_file(platform, visit):
    """A browser has six connections. The dataset is made to say that its episode is the last of 50,000 frames."""
    platform.configure(recipes={"packed": {"families": "jars"}})
    record(platform, 1, steps=200, cameras=[f"camera_{number}" for number in range(7)])
    record(platform, 2, steps=11, cameras=[f"camera_{number}" for number in range(7)])
    platform.update()
    long, short = sorted(platform.home.root.glob("exports/jars/*/*/camera_0.mp4"))
    joined = platform.home.root / "joined.mp4"
    joining.join([(long, 200)] * 250 + [(short, 11)], 30, joining.read_header(long, 30).delay, joined)
    assert joined.stat().st_size > 2**21
    (table,) = platform.dataset("packed").glob("meta/episodes/*/*")
    for video in platform.dataset("packed").glob("videos/*/*/*"):
        shutil.copyfile(joined, video)
        lerobot_sources.edit_column(table, f"videos/{video.parts[-3]}/from_timestamp", lambda _: [0, 50_000 / 30])
    page = visit(platform.home, links.episode(jar(2), "packed"))
    for row in range(11):
        assert codes_at(page, row) == [(2, row, 0)] * 7
        page.keyboard.press("ArrowRight")
    assert "copy" not in page.inner_text(".cameras")


def test_videos_that_were_copied_from_a_lerobot_source_and_one_that_is_damaged(platform, visit):
    for codec in ("h264", "av1"):
        lerobot_sources.write_dataset(platform.source / codec, "v3.0", {1: 6, 2: 12}, codec=codec)
    platform.update()
    second = [episode for episode in platform.status()["episodes"] if episode["episode_index"] == 1]
    assert len(second) == 2
    for episode in second:
        page = visit(platform.home, links.episode(f"{episode['family']}/{episode['task']}/{episode['name']}"))
        for row in range(12):
            assert codes_at(page, row) == [(2, row, 0)]
            page.keyboard.press("ArrowRight")
    for video in platform.home.root.glob("datasets/*/videos/*/*/*.mp4"):
        video.write_bytes(b"no video")
    page.reload()
    expect(page.locator(".camera")).to_contain_text("Cannot be played: the file is missing or damaged")
    codes_at(page, 0)
    page.keyboard.press("End")
    codes_at(page, 11)
    assert numbers(page, 0) == pytest.approx(state_at(2, 11), abs=1e-3)


def test_a_trim_counts_the_recordings_rows_in_a_dataset_that_is_trimmed_and_slowed(platform, visit, cli):
    platform.configure(recipes={"slowed": {"families": "jars", "fps": 10}})
    record(platform, 2, steps=37)
    platform.update()
    assert cli("edit", jar(2), "--keep", 4, 35, "--home", platform.home.root).code == 0
    platform.update()
    page = visit(platform.home, links.episode(jar(2), "slowed"))
    for key, row in (("i", 2), ("o", 6)):
        click_row(page, page.locator("#timeline"), row, 11)
        assert codes_at(page, row)[0] == (2, 4 + 3 * row, 0)
        expect(page.locator("#clock")).to_contain_text(f"row {4 + 3 * row} of the recording")
        page.keyboard.press(key)
    last_action = numbers(page, 1)
    assert last_action == pytest.approx(action_at(2, 24), abs=1e-2)
    press_to_edit(page, "t")
    assert stored_edit(platform) == {"keep": [10, 24]}
    expect(page.locator("#waiting")).to_contain_text("The change is stored.")
    codes_at(page, 6)

    platform.update()
    page.get_by_role("link", name="Show it").click()
    expect(page.locator("#lineage")).to_contain_text("10 to 24 of the recording, one in 3")
    expect(page.locator("#waiting")).to_have_count(0)
    assert codes_at(page, 0)[0] == (2, 10, 0)
    page.keyboard.press("End")
    assert (codes_at(page, 4)[0], numbers(page, 1)) == ((2, 22, 0), last_action)

    page.locator("#lineage").get_by_role("link", name="jars").click()
    expect(page.locator("#lineage")).to_contain_text("Shown fromjars v0003")
    codes_at(page, 0)
    page.keyboard.press("Shift+ArrowRight")
    assert codes_at(page, 10)[0] == (2, 20, 0)
    page.get_by_role("button", name="End here").click()
    press_to_edit(page, "t")
    assert stored_edit(platform) == {"keep": [10, 20]}
    page.get_by_label("First row").fill("30")
    page.get_by_role("button", name="Trim").click()
    expect(page.get_by_role("alert")).to_contain_text(f"{jar(2)}: `keep` should be the first and the last row")
    assert stored_edit(platform) == {"keep": [10, 20]}


def test_editing_by_keyboard_stores_what_the_command_does(platform, visit, cli):
    for draw in (1, 2):
        record(platform, draw)
    record(platform, 3, prompt=LONG_PROMPT)
    platform.update()
    page = visit(platform.home, links.episode(jar(1)))
    press_to_edit(page, "j")
    expect(page.locator("h1")).to_contain_text("attempt_000002_g0")
    page.keyboard.press("e")
    page.keyboard.type("Fix the <jug>, to the next.")  # none of these letters is taken for a key
    press_to_edit(page, "Enter")
    press_to_edit(page, "x")
    by_page = platform.home.edits_path.read_text()
    platform.home.edits_path.unlink()
    cli("edit", jar(2), "--instruction", "Fix the <jug>, to the next.", "--exclude", "--home", platform.home.root)
    assert platform.home.edits_path.read_text() == by_page

    platform.update()
    assert platform.marks() == [1, 3]
    page.reload()
    expect(page.locator("#reason")).to_have_text("Excluded by an edit.")
    press_to_edit(page, "x")
    expect(page.locator("#waiting")).to_be_visible()
    page.get_by_text("Outcome and paraphrases").click()
    page.get_by_label("Another wording").fill("Mend it.")
    press_to_edit(page, "Enter")
    with page.expect_event("load"):
        page.get_by_label("Outcome").select_option("Success")
    assert stored_edit(platform) == {
        "instruction": "Fix the <jug>, to the next.",
        "paraphrases": ["Mend it."],
        "outcome": "success",
    }
    press_to_edit(page, "u")
    assert stored_edit(platform) == {}
    press_to_edit(page, "j")
    assert codes_at(page, 0)[0] == (3, 0, 0)

    field = page.locator("#instruction-text")
    expect(field).to_have_value(LONG_PROMPT)
    assert field.evaluate("field => field.scrollHeight <= field.clientHeight && field.scrollWidth <= field.clientWidth")
    page.keyboard.press("e")
    page.keyboard.press("Control+End")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("Wait.")
    press_to_edit(page, "Enter")
    assert stored_edit(platform) == {"instruction": f"{LONG_PROMPT}\nWait."}


def test_subtasks_variants_and_depth(platform, visit, ball_recordings, cli):
    shutil.copytree(ball_recordings, platform.source, ignore=shutil.ignore_patterns("attempt_000001*"))
    variants = {"count": 1, "cameras": {"position_m": 0.1, "rotation_deg": 4}}
    balls.cook(platform, render={}, variants=variants, features=["depth", "subtasks"])
    (episode,) = platform.status()["episodes"]
    page = visit(platform.home, links.episode(episode["episode_id"], "train"))
    expect(page.locator("#timeline span")).to_have_text(["wait", "roll", "roll on"])
    for row, subtask in ((7, "roll"), (8, "roll on")):
        click_row(page, page.locator("#timeline"), row, 14)
        expect(page.locator("#subtask")).to_have_text(f"Subtask: {subtask}")
    codes_at(page, 8)
    original, depth = (pixels_of(canvas) for canvas in page.locator("canvas").all())
    is_ball = balls.pure(original, 0)
    assert depth[is_ball].mean() > depth[is_ball.any(axis=1)].mean() + 10  # it is nearer than the table beside it

    page.get_by_role("link", name="Variant 1").click()
    expect(page.locator("#lineage")).to_contain_text("Shown fromtrain v0001, index 1")
    codes_at(page, 8)
    assert abs(pixels_of(page.locator("canvas").first) - original).mean() > 1
    page.get_by_text("The look of this variant").click()
    expect(page.locator("#look pre")).to_contain_text("shift_m")

    # A family's dataset holds no subtasks, so they are the recording's, at the rows that the trim has left.
    cli("edit", episode["episode_id"], "--keep", 5, 12, "--home", platform.home.root)
    platform.update(balls.ASSETS)
    page.goto(links.episode(episode["episode_id"]))
    for row, subtask in ((2, "roll"), (3, "roll on")):
        click_row(page, page.locator("#timeline"), row, 8)
        expect(page.locator("#subtask")).to_have_text(f"Subtask: {subtask}")
    page.goto(links.episode(episode["episode_id"], "train", variant=1))
    expect(page.locator("#lineage")).to_contain_text("5 to 12 of the recording")

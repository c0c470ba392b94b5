"""What `variant_renders` renders again, keeps and refuses, and who waits for it."""

import hashlib
import shutil
from contextlib import suppress

import numpy as np
import pytest

from sim_assets.api import SimAssetsError, trace
from sim_assets.home.context import Context
from sim_assets.simulation import simulators
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.variants.streams import fan_out
from sim_assets.stages.graph.assets import tasks
from sim_assets.stages.graph.verifying import verify_outputs
from sim_assets.stages.variant_renders import making
from sim_assets_tests import readback
from sim_assets_tests.factories import record_attempt
from sim_assets_tests.stages.balls import ASSETS, cook

FIRST = "balls/task_0000/attempt_000000_g0"


@pytest.fixture
def rolling(platform, ball_recordings, monkeypatch):
    """It has one worker by default on any machine. Several would work in processes that a test's patches miss."""
    monkeypatch.setattr(simulators, "CORES", 2)
    shutil.copytree(ball_recordings, platform.source)
    return platform


@pytest.fixture
def rendered(monkeypatch):
    """Returns the episodes that were rendered since it was last asked."""
    names = []
    render = making.render_order

    def noting(order, *others):
        names.append(order.episode.location.name)
        return render(order, *others)

    def since():
        found = sorted(names)
        names.clear()
        return found

    monkeypatch.setattr(making, "render_order", noting)
    return since


def renders(platform):
    return {path.parent.name: path.read_bytes() for path in platform.home.root.glob("variant_renders/*/*/*/*.mp4")}


def lineage(root):
    traces = [trace(root, index) for index in range(readback.info(root)["total_episodes"])]
    return [(int(one["name"][13]), one["variant"]["number"] if one["variant"] else 0) for one in traces]


def test_only_what_changes_the_pictures_renders_again(rolling, rendered, cli):
    def foreseen():
        changes = cli("run", "--dry-run", "--json", "--home", rolling.home.root).json["changes"]
        return sorted(
            (change["asset"], change["action"])
            for change in changes
            if change["asset"] == "variant_renders" or change["dataset"] == "train"
        )

    def edit_settings(old, new):
        rolling.home.settings_path.write_text(rolling.home.settings_path.read_text().replace(old, new))

    cook(rolling, variants={"count": 1})
    assert len(rendered()) == 2 and rolling.update(ASSETS) == {} and foreseen() == []
    before = renders(rolling)

    edit_settings('"count": 1', '"count": 2')
    assert foreseen() == [("lerobot_datasets", "make")] * 2 + [("variant_renders", "make")] * 2
    assert rolling.update(ASSETS) == {"variant_renders": 2, "lerobot_datasets": 2}
    assert len(rendered()) == 2 and before.items() <= renders(rolling).items()
    assert lineage(rolling.dataset("train")) == [(0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (1, 2)]

    assert cli("edit", FIRST, "--instruction", "Push the crimson ball.", "--home", rolling.home.root).code == 0
    assert foreseen() == [("lerobot_datasets", "redo")] * 3
    renamed = {"variants": {"count": 2}, "cameras": {"agentview": "top"}, "features": "calibration"}
    found = cook(rolling, "other_name", **renamed)
    assert [episode["prompts"][0] for episode in found[:3]] == ["Push the crimson ball."] * 3
    (rolling.source / "balls/task_0000").rename(rolling.source / "balls/task_0007")
    assert len(cook(rolling, "other_name", **renamed)) == 6
    assert rendered() == [] and "variant_renders" not in rolling.redone and len(renders(rolling)) == 4

    cook(rolling, variants={"count": 2})
    edit_settings('"count": 2', '"count": 1')
    assert foreseen() == [("lerobot_datasets", "withdraw")] * 2 + [("variant_renders", "withdraw")] * 2
    rolling.update(ASSETS)
    assert rendered() == [] and renders(rolling) == before and not rolling.failed_checks()
    assert sorted(lineage(rolling.dataset("train"))) == [(0, 0), (0, 1), (1, 0), (1, 1)]

    cook(rolling, variants={"count": 1, "seed": 1}, where='.episode.name | endswith("1_g0")')
    assert rendered() == ["attempt_000001_g0"] and lineage(rolling.dataset("train")) == [(1, 0), (1, 1)]


@pytest.mark.slow
def test_several_workers_give_the_same_files_and_damage_is_mended(rolling, rendered):
    cook(rolling, variants={"count": 2}, settings={"simulators": {"mujoco": {"workers": 2}}})
    assert rendered() == [], "each worker has a process of its own to encode its frames"
    before = renders(rolling)
    for video in sorted(rolling.home.root.glob("variant_renders/*/*/*/*.mp4"))[1:]:
        damaged = bytes(video.stat().st_size)
        video.unlink()
        video.write_bytes(damaged)
    assert len(verify_outputs(Context(rolling.home))) == 3
    cook(rolling, variants={"count": 2}, settings={"simulators": {"mujoco": {"workers": 1}}})
    assert len(rendered()) == 3 and renders(rolling) == before


def test_workers_render_once_what_two_recipes_want_at_the_same_time(rolling):
    recipe = {"families": "balls", "variants": {"count": 1}}
    rolling.configure(
        sources=[{"path": str(rolling.source), "family": "balls"}],
        recipes={"one": recipe, "other": recipe},
        renders={"enabled": False},
        simulators={"mujoco": {"workers": 2}},
    )
    assert rolling.update(ASSETS)["variant_renders"] == 2
    assert len(list(rolling.home.root.glob("variant_renders/*/*/*"))) == len(renders(rolling)) == 2
    assert lineage(rolling.dataset("one")) == lineage(rolling.dataset("other")) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert rolling.update(ASSETS) == {} and not rolling.failed_checks()


def test_an_episode_and_its_variants_are_on_one_side_and_leave_together(rolling):
    cook(rolling)
    ids = [trace(rolling.dataset("train"), index)["episode_id"] for index in range(2)]
    places = [int.from_bytes(hashlib.sha256(one.encode()).digest()[:8]) / 2**64 for one in ids]
    # These variants look just like their episode, and still are no duplicates of it.
    unchanged = {"count": 2, "vary": "cameras", "cameras": {"position_m": 0, "rotation_deg": 0}}
    recipe = {"render": {}, "variants": unchanged, "validation": {"fraction": np.mean(places)}, "drop_duplicates": True}
    cook(rolling, **recipe)
    held_back = int(np.argmin(places))
    assert lineage(rolling.dataset("train.validation")) == [(held_back, number) for number in range(3)]
    assert lineage(rolling.dataset("train")) == [(1 - held_back, number) for number in range(3)]

    cook(rolling, **recipe, settings={"exclude": [ids[held_back]]})
    assert not rolling.dataset("train.validation").exists() and len(renders(rolling)) == 3
    assert not rolling.failed_checks()


def test_only_a_recipe_that_asks_for_renders_waits_for_them(rolling):
    recipes = {"plain": {"families": "balls"}, "varied": {"families": "balls", "variants": {}, "publish": "../out"}}
    rolling.configure(recipes=recipes)
    order = [str(task) for task in tasks(Context(rolling.home))]
    assert order[1:7] == [
        "build_datasets/balls",
        "build_datasets/plain",
        "render_variants/balls/task_0000",
        "build_datasets/varied",
        "publish_datasets/varied",
        "index_goldens/all",
    ]
    rolling.update(["source_episodes", "accepted_exports", "lerobot_datasets"])
    assert rolling.dataset("plain").exists() and not rolling.dataset("varied").exists()
    assert "Materialize `variant_renders` first" in rolling.postponed[0]


@pytest.mark.slow
def test_a_slip_is_named_and_costs_neither_the_dataset_nor_its_renders(rolling, rendered, tmp_path):
    cook(rolling, render={})
    before = renders(rolling), rolling.dataset("train")
    rendered()
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/wood.jpg").write_text("no picture")
    placed = {"name": "new", "position": [0, 0, 1], "look_at": [0, 0, 0]}
    slips = {
        "choose among: agentview, robot0_eye_in_hand, on_marker": {"render": {"cameras": "agentveiw"}},
        "has no body `bal`": {"render": {"cameras": [placed | {"body": "bal"}]}},
        "has a camera `agentview` already": {"render": {"cameras": [placed | {"name": "agentview"}]}},
        "There is no back end `mitsbua`": {"render": {"backend": "mitsbua"}},
        "`isaacsim` cannot render a recipe's pictures": {"render": {"backend": "isaacsim"}},
        "needs MuJoCo's renderer, which": {"render": {"backend": "ovrtx", "profile": "preview"}},
        "missing: is no folder": {"render": {}, "variants": {"materials": {"textures": "missing"}}},
        "wood.jpg: is not a picture": {
            "render": {},
            "variants": {"count": 1, "materials": {"textures": "../pictures"}},
        },
        "matches no family": {"render": {}, "families": "bals"},
    }
    for message, recipe in slips.items():
        try:
            cook(rolling, **recipe)
            said = rolling.postponed[0]
        except SimAssetsError as refusal:
            said = str(refusal)
        assert message in said
        assert (renders(rolling), rolling.dataset("train")) == before
    rendered()
    cook(rolling, render={})
    assert rendered() == [] and not rolling.failed_checks()


@pytest.mark.slow
def test_a_recording_that_is_damaged_keeps_its_variants(rolling):
    cook(rolling, variants={"count": 1}, where='.episode.name | endswith("0_g0")')
    before = renders(rolling), rolling.dataset("train")
    (rolling.source / FIRST / "trajectory.hdf5").write_bytes(b"cut short")
    rolling.update(ASSETS)
    assert (renders(rolling), rolling.dataset("train")) == before and not rolling.postponed


def test_an_episode_with_no_states_is_left_out_with_the_reason(rolling):
    shutil.rmtree(rolling.source / FIRST)
    record_attempt(rolling.source, 5)
    assert len(cook(rolling, variants={"count": 1})) == 2
    (other,) = (episode for episode in rolling.status()["episodes"] if "000005" in episode["name"])
    assert "holds no MuJoCo scene with its states" in other["recipes"]["train"]["reason"]
    assert "all_rendered" in rolling.failed_checks()


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"variants": {"vary": ["light"]}}, "lights"),
        ({"variants": {"count": 10**9}}, "1000"),
        ({"variants": {"lights": {"brightness": [2, 1]}}}, "the lowest and then the highest"),
        ({"variants": {}, "features": ["segmentation"]}, "Add `render: {}`"),
        ({"render": {"resolution": [225, 224]}}, "multiple of 2"),
        ({"render": {"cameras": [{"name": "top", "position": [0, 0, 1]}]}}, "another point to `look_at`"),
    ],
)
def test_wrong_settings_are_refused(platform, recipe, message):
    platform.configure(recipes={"train": {"families": "balls"} | recipe})
    with pytest.raises(SimAssetsError, match=r"recipes\.train") as refusal:
        platform.update(ASSETS)
    assert message in str(refusal.value)


def test_an_encoder_that_fails_stops_the_render_with_its_own_error():
    def full_disk(frames):
        next(frames)
        raise OSError("No space left")

    def needs_all(frames):
        assert sum(1 for _ in frames) == 10**9

    with pytest.raises(OSError, match="No space left"):
        fan_out(range(10**9), [needs_all, full_disk])


def test_a_renderer_that_is_missing_has_no_stand_in(rolling, rendered):
    with pytest.raises(SimAssetsError, match=r"simulators\.mitsuba\.python"):
        cook(rolling, render={"backend": "mitsuba"}, settings={"simulators": {"mitsuba": {"python": "/bin/false"}}})
    assert rendered() == [] and rolling.dataset("balls").exists() and not rolling.dataset("train").exists()


def test_a_recorder_that_is_no_longer_installed_withdraws_nothing(rolling, monkeypatch):
    cook(rolling, variants={"count": 1})
    version = rolling.dataset("train")
    monkeypatch.setattr(Simulators, "is_configured", lambda *_: False)
    with suppress(SimAssetsError):
        cook(rolling, variants={"count": 1})
    reasons = [fault["reason"] for fault in rolling.status()["failed_checks"]]
    assert any("is not configured" in reason for reason in reasons), reasons
    assert rolling.dataset("train") == version and lineage(version)


@pytest.mark.parametrize("trouble", ["unreachable", "damaged"])
def test_a_recipe_that_is_renamed_while_a_recording_cannot_be_read_keeps_its_renders(rolling, rendered, trouble):
    def configure(name):
        rolling.configure(recipes={name: {"families": "balls", "variants": {"count": 1}}})
        rolling.update(["source_episodes", "variant_renders"])

    shutil.rmtree(rolling.source / "balls/task_0000/attempt_000001_g0")
    configure("train")
    before = renders(rolling)
    assert len(before) == len(rendered()) == 1
    away = rolling.source.with_name("away")
    shutil.copytree(rolling.source, away)
    if trouble == "damaged":
        (rolling.source / FIRST / "trajectory.hdf5").write_bytes(b"cut short")
    else:
        shutil.rmtree(rolling.source)
    for _ in range(2):
        configure("renamed")
        assert renders(rolling) == before

    shutil.copytree(away, rolling.source, dirs_exist_ok=True)
    configure("renamed")
    assert renders(rolling) == before and rendered() == []
    rolling.configure(recipes={})
    rolling.update(["source_episodes", "variant_renders"])
    assert renders(rolling) == {}

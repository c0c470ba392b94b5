"""`sim-assets edit`, and what its edits do to every dataset."""

import json

import numpy as np
import pytest

from sim_assets.api import SimAssetsError, trace
from sim_assets.exports import layout
from sim_assets_tests.factories import action_at, edit_json, record_attempt, state_at, tree, write_demos
from sim_assets_tests.stages.recipes import episodes, shown

ASSETS = ("source_episodes", "accepted_exports", "lerobot_datasets")
FIRST = "jars/task_0000/attempt_000001_g0"


@pytest.fixture
def edit(platform, cli):
    for mark in (1, 2):
        record_attempt(platform.source, mark, cameras=["left"], steps=8)
    platform.configure(recipes={"train": {"families": ["jars"], "fps": 10}})
    platform.update(ASSETS)

    def run(*arguments):
        result = cli("edit", *arguments, "--home", platform.home.root)
        if result.code == 0:
            platform.update(ASSETS)
        return result

    return run


def test_instructions_reach_every_dataset_and_encode_nothing(platform, edit, encoded, cli):
    sources = tree(platform.source)
    text = 'Öffne: "no" # {x}\n2nd line'
    assert edit(FIRST, "--instruction", text).code == 0
    assert edit(FIRST, "--paraphrase", "yes").code == 0
    for name, rows in (("jars", 8), ("train", 4)):
        edited, other = episodes(platform.dataset(name))
        assert edited["prompts"] == [text, "yes"] * (rows // 2) and set(other["prompts"]) == {"Lift the cube."}
        assert trace(platform.dataset(name), 0)["edits"] == {"instruction": text, "paraphrases": ["yes"]}
        assert trace(platform.dataset(name), 1)["edits"] == {}
        difference = cli("versions", "diff", platform.dataset(name), 1, 2, "--json").json
        assert [(episode["name"], episode["edits"]) for episode in difference["edited"]] == [
            ("attempt_000001_g0", {"instruction": text})
        ]
    assert 'paraphrases ["yes"]' in cli("trace", platform.dataset(), 0).out
    assert edit(FIRST, "--undo").code == 0
    assert set(episodes(platform.dataset())[0]["prompts"]) == {"Lift the cube."}
    assert not encoded and tree(platform.source) == sources


def test_the_videos_of_an_export_without_keys_are_linked_too(platform, edit, encoded):
    for path in platform.home.root.glob(f"exports/*/*/*/{layout.RECORD}"):
        video = layout.ExportRecord.model_validate_json(path.read_bytes()).videos["left"]
        edit_json(path, videos={"left": video.model_dump(exclude={"key"})})
    platform.update(ASSETS)
    edit(FIRST, "--instruction", "Wave.")
    assert not encoded and episodes(platform.dataset())[0]["prompts"][0] == "Wave."


def test_keep_includes_both_rows(platform, edit):
    edit(FIRST, "--keep", 1, 5)
    for name, seen, commanded in (("jars", [1, 2, 3, 4, 5], [1, 2, 3, 4, 5]), ("train", [1, 3, 5], [2, 4, 5])):
        episode = episodes(platform.dataset(name))[0]
        assert shown(episode, "left") == [(1, step, 0) for step in seen]
        assert np.allclose(episode["observation.state"], [state_at(1, step) for step in seen])
        assert np.allclose(episode["action"], [action_at(1, step) for step in commanded])
    edit(FIRST, "--keep", 6, 7)  # these are the recording's rows again
    assert shown(episodes(platform.dataset())[0], "left") == [(1, 6, 0), (1, 7, 0)]


@pytest.mark.parametrize("flags", [["--exclude"], ["--outcome", "failure"]])
def test_an_edit_withdraws_and_follows_the_id(platform, edit, cli, flags):
    edit(FIRST, *flags)
    assert platform.marks() == [2] and len(episodes(platform.dataset("train"))) == 1
    assert "edit" in platform.reasons()[0]
    assert "edits: " in cli("versions", "diff", platform.dataset(), 1, 2).out.splitlines()[0]
    (platform.source / "jars/task_0000").rename(platform.source / "jars/task_0009")
    platform.update(ASSETS)
    assert platform.marks() == [2]
    edit(platform.status()["episodes"][0]["episode_id"], "--undo")
    assert platform.marks() == [2, 1]


def test_an_outcome_admits_a_failure_and_an_unknown(platform, edit):
    record_attempt(platform.source, 3, cameras=["left"], success=False)
    write_demos(platform.source / "cubes.hdf5", {4: (6, None)})
    platform.update(ASSETS)
    edit("jars/task_0000/attempt_000003_g0", "--outcome", "success")
    edit("cubes/Stack-v0/demo_4", "--outcome", "success")
    assert platform.marks() == [1, 2, 3] and platform.marks("cubes") == [4]
    assert "success" not in episodes(platform.dataset())[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["jars/task_0000/attempt_1", "--exclude"], "such as jars/task_0000/attempt_00000"),
        ([FIRST, "--keep", 0, 8], "rows 0 to 7"),
        ([FIRST, "--keep", 5, 4], "first and the last"),
        ([FIRST, "--instruction", " "], "blank"),
    ],
)
def test_a_bad_edit_stores_nothing(platform, edit, arguments, message):
    result = edit(*arguments)
    assert result.code == 2 and message in result.err and not platform.home.edits_path.exists()


def test_the_file_is_the_users_too(platform, edit):
    edit(FIRST, "--exclude")
    path = platform.home.edits_path
    text = (
        path.read_text().replace("exclude: true", "exclude: true  # it drops the jar") + "  gone:\n    exclude: true\n"
    )
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    edit("jars/task_0000/attempt_000002_g0", "--instruction", "Wave.")
    assert "# it drops the jar" in path.read_text() and f"episode: {FIRST}" in path.read_text()
    assert "no episode has the id gone" in platform.status()["warnings"][0]
    assert edit("gone", "--undo").code == 0 and not platform.status()["warnings"]
    path.write_text("<<<<<<< HEAD\n" + path.read_text())
    with pytest.raises(SimAssetsError, match=r"edits\.yaml"):
        platform.update(ASSETS)
    assert platform.marks() == [2]


def test_slips_in_the_file_are_named(platform, edit, cli):
    first, second = (episode["episode_id"] for episode in platform.status()["episodes"])
    other = FIRST.replace("1_g0", "2_g0")
    entries = {FIRST: {"exclude": True}, first: {"episode": other, "keep": [0, 99]}}
    platform.home.edits_path.write_text(json.dumps({"episodes": entries}))
    foreseen = cli("run", "--dry-run", "--home", platform.home.root).err
    assert f"In place of that name, write {first}." in foreseen
    assert f"holds for {FIRST}," in foreseen and f"move the edit to the id {second}." in foreseen
    platform.update(ASSETS)
    assert "It stays in the dataset as it was" in cli("status", "--home", platform.home.root).out
    assert platform.marks() == [1, 2]
    platform.home.edits_path.write_text('version: "1"')
    assert "without quotes" in edit(FIRST).err


def test_trace_and_versions_take_a_datasets_name(platform, edit, cli):
    home = "--home", platform.home.root
    assert str(platform.dataset("train")) in cli("trace", "train", 0, *home).out
    assert "0 added" in cli("versions", "diff", "train", 1, 1, *home).out
    assert "Its datasets: jars, train." in cli("versions", "list", "trian", *home).err

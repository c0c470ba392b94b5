"""The release gave files of one name one family. What it named so keeps its names, and its ids."""

from pathlib import Path

import pytest

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.promises.test_released_home import RELEASED, answer, rewritten, stored_files
from sim_assets_tests.stages.test_namesakes import write

pytestmark = pytest.mark.slow


def write_namesakes():
    write("in/lift/ph/image.hdf5", 1, camera=True)
    write("in/lift/mh/image.hdf5", 2, camera=True)
    write("in/can/ph/image.hdf5", 3, camera=True)


def names(status):
    return {
        episode["source"]: (episode["family"], episode["task"], episode["name"], episode["episode_index"])
        for episode in status["episodes"]
    }


def test_a_home_keeps_its_names_and_a_later_file_gets_its_own():
    write_namesakes()
    before = names(answer(RELEASED, "run", "in", "--home", "home"))
    assert {name[0] for name in before.values()} == {"image"}
    files = stored_files(Path("home"))
    write("in/can/mh/image.hdf5", 4, camera=True)
    after = names(answer(CHECKOUT, "run", "--home", "home"))
    assert after == before | {str(Path("in/can/mh/image.hdf5").resolve()): ("can_mh_image", "Lift", "demo_0", 0)}
    assert [name for name in rewritten(files, stored_files(Path("home"))) if name.startswith("exports/")] == []


def test_a_folder_of_exports_keeps_its_names():
    write_namesakes()
    before = answer(RELEASED, "export", "in", "out", "--accepted-datagen")["episodes"]
    after = answer(CHECKOUT, "export", "in", "out", "--accepted-datagen")["episodes"]
    assert [(result["path"], result["outcome"]) for result in after] == [(result["path"], "kept") for result in before]

"""`--format` names the format of files that do not show theirs."""

from pathlib import Path

import h5py
import pytest

from sim_assets.api import find_episodes
from sim_assets.episodes.formats import all_formats
from sim_assets.home.settings import load_settings
from sim_assets_tests import readback
from sim_assets_tests.factories import write_demos
from sim_assets_tests.recordings import write_robosuite


def write_unsigned(path, flavour="robomimic"):
    write_robosuite(path, flavour, {3: 1})
    with h5py.File(path, "r+") as file:
        file["data"].attrs.clear()


@pytest.mark.parametrize("name", ["robomimic", "libero"])
def test_the_named_format_outranks_what_the_structure_suggests(name):
    write_unsigned("in/lift.hdf5", "libero")
    assert [location.format for location in find_episodes("in", format=name)] == [name]


def test_run_stores_the_format_and_reads_by_it_from_then_on(cli):
    write_unsigned("in/lift.hdf5")
    assert cli("run", "in", "--format", "robomimic", "--home", "home").code == 0
    assert load_settings(Path("home/sim_assets.yaml")).sources[0].format == "robomimic"
    assert readback.marks(Path("home/datasets/lift")) == [3]
    assert cli("run", "in", "--home", "home", "--json").json["runs"] == 0
    assert cli("validate", "in", "--format", "robomimic").code == 0


def test_a_file_that_shows_another_format_is_read_as_that_with_a_warning(cli):
    write_unsigned("in/lift.hdf5")
    write_demos(Path("in/stack.hdf5"), {0: (4, True)})
    assert [location.format for location in find_episodes("in", format="robomimic")] == ["robomimic", "isaaclab"]
    result = cli("export", "in", "out", "--accepted-datagen", "--format", "robomimic")
    assert "2 exported" in result.out and "stack.hdf5: is read as `isaaclab`" in result.err


@pytest.mark.parametrize("command", [("run", "in"), ("export", "in", "out"), ("validate", "in")])
def test_an_unknown_name_lists_the_known_ones(cli, command):
    write_unsigned("in/lift.hdf5")
    result = cli(*command, "--format", "robomimc")
    assert result.code == 2 and "no format `robomimc`" in result.err
    assert all(name in result.err for name in all_formats())
    assert not Path("sim-assets-home").exists()

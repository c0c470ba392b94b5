import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import safe_name
from sim_assets.common.publish import staged_directory
from sim_assets.common.stored import MARKER
from sim_assets.home.layout import Home
from sim_assets.home.settings import load_settings
from sim_assets.stages.graph.assets import create_home
from sim_assets_tests.factories import edit_json

SETTINGS = "version: 1\n\nsources:\n  - path: /data/größe\n    fps: 20\nexport:\nrenders:\n  samples: 3\n"


def test_writers_of_one_folder_take_turns(tmp_path):
    def write(number):
        with staged_directory(tmp_path / "out") as staging:
            for name in "abc":
                (staging / name).write_text(str(number))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(60)))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert len({(tmp_path / "out" / name).read_text() for name in "abc"}) == 1


def test_a_writer_may_arrive_just_as_another_leaves(tmp_path, monkeypatch):
    workspace = tmp_path / ".out.staging"
    workspace.mkdir()
    mkdir = os.mkdir

    def as_the_other_leaves(path, *arguments):
        try:
            mkdir(path, *arguments)
        except FileExistsError:
            if path == workspace:
                workspace.rmdir()
            raise

    monkeypatch.setattr(os, "mkdir", as_the_other_leaves)
    with staged_directory(tmp_path / "out") as staging:
        (staging / "a").touch()
    assert os.listdir(tmp_path / "out") == ["a"]


def test_a_broken_link_in_the_place_of_a_workspace_is_not_waited_for(tmp_path):
    (tmp_path / ".out.staging").symlink_to("nowhere")
    with pytest.raises(OSError, match=r"\.out\.staging"), staged_directory(tmp_path / "out"):
        pass


def test_a_home_from_a_later_release_is_refused(tmp_path):
    create_home(Home(tmp_path))
    edit_json(tmp_path / MARKER, format_version=2)
    with pytest.raises(SimAssetsError, match="Upgrade sim-assets"):
        Home.locate(tmp_path)


def test_unsafe_names_become_safe_and_stay_distinct():
    names = ["a|b", "a/b", "a_b", "..", "", "a\nb", "x" * 300, "x" * 301, "a.validation", "\udcff"]
    safe = [safe_name(name) for name in names]
    assert len(set(safe)) == len(names)
    assert all(name and len(name.encode()) < 255 and not set(name) & set("|/\n") for name in safe)
    assert not any(name.startswith(".") or name.endswith(".validation") for name in safe)
    assert safe_name("größe 1.5") == "größe 1.5"


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_settings_read_the_same_however_they_were_saved(tmp_path, encoding, line_end):
    (tmp_path / "s.yaml").write_bytes(SETTINGS.replace("\n", line_end).encode(encoding))
    settings = load_settings(tmp_path / "s.yaml")
    assert (settings.sources[0].path, settings.sources[0].fps, settings.renders.samples) == ("/data/größe", 20, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SETTINGS.replace("fps", "fpss"), "line 5: unknown key `sources.0.fpss`. Did you mean `fps`?"),
        (SETTINGS.replace("20", "fast"), "line 5: `sources.0.fps` should be a valid integer"),
        (SETTINGS.replace("20", "true"), "line 5: `sources.0.fps` should be a number"),
        (SETTINGS + "accept: .a ==\n", "line 9: `accept` is not a jq expression"),
        (SETTINGS + "renders: {}\n", "line 9: not valid YAML"),
        (SETTINGS.replace("  samples", "\xa0 samples:\xa0{a: 1}\n  b"), "line 8: has a no-break space"),
        (SETTINGS.replace("  samples", "\tsamples"), "line 8: not valid YAML"),
        (SETTINGS.replace("version: 1", "version: 2"), "line 1: `version` should be 1"),
        ("- a", "should be a mapping"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(SimAssetsError) as error:
        load_settings(tmp_path / "s.yaml")
    assert str(error.value).startswith(str(tmp_path / "s.yaml")) and message in str(error.value)

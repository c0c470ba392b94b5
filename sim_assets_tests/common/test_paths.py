import os
from pathlib import Path

import pytest

from sim_assets.api import Recorder, SimAssetsError
from sim_assets_tests.factories import record_episode
from sim_assets_tests.qa.pictures import capture, scene

COMMANDS = [
    "export in/episode PATH",
    "export in PATH --accepted-datagen",
    "export PATH out",
    "to-lerobot --dataset in --family in --out-root PATH",
    "validate PATH",
    "run PATH --home home",
    "run in --home PATH",
    "run --captures PATH --home home",
    "collect PATH",
    "render in/episode PATH",
    "to-usd in/episode PATH",
    "qa PATH",
    "golden promote PATH",
    "versions list PATH",
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("path", "cause"), [("s3://bucket/x", "s3://bucket/x: is an address"), ("loop", "in a loop")])
def test_commands_refuse_what_is_no_local_path(cli, command, path, cause):
    record_episode(Path("in/episode"), steps=3, cameras=["front"], size=(16, 16))
    Path("loop").symlink_to("loop")
    result = cli(*command.replace("PATH", path).split())
    assert result.code == 2 and cause in result.err
    assert sorted(os.listdir()) == ["in", "loop"]


@pytest.mark.parametrize(
    "command",
    [
        "qa frames --report-path",
        "qa frames --junit",
        "diff-gifs frames frames --output",
        "golden promote frames --home",
    ],
)
def test_commands_on_frames_refuse_an_address_as_their_output(cli, command):
    capture(Path("frames"), {0: scene()})
    before = sorted(Path().rglob("*"))
    result = cli(*command.split(), "s3://bucket/x")
    assert result.code == 2 and "s3://bucket/x: is an address" in result.err
    assert sorted(Path().rglob("*")) == before


def test_an_address_in_the_environment_the_settings_or_the_recorder(cli, monkeypatch):
    with pytest.raises(SimAssetsError, match="is an address"):
        Recorder("gs://bucket/episode", resolution=(16, 16), action_hz=10)
    Path("home").mkdir()
    Path("home/sim_assets_home.json").write_text('{"format_version": 1}')
    Path("home/sim_assets.yaml").write_text("sources:\n  - path: s3://bucket/x\n")
    assert "line 2: `sources.0.path` cannot be used: s3://bucket/x: is an address" in cli("run", "--home", "home").err
    monkeypatch.setenv("SIM_ASSETS_HOME", "hf://datasets/a")
    assert "hf://datasets/a: is an address" in cli("status").err


def test_a_colon_in_a_local_name_is_no_address(cli):
    record_episode(Path("run 12:30/episode"), steps=3, cameras=["front"], size=(16, 16))
    assert cli("validate", "run 12:30/episode").code == 0

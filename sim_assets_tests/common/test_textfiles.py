import json
from pathlib import Path

import h5py
import pytest

from sim_assets.api import ReadOptions, SimAssetsError, find_episodes, read_episode
from sim_assets.common.textfiles import read_json_object, read_yaml
from sim_assets.episodes.formats import episode_fingerprint
from sim_assets_tests.factories import record_episode
from sim_assets_tests.recordings import MODEL, write_robolab, write_robosuite

PILED = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(20))
MERGED = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}, *a{n}]}}\n" for n in range(20))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(PILED.encode(), "aliases repeat more than the limit of 200,000 values", id="piled"),
        pytest.param(MERGED.encode(), "aliases repeat more than the limit", id="merged"),
        pytest.param(b"a: " + b"[" * 600 + b"]" * 600, "deeper than the limit of 64 levels", id="very deep"),
        pytest.param(b"\na: " + b"[" * 70 + b"]" * 70, "line 2: is nested deeper", id="deep"),
        (b"a: &a [*a]", "deeper than the limit of 64 levels"),
        (b"a: 1\nb: caf\xe9 x\n", "line 2: not UTF-8 text"),
        ("a: ééééé\nb: \x01\n".encode(), "line 2: not UTF-8 text"),
        ("a: 1\r\nb: [\r\n".encode("utf-16"), "line 3: not valid YAML"),
        (b"a: !!bool maybe", "not valid YAML"),
        (b"%YAML 1.9\n---\na: 1", "not valid YAML"),
    ],
)
def test_yaml_that_is_refused(data, message):
    Path("s.yaml").write_bytes(data)
    with pytest.raises(SimAssetsError, match=rf"^s\.yaml.*{message}"):
        read_yaml(Path("s.yaml"))


def test_ordinary_aliases_are_read():
    Path("s.yaml").write_text("a: &usual {fps: 20}\nb: {<<: *usual, path: x}\n")
    assert dict(read_yaml(Path("s.yaml"))["b"]) == {"fps": 20, "path": "x"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(b'{"a": ' * 600 + b"1" + b"}" * 600, "deeper than the limit of 128 levels", id="deep"),
        pytest.param(b"[" * 100_000, "deeper than the limit of 128 levels", id="very deep"),
        (b'{\n"a": "caf\xe9"}', "line 2: not UTF-8 text"),
        ('{\r\n"a": }'.encode("utf-16"), "line 2"),
    ],
)
def test_json_that_is_refused(data, message):
    Path("a.json").write_bytes(data)
    with pytest.raises(SimAssetsError, match=rf"^a\.json.*{message}"):
        read_json_object(Path("a.json"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_sidecars_read_the_same_as_windows_saves_them(tmp_path, encoding):
    record_episode(tmp_path / "episode", steps=3, cameras=["front"], size=(16, 16))
    write_robolab(tmp_path / "run", {0: (3, None)})
    line = {"env_name": "Bowl", "run": 0, "success": True, "instruction": "Füll die Schale \u010a."}
    (tmp_path / "run/episode_results.jsonl").write_text(f"{{}}\n{json.dumps(line, ensure_ascii=False)}\n")
    with h5py.File(write_robosuite(tmp_path / "lift.hdf5", "robosuite", {0: 1}, 3), "r+") as file:
        file["data/demo_0"].attrs["model_file"] = "model_0.xml"
    (tmp_path / "model_0.xml").write_text(MODEL + "\n")

    def read():
        source, *demos = (read_episode(location, ReadOptions(fps=20)) for location in find_episodes(tmp_path))
        return source.metadata, [(episode_fingerprint(demo), demo.instruction, demo.warnings) for demo in demos]

    before = read()
    for path in tmp_path.rglob("*"):
        if path.name in ("episode.json", "events.jsonl", "env_cfg.json", "episode_results.jsonl", "model_0.xml"):
            path.write_text(path.read_text(), encoding, newline="\r\n")
    assert read() == before

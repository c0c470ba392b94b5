"""A plain clone leaves Git LFS pointers in the place of large files. Each is named as that, with the remedy."""

import hashlib
from pathlib import Path

import pytest

from sim_assets_tests.factories import record_attempt, write_demos
from sim_assets_tests.qa.pictures import capture, scene
from sim_assets_tests.recordings import write_raw, write_robolab

MESH_SCENE = '<mujoco><include file="table.xml"/><asset><mesh file="cup.stl"/></asset></mujoco>'


def unfetch(path):
    """As in git-lfs/git-lfs, docs/spec.md."""
    data = path.read_bytes()
    oid = hashlib.sha256(data).hexdigest()
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(data)}\n")


def assert_named(result, path):
    assert f"{path.name}: is a Git LFS pointer" in result.out + result.err, f"{path}: {result}"
    assert "git lfs pull" in result.out + result.err


def each_unfetched(folder, pattern="*"):
    paths = [path for path in sorted(Path(folder).rglob(pattern)) if path.is_file()]
    assert paths
    for path in paths:
        data = path.read_bytes()
        unfetch(path)
        yield path
        path.write_bytes(data)


@pytest.mark.parametrize(
    "write",
    [
        lambda: record_attempt("in", 0, steps=3),
        lambda: write_raw("in", 0, 3),
        lambda: write_demos("in/demos.hdf5", {0: (3, True)}),
        lambda: write_robolab("in", {0: (3, True)}),
    ],
    ids=["source episode", "raw", "demo file", "robolab"],
)
def test_in_a_recording(cli, write):
    write()
    for path in each_unfetched("in"):
        if "viewport" not in path.name:  # which nothing reads unasked
            assert_named(cli("export", "in", "out", "--accepted-datagen"), path)
            assert_named(cli("validate", "in"), path)


def test_in_an_export(cli):
    record_attempt("in", 0, steps=3)
    cli("export", "in", "out", "--accepted-datagen")
    for path in each_unfetched("out"):
        assert_named(cli("validate", "out"), path)
        assert_named(cli("to-lerobot", "--dataset", "out", "--family", "jars", "--out-root", "datasets"), path)


@pytest.mark.parametrize("folder", ["captured", "golden"])
def test_in_a_capture_or_its_golden(cli, folder):
    for name in ("captured", "golden"):
        capture(Path(name), {0: scene()})
    for path in each_unfetched(folder, "*.png"):
        assert_named(cli("qa", "captured", "--golden", "golden"), path)
        assert_named(cli("diff-gifs", "captured", "golden"), path)
        assert_named(cli("golden", "promote", folder, "--home", "home"), path)


def test_in_a_golden_set(cli):
    run = capture(Path("captures/kitchen"), {0: scene()})
    cli("golden", "promote", run, "--home", "home")
    path = min(Path("home/goldens").rglob("*.png"))
    unfetch(path)
    assert_named(cli("run", "--captures", "captures", "--home", "home"), path)


def test_in_a_scene(cli):
    Path("scene").mkdir()
    for name, text in {"scene.xml": MESH_SCENE, "table.xml": "<mujoco/>", "cup.stl": "solid"}.items():
        Path("scene", name).write_text(text)
    for path in each_unfetched("scene"):
        assert_named(cli("render", "scene/scene.xml", "out"), path)

"""The rule of `validate`, held against the real loaders, on datasets from the real writers.

`SIM_ASSETS_DAMAGE_SEEDS=0:20 pytest -s …` tries each damage with more seeds, and prints the counts.
"""

import json
import os
import random
import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest

from sim_assets.api import validate
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.datasets.damaging import CONTRADICTIONS, DAMAGES, Unsuited
from sim_assets_tests.slow.processes import environment_python
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.recipes import ALL_FEATURES, write_rich_demos

pytestmark = pytest.mark.slow
SEEDS = range(*map(int, os.environ.get("SIM_ASSETS_DAMAGE_SEEDS", "0:1").split(":")))
SUBJECTS = {
    "v2": ["v20", "v21_video", "v21_image", "recipe_v21"],
    "v3": ["v30_columns", "v30_depth", "v30_av1", "v30_converted", "recipe_v30"],
}
SELF_CONTRADICTORY = {
    "info_value",
    "info_key_gone",
    "feature_added",
    "feature_dtype",
    "feature_shape",
    "episode_number",
    "episodes_rearranged",
}
"""These can leave `meta/` saying what is not so, in a place that loading rows does not use. That is an error too."""


class LeRobot:
    def __init__(self, process):
        self._process = process

    def send(self, verb, path):
        print(json.dumps([verb, str(path)]), file=self._process.stdin, flush=True)

    def receive(self):
        return json.loads(self._process.stdout.readline())

    def ask(self, verb, path):
        self.send(verb, path)
        return self.receive()


def write_recipes(folder, platform):
    """Without their hashes, which would give every damage away."""
    write_rich_demos(platform.source / "jars.hdf5", {1: 5, 2: 7, 3: 4})
    recipes = {
        "recipe_v30": {"families": ["jars"], "features": ALL_FEATURES, "layout": "packed"},
        "recipe_v21": {"families": ["jars"], "features": ["calibration", "rewards"], "format": "v2.1"},
    }
    platform.configure(recipes=recipes)
    platform.update(("source_episodes", "accepted_exports", "lerobot_datasets"))
    for name in recipes:
        shutil.copytree(platform.dataset(name), folder / name, ignore=shutil.ignore_patterns("sim_assets"))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The folder of sound datasets, and the loader for each start of their names."""
    folder = tmp_path_factory.mktemp("written")
    home = tmp_path_factory.mktemp("hf")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(home)}
    script = CHECKOUT / "sim_assets_tests/slow/inside_lerobot.py"
    with ExitStack() as stack:
        loaders = {}
        for version, name in (("v2", "lerobot-0.3.3"), ("v3", "lerobot-0.7.1")):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = subprocess.Popen([environment_python(name), script], env=offline, cwd=home, **pipes)
            loaders[version] = LeRobot(stack.enter_context(process))
        write_recipes(folder, Platform(tmp_path_factory.mktemp("platform")))
        for loader in loaders.values():
            loader.ask("write", folder)
        yield folder, loaders


def errors_in(root):
    return [finding.message for finding in validate(root).findings if finding.severity == "error"]


def is_warned_of_prompts(root):
    """A row that has another of its own episode's prompts shows only in statistics, which merging leaves stale too."""
    return any("of `task_index` is stale" in finding.message for finding in validate(root).findings)


def is_same(sound, loaded):
    if isinstance(sound, str) or not isinstance(loaded, dict):
        return sound == loaded
    if sound["shape"] != loaded["shape"]:
        return False
    margin = 0.08 * max(sound["values"]) if sound["is_camera"] else 1e-4
    return np.allclose(sound["values"], loaded["values"], rtol=0, atol=margin)


def outcome(sound, loaded):
    """The worst with any decoder."""
    outcomes = [outcome_with_one_decoder(sound[backend], loaded[backend]) for backend in loaded]
    return min(outcomes, key=["raises", "wrong", "right"].index)


def refusals(loaded):
    return {backend: result["error"] for backend, result in loaded.items() if "error" in result}


def outcome_with_one_decoder(sound, loaded):
    if "error" in loaded:
        return "raises"
    if len(loaded["rows"]) != len(sound["rows"]):
        return "wrong"
    for before, after in zip(sound["rows"], loaded["rows"], strict=True):
        if not all(is_same(value, after.get(key)) for key, value in before.items()):
            return "wrong"
    is_told_right = all(loaded["inputs"].get(key, shape) == shape for key, shape in sound["inputs"].items())
    return "right" if is_told_right else "wrong"


def test_what_lerobot_and_recipes_write_has_no_error(written):
    folder, _ = written
    errors = {root.name: errors_in(root) for root in folder.iterdir() if root.name != "v30_hevc"}
    assert len(errors) == 19
    assert {name: found for name, found in errors.items() if found} == {}


def test_lerobots_own_hevc_is_an_error_since_its_usual_decoder_raises(written):
    folder, loaders = written
    assert list(refusals(loaders["v3"].ask("load", folder / "v30_hevc"))) == ["torchcodec"]
    assert 'video_backend="pyav"' in errors_in(folder / "v30_hevc")[0]


def damaged(folder, target, version, name, seed):
    """A damaged copy of a dataset that the damage suits, and that dataset's name. None if it suits none."""
    chance = random.Random(f"{name} {seed}")
    for subject in chance.sample(SUBJECTS[version], len(SUBJECTS[version])):
        root = shutil.copytree(folder / subject, target / f"{name}-{seed}-{subject}")
        try:
            DAMAGES[name](root, chance)
        except Unsuited:
            continue
        return root, subject
    return None


@pytest.mark.parametrize("version", SUBJECTS)
def test_the_verdict_is_the_loaders(written, tmp_path, version):
    folder, loaders = written
    loader = loaders[version]
    sound = {subject: loader.ask("load", folder / subject) for subject in SUBJECTS[version]}
    assert [refusals(loaded) for loaded in sound.values()] == [{}] * len(sound)
    counts = Counter()
    disagreements = []
    for seed in SEEDS:
        for name in DAMAGES:
            if (case := damaged(folder, tmp_path, version, name, seed)) is None:
                continue
            root, subject = case
            loader.send("load", root)
            try:
                errors = errors_in(root)
            finally:
                loaded = loader.receive()
            result = outcome(sound[subject], loaded)
            if result == "right" and name in CONTRADICTIONS:
                result = "contradicted"
            if (name, result) == ("index_cell", "wrong") and not errors and is_warned_of_prompts(root):
                counts[result, "warning"] += 1
                continue
            counts[result, "error" if errors else "passed"] += 1
            if bool(errors) == (result == "right") and not (errors and name in SELF_CONTRADICTORY):
                disagreements.append(f"{root.name}: {result} {refusals(loaded)} {errors[:1]}")
    print(version, sorted(counts.items()))
    assert not disagreements, "\n".join(disagreements)
    assert all(counts[result, "error"] for result in ("raises", "wrong", "contradicted")) and counts["right", "passed"]

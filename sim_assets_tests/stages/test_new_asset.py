"""An asset is its own module and one line, as the manual says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import action_at, record_attempt


def test_the_manual_s_example(tmp_path):
    package = shutil.copytree(CHECKOUT / "sim_assets", tmp_path / "copy/sim_assets")
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (CHECKOUT / "docs/development.md").read_text())
    (package / "stages/action_ranges.py").write_text(example)
    listing = package / "stages/graph/assets.py"
    listing.write_text(listing.read_text().replace('    "captures",\n', '    "captures",\n    "action_ranges",\n'))

    def sim_assets(*arguments):
        command = [sys.executable, "-m", "sim_assets", *arguments, "--json"]
        result = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(package.parent)}, capture_output=True)
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    record_attempt("in", 1, cameras=["front"])
    record_attempt("in", 2, cameras=["front"], success=False)
    assert sim_assets("run", "in")["redone"]["action_ranges"] == 1
    (output,) = Path("sim-assets-home").glob("action_ranges/jars/task_0000/*/range.json")
    whole = output.read_bytes()
    assert np.array_equal(json.loads(whole)["high"], action_at(1, 0))

    output.write_bytes(whole[::-1])
    assert [damage["rebuilt"] for damage in sim_assets("verify")["damaged"]] == [True]
    assert output.read_bytes() == whole

"""A team's `dg` project, which adds two homes by the manual's examples."""

import json
import os
import re
from pathlib import Path

from sim_assets_tests.conftest import CHECKOUT

PYPROJECT = """
[project]
name = "team"
version = "1"

[tool.dg]
directory_type = "project"

[tool.dg.project]
root_module = "team"
"""
DEFINITIONS = """
from pathlib import Path

import dagster as dg


@dg.definitions
def defs():
    return dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""
INSTANCE = {"telemetry": {"enabled": False}, "nux": {"enabled": False}, "code_servers": {"local_startup_timeout": 900}}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def example(language, word):
    text = "".join(
        (CHECKOUT / page).read_text() for page in ("docs/how-to/use-your-own-dagster.md", "docs/reference/dagster.md")
    )
    blocks = re.findall(rf"(?s)```{language}\n(.*?)```", text)
    return next(block for block in blocks if word in block)


def write_project(folder):
    """Returns the project. Its homes are `folder/robots`, from Python, and `folder/hands`, from a defs.yaml."""
    project = folder / "project"
    component = example("yaml", "SimAssetsComponent").replace("/srv/robots", "../../../../hands")
    files = {
        "pyproject.toml": PYPROJECT,
        "team/__init__.py": "",
        "team/definitions.py": DEFINITIONS,
        "team/defs/__init__.py": "",
        "team/defs/office.py": Path(__file__).with_name("team_definitions.py").read_text(),
        "team/defs/robots.py": example("python", "build_definitions").replace("/srv/robots", str(folder / "robots")),
        "team/defs/hands/defs.yaml": component.replace("key_prefix: robots", "key_prefix: [lab, hands]"),
    }
    for name, text in files.items():
        write(project / name, text)
    return project


def team_environment(folder):
    """With the team's own instance, in `folder/instance`. `dg` takes its telemetry setting from there too."""
    write(folder / "instance/dagster.yaml", json.dumps(INSTANCE))
    return os.environ | {
        "DAGSTER_HOME": str(folder / "instance"),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
        "DAGSTER_GRPC_TIMEOUT_SECONDS": "900",
        "TEAM_OFFICE": str(folder),
    }

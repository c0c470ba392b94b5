"""Private Dagster calls stand in one file, which is not among the reusable definitions."""

import ast
import re

import dagster as dg
from dagster._annotations import is_public

from sim_assets_tests.conftest import CHECKOUT

PACKAGE = CHECKOUT / "sim_assets"
INTERNALS = PACKAGE / "deployment/dagster_internals.py"


def private_uses(text):
    found = set(re.findall(r"(?m)^\s*(?:from|import) (dagster\w*\._\S+)", text))
    for node in ast.walk(ast.parse(text)):
        if not isinstance(node, ast.Attribute):
            continue
        owner = ast.unparse(node.value)
        if owner == "dg" and (node.attr.startswith("_") or not hasattr(dg, node.attr)):
            found.add(f"dg.{node.attr}")
        if re.search(r"(^|\._?)instance$", owner) and not is_public(getattr(dg.DagsterInstance, node.attr)):
            found.add(f"instance.{node.attr}")
    return found


def test_only_one_file_uses_dagster_s_internals():
    using = {path for path in PACKAGE.rglob("*.py") if "dagster" in (text := path.read_text()) and private_uses(text)}
    assert using == {INTERNALS}
    assert {"dagster._core.execution.plan.active", "instance.event_log_storage"} <= private_uses(INTERNALS.read_text())

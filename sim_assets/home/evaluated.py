"""The dataset versions that a home's evaluated checkpoints were trained on, which pruning spares."""

from contextlib import suppress
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import resolve
from sim_assets.common.textfiles import read_json_object
from sim_assets.home.layout import Home

EVALUATIONS = "evaluations"
SCORE = "checkpoint.json"
"""Beside each result, so that it outlasts both the checkpoint and the manifest."""


def evaluated_versions(home: Home) -> frozenset[Path]:
    """Their real paths. A damaged result names none, and `verify` reports it."""
    versions = set()
    for path in (home.root / EVALUATIONS).glob(f"[!.]*/{SCORE}"):
        with suppress(SimAssetsError, FileNotFoundError, KeyError, TypeError):
            if dataset := read_json_object(path)["dataset"]:
                versions.add(resolve(home.root / dataset["path"]))
    return frozenset(versions)

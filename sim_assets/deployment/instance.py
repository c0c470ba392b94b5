"""The Dagster instance inside a home."""

import importlib.util
import io
from importlib.resources import files
from pathlib import Path
from typing import Any

import dagster as dg
from ruamel.yaml import YAML

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import read_yaml
from sim_assets.home.layout import Home
from sim_assets.home.options import Cluster, resolved, variable_in
from sim_assets.home.settings import load_settings

_REPLACED = "dagster.before_cluster.yaml"


def open_instance(home: Home) -> dg.DagsterInstance:
    """Creates it if need be. Its `dagster.yaml` is the user's from then on, but for what `cluster` sets."""
    cluster = load_settings(home.settings_path).cluster
    with home.lock("instance"):  # two processes must not both create its tables
        path = home.dagster / "dagster.yaml"
        if not path.exists():
            write_file(path, files(__package__).joinpath("dagster.yaml").read_bytes())
        if cluster or (home.dagster / _REPLACED).exists():
            _apply(cluster, path)
        try:
            return dg.DagsterInstance.from_config(str(home.dagster))
        except Exception as error:
            if type(error).__name__ != "DagsterPostgresException":
                raise
            raise BrokenEnvironment("PostgreSQL does not answer. Start it, or correct `cluster.postgres`.") from None


def _apply(cluster: Cluster | None, path: Path) -> None:
    """What `cluster` replaces is kept beside the file, and comes back when `cluster` is removed."""
    document, kept = read_yaml(path), path.with_name(_REPLACED)
    if cluster:
        if not all(map(importlib.util.find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
            raise BrokenEnvironment("`cluster` in the settings needs more packages: pip install 'sim-assets[cluster]'")
        address, variable = resolved(cluster.postgres), variable_in(cluster.postgres)
        if not kept.exists():
            write_file(kept, path.read_bytes())
        storage = {"postgres": {"postgres_url": {"env": variable} if variable else address}}
        _set(document, storage, cluster.gpus, cluster.runs)
    else:
        before = read_yaml(kept)
        limits = before.get("concurrency") or {}
        gpus, runs = (limits.get(section) or {} for section in ("pools", "runs"))
        _set(document, before.get("storage"), gpus.get("default_limit", 1), runs.get("max_concurrent_runs", 2))
    YAML().dump(document, text := io.StringIO())
    write_file(path, text.getvalue().encode())
    if not cluster:
        kept.unlink()


def _set(document: Any, storage: Any, gpus: int, runs: int) -> None:
    document.pop("storage", None)
    document.update({"storage": storage} if storage else {})
    limits = document.setdefault("concurrency", {})
    limits.setdefault("pools", {})["default_limit"] = gpus
    limits.setdefault("runs", {})["max_concurrent_runs"] = runs

"""The Dagster instance inside a home."""

import importlib.util
import io
from importlib.resources import files
from pathlib import Path

import dagster as dg
from ruamel.yaml import YAML

from sim_assets.errors import BrokenEnvironment
from sim_assets.pipeline.options import Cluster, resolved, variable_in
from sim_assets.settings import load_settings
from sim_assets.store.home import Home
from sim_assets.store.publish import write_file
from sim_assets.textfiles import read_yaml

_OURS = "sim_assets_cluster"


def open_instance(home: Home) -> dg.DagsterInstance:
    """Creates it if need be. Its `dagster.yaml` is the user's from then on, but for what `cluster` sets."""
    cluster = load_settings(home.settings_path).cluster
    with home.lock("instance"):  # two processes must not both create its tables
        path = home.dagster / "dagster.yaml"
        if not path.exists():
            write_file(path, files(__package__).joinpath("dagster.yaml").read_bytes())
        if cluster or (home.dagster / _OURS).exists():
            _apply(cluster, path)
        try:
            return dg.DagsterInstance.from_config(str(home.dagster))
        except Exception as error:
            if type(error).__name__ != "DagsterPostgresException":
                raise
            raise BrokenEnvironment("PostgreSQL does not answer. Start it, or correct `cluster.postgres`.") from None


def _apply(cluster: Cluster | None, path: Path) -> None:
    document, text = read_yaml(path), io.StringIO()
    document.pop("storage", None)
    limits = document.setdefault("concurrency", {})
    limits.setdefault("pools", {})["default_limit"] = cluster.gpus if cluster else 1
    limits.setdefault("runs", {})["max_concurrent_runs"] = cluster.runs if cluster else 2
    if cluster:
        if not all(map(importlib.util.find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
            raise BrokenEnvironment("`cluster` in the settings needs more packages: pip install 'sim-assets[cluster]'")
        address, variable = resolved(cluster.postgres), variable_in(cluster.postgres)
        document["storage"] = {"postgres": {"postgres_url": {"env": variable} if variable else address}}
    YAML().dump(document, text)
    write_file(path, text.getvalue().encode())
    path.with_name(_OURS).touch() if cluster else path.with_name(_OURS).unlink()

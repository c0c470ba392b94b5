"""The Dagster instance inside a home: opening it, its `dagster.yaml`, and what keeps it from being written."""

import importlib.util
import io
import os
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import dagster as dg
from ruamel.yaml import YAML

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.common.extras import install_command
from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import read_yaml
from sim_assets.deployment.sharing import sharing_databases
from sim_assets.home.layout import Home
from sim_assets.home.options import Cluster, resolved, variable_in
from sim_assets.home.settings import load_settings

_CONFIG = "dagster.yaml"
_REPLACED = "dagster.before_cluster.yaml"
_COMMON_DATABASES = ("history/runs.db", "history/runs/index.db", "history/runs/.db", "schedules/schedules.db")
# A command's output belongs to its terminal. To capture it, Dagster starts four processes a run, which delay the
# lines and each answer Ctrl-C with a traceback.
_NO_CAPTURE = {
    "compute_logs": {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


@contextmanager
def open_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    """The home's instance, made if need be. Its `dagster.yaml` is the user's, but for what `cluster` sets.

    Raises `BrokenEnvironment` if the history cannot be reached or written, now or while the block runs.
    """
    cluster = load_settings(home.settings_path).cluster
    home.dagster.mkdir(parents=True, exist_ok=True)
    with _explaining_storage_errors(home), sharing_databases(home.dagster):
        with home.lock("instance"):  # two processes must not both create its tables
            _write_config(home.dagster / _CONFIG, cluster)
            if not cluster:
                _require_writable(home)
            instance = dg.DagsterInstance.local_temp(str(home.dagster), _NO_CAPTURE)
        with instance:
            yield instance


def fill_in_config(home: Home, defaults: dict[str, dict[str, Any]]) -> None:
    """Adds to the sections of `dagster.yaml` those keys that it lacks. The user's values and comments stay."""
    path = home.dagster / _CONFIG
    with home.lock("instance"):
        document = read_yaml(path)
        for section, values in defaults.items():
            if document.get(section) is None:
                document[section] = {}
            for key, value in values.items():
                document[section].setdefault(key, value)
        if document != read_yaml(path):
            _save(document, path)


def _unwritable(home: Home, path: Path) -> BrokenEnvironment:
    return BrokenEnvironment(
        f"{path}: you may not write to it. If the home is shared, have its owner run "
        f"`chmod -R g+rwX {shlex.quote(str(home.root))}`; see docs/reference/operations.md."
    )


def _require_writable(home: Home) -> None:
    """Merely reading a database would leave files of this user beside it, which then shut out its owner."""
    for name in _COMMON_DATABASES:
        database = home.dagster / name
        if database.exists() and not os.access(database, os.W_OK, effective_ids=True):
            raise _unwritable(home, database)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


@contextmanager
def _explaining_storage_errors(home: Home) -> Iterator[None]:
    """Errors of the machine, however Dagster has wrapped them, become a refusal. Any other passes unchanged."""
    try:
        yield
    except Exception as error:
        for cause in _causes(error):
            if type(cause).__name__ == "DagsterPostgresException":
                raise BrokenEnvironment(
                    "PostgreSQL does not answer. Start it, or correct `cluster.postgres`."
                ) from None
            if not isinstance(cause, sqlite3.OperationalError):
                continue
            if cause.sqlite_errorname.startswith("SQLITE_READONLY"):
                raise _unwritable(home, home.dagster) from None
            if cause.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")):
                raise BrokenEnvironment(
                    f"{home.dagster}: the run history cannot be written: {cause}. Free some space on that disk, "
                    "or check the folder's permissions, and run the command again."
                ) from None
        raise


def _write_config(path: Path, cluster: Cluster | None) -> None:
    if not path.exists():
        write_file(path, files(__package__).joinpath(_CONFIG).read_bytes())
    if cluster:
        _join_cluster(path, cluster)
    elif path.with_name(_REPLACED).exists():
        _leave_cluster(path)


def _join_cluster(path: Path, cluster: Cluster) -> None:
    """What `cluster` replaces is kept beside the file."""
    if not all(map(importlib.util.find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise BrokenEnvironment(f"`cluster` in the settings needs more packages: {install_command('cluster')}")
    address = resolved(cluster.postgres)
    variable = variable_in(cluster.postgres)
    storage = {"postgres": {"postgres_url": {"env": variable} if variable else address}}
    kept = path.with_name(_REPLACED)
    if not kept.exists():
        write_file(kept, path.read_bytes())
    _set_storage_and_limits(path, storage, cluster.gpus, cluster.runs)


def _leave_cluster(path: Path) -> None:
    """Brings back the user's own storage and limits."""
    kept = path.with_name(_REPLACED)
    before = read_yaml(kept)
    limits = before.get("concurrency") or {}
    gpus = (limits.get("pools") or {}).get("default_limit", 1)
    runs = (limits.get("runs") or {}).get("max_concurrent_runs", 2)
    _set_storage_and_limits(path, before.get("storage"), gpus, runs)
    kept.unlink()


def _set_storage_and_limits(path: Path, storage: Any, gpus: int, runs: int) -> None:
    document = read_yaml(path)
    document.pop("storage", None)
    if storage:
        document["storage"] = storage
    limits = document.setdefault("concurrency", {})
    limits.setdefault("pools", {})["default_limit"] = gpus
    limits.setdefault("runs", {})["max_concurrent_runs"] = runs
    _save(document, path)


def _save(document: Any, path: Path) -> None:
    written = io.BytesIO()
    YAML().dump(document, written)
    write_file(path, written.getvalue())

"""Every use of Dagster beyond its public API. Check this file when the supported range of versions changes."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import dagster as dg
import sqlalchemy
from alembic.script import ScriptDirectory
from dagster._core.errors import raise_execution_interrupts
from dagster._core.execution.plan.active import ActiveExecution
from dagster._core.execution.retries import RetryMode
from dagster._core.executor.in_process import InProcessExecutor
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage
from dagster._core.system_config.objects import ResolvedRunConfig

_POLL_S = 0.2
_KEPT_ENGINES = 4
_EVENTS_AT_ONCE = 100


def in_process_executor() -> dg.Executor:
    return InProcessExecutor(retries=RetryMode.DISABLED)


ExecutorChoice = Callable[[str, dict[str, Any]], AbstractContextManager[dg.Executor]]
"""Given a run's id and its resources' configuration, gives the executor for as long as the run lasts."""


class LateExecutor(dg.Executor):
    """Chooses an executor once the run has begun, since Dagster tells a new executor nothing of the run's resources."""

    def __init__(self, choose: ExecutorChoice) -> None:
        self._choose = choose
        self._chosen: dg.Executor | None = None

    def __getattr__(self, name: str) -> Any:  # Celery's loop asks the run's executor for its settings
        return getattr(self._chosen, name)

    @property
    def retries(self) -> RetryMode:
        return RetryMode.DISABLED

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        resolved = ResolvedRunConfig.build(plan_context.job.get_definition(), plan_context.run_config)
        resources = {key: resource.config for key, resource in resolved.resources.items()}
        with self._choose(plan_context.run_id, resources) as self._chosen:
            yield from self._chosen.execute(plan_context, execution_plan)


def _sleep(execution: ActiveExecution) -> None:
    with raise_execution_interrupts():
        time.sleep(max(execution.sleep_interval(), _POLL_S))


def sleep_while_waiting() -> None:
    """A run that waits for a slot would otherwise keep a core busy, and ignore both Ctrl-C and a cancel."""
    ActiveExecution.sleep_til_ready = _sleep  # type: ignore[method-assign, assignment]


def restore_slots(instance: dg.DagsterInstance, name: str) -> None:
    """`dagster run wipe` deletes a pool's slots but keeps its limit, so that they are never made again."""
    storage = instance.event_log_storage
    for pool in storage.get_pool_limits():
        if pool.name != name or not pool.limit or storage.get_concurrency_info(name).slot_count:
            continue
        if pool.from_default:
            storage.initialize_concurrency_limit_to_default(name)
        else:
            storage.set_concurrency_slots(name, pool.limit)


def free_slots(instance: dg.DagsterInstance, run_id: str) -> None:
    instance.event_log_storage.free_concurrency_slots_for_run(run_id)


def terminate(instance: dg.DagsterInstance, run_id: str) -> None:
    instance.run_launcher.terminate(run_id)


def mark_failed(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_run_failed(run, message)


def latest_tag_by_partition(instance: dg.DagsterInstance, asset: dg.AssetKey, tag: str) -> dict[str, str]:
    """A tag of each partition's latest materialization, in one query and without loading the previews."""
    tags = instance.event_log_storage.get_latest_tags_by_partition(
        asset, dg.DagsterEventType.ASSET_MATERIALIZATION, [tag]
    )
    return {key: found[tag] for key, found in tags.items()}


def part_of(job: dg.JobDefinition, assets: list[dg.AssetKey], checks: list[dg.AssetCheckKey]) -> dg.JobDefinition:
    """`execute_in_process` can choose assets, but not their checks."""
    return job.get_subset(asset_selection=set(assets), asset_check_selection=set(checks))


def run_ids(instance: dg.DagsterInstance, wanted: dg.RunsFilter) -> list[str]:
    """Without loading the runs."""
    return list(instance.get_run_ids(wanted))


def latest_materialization_ids(instance: dg.DagsterInstance, asset: dg.AssetKey) -> Mapping[str, int]:
    """By partition. Later events have higher ids."""
    return instance.get_latest_storage_id_by_partition(asset, dg.DagsterEventType.ASSET_MATERIALIZATION)


def materializations(instance: dg.DagsterInstance, asset: dg.AssetKey, ids: list[int]) -> Iterator[dg.EventLogRecord]:
    for start in range(0, len(ids), _EVENTS_AT_ONCE):
        wanted = dg.AssetRecordsFilter(asset, storage_ids=ids[start : start + _EVENTS_AT_ONCE])
        yield from instance.fetch_materializations(wanted, _EVENTS_AT_ONCE).records


def runs_of_latest_materializations(instance: dg.DagsterInstance, asset: dg.AssetKey) -> set[str]:
    """The ids of the runs that made the asset last, and each of its partitions."""
    of_partitions = materializations(instance, asset, list(latest_materialization_ids(instance, asset).values()))
    runs = {record.run_id for record in instance.fetch_materializations(asset, 1).records}
    return runs | {record.run_id for record in of_partitions}


def run_dev(options: list[str], webserver_module: str) -> None:
    """`dagster dev`, which starts that module in the place of its webserver."""
    from dagster._cli import dev

    start = dev.open_ipc_subprocess

    def start_ours(command: list[str], **arguments: Any) -> Any:
        return start([webserver_module if part == "dagster_webserver" else part for part in command], **arguments)

    with mock.patch.object(dev, "open_ipc_subprocess", start_ours):
        dev.dev_command.main(options, auto_envvar_prefix="DAGSTER_CLI_DEV")


def run_webserver(serve: Callable[..., None]) -> None:
    """`dagster-webserver`, which gives its ASGI application and its options to `serve` instead of `uvicorn.run`."""
    from dagster_webserver import cli

    with mock.patch.object(cli, "uvicorn", SimpleNamespace(run=serve)):
        cli.main()


def serve_metadata_through(correct: Callable[[Mapping[str, Any]], Mapping[str, Any]]) -> None:
    """For that of events and of check results, in this process's webserver."""
    from dagster_graphql.implementation import events
    from dagster_graphql.schema import asset_checks

    entries_of = events.iterate_metadata_entries
    for module in (events, asset_checks):
        module.iterate_metadata_entries = lambda metadata: entries_of(correct(metadata))  # type: ignore[attr-defined]


def serve_descriptions_through(correct: Callable[[str], str]) -> None:
    """For those of check results, in this process's webserver."""
    from dagster_graphql.schema.asset_checks import GrapheneAssetCheckEvaluation

    describe: Any = GrapheneAssetCheckEvaluation.__init__

    def describe_correctly(evaluation: Any, event: Any) -> None:
        describe(evaluation, event)
        evaluation.description = evaluation.description and correct(evaluation.description)

    GrapheneAssetCheckEvaluation.__init__ = describe_correctly  # type: ignore[method-assign, assignment]


def serve_as_failed(failing: Callable[[dg.DagsterInstance, dg.AssetKey], list[str]]) -> None:
    """This process's webserver counts those partitions as failed too. Dagster counts only those whose run failed."""
    from dagster_graphql.implementation import fetch_partition_subsets

    subsets_of = fetch_partition_subsets.get_partition_subsets

    async def with_failing(instance: dg.DagsterInstance, context: Any, asset: dg.AssetKey, *rest: Any) -> Any:
        materialized, failed, in_progress = await subsets_of(instance, context, asset, *rest)
        if materialized is not None and failed is not None:
            failed = failed.with_partition_keys([key for key in failing(instance, asset) if key in materialized])
        return materialized, failed, in_progress

    fetch_partition_subsets.get_partition_subsets = with_failing  # type: ignore[assignment]


def serve_with_style(style: str) -> None:
    """Adds CSS to the page of this process's webserver."""
    from dagster_webserver.webserver import DagsterWebserver
    from starlette.responses import HTMLResponse

    page_of = DagsterWebserver.index_html_endpoint

    def styled_page(webserver: Any, request: Any) -> HTMLResponse:
        page = page_of(webserver, request)
        del page.headers["content-length"]
        body = bytes(page.body).replace(b"</head>", f"<style>{style}</style></head>".encode(), 1)
        return HTMLResponse(body, headers=page.headers)

    DagsterWebserver.index_html_endpoint = styled_page  # type: ignore[method-assign, assignment]


class _KeptEngines:
    """An engine, with its open connection, for each of the last few databases that were used."""

    def __init__(self) -> None:
        self._by_address: dict[str, sqlalchemy.Engine] = {}
        self._lock = threading.Lock()

    def create_engine(self, address: str, poolclass: Any, **options: Any) -> sqlalchemy.Engine:
        with self._lock:
            engine = self._by_address.pop(address, None)
            if engine is None:
                engine = sqlalchemy.create_engine(address, **options)
                engine.dispose = lambda close=True: None  # type: ignore[method-assign]
            self._by_address[address] = engine
        self.close(keep=_KEPT_ENGINES)
        return engine

    def close(self, keep: int = 0) -> None:
        with self._lock:
            while len(self._by_address) > keep:
                self._by_address.pop(next(iter(self._by_address))).pool.dispose()


@contextmanager
def reusing_sqlite_engines() -> Iterator[None]:
    """Halves the cost of a small run, for a process that launches many.

    For every statement, Dagster opens its database and compiles the statement anew. For every run, it loads all its
    migration scripts twice, to stamp that run's own database.
    """
    engines = _KeptEngines()
    load_scripts = ScriptDirectory.from_config
    scripts: dict[str | None, ScriptDirectory] = {}

    def scripts_of(config: Any) -> ScriptDirectory:
        location = config.get_main_option("script_location")
        if location not in scripts:
            scripts[location] = load_scripts(config)
        return scripts[location]

    with (
        closing(engines),
        mock.patch.object(sqlite_event_log, "create_engine", engines.create_engine),
        mock.patch.object(sqlite_run_storage, "create_engine", engines.create_engine),
        mock.patch.object(ScriptDirectory, "from_config", scripts_of),
    ):
        yield

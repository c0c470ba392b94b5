"""Connecting a simulator's worker to the step that starts it, through Dagster Pipes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import dagster as dg

from sim_assets.simulation.worker.process import Host


def pipes_host(context: dg.AssetExecutionContext) -> Host:
    """Pipes carries the run's context and the worker's log. Frames are too many for it, and take a socket."""

    @contextmanager
    def session() -> Iterator[Mapping[str, str]]:
        with dg.open_pipes_session(
            context.op_execution_context, dg.PipesEnvContextInjector(), dg.PipesTempFileMessageReader()
        ) as opened:
            yield opened.get_bootstrap_env_vars()

    return Host(session, context.log.info)

"""Where steps run: in the run's own process or, if the settings have a `cluster`, on Celery workers."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from dagster._core.execution.retries import RetryMode
from dagster._core.executor.in_process import InProcessExecutor

from sim_assets.deployment.liveness import alive
from sim_assets.deployment.pool import sleep_while_waiting
from sim_assets.home.layout import Home

QUEUE_TAG = "dagster-celery/queue"


class _Alive(dg.Executor):
    def __init__(self, inner: dg.Executor, home: Home) -> None:
        self._inner, self._home = inner, home

    def __getattr__(self, name: str) -> Any:  # Celery's loop asks the run's executor for its settings
        return getattr(self._inner, name)

    @property
    def retries(self) -> RetryMode:
        return self._inner.retries

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        self._home.create()
        with alive(self._home, plan_context.run_id):
            yield from self._inner.execute(plan_context, execution_plan)


@dg.executor(name="sim_assets")
def home_executor(context: dg.InitExecutorContext) -> dg.Executor:
    """Each step already uses every core, so on one machine a process per step would only add seconds of imports."""
    from sim_assets.home.settings import load_settings

    home = Home.locate()
    if cluster := load_settings(home.settings_path).cluster:
        from sim_assets.deployment.cluster import celery_executor

        return _Alive(celery_executor(cluster), home)
    sleep_while_waiting()
    return _Alive(InProcessExecutor(retries=RetryMode.DISABLED), home)

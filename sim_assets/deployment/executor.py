"""Where steps run: in the run's own process or, if the settings have a `cluster`, on Celery workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from sim_assets.deployment.dagster_internals import LateExecutor, in_process_executor, sleep_while_waiting
from sim_assets.home.layout import Home
from sim_assets.home.liveness import alive
from sim_assets.home.settings import load_settings
from sim_assets.stages.graph.assets import create_home

HOME_KEY = "home"


def queue_tags(gpu: bool) -> dict[str, str]:
    return {"dagster-celery/queue": "gpu" if gpu else "cpu"}


@contextmanager
def _executing(run_id: str, resources: dict[str, Any]) -> Iterator[dg.Executor]:
    """Each step already uses every core, so on one machine a process per step would only add seconds of imports."""
    if HOME_KEY not in resources:  # a team's own job, in definitions that were merged with ours
        yield in_process_executor()
        return
    home = Home.locate((resources[HOME_KEY] or {}).get("path"))
    create_home(home)
    cluster = load_settings(home.settings_path).cluster
    with alive(home, run_id):
        if cluster:
            from sim_assets.deployment.cluster import celery_executor

            yield celery_executor(cluster)
        else:
            sleep_while_waiting()
            yield in_process_executor()


@dg.executor(name="sim_assets")
def home_executor(context: dg.InitExecutorContext) -> dg.Executor:
    return LateExecutor(_executing)

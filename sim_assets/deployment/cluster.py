"""Dagster's Celery executor and its workers, from the `cluster` settings. This needs the `cluster` extra."""

import socket
from typing import Any

from dagster_celery.executor import CeleryExecutor
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

from sim_assets.home.options import Cluster, resolved


def celery_executor(cluster: Cluster) -> Any:
    address = resolved(cluster.redis)
    return CeleryExecutor.for_cli(broker=address, backend=address)


def serve(cluster: Cluster, queue: str, name: str) -> None:
    """One step at a time, since each uses every core or a whole card. Returns when the worker is stopped."""
    app = make_app(celery_executor(cluster).app_args())
    # Otherwise a busy worker reserves the next step. That step would wait beside an idle worker and, since it is
    # not acknowledged until it starts, Redis would deliver it a second time after an hour.
    app.conf.worker_disable_prefetch = True
    create_task(app)
    options = ["--concurrency=1", "--loglevel=INFO", "--without-gossip", "--without-mingle"]
    app.worker_main(["worker", f"--queues={queue}", f"--hostname={name}@{socket.gethostname()}", *options])

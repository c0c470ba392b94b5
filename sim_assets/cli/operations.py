"""The commands for a home that is left running."""

import os
from typing import Annotated, Literal

import typer

from sim_assets.cli.changes import withdrawn_in_words
from sim_assets.cli.console import AsJson, HomeOption, finish, print_json, progress_bar, say
from sim_assets.cli.home import bring_up_to_date, report
from sim_assets.common.errors import SimAssetsError


def backfill(
    assets: Annotated[list[str], typer.Argument(help="Such as accepted_exports.")],
    partition: Annotated[
        str, typer.Option(metavar="PATTERN", help="A family, family/task, capture run or checkpoint.")
    ] = "*",
    force: Annotated[bool, typer.Option("--force", help="Rebuild what is current too.")] = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Make only the assets that you name, with no server."""
    from sim_assets.deployment.runner import Selection
    from sim_assets.home.layout import Home

    located = Home.locate(home)
    located.require()
    report(located, bring_up_to_date(located, Selection(assets, partition, force)), as_json)


def verify(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Check every stored output against its hash, and rebuild what is damaged."""
    from sim_assets.home.context import Context
    from sim_assets.home.layout import Home
    from sim_assets.stages.graph.verifying import after_rebuilding, verify_outputs

    located = Home.locate(home)
    located.require()
    with progress_bar() as progress:
        found = verify_outputs(Context(located, progress))
    postponed = []
    withdrawn = []
    if any(damage.rebuilt for damage in found):
        done = bring_up_to_date(located)
        postponed = done.postponed
        withdrawn = done.withdrawn
        found = after_rebuilding(Context(located), found)
    if as_json:
        print_json({"damaged": found, "postponed": postponed, "withdrawn": withdrawn})
    else:
        for damage in found:
            say(f"{damage.path}: damaged; {'made again' if damage.rebuilt else 'restore it from a backup'}.")
        if not found:
            say("Every stored output matches its hash.")
        elif postponed:
            say("Some of that has to wait.")
        for line in withdrawn_in_words(withdrawn):
            say(line)
    finish(not found)


def worker(
    queue: Annotated[Literal["cpu", "gpu"], typer.Argument(help="The steps that it takes.")],
    gpu: Annotated[int | None, typer.Option(min=0, help="Its card, as nvidia-smi numbers them. Default: 0.")] = None,
    home: HomeOption = None,
) -> None:
    """Serve one queue of a cluster until stopped."""
    from filelock import Timeout

    from sim_assets.deployment.instance import open_instance
    from sim_assets.home.layout import HOME_VARIABLE, Home
    from sim_assets.home.settings import load_settings
    from sim_assets.simulation.simulators import WORKER_CARD_VARIABLE

    if queue == "cpu" and gpu is not None:
        raise SimAssetsError("A `cpu` worker uses no card. Leave --gpu out, or start `worker gpu`.")
    located = Home.locate(home)
    located.require()
    if not (cluster := load_settings(located.settings_path).cluster):
        raise SimAssetsError(f"{located.settings_path}: has no `cluster`. Add its `redis` and `postgres` addresses.")
    with open_instance(located):
        pass  # it writes the cluster's storage into dagster.yaml, and refuses if PostgreSQL does not answer
    from sim_assets.deployment.cluster import serve

    name = f"gpu{gpu or 0}" if queue == "gpu" else f"cpu{os.getpid()}"
    try:
        with located.lock("workers", f"{os.uname().nodename}.{name}").acquire(timeout=0):
            os.environ.update({"DAGSTER_HOME": str(located.dagster), HOME_VARIABLE: str(located.root)})
            if queue == "gpu":
                os.environ["CUDA_VISIBLE_DEVICES"] = os.environ[WORKER_CARD_VARIABLE] = str(gpu or 0)
            serve(cluster, queue, name)
    except Timeout:
        raise SimAssetsError(
            f"Card {gpu or 0} of this machine has a worker already. Give another with --gpu."
        ) from None

"""`sim-assets`. Exit 0: done. Exit 1: done, but a check failed. Exit 2: refused, with one message."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from sim_assets import __version__
from sim_assets.cli import datasets, doctor, goldens, home, operations, qa, simulation, steps
from sim_assets.cli.console import complain, spread_values
from sim_assets.common.errors import SimAssetsError

app = typer.Typer(
    help="Keeps exports, LeRobot datasets, re-renders, QA reports and diff GIFs of simulated episodes current.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS: list[Callable[..., None]] = [
    *(home.demo, home.run, home.ui, home.status, operations.backfill, operations.verify, operations.worker),
    *(steps.export, datasets.to_lerobot, datasets.trace, steps.validate),
    *(simulation.collect, simulation.render, simulation.replay, simulation.drift, simulation.debug_views),
    *(qa.qa, qa.diff_gifs, doctor.to_usd, doctor.doctor),
]
for _command in _COMMANDS:
    app.command()(_command)
app.add_typer(datasets.versions, name="versions")
app.add_typer(goldens.golden, name="golden")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sim-assets {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Declares `--version`."""


def main(arguments: list[str] | None = None) -> None:
    # Nothing here is large linear algebra, and idle BLAS threads spin on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what it has once used
    # By default, the collector walks every live record again and again while thousands are being read.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # nor need it walk them all as the process ends
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(spread_values(sys.argv[1:] if arguments is None else arguments), prog_name="sim-assets")
    except SimAssetsError as error:
        complain(f"error: {error}")
        sys.exit(2)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        complain(f"error: {where}{error.strerror or error}. Check the path, its permissions and the free space.")
        sys.exit(2)

"""The commands of `sim-assets`, and how a refusal becomes one message and exit 2."""

import errno
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from sim_assets import __version__
from sim_assets.cli import (
    datasets,
    doctor,
    editing,
    evaluation,
    goldens,
    home,
    operations,
    publishing,
    qa,
    simulation,
    steps,
    upkeep,
)
from sim_assets.cli.console import complain, spread_values
from sim_assets.common.errors import SimAssetsError

app = typer.Typer(
    help="Turns recordings of a simulated robot into datasets, and keeps them current. Start with `run` or `demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS: list[Callable[..., None]] = [
    home.demo,
    home.run,
    home.ui,
    home.status,
    editing.edit,
    operations.backfill,
    operations.verify,
    upkeep.prune,
    operations.worker,
    steps.export,
    datasets.to_lerobot,
    datasets.trace,
    publishing.publish,
    steps.validate,
    simulation.collect,
    simulation.render,
    simulation.replay,
    simulation.drift,
    simulation.debug_views,
    evaluation.evaluate,
    evaluation.compare,
    qa.qa,
    qa.qa_demos,
    qa.diff_gifs,
    doctor.to_usd,
    doctor.doctor,
]
for _command in _COMMANDS:
    app.command()(_command)
app.add_typer(upkeep.sources, name="sources")
app.add_typer(datasets.versions, name="versions")
app.add_typer(goldens.golden, name="golden")
# Unless a command has a `short_help`, the list in `--help` cuts its summary off at the end of the line.
for _group in (app, upkeep.sources, datasets.versions, goldens.golden):
    for _entry in _group.registered_commands:
        _entry.short_help = str(inspect.getdoc(_entry.callback)).partition("\n\n")[0]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sim-assets {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Declares `--version`."""


def _explain(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "Free some space, and run the command again."
    elif isinstance(error, PermissionError):
        remedy = "Check its permissions. To share a home, see docs/reference/operations.md."
    else:
        remedy = "Check the path, its permissions and the free space."
    cause = error.strerror or str(error)
    if error.filename:
        return f"{error.filename}: {cause}. {remedy}"
    return f"{cause}. {remedy}"


def dispatch(arguments: Sequence[str]) -> None:
    """Carries out one command line, and ends with `SystemExit`. Only our own errors keep their traceback."""
    try:
        app(spread_values(arguments), prog_name="sim-assets")
    except SimAssetsError as error:
        complain(f"error: {error}")
        sys.exit(2)
    except OSError as error:
        complain(f"error: {_explain(error)}")
        sys.exit(2)

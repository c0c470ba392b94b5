"""The commands for golden sets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim_assets.cli.console import AsJson, HomeOption, print_json, print_table, say

if TYPE_CHECKING:
    from sim_assets.qa.goldens import Golden, Goldens

golden = typer.Typer(help="Promote, list and roll back golden sets.", no_args_is_help=True)


def _existing_goldens(path: Path | None) -> "Goldens":
    from sim_assets.home.context import Context
    from sim_assets.home.layout import Home

    home = Home.locate(path)
    home.require()
    return Context(home).goldens


def _announce(current: "Golden", as_json: bool) -> None:
    if as_json:
        print_json(current.describe())
    else:
        say(f"`{current.record.name}` is at {current.record.version}: {current.path}")
        say("The next `sim-assets run` redoes the QA that depends on it.")


@golden.command()
def promote(
    source: Annotated[Path, typer.Argument(help="A capture run or a render.")],
    name: Annotated[str | None, typer.Option(help="Default: a render's episode, or the folder less its date.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Copy frames into a new version of a golden set, and make it current."""
    from sim_assets.home.context import Context
    from sim_assets.home.layout import Home
    from sim_assets.qa.goldens import Promotion
    from sim_assets.stages import golden_sets
    from sim_assets.stages.graph.assets import create_home

    located = Home.locate(home)
    promotion = Promotion.of(source)  # a refusal must leave no new home behind
    create_home(located)
    _announce(golden_sets.STAGE.promote(Context(located), promotion, name), as_json)


@golden.command("list")
def list_goldens(
    name: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """List every version, oldest first."""
    goldens = _existing_goldens(home)
    names = [name] if name else goldens.names()
    rows = [
        version.describe() | {"current": version.path == goldens.current_version(set_name)}
        for set_name in names
        for version in goldens.versions(set_name)
    ]
    if as_json:
        print_json(rows)
    elif not rows:
        say("There is no such golden set. Make one with `sim-assets golden promote RUN`.")
    else:
        keys = ["name", "version", "created", "frames", "renderer", "path"]
        lines = [[*(row[key] or "" for key in keys), "current" if row["current"] else ""] for row in rows]
        print_table([[*keys, ""], *lines], indent="")


@golden.command()
def rollback(
    name: str,
    version: Annotated[str | None, typer.Argument(help="Default: the one before the current one.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Make another version current. Nothing is deleted."""
    _announce(_existing_goldens(home).rollback(name, version), as_json)

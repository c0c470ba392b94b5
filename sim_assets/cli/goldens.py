"""The commands for golden sets."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sim_assets.cli.console import AsJson, HomeOption, print_json, print_table, say

golden = typer.Typer(help="Promote, list and roll back golden sets.", no_args_is_help=True)


def _goldens(home: Path | None, create: bool = False) -> Any:
    from sim_assets.home.goldens import Goldens
    from sim_assets.home.layout import Home

    located = Home.locate(home)
    if not create:
        located.require()
    return Goldens(located)


def _announce(described: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(described)
    else:
        say(f"`{described['name']}` is at {described['version']}: {described['path']}")
        say("The next `sim-assets run` redoes the QA that depends on it.")


@golden.command()
def promote(
    source: Annotated[Path, typer.Argument(help="A capture run or a render.")],
    name: Annotated[str | None, typer.Option(help="Default: a render's episode, or the folder less its date.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Copy frames into a new version of a golden set, and make it current."""
    _announce(_goldens(home, create=True).promote(source, name).describe(), as_json)


@golden.command("list")
def list_goldens(
    name: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """List every version, oldest first."""
    goldens = _goldens(home)
    rows = [
        version.describe() | {"current": version.path == goldens.current_version(each)}
        for each in ([name] if name else goldens.names())
        for version in goldens.versions(each)
    ]
    if as_json:
        print_json(rows)
    elif not rows:
        say("There is no such golden set. Make one with `sim-assets golden promote RUN`.")
    else:
        keys = ["name", "version", "created", "frames", "renderer", "path"]
        lines = [[*(row[key] or "" for key in keys), "current" * row["current"]] for row in rows]
        print_table([[*keys, ""], *lines], indent="")


@golden.command()
def rollback(
    name: str,
    version: Annotated[str | None, typer.Argument(help="Default: the one before the current one.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Make another version current. Nothing is deleted."""
    _announce(_goldens(home).rollback(name, version).describe(), as_json)

"""The commands for golden sets."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sim_assets.cli.console import AsJson, HomeOption, print_json, print_table, say
from sim_assets.common.names import counted

if TYPE_CHECKING:
    from sim_assets.home.context import Context

golden = typer.Typer(help="Promote, list and roll back golden sets.", no_args_is_help=True)


def _existing(path: Path | None) -> "Context":
    from sim_assets.home.context import Context
    from sim_assets.home.layout import Home

    home = Home.locate(path)
    home.require()
    return Context(home)


def _announce(context: "Context", current: dict[str, Any]) -> None:
    name = current["name"]
    renderer = f" for {current['drawn_by']}" if current["drawn_by"] else ""
    repeats = f", with {counted(current['repeats'], 'repeat')}" if current["repeats"] else ""
    say(f"`{name}` is at {current['version']}{renderer}{repeats}: {current['path']}")
    say("The next `sim-assets run` redoes the QA that depends on it.")
    standing = context.goldens.standing(name)
    if standing and standing.kept:
        say(
            f"It leaves alone {counted(len(standing.kept), 'run')} that passed earlier, "
            f"unless you ask: sim-assets golden rejudge {shlex.quote(name)}"
        )


@golden.command()
def promote(
    source: Annotated[Path, typer.Argument(help="A capture run or a render.")],
    name: Annotated[str | None, typer.Option(help="Default: a render's episode, or the folder less its date.")] = None,
    repeat: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Another render of the same frames, to learn the noise.")
    ] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Copy frames into a new version of a golden set, and make it current for their renderer."""
    from sim_assets.stages.graph.promoting import promote_golden

    current = promote_golden(source, repeats=repeat or (), name=name, home=home)
    if as_json:
        print_json(current)
        return
    context = _existing(home)
    _announce(context, current)
    versions = [version.describe() for version in context.goldens.versions(current["name"])]
    with_repeats = [row["version"] for row in versions if row["repeats"] and row["drawn_by"] == current["drawn_by"]]
    if with_repeats and not current["repeats"]:
        say(f"It has no repeats, though {with_repeats[-1]} has, so noise will fail new runs. Add some with --repeat.")


@golden.command("list")
def list_goldens(
    name: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """List every version, oldest first."""
    goldens = _existing(home).goldens
    rows = []
    for set_name in [name] if name else goldens.names():
        current = goldens.current_versions(set_name).values()
        standing = goldens.standing(set_name)
        kept = standing.kept if standing else {}
        for version in goldens.versions(set_name):
            runs = sorted(key for key, run in kept.items() if run.version == version.path.name)
            rows.append(version.describe() | {"current": version.path in current, "kept_runs": runs})
    if as_json:
        print_json(rows)
    elif not rows:
        say("There is no such golden set. Make one with `sim-assets golden promote RUN`.")
    else:
        keys = ["name", "version", "created", "frames", "repeats", "drawn_by", "path"]
        lines = [[*(row[key] or "" for key in keys), _use_of(row)] for row in rows]
        print_table([["name", "version", "created", "frames", "repeats", "renderer", "path", ""], *lines], indent="")


def _use_of(row: dict[str, Any]) -> str:
    if row["current"]:
        return "current"
    return f"judges {counted(len(row['kept_runs']), 'earlier run')}" if row["kept_runs"] else ""


@golden.command()
def rollback(
    name: str,
    version: Annotated[str | None, typer.Argument(help="Default: the one before the last promotion.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Make another version current for its renderer. Nothing is deleted."""
    from sim_assets.stages.graph import promoting

    context = _existing(home)
    before = context.goldens.current_versions(name)
    current = promoting.rollback(context, name, version).describe()
    if as_json:
        print_json(current)
        return
    for renderer in before.keys() - context.goldens.current_versions(name).keys() - {None}:
        say(f"`{name}` now has no version for {renderer}.")
    _announce(context, current)


@golden.command()
def rejudge(
    name: str,
    runs: Annotated[list[str] | None, typer.Argument(help="Their folders' names. Default: all.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Have capture runs that passed before a promotion judged by the current version."""
    from sim_assets.stages.graph import promoting

    released = promoting.rejudge(_existing(home), name, runs or ())
    if as_json:
        print_json({"name": name, "runs": released})
    elif released:
        say(f"The next `sim-assets run` judges {counted(len(released), 'run')} by the current version of `{name}`.")
    else:
        say(f"The current version of `{name}` judges them already.")

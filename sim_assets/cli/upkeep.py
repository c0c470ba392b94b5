"""The commands that look after a home's sources and its disk."""

from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim_assets.cli.changes import changes_in_words
from sim_assets.cli.console import (
    AsJson,
    DryRun,
    HomeOption,
    complain,
    in_words,
    print_json,
    print_table,
    progress_bar,
    say,
)
from sim_assets.common.names import counted

if TYPE_CHECKING:
    from sim_assets.home.layout import Home

sources = typer.Typer(help="Show or remove the home's sources.", no_args_is_help=True)

_WHY_KEPT = {
    "newest": "among the newest; see --keep",
    "pinned": "pinned",
    "evaluated": "an evaluated checkpoint was trained on it",
    "recent": "current not long ago, so a training job may be reading; see --older-than",
    "in_use": "in use by a build, a publish or another process",
    "paired": "validation data of a version that stays",
}


def _located(home: Path | None) -> "Home":
    from sim_assets.home.layout import Home

    located = Home.locate(home)
    located.require()
    return located


@sources.command("list")
def list_command(home: HomeOption = None, as_json: AsJson = False) -> None:
    """List the sources, with their episodes as of the last run."""
    from sim_assets.stages.graph.sources import list_sources

    listed = list_sources(_located(home))
    if as_json:
        print_json({"sources": listed})
        return
    if not listed:
        say("No sources yet. Add one with `sim-assets run SOURCE`.")
    for source in listed:
        say(f"{source.path}{'' if source.exists else ' (not there now)'}")
        families = f", in {', '.join(source.families)}" if source.families else ""
        say(f"  {counted(source.episodes, 'episode')}, {source.accepted:,} accepted{families}")
        if source.settings:
            say(f"  {in_words(source.settings)}")


@sources.command()
def remove(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="As `sources list` shows it.", readable=False)],
    dry_run: DryRun = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Take a source out of the settings, and say what goes with it. Its recordings stay."""
    from sim_assets.stages.graph.sources import remove_source

    located = _located(home)
    with progress_bar() as progress:
        removal = remove_source(located, path, dry_run, progress)
    for warning in removal.warnings:
        complain(f"warning: {warning}")
    if as_json:
        print_json(removal)
        return
    say(f"{'Would remove' if dry_run else 'Removed'} the source {removal.path}. Its recordings stay where they are.")
    for line in changes_in_words("What goes with it at the next run", removal.withdrawn):
        say(line)
    if not removal.withdrawn:
        say("Nothing goes with it.")


def print_disk_use(home: "Home", as_json: bool) -> None:
    from rich.filesize import decimal

    from sim_assets.stages.graph.disk import disk_use
    from sim_assets.stages.graph.status import Status
    from sim_assets.stages.graph.status_document import status_document

    use = disk_use(home)
    if as_json:
        print_json({**status_document(Status(home)), "disk": use})
        return
    say(f"{home.root} takes {decimal(use.total)}, and {decimal(use.free)} are free.")
    print_table((kind.replace("_", " "), decimal(size)) for kind, size in use.kinds.items() if size)
    say("A file that several share, such as a video, counts for the first.")
    say("`sim-assets prune --dry-run` says what can be freed.")


def prune(
    keep: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Versions of each dataset. Default: keep_versions, else 1.")
    ] = None,
    older_than: Annotated[
        int, typer.Option(min=0, max=36500, metavar="DAYS", help="Spare what was current, or ran, more recently.")
    ] = 7,
    dry_run: DryRun = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Delete old dataset versions, old runs, and the shaped exports of recipes that are gone."""
    from rich.filesize import decimal

    from sim_assets.deployment.history import prune_history
    from sim_assets.stages.graph.pruning import Retention, prune_datasets

    located = _located(home)
    age = timedelta(days=older_than)
    with progress_bar() as progress:
        progress("Pruning versions", 0, 1)
        pruning = prune_datasets(located, Retention(keep, age, dry_run))
        progress("Pruning the run history", 0, 1)
        history = prune_history(located, age, dry_run)
    freed = history.bytes + sum(deleted.bytes for deleted in pruning.deleted)
    if as_json:
        print_json({"dry_run": dry_run, "freed": freed, **vars(pruning), "history": history})
        return
    rows: list[tuple[object, str]] = [(deleted.path, decimal(deleted.bytes)) for deleted in pruning.deleted]
    if history.runs:
        rows.append((f"{counted(history.runs, 'run')} of the history", decimal(history.bytes)))
    if rows:
        say(f"{'Would free' if dry_run else 'Freed'} {decimal(freed)}:")
        print_table(rows)
    else:
        say("Nothing to delete.")
    kept = defaultdict(list)
    for item in pruning.kept:
        kept[item.reason].append(item.path)
    for reason, (first, *others) in kept.items():
        more = f" and {len(others):,} more" if others else ""
        say(f"Kept {first}{more}: {_WHY_KEPT[reason]}.")

"""What commands share: options, printing and progress."""

import json
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sim_assets.cli.interrupts import stop_if_interrupted
from sim_assets.common.names import printable
from sim_assets.common.progress import Pace, Progress

LINE_INTERVAL_S = 15


def _join_home(path: Path | None) -> Path | None:
    """Runs before any command on a home, so that all it writes there suits the home's other users."""
    from sim_assets.deployment.sharing import write_for_the_group
    from sim_assets.home.layout import Home

    write_for_the_group(Home.locate(path).root)
    return path


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value instead of text.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]
HomeOption = Annotated[
    Path | None,
    typer.Option("--home", callback=_join_home, help="Default: $SIM_ASSETS_HOME, else ./sim-assets-home."),
]
Fps = Annotated[int | None, typer.Option(min=1, help="Steps per second, for recordings that hold no rate.")]
Prompt = Annotated[str | None, typer.Option(help="The instruction, for recordings that hold none.")]
FormatName = Annotated[
    str | None, typer.Option("--format", metavar="NAME", help="Such as libero, for files that do not show theirs.")
]
KeepFailed = Annotated[bool, typer.Option("--keep-failed", help="Accept failures too, with a success column.")]
SkipRows = Annotated[int | None, typer.Option(min=0, metavar="N", help="Drop the first N rows of each episode.")]
Mirror = Annotated[bool, typer.Option("--mirror", help="Swap the pictures' left and right.")]
ColourOrder = Annotated[Literal["rgb", "bgr"] | None, typer.Option(help="bgr: the pictures have red and blue swapped.")]
CameraOrder = Annotated[
    list[str] | None, typer.Option(metavar="NAME...", help="The cameras of a side-by-side video, from the left.")
]

_LIST_OPTIONS = (
    "--cameras",
    "--camera-order",
    "--observations",
    "--resize",
    "--state",
    "--kinds",
    "--views",
    "--resolution",
    "--vary",
)


def spread_values(arguments: Sequence[str]) -> list[str]:
    """`--cameras a b` as `--cameras a --cameras b`: the tools replaced here take lists so, and Click cannot."""
    spread: list[str] = []
    lists = (*_LIST_OPTIONS, "--family") if "to-lerobot" in arguments[:1] else _LIST_OPTIONS
    option = None
    for argument in arguments:
        if argument.startswith("-") and not argument[1:].isdigit():
            option = argument if argument in lists else None
        elif option and spread[-1] != option:
            spread.append(option)
        spread.append(argument)
    return spread


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    def plain(item: Any) -> Any:
        return asdict(item) if is_dataclass(item) and not isinstance(item, type) else str(item)

    print(json.dumps(value, indent=2, default=plain))


def print_table(rows: Iterable[Sequence[object]], indent: str = "  ") -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say((indent + "  ".join(map(str.ljust, row, widths))).rstrip())


def finish(passed: bool) -> None:
    raise typer.Exit(0 if passed else 1)


@contextmanager
def _progress_lines() -> Iterator[Progress]:
    """The latest report as a plain line at each interval, even if nothing has moved: a log then shows life."""
    pace = Pace("Starting")
    started = time.monotonic()
    finished = threading.Event()

    def print_lines() -> None:
        while not finished.wait(LINE_INTERVAL_S):
            elapsed = timedelta(seconds=round(time.monotonic() - started))
            with suppress(OSError):  # the work goes on when its log is full or its reader has left
                complain(f"[{elapsed}] {pace.in_words()}")

    printer = threading.Thread(target=print_lines, daemon=True)
    printer.start()
    try:
        yield pace.note
    finally:
        finished.set()
        printer.join()


@contextmanager
def _terminal_bar() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    pace = Pace()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None, left="")

        def report(label: str, done: int, total: int) -> None:
            pace.note(label, done, total)
            bar.update(task, left=pace.time_left())
            # The total never reads as reached, which would stop the spinner and the clock for later stages.
            bar.update(task, description=printable(label), completed=min(done, total - 0.001), total=total or None)

        yield report


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shows progress on standard error: as a bar on a terminal, and as a line now and then anywhere else."""
    display = _terminal_bar() if sys.stderr.isatty() else _progress_lines()
    with display as show:

        def report(label: str, done: int, total: int) -> None:
            stop_if_interrupted()
            show(label, done, total)

        yield report


def in_words(values: Mapping[str, object]) -> str:
    return ", ".join(f"{key} {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()) or "none"

"""What commands share: options, printing and progress."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from sim_assets.common.progress import Progress, silent

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value instead of text.")]
HomeOption = Annotated[Path | None, typer.Option("--home", help="Default: $SIM_ASSETS_HOME, else ./sim-assets-home.")]
Fps = Annotated[int | None, typer.Option(min=1, help="Steps per second, for recordings that hold no rate.")]
Prompt = Annotated[str | None, typer.Option(help="The instruction, for recordings that hold none.")]
KeepFailed = Annotated[bool, typer.Option("--keep-failed", help="Accept failures too, with a success column.")]

_LIST_OPTIONS = ("--cameras", "--observations", "--resize", "--state", "--kinds", "--views", "--resolution")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def spread_values(arguments: Sequence[str]) -> list[str]:
    """`--cameras a b` as `--cameras a --cameras b`: the tools replaced here take lists so, and Click cannot."""
    spread: list[str] = []
    option, has_value = None, False
    lists = (*_LIST_OPTIONS, "--family") if "to-lerobot" in arguments[:1] else _LIST_OPTIONS
    for argument in arguments:
        if argument.startswith("-") and not argument[1:].isdigit():
            option, has_value = argument if argument in lists else None, False
        elif option:
            spread += [option] if has_value else []
            has_value = True
        spread.append(argument)
    return spread


def _printable(text: str) -> str:
    """Names and prompts come from other people's files, and must not steer the terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def say(text: str = "") -> None:
    print(_printable(text), flush=True)


def complain(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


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
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)
        # The total never reads as reached, which would stop the spinner and the clock for later stages.
        yield lambda label, done, total: bar.update(
            task, description=_printable(label), completed=min(done, total - 0.001), total=total or None
        )

"""The commands that work on a home."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from sim_assets.cli.changes import print_forecast, withdrawn_in_words
from sim_assets.cli.console import (
    AsJson,
    CameraOrder,
    ColourOrder,
    DryRun,
    FormatName,
    Fps,
    HomeOption,
    KeepFailed,
    Mirror,
    Prompt,
    SkipRows,
    complain,
    finish,
    print_json,
    progress_bar,
    say,
)
from sim_assets.cli.upkeep import print_disk_use
from sim_assets.common.errors import SimAssetsError

if TYPE_CHECKING:
    from sim_assets.deployment.runner import Report, Selection
    from sim_assets.home.context import Context
    from sim_assets.home.layout import Home
    from sim_assets.home.settings import Settings

_SHOWN_WARNINGS = 20
_SHOWN_ERRORS = 5


def _stay_stoppable() -> None:
    """A shell ignores SIGINT in background jobs, and Dagster would then ignore SIGTERM as well."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def bring_up_to_date(home: "Home", selection: "Selection | None" = None) -> "Report":
    from sim_assets.home.context import Context

    done = _launch_runs(Context(home), selection)
    _raise_errors(done)
    return done


def _launch_runs(context: "Context", selection: "Selection | None" = None) -> "Report":
    _stay_stoppable()
    with progress_bar() as progress:
        from sim_assets.deployment import runner

        context.progress = progress
        done = runner.bring_up_to_date(context, selection or runner.Selection())
    absent = [
        f"{path}: holds no capture run. Mount it, or remove it from `captures`." for path in context.captures.absent
    ]
    for note in [*context.scan.notes, *absent, *context.checkpoints.notes, *done.postponed][:_SHOWN_WARNINGS]:
        complain(f"warning: {note}")
    if done.tracebacks:
        complain(done.tracebacks[0])
    return done


def _raise_errors(done: "Report") -> None:
    if done.errors:
        for line in withdrawn_in_words(done.withdrawn):
            complain(line)
        raise SimAssetsError("\n".join(list(dict.fromkeys(done.errors))[:_SHOWN_ERRORS]))


def demo(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Try it out: record a few episodes, make datasets and check their pictures."""
    from sim_assets.cli import summary
    from sim_assets.home.layout import Home
    from sim_assets.stages.graph.demo import PLANTED_EPISODE, demo_surprises, is_planted, prepare_demo, variants_picture
    from sim_assets.stages.graph.status import Status
    from sim_assets.stages.graph.status_document import status_document

    located = Home.locate(home)
    prepare_demo(located)
    announce = complain if as_json else say
    announce(
        "Recording six pick-and-place attempts with MuJoCo, then making datasets, variants, replays and QA reports.\n"
        f"One regression is planted on purpose: a light is moved when {PLANTED_EPISODE} is rendered again.\n"
    )
    done = bring_up_to_date(located)
    found = Status(located)
    surprises = demo_surprises(found)
    if as_json:
        print_json({**status_document(found), "runs": done.runs, "planted": PLANTED_EPISODE})
    else:
        summary.print_status(found, expected=is_planted)
        say("\n" + (" ".join(surprises) or "QA found the planted regression, and nothing else failed."))
        if picture := variants_picture(found):
            say(f"See an episode and its two variants in {picture}")
        summary.print_next_steps(located)
    finish(not surprises)


def run(
    sources: Annotated[
        list[Path] | None, typer.Argument(metavar="[SOURCE]...", help="Folders or files. The home remembers them.")
    ] = None,
    home: HomeOption = None,
    format: FormatName = None,
    fps: Fps = None,
    prompt: Prompt = None,
    family: Annotated[str | None, typer.Option(help="One family for all of the source's episodes.")] = None,
    accept: Annotated[str | None, typer.Option(metavar="JQ", help="Replaces the format's acceptance rule.")] = None,
    keep_failed: KeepFailed = False,
    skip_rows: SkipRows = None,
    mirror: Mirror = False,
    colour_order: ColourOrder = None,
    camera_order: CameraOrder = None,
    captures: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="A folder of capture runs to watch.")
    ] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Find episodes under each SOURCE, and bring the datasets and checks up to date."""
    from sim_assets.cli import summary
    from sim_assets.home.context import Context
    from sim_assets.home.layout import Home
    from sim_assets.home.sources import (
        add_sources,
        check_captures,
        check_sources,
        families_fed,
        settings_with,
        watch_captures,
    )
    from sim_assets.stages.graph.assets import create_home
    from sim_assets.stages.graph.status import Status

    located = Home.locate(home)
    flags = {
        "format": format,
        "fps": fps,
        "prompt": prompt,
        "family": family,
        "accept": accept,
        "keep_failed": keep_failed or None,
        "skip_rows": skip_rows,
        "mirror": mirror or None,
        "colour_order": colour_order,
        "camera_order": camera_order,
    }
    given = {key: value for key, value in flags.items() if value is not None}
    if given and not sources:
        flag = f"--{next(iter(given)).replace('_', '-')}"
        raise SimAssetsError(f"{flag} describes a source. Name it: `sim-assets run SOURCE {flag} …`.")

    # Everything is checked first, so that a refusal writes nothing.
    fed = check_sources(located, sources or [], given)
    check_captures(located, captures or [])
    if not (sources or captures or located.settings_path.exists()):
        located.require()
    if dry_run:
        _foresee(located, settings_with(located, sources or [], given, captures or []), as_json)
    create_home(located)
    if sources:
        add_sources(located, sources, given)
    if captures:
        watch_captures(located, captures)

    context = Context(located)
    done = _launch_runs(context)
    if done.errors and done.redone["lerobot_datasets"] and not as_json:
        summary.print_status(Status(located))
    _raise_errors(done)
    families = families_fed(fed, context.scan) if fed is not None and (sources or captures) else None
    report(located, done, as_json, families, captures=bool(captures or not sources))


def _foresee(home: "Home", settings: "Settings", as_json: bool) -> NoReturn:
    from sim_assets.stages.graph.assets import output_folders
    from sim_assets.stages.graph.forecast import forecast

    home.require_room(output_folders())
    with progress_bar() as progress:
        found = forecast(home, settings, progress)
    for note in [*found.warnings, *found.postponed][:_SHOWN_WARNINGS]:
        complain(f"warning: {note}")
    print_forecast(home, found, as_json)
    if found.refused:
        raise SimAssetsError("\n".join(found.refused[:_SHOWN_ERRORS]))
    raise typer.Exit(1 if found.postponed else 0)


def report(
    home: "Home", done: "Report", as_json: bool, families: set[str] | None = None, captures: bool = True
) -> None:
    """Prints the status of those families, by default all, and exits."""
    from sim_assets.cli import summary
    from sim_assets.stages.graph.status import Status
    from sim_assets.stages.graph.status_document import status_document

    found = Status(home, families, captures)
    if as_json:
        print_json({**status_document(found), "runs": done.runs, "redone": done.redone, "withdrawn": done.withdrawn})
    else:
        summary.print_status(found)
        for line in withdrawn_in_words(done.withdrawn):
            say(line)
        summary.print_work(done.runs, done.redone)
        summary.print_next_steps(home)
    finish(not done.postponed and all(fault.check.warning for fault in found.faults()))


def status(
    disk: Annotated[bool, typer.Option("--disk", help="Show the disk use by kind.")] = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Show the episodes, datasets and failed checks as of the last run."""
    from sim_assets.cli import summary
    from sim_assets.home.layout import Home
    from sim_assets.stages.graph.status import Status
    from sim_assets.stages.graph.status_document import status_document

    located = Home.locate(home)
    located.require()
    if disk:
        print_disk_use(located, as_json)
    elif as_json:
        print_json(status_document(Status(located)))
    else:
        summary.print_status(Status(located))


def ui(
    home: HomeOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    review_only: Annotated[
        bool, typer.Option("--review-only", help="Serve only the review pages, for a home in your own Dagster.")
    ] = False,
) -> None:
    """Serve Dagster's UI and the review pages, on loopback, and keep the home current."""
    from sim_assets.deployment.server import serve, serve_review
    from sim_assets.home.layout import Home

    if review_only:
        serve_review(Home.locate(home), port, say)
    else:
        raise typer.Exit(serve(Home.locate(home), port, say))

"""The commands for capture folders."""

from pathlib import Path
from typing import Annotated

import typer

from sim_assets.cli.console import AsJson, complain, finish, print_json, progress_bar, say
from sim_assets.cli.simulation import AssetDirs, Demo, Python, Timeout, api_arguments
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import counted
from sim_assets.qa.outline import describe_comparison, describe_gaps, describe_setting
from sim_assets.qa.schema import Report, Verdict, in_words

_LISTED_CAUSES = 5
_LISTED_SETTINGS = 10


def qa(
    capture: Annotated[Path, typer.Argument(help="A folder of frames, in any of Isaac Sim's layouts.")],
    golden: Annotated[Path | None, typer.Option(metavar="DIR", help="Compare with these frames.")] = None,
    repeat: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="The golden rendered with another seed, to learn the noise. Repeatable."),
    ] = None,
    report_path: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: CAPTURE/qa_report.json.")] = None,
    home: Annotated[Path | None, typer.Option(metavar="DIR", help="Use this home's limits. Default: none.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Limits, in YAML.")] = None,
    num_frames: Annotated[int | None, typer.Option(min=1, help="Fail if a camera has fewer.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    max_mean_difference: Annotated[float | None, typer.Option(help="Levels, over a frame. Default: 2.")] = None,
    max_local_difference: Annotated[
        float | None, typer.Option(help="Levels, in any 16 × 16 window. Default: 6.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check captured frames, by themselves or against a golden, and write qa_report.json and its page."""
    from sim_assets.qa import standalone

    with progress_bar() as progress:
        report = standalone.qa(
            capture,
            golden=golden,
            repeats=repeat or (),
            report_path=report_path,
            home=home,
            config=config,
            num_frames=num_frames,
            junit=junit,
            max_mean_difference=max_mean_difference,
            max_local_difference=max_local_difference,
            progress=progress,
        )
    _warn_of_gaps(report)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    finish(report["verdict"] == Verdict.PASS)


def qa_demos(
    path: Annotated[Path, typer.Argument(help="A file of robosuite, robomimic or LIBERO demos, or a folder of them.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder per demo.")] = Path("output/qa_demos"),
    number: Demo = None,
    demos: Annotated[int | None, typer.Option(min=1, help="How many of each file. Default: 5.")] = None,
    samples: Annotated[int | None, typer.Option(min=1, help="States of each demo. Default: 8.")] = None,
    max_mean_difference: Annotated[
        float | None, typer.Option(help="Levels, over a frame or a surface. Default: 2.")
    ] = None,
    max_local_difference: Annotated[
        float | None, typer.Option(help="Levels, in any 16 × 16 window. Default: 6.")
    ] = None,
    asset_dirs: AssetDirs = None,
    python: Python = None,
    timeout_s: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Check that today's simulator still draws demos as their stored pictures show them."""
    arguments = api_arguments(locals())
    from sim_assets import api

    with progress_bar() as progress:
        result = api.qa_demos(**arguments, progress=progress)
    for reason in result.skipped:
        complain(f"warning: not compared: {reason}")
    for report in result.reports:
        _warn_of_gaps(report)
        if not as_json:
            _print_report(report)
    if as_json:
        print_json(result)
    finish(all(report["verdict"] == Verdict.PASS for report in result.reports))


def _warn_of_gaps(report: Report) -> None:
    for sentence in describe_gaps(report):
        complain(f"warning: {sentence[0].lower()}{sentence[1:]}")


def _print_report(report: Report) -> None:
    for failure in report["failures"]:
        say(failure)
    for cause in report["causes"][:_LISTED_CAUSES]:
        say(f"Likely cause, {in_words(cause['name'])}: {cause['evidence']}")
    for row in report["settings_that_differ"][:_LISTED_SETTINGS]:
        say(describe_setting(row))
    if "hint" in report:
        say(report["hint"])
    say(describe_comparison(report))
    failed = f"{report['summary']['frames_failed']:,} of {counted(len(report['frame_metrics']), 'frame')} failed"
    if report["verdict"] == Verdict.FAIL and not report["summary"]["frames_failed"]:
        failed = "the run as a whole, for the reasons above"
    say(f"{report['verdict']}: {failed}. Report: {report['config']['report_path']}")
    say(f"Page: {report['config']['page']}")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _split_arguments(arguments: list[str]) -> tuple[str | None, dict[str, float]]:
    """The report, if one is named, and those of `amplify` and `fps` that are given."""
    report = None
    numbers = arguments
    if arguments and (not _is_number(arguments[0]) or Path(arguments[0]).is_file()):
        report, *numbers = arguments
    if len(numbers) > 2 or not all(map(_is_number, numbers)):
        raise SimAssetsError(f"Expected at most two numbers, AMPLIFY and FPS, but got: {' '.join(numbers)}")
    if report in ("", "-"):
        report = None
    return report, dict(zip(("amplify", "fps"), map(float, numbers), strict=False))


def diff_gifs(
    captured: Path,
    golden: Path,
    rest: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[REPORT|-] [AMPLIFY] [FPS]",
            help="A report limits the GIFs to its failed frames. AMPLIFY is 10 and FPS is 5 by default.",
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: beside the captured frames.")] = None,
    select: Annotated[str | None, typer.Option(metavar="JQ", help="Picks frames from the report.")] = None,
    side_by_side: Annotated[
        bool, typer.Option("--side-by-side", help="Also write golden | capture | difference, labelled.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Animate the difference from a golden: black is identical, brighter is larger."""
    from sim_assets.qa import standalone

    report, numbers = _split_arguments(rest or [])
    with progress_bar() as progress:
        result = standalone.diff_gifs(
            captured,
            golden,
            report=report,
            amplify=numbers.get("amplify", 10),
            fps=numbers.get("fps", 5),
            output=output,
            select=select,
            side_by_side=side_by_side,
            progress=progress,
        )
    for skipped in result.skipped:
        complain(f"warning: not in the GIF: {skipped}")
    if as_json:
        print_json(result)
        return
    for gif in result.gifs:
        say(f"{gif.path} ({counted(len(gif.frames), 'frame')})")
    if not result.gifs:
        say("The report selects no frame that can be drawn, so there is no GIF.")

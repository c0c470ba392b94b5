"""The commands for capture folders."""

from pathlib import Path
from typing import Annotated

import typer

from sim_assets.cli.console import AsJson, complain, finish, print_json, progress_bar, say
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import counted


def qa(
    capture: Annotated[Path, typer.Argument(help="A folder of frames, in any of Isaac Sim's layouts.")],
    golden: Annotated[Path | None, typer.Option(metavar="DIR", help="Compare with these frames.")] = None,
    report_path: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: CAPTURE/qa_report.json.")] = None,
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
            report_path=report_path,
            config=config,
            num_frames=num_frames,
            junit=junit,
            max_mean_difference=max_mean_difference,
            max_local_difference=max_local_difference,
            progress=progress,
        )
    summary = report["summary"]
    if summary["not_checked"]:
        complain(f"warning: these kinds are not checked: {', '.join(summary['not_checked'])}.")
    if summary["not_compared"]:
        complain(f"warning: the golden has no {' or '.join(summary['not_compared'])} to compare with.")
    if as_json:
        print_json(report)
    else:
        path = report["config"]["report_path"]
        for failure in report["failures"]:
            say(failure)
        for cause in report["causes"][:5]:
            say(f"Likely cause, {cause['name'].replace('_', ' ')}: {cause['evidence']}")
        for each in report["settings_that_differ"][:10]:
            say("Recorded differently: {setting} is {captured}, and was {golden} for the golden.".format(**each))
        frames = counted(len(report["frame_metrics"]), "frame")
        say(f"{report['verdict']}: {summary['frames_failed']:,} of {frames} failed. Report: {path}")
        say(f"Page: {report['config']['page']}")
    finish(report["verdict"] == "PASS")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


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

    numbers, report = list(rest or ()), None
    if numbers and (not _is_number(numbers[0]) or Path(numbers[0]).is_file()):
        report = numbers.pop(0)
    if len(numbers) > 2 or not all(map(_is_number, numbers)):
        raise SimAssetsError(f"Expected at most two numbers, AMPLIFY and FPS, but got: {' '.join(numbers)}")
    amplify, fps = map(float, numbers + ["10", "5"][len(numbers) :])
    with progress_bar() as progress:
        result = standalone.diff_gifs(
            captured,
            golden,
            report=None if report in ("", "-") else report,
            amplify=amplify,
            fps=fps,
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
        say("The report selects no frame, so there is no GIF.")

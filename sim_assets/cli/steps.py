"""The commands that export and validate episodes, with no home."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from sim_assets.cli.console import (
    AsJson,
    CameraOrder,
    ColourOrder,
    FormatName,
    Fps,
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
from sim_assets.common.names import counted


def export(
    source: Annotated[Path, typer.Argument(help="One episode or, with --accepted-datagen, a collection.")],
    output: Annotated[Path, typer.Argument(help="The traj_* folder itself or, for a collection, their root.")],
    accepted_datagen: Annotated[
        bool, typer.Option("--accepted-datagen", help="Export a collection's accepted episodes.")
    ] = False,
    cameras: Annotated[list[str] | None, typer.Option(metavar="NAME...", help="Default: all.")] = None,
    state_field: Annotated[str, typer.Option(help="A dataset of `robot`, or of a demo.")] = "policy_state",
    action_source: Annotated[
        str,
        typer.Option(metavar="raw|transformed|applied|DATASET", help="DATASET is a demo's, such as actions_abs."),
    ] = "applied",
    resize: Annotated[list[int] | None, typer.Option(metavar="HEIGHT WIDTH", help="Default: as recorded.")] = None,
    format: FormatName = None,
    codec: Annotated[
        Literal["h264", "hevc", "av1"] | None, typer.Option(help="Default: a LeRobot source's own, or else h264.")
    ] = None,
    fps: Fps = None,
    prompt: Prompt = None,
    accept: Annotated[str | None, typer.Option(metavar="JQ", help="Replaces the format's acceptance rule.")] = None,
    keep_failed: KeepFailed = False,
    state: Annotated[
        list[str] | None, typer.Option(metavar="DATASET...", help="Of a demo, such as obs/eef_pos.")
    ] = None,
    skip_rows: SkipRows = None,
    mirror: Mirror = False,
    colour_order: ColourOrder = None,
    camera_order: CameraOrder = None,
    no_screen: Annotated[
        bool, typer.Option("--no-screen", help="Keep episodes with a black, frozen or noisy camera.")
    ] = False,
    update: Annotated[
        bool, typer.Option("--update", help="Replace damaged and outdated exports; remove withdrawn ones.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Export episodes as traj_* folders: states, actions and a video per camera."""
    from sim_assets.exports import standalone

    with progress_bar() as progress:
        results = standalone.export(
            source,
            output,
            accepted_datagen=accepted_datagen,
            cameras=cameras,
            state_field=state_field,
            action_source=action_source,
            resize=resize,
            format=format,
            codec=codec,
            fps=fps,
            prompt=prompt,
            accept=accept,
            keep_failed=keep_failed,
            state=state,
            skip_rows=skip_rows or 0,
            mirror=mirror,
            colour_order=colour_order,
            camera_order=camera_order,
            screen=not no_screen,
            update=update,
            progress=progress,
        )
    for warning in dict.fromkeys(warning for result in results for warning in result.warnings):
        complain(f"warning: {warning}")
    if as_json:
        print_json({"output": output.resolve(), "episodes": results})
    else:
        for result in results:
            if result.reason:
                say(f"{result.outcome}  {'/'.join([*result.path.parts[-3:-1], result.name])}: {result.reason}")
        counts = Counter(result.outcome for result in results)
        totals = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.most_common())
        say(f"{totals}; in {output.resolve()}")
    finish(not any(result.failed for result in results))


def validate(
    path: Annotated[Path, typer.Argument(help="Episodes, exports or a LeRobot dataset.")],
    format: FormatName = None,
    as_json: AsJson = False,
) -> None:
    """Check episodes, exports or any LeRobot dataset in depth."""
    from sim_assets import validation

    with progress_bar() as progress:
        result = validation.validate(path, format=format, progress=progress)
    if as_json:
        print_json({"path": path.resolve(), "passed": result.passed, **vars(result)})
    else:
        for finding in result.findings:
            say(f"{finding.severity}: {finding.message}")
        verdict = "no errors" if result.passed else "FAILED"
        if not result.checked:
            say("Checked nothing, so nothing has passed.")
        elif result.kind == "dataset":
            say(f"Checked the dataset: {verdict}.")
        else:
            say(f"Checked {counted(result.checked, result.kind.removesuffix('s'))}: {verdict}.")
    finish(result.passed)

"""The command that copies a dataset out of the home."""

from typing import TYPE_CHECKING, Annotated

import typer

from sim_assets.cli.console import AsJson, HomeOption, print_json, progress_bar, say
from sim_assets.common.names import counted

if TYPE_CHECKING:
    from sim_assets.publishing.results import Copy


def publish(
    dataset: Annotated[str, typer.Argument(help="A dataset's link, one of its versions, or its name in the home.")],
    target: Annotated[str, typer.Argument(help="A folder, s3://BUCKET/PREFIX or hf://datasets/OWNER/NAME.")],
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Copy a version of a dataset to a folder, S3 or the Hugging Face Hub."""
    from sim_assets.stages.graph import publishing

    with progress_bar() as progress:
        result = publishing.publish(dataset, target, home=home, progress=progress)
    if as_json:
        print_json(result)
        return
    _print_copy(result, "Train")
    if result.validation:
        _print_copy(result.validation, "Validate")


def _print_copy(copy: "Copy", verb: str) -> None:
    from rich.filesize import decimal

    work = "already published"
    if copy.uploaded or copy.reused:
        unchanged = copy.files - copy.uploaded
        work = f"{counted(copy.uploaded, 'file')} uploaded ({decimal(copy.uploaded_bytes)}), {unchanged:,} unchanged"
    say(f"{copy.name} {copy.version}: {counted(copy.episodes, 'episode')}, {counted(copy.frames, 'frame')}; {work}")
    say(f"  {verb} on this copy, which never changes: {copy.path}")
    for warning in copy.warnings:
        say(f"  warning: {warning}")

"""The commands for LeRobot datasets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sim_assets.cli.console import AsJson, HomeOption, finish, in_words, print_json, print_table, say
from sim_assets.common.names import counted

if TYPE_CHECKING:
    from sim_assets.datasets.standalone import Dataset

DatasetName = Annotated[str, typer.Argument(metavar="DATASET", help="Its folder, or its name in the home.")]
Version = Annotated[str, typer.Argument(help="Such as v0002, or 2.")]

versions = typer.Typer(help="List, compare and pin a dataset's versions.", no_args_is_help=True)


def to_lerobot(
    dataset: Annotated[Path, typer.Option(metavar="EXPORT", help="The root of an export.")],
    family: Annotated[list[str], typer.Option(metavar="F...", help="One family, or several with --name.")],
    out_root: Annotated[Path, typer.Option(metavar="DIR", help="The dataset goes to DIR/F.")],
    repo_id: Annotated[str | None, typer.Option(metavar="ID", help="The card's title. Nothing is uploaded.")] = None,
    limit: Annotated[int | None, typer.Option(help="Only the first N exports.")] = None,
    dataset_format: Annotated[Literal["v3.0", "v2.1"], typer.Option("--format")] = "v3.0",
    names: Annotated[Literal["lerobot", "maniguard"], typer.Option(help="How the features are named.")] = "lerobot",
    layout: Annotated[
        Literal["per_episode", "packed"], typer.Option(help="Files for each episode, or many episodes to a file.")
    ] = "per_episode",
    name: Annotated[str | None, typer.Option(help="The dataset's folder in DIR, instead of F.")] = None,
    validation_fraction: Annotated[
        float | None, typer.Option(help="This share goes to DIR/F.validation instead.")
    ] = None,
    validation_by: Annotated[Literal["episode", "task", "mask"], typer.Option(help="What is split.")] = "episode",
    keep_versions: Annotated[int | None, typer.Option(help="Prune older versions. Default: keep all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Build or update a LeRobot dataset from exports. No video is encoded again."""
    from sim_assets.datasets import standalone
    from sim_assets.datasets.omissions import Omission
    from sim_assets.datasets.validating.findings import has_errors

    result = standalone.to_lerobot(
        dataset,
        family,
        out_root,
        repo_id=repo_id,
        name=name,
        limit=limit,
        format=dataset_format,
        names=names,
        layout=layout,
        validation_fraction=validation_fraction,
        validation_by=validation_by,
        keep_versions=keep_versions,
    )
    if as_json:
        print_json(result)
    else:
        for folder, left_out in result.left_out.items():
            say(f"left out  {'/'.join(Path(folder).parts[-3:])}: {left_out.reason}")
        for built in result.datasets:
            _print_dataset(built)
    all_fit = all(left_out.kind == Omission.UNSUCCESSFUL for left_out in result.left_out.values())
    finish(all_fit and not any(has_errors(built.findings) for built in result.datasets))


def _print_dataset(dataset: "Dataset") -> None:
    facts = [counted(dataset.episodes, "episode"), counted(dataset.frames, "frame"), dataset.format]
    if not dataset.published:
        facts.append("already up to date")
    say(f"{dataset.link}: {', '.join(facts)}")
    say(f"  Train on this version, which never changes: {dataset.path}")
    for note in dataset.notes:
        say(f"  {note}")
    for finding in dataset.findings:
        say(f"  {finding.severity}: {finding.message}")


def _found(dataset: str, home: Path | None) -> Path | str:
    from sim_assets.stages.graph.finding import find_dataset

    return find_dataset(dataset, home)


def trace(
    dataset: DatasetName,
    index: Annotated[int, typer.Argument(help="An episode_index.")],
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Show where a training episode came from."""
    from sim_assets.stages.graph import tracing

    found = tracing.trace(_found(dataset, home), index)
    if as_json:
        print_json(found)
        return
    listed = {key: value for key, value in found["options"].items() if value is not None and key != "render"}
    options = in_words(listed)
    verdict = "no result at hand"
    if found["qa"] is not None:
        verdict = " ".join(str(part) for part in found["qa"].values() if part)
    shown = {**found, "options": options, "qa": verdict, "edits": in_words(found["edits"])}
    if render := found["options"].get("render"):
        shown["rendered"] = (
            f"by {render['backend']} on {render['renderer']}, in the profile {render['profile']['name']}"
        )
    if variant := found["variant"]:
        shown["variant"] = f"{variant['number']}, with the seed {variant['seed']}; --json has its values"
    print_table([item for item in shown.items() if item[1] is not None], indent="")


@versions.command("list")
def list_versions(dataset: DatasetName, home: HomeOption = None, as_json: AsJson = False) -> None:
    """List the versions, oldest first."""
    from sim_assets.datasets import comparing
    from sim_assets.datasets.versions import Versions

    rows = comparing.list_versions(Versions.holding(_found(dataset, home)))
    if as_json:
        print_json(rows)
        return
    lines: list[list[object]] = [["version", "created", "format", "episodes", "frames", "", "path"]]
    for row in rows:
        marks = [mark for mark, applies in (("current", row.current), ("pinned", row.pinned)) if applies]
        lines.append([row.version, row.created, row.format, row.episodes, row.frames, ", ".join(marks), row.path])
    print_table(lines, indent="")


@versions.command()
def diff(dataset: DatasetName, old: Version, new: Version, home: HomeOption = None, as_json: AsJson = False) -> None:
    """Show which episodes were added, removed, changed, edited or renumbered."""
    from sim_assets.datasets.versions import Versions
    from sim_assets.stages.graph import tracing

    store = Versions.holding(_found(dataset, home))
    difference = tracing.difference(store.named(old), store.named(new))
    if as_json:
        print_json(difference)
        return
    changes = {"added": difference["added"], "removed": difference["removed"], "changed": difference["changed"]}
    edits = {episode["episode_id"]: f"edits: {in_words(episode['edits'])}" for episode in difference["edited"]}
    lines = [
        [
            change,
            episode["episode_index"],
            "{family}/{task}/{name}".format(**episode),
            edits.get(episode["episode_id"], ""),
        ]
        for change, episodes in changes.items()
        for episode in episodes
    ]
    print_table(lines, indent="")
    counts = ", ".join(f"{len(episodes):,} {change}" for change, episodes in changes.items())
    summary = f"{difference['from']} to {difference['to']}: {counts}, {len(difference['renumbered']):,} renumbered"
    if difference["settings"]:
        summary += f"; another {' and '.join(difference['settings'])}"
    say(summary)


def _set_pinned(dataset: Path | str, version: str, pinned: bool, as_json: bool) -> None:
    from sim_assets.datasets.versions import Versions

    store = Versions.holding(dataset)
    with store.lock():
        path = store.named(version)
        store.set_pinned(path, pinned)
    if as_json:
        print_json({"version": path.name, "path": path, "pinned": pinned})
    else:
        say(f"{'Pinned' if pinned else 'Unpinned'} {path}")


@versions.command()
def pin(dataset: DatasetName, version: Version, home: HomeOption = None, as_json: AsJson = False) -> None:
    """Keep a version whatever the retention setting says."""
    _set_pinned(_found(dataset, home), version, True, as_json)


@versions.command()
def unpin(dataset: DatasetName, version: Version, home: HomeOption = None, as_json: AsJson = False) -> None:
    """Let the retention setting prune a version again."""
    _set_pinned(_found(dataset, home), version, False, as_json)

"""The command that corrects one episode."""

from typing import Annotated, Literal

import typer

from sim_assets.cli.console import AsJson, HomeOption, in_words, print_json, say


def edit(
    episode: Annotated[str, typer.Argument(metavar="EPISODE", help="An id, or family/task/name.")],
    instruction: Annotated[str | None, typer.Option(metavar="TEXT", help="Replaces the recorded one.")] = None,
    paraphrase: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Adds a wording that some of the rows take. Repeatable.")
    ] = None,
    keep: Annotated[
        tuple[int, int] | None, typer.Option(metavar="FIRST LAST", help="Keeps those rows, both included.")
    ] = None,
    outcome: Annotated[Literal["success", "failure"] | None, typer.Option(help="Replaces the recorded one.")] = None,
    exclude: Annotated[bool, typer.Option("--exclude", help="Leaves it out of every dataset.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Drops its edits.")] = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Correct an episode in every dataset, without touching its recording."""
    from sim_assets.home.layout import Home
    from sim_assets.stages.graph.editing import edit_episode

    located = Home.locate(home)
    located.require()
    flags = {
        "instruction": instruction,
        "paraphrases": paraphrase,
        "keep": keep and list(keep),
        "outcome": outcome,
        "exclude": exclude or None,
    }
    changes = {key: value for key, value in flags.items() if value is not None}
    edited = edit_episode(located, episode, changes, undo)
    if as_json:
        print_json(edited)
        return
    say(f"Edits of {edited['episode'] or edited['episode_id']}: {in_words(edited['edits'])}")
    if edited["also"]:
        say(f"They also hold for its copies, which have the same id: {', '.join(edited['also'])}")
    if changes or undo:
        say(f"Stored in {edited['file']}. The next `sim-assets run`, or the sensor, brings the datasets up to date.")

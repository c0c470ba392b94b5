"""Storing a user's edit of one episode of a home."""

import difflib
from collections.abc import Mapping
from typing import Any, TypedDict

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.textfiles import validate
from sim_assets.episodes.edits import NO_EDIT, Edit
from sim_assets.home.edits import load_edits, store_edit
from sim_assets.home.layout import Home
from sim_assets.stages import source_episodes
from sim_assets.stages.base.recordings import Recorded


class Edited(TypedDict):
    """What `edit --json` prints."""

    episode: str | None
    episode_id: str
    edits: dict[str, Any]
    """All that hold for it now."""
    also: list[str]
    """Copies of it, which have its id and so its edits."""
    file: str


def edit_episode(home: Home, episode: str, changes: Mapping[str, Any], undo: bool) -> Edited:
    """Adds `changes`, which are keys of an `Edit`, to the episode's edit. With `undo`, that is dropped first."""
    with home.lock("edits"):
        edits = load_edits(home)
        known = _episodes(home)
        episode_id = _find(home, episode.rstrip("/"), known, edits if undo and not changes else {})
        found = [(name, recorded) for name, recorded in known if recorded.episode_id == episode_id]
        names = sorted((name for name, _ in found), key=lambda name: name != episode)
        before = edits.get(episode_id, NO_EDIT)
        merged = {} if undo else before.changes()
        paraphrases = list(dict.fromkeys([*merged.get("paraphrases", []), *changes.get("paraphrases", [])]))
        merged = {"episode": names[0] if names else before.episode, **merged, **changes, "paraphrases": paraphrases}
        edit = validate(Edit, merged, f"The edit of {merged['episode'] or episode}")
        rows = found[0][1].steps if found else None
        if "keep" in changes and edit.keep and rows is not None and edit.keep[1] >= rows:
            raise SimAssetsError(f"{episode}: has the rows 0 to {rows - 1}. Give --keep two of those; both are kept.")
        if edit.changes() != before.changes():
            store_edit(home, episode_id, edit)
    return Edited(
        episode=edit.episode, episode_id=episode_id, edits=edit.changes(), also=names[1:], file=str(home.edits_path)
    )


def _episodes(home: Home) -> list[tuple[str, Recorded]]:
    stage = source_episodes.STAGE
    tasks = stage.stored_partitions(home)
    return [(f"{task}/{row.name}", row.details) for task in tasks for row in stage.manifest(home, task).rows]


def _find(home: Home, episode: str, known: list[tuple[str, Recorded]], edits: Mapping[str, Edit]) -> str:
    """The id that the user means. One of `edits` will do although its episode is gone."""
    ids = {recorded.episode_id for name, recorded in known if episode in (name, recorded.episode_id)}
    ids = ids or {episode_id for episode_id, edit in edits.items() if episode in (episode_id, edit.episode)}
    if not ids:
        nearest = difflib.get_close_matches(episode, [name for name, _ in known], n=1, cutoff=0.3)
        example = f", such as {nearest[0]}" if nearest else ""
        raise SimAssetsError(
            f"{home.root}: has no episode `{episode}`. Give an id, or a family/task/name{example}. "
            "`sim-assets status --json` lists them."
        )
    if len(ids) > 1:
        raise SimAssetsError(
            f"{episode}: is the name of several episodes. Give one of their ids: {', '.join(sorted(map(str, ids)))}."
        )
    (episode_id,) = ids
    if episode_id is None:
        raise SimAssetsError(
            f"{episode}: could not be read, so it has no id to bind an edit to. Mend it, or add its name to `exclude` "
            f"in {home.settings_path}."
        )
    return episode_id

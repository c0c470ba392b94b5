"""An episode as its `Edit` makes it."""

from dataclasses import replace

from sim_assets.common.errors import InvalidEpisode
from sim_assets.episodes.adjusting import noting, with_rows
from sim_assets.episodes.edits import EDITS, Edit
from sim_assets.episodes.model import Episode, Outcome, instruction_fields


def edited(episode: Episode, edit: Edit) -> Episode:
    """With all of the edit but its paraphrases, which `paraphrased` adds once the rows are final."""
    if not edit.changes():
        return episode
    episode = with_outcome(episode, edit)
    if edit.instruction is not None:
        episode = replace(episode, **instruction_fields([edit.instruction]))
    if edit.keep is not None:
        first, last = edit.keep
        if last >= episode.length:
            raise InvalidEpisode(
                f"{episode.location}: an edit keeps rows {first} to {last}, but its last row is {episode.length - 1}. "
                "Correct that with `sim-assets edit --keep`."
            )
        episode = with_rows(episode, range(first, last + 1))
    return noting(episode, **{EDITS: edit.changes()})


def with_outcome(episode: Episode, edit: Edit) -> Episode:
    """Acceptance rules read the recording's metadata, so that says the same. A safety fault stays one."""
    if edit.outcome is None:
        return episode
    success = edit.outcome == "success"
    fault = None if success else "Unsuccessful. An edit says so."
    result = episode.metadata.get("result")
    result = {**result, "success": success} if isinstance(result, dict) else {"success": success}
    metadata = {**episode.metadata, "success": success, "result": result}
    return replace(episode, outcome=Outcome(success, fault, episode.outcome.unsafe), metadata=metadata)


def paraphrased(episode: Episode, edit: Edit) -> Episode:
    """The rows take the instruction and its paraphrases in turn, so that training meets each equally often."""
    if not edit.paraphrases:
        return episode
    instructions = episode.row_instructions or (episode.instruction,) * episode.length
    turns = 1 + len(edit.paraphrases)
    texts = [(own, *edit.paraphrases)[row % turns] for row, own in enumerate(instructions)]
    return replace(episode, **instruction_fields(texts))

"""Keeping episodes in the validation dataset when their task's folder is renamed, where no home remembers them."""

from pydantic import BaseModel, ConfigDict

from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import json_bytes, read_json_object, validate
from sim_assets.datasets.candidates import newest
from sim_assets.datasets.options import Validation
from sim_assets.datasets.split import holds_out_task
from sim_assets.datasets.versions import Versions


class _HeldOut(BaseModel):
    model_config = ConfigDict(defer_build=True)

    tasks: dict[str, tuple[str, str]] = {}
    """By episode id, the family and task under which the episode was held out."""


def held_out_before(versions: Versions, validation: Validation) -> set[str]:
    """The ids of the episodes that were held out under a task's name which `validation` still holds out.

    Those names are noted beside the versions, since the next version's lineage may have others.
    """
    store = versions.validation
    if store.current() is None:
        return set()
    path = store.folder / "held_out.json"
    with store.lock():
        noted = validate(_HeldOut, read_json_object(path), path).tasks if path.exists() else {}
        tasks = {episode_id: task for episode_id, task in noted.items() if holds_out_task(*task, validation)}
        published = newest(store)
        for entry in published.entries if published else ():
            if holds_out_task(entry.family, entry.task, validation):
                tasks.setdefault(entry.episode_id, (entry.family, entry.task))
        if noted | tasks != noted:
            write_file(path, json_bytes(_HeldOut(tasks=noted | tasks).model_dump()))
    return set(tasks)

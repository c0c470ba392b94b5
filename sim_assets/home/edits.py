"""A home's `edits.yaml`: what its users have corrected, by episode id. docs/reference/editing.md describes the file."""

from collections.abc import Mapping
from typing import Literal

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.sections import Section, Text
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import read_yaml, validate, write_yaml
from sim_assets.episodes.edits import Edit
from sim_assets.home.layout import Home

FORMAT_VERSION = 1


class _File(Section):
    version: Literal[1] = 1
    episodes: dict[Text, Edit] = {}


def load_edits(home: Home) -> Mapping[str, Edit]:
    """By episode id. A file that cannot be read is refused, since going on without it would undo every edit."""
    path = home.edits_path
    if not path.exists():
        if path.is_symlink():
            raise SimAssetsError(f"{path}: is a link to a file that is not there. Restore that, or remove the link.")
        return {}
    document = read_yaml(path)
    if isinstance(document, dict) and "version" in document:
        require_version(document["version"], FORMAT_VERSION, path)
    return validate(_File, document, path).episodes


def store_edit(home: Home, episode_id: str, edit: Edit) -> None:
    """Replaces that episode's entry, or removes it if `edit` changes nothing. The user's comments and order stay.

    The caller holds the lock `edits` from before it loaded what `edit` builds on.
    """
    path = home.edits_path
    document = (read_yaml(path) if path.exists() else None) or {"version": FORMAT_VERSION}
    if not document.get("episodes"):
        document["episodes"] = {}
    episodes = document["episodes"]
    if not edit.changes():
        episodes.pop(episode_id, None)
    else:
        entry = episodes.setdefault(episode_id, {})
        wanted = edit.model_dump(exclude_defaults=True)
        for key in set(entry) - set(wanted):
            del entry[key]
        entry.update({key: value for key, value in wanted.items() if entry.get(key) != value})
    write_yaml(path.resolve(), document)  # it may be a link into a repository

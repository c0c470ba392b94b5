"""Which episodes the user's rules have named, by id, so that a rule still holds after a folder is renamed.

`exclude` and the validation split choose episodes by their names. While a rule stays in the settings, the home
remembers the ids that it matched, and an episode that turns up under another name inherits it.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import stamp
from sim_assets.common.names import names_episode, names_task
from sim_assets.common.publish import write_file
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import UnreadableText, json_bytes, read_json_object
from sim_assets.datasets.options import Validation
from sim_assets.datasets.split import is_drawn_for_validation
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.settings import Settings

FORMAT_VERSION = 1
FILE = "decisions.json"
GENERAL_SPLIT = "datasets.validation"
_EXCLUDE = "exclude"


class Place(NamedTuple):
    """Where a recording lies."""

    path: str
    """As manifests store it."""
    group: str | None
    format: str = ""
    stamp: str = ""
    """Of its files. With `format`, it tells this recording from a later one at the same path."""


class Named(NamedTuple):
    """An episode, as far as a rule is concerned."""

    partition: Partition
    name: str
    episode_id: str | None
    place: Place
    inherited: Collection[str] = ()
    """The keys of the rules that named it under an earlier name."""


@dataclass(frozen=True)
class Rule:
    setting: str
    entry: str
    names: Callable[[Named], bool]
    """Whether it chooses an episode by its present name."""

    @cached_property
    def key(self) -> str:
        """Stands for the rule in stored files, and in messages."""
        return f"{self.setting}: {self.entry}"

    def covers(self, episode: Named) -> bool:
        return self.key in episode.inherited or self.names(episode)


def _names_episode(entry: str, episode: Named) -> bool:
    return names_episode(entry, f"{episode.partition}/{episode.name}", episode.episode_id)


def _names_task(entry: str, episode: Named) -> bool:
    return names_task(entry, *episode.partition)


def exclusions(settings: Settings) -> list[Rule]:
    return [Rule(_EXCLUDE, entry, partial(_names_episode, entry)) for entry in settings.exclude]


def splits(settings: Settings) -> dict[str, Validation]:
    """Every validation split, by its setting."""
    own = {name: recipe.validation for name, recipe in settings.recipes.items()}
    of_recipes = {f"recipes.{name}.validation": split for name, split in own.items() if split is not None}
    return {GENERAL_SPLIT: settings.datasets.validation, **of_recipes}


def held_out_tasks(setting: str, validation: Validation) -> list[Rule]:
    return [Rule(f"{setting}.tasks", entry, partial(_names_task, entry)) for entry in validation.tasks]


def hold_outs(setting: str, validation: Validation) -> list[Rule]:
    """The rules of a validation split that go by names. Those that go by id or mask need no memory."""
    rules = held_out_tasks(setting, validation)
    if validation.by == "task" and validation.fraction:
        share = str(validation.fraction)
        rules.append(
            Rule(f"{setting}.fraction", share, lambda episode: is_drawn_for_validation(*episode.partition, validation))
        )
    return rules


Memory = dict[str, dict[str, Place]]
"""By a rule's key, the place of each episode id that it has covered."""


class Decisions:
    def __init__(self, home: Home, settings: Settings, known: Callable[[], Iterable[Named]]) -> None:
        """`known` lists every episode of the home. It is called only if the settings have a rule that is new."""
        self._home = home
        self._path = home.records / FILE
        self._rules = exclusions(settings) + [rule for split in splits(settings).items() for rule in hold_outs(*split)]
        self._memory = self._load()
        if self._memory.keys() != {rule.key for rule in self._rules}:
            is_any_new = any(rule.key not in self._memory for rule in self._rules)
            self.remember(known() if is_any_new else ())

    def inherited_by(self, episode_id: str, place: Place, is_there: Callable[[Place], bool]) -> list[str]:
        """The rules that follow an episode to `place`.

        An exclusion does not while the recording that it named `is_there` still: that is how one of two copies is
        left out.
        """
        keys = []
        for rule in self._rules:
            before = self._memory.get(rule.key, {}).get(episode_id)
            if before is None:
                continue
            is_same_place = (before.path, before.group) == (place.path, place.group)
            if rule.setting != _EXCLUDE or is_same_place or not is_there(before):
                keys.append(rule.key)
        return keys

    def remember(self, episodes: Iterable[Named]) -> None:
        """Adds the episodes that a rule covers, and forgets the rules that have left the settings."""
        news: Memory = {rule.key: {} for rule in self._rules}
        for episode in episodes if self._rules else ():
            for rule in self._rules:
                if not episode.episode_id or not rule.covers(episode):
                    continue
                if self._memory.get(rule.key, {}).get(episode.episode_id) != episode.place:
                    news[rule.key][episode.episode_id] = episode.place
        if news.keys() == self._memory.keys() and not any(news.values()):
            return
        with self._home.lock("decisions"):
            stored = self._load()
            self._memory = {key: stored.get(key, {}) | places for key, places in news.items()}
            write_file(self._path, json_bytes({"format_version": FORMAT_VERSION, "rules": self._memory}))

    def _load(self) -> Memory:
        return _read(self._path, stamp([self._path])) if self._path.exists() else {}


@lru_cache(maxsize=1)
def _read(path: Path, state: str) -> Memory:
    """Cached by the file's `state`, because every partition asks."""
    try:
        document = read_json_object(path)
        require_version(document["format_version"], FORMAT_VERSION, path)
        return {
            key: {episode_id: Place(*place) for episode_id, place in places.items()}
            for key, places in document["rules"].items()
        }
    except (UnreadableText, KeyError, TypeError, AttributeError):
        raise SimAssetsError(
            f"{path}: is damaged. It keeps renamed episodes excluded or held out. Restore it from a backup, or check "
            "that `exclude` and `datasets.validation` use today's names and delete it."
        ) from None

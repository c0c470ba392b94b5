"""Refusing an episode that has an earlier one's id, although a collection's episodes are read side by side."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from sim_assets.common.errors import InvalidEpisode
from sim_assets.episodes.copies import has_other_pictures
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.model import Location, ReadOptions

Claim = Callable[[str], None]
"""Given an episode's id, raises `InvalidEpisode` if it is a duplicate."""


class Turns:
    """Hands out the episodes in order, and hears their claims to an id in that order, so the first of an id wins."""

    def __init__(self, locations: Sequence[Location], reading: ReadOptions) -> None:
        self._locations = iter(locations)
        self._reading = reading
        self._with_id: dict[tuple[str, str], list[Location]] = {}
        self._lock = threading.Lock()
        self._last_turn = threading.Event()
        self._last_turn.set()

    @contextmanager
    def take(self) -> Iterator[tuple[Location, Claim]]:
        """The next episode. The later ones' claims wait until it has made its own, or the block has ended."""
        own_turn = threading.Event()
        with self._lock:
            location = next(self._locations)
            turn_before = self._last_turn
            self._last_turn = own_turn
        try:
            yield location, partial(self._claim, location, turn_before, own_turn)
        finally:
            turn_before.wait()
            own_turn.set()

    def _claim(
        self, location: Location, turn_before: threading.Event, own_turn: threading.Event, episode_id: str
    ) -> None:
        turn_before.wait()
        earlier = self._with_id.setdefault((location.family, episode_id), [])
        if earlier:
            episode = read_episode(location, self._reading)
            for other in earlier:
                if not has_other_pictures(episode, read_episode(other, self._reading)):
                    raise InvalidEpisode(f"{location}: its episode id is a duplicate of {other}. Remove one.")
        earlier.append(location)
        own_turn.set()

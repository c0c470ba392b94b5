"""Which episodes of a changed file are as they were, so that a new demo does not have the others read again."""

import threading
from collections import defaultdict
from pathlib import Path

from sim_assets.episodes.formats import format_named
from sim_assets.episodes.model import Location


class Untouched:
    """Goes through a file once, when the first of its episodes is asked about."""

    def __init__(self) -> None:
        self._expected: defaultdict[Path, list[Location]] = defaultdict(list)
        self._digests: dict[Location, str] = {}
        self._lock = threading.Lock()

    def expect(self, location: Location) -> None:
        """Announces that `stored_digest` will be asked for it."""
        self._expected[location.path].append(location)

    def stored_digest(self, location: Location) -> str | None:
        with self._lock:
            if locations := self._expected.pop(location.path, None):
                self._digests |= format_named(location.format).stored_digests(locations)
            return self._digests.get(location)

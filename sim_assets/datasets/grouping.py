"""Which episodes share a file of a packed dataset.

Files keep their episodes from version to version, so that a change rewrites only those that it touches. New episodes
start a new file. It takes in the files before it for as long as they are not much larger, as the digits of a binary
counter carry. So n appends leave about log n small files, and write each episode about log n times.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np


@dataclass(frozen=True)
class Room:
    """How much of a file each episode takes up, as a share of the most that a file should hold."""

    shares: np.ndarray

    def taken_by(self, episodes: range) -> float:
        return float(self.shares[episodes.start : episodes.stop].sum())

    def split(self, episodes: range, kind_of: Callable[[int], Hashable]) -> Iterator[range]:
        """Into files that are as full as may be, and hold one kind of episode each."""
        for _, alike in groupby(episodes, kind_of):
            members = list(alike)
            start = members[0]
            taken = 0.0
            for index in members:
                taken += self.shares[index]
                if taken > 1 and index > start:
                    yield range(start, index)
                    start = index
                    taken = self.shares[index]
            yield range(start, members[-1] + 1)


def regroup(earlier_counts: Sequence[int], earlier_positions: Sequence[int | None], room: Room) -> list[range]:
    """The episodes that should stay together, and then the new ones. A group may need more than one file.

    Args:
        earlier_counts: How many episodes each file of the version before has.
        earlier_positions: Each episode's index in that version, or None. Those with None come last.
        room: What each episode takes up.
    """
    earlier_files = np.repeat(np.arange(len(earlier_counts)), earlier_counts).tolist()

    def earlier_file(index: int) -> int | None:
        position = earlier_positions[index]
        return earlier_files[position] if position is not None and position < len(earlier_files) else None

    groups: list[range] = []
    end = 0
    for file, members in groupby(range(len(earlier_positions)), earlier_file):
        start, end = end, end + len(list(members))
        while file is None and groups and len(groups[-1]) < 2 * (end - start) and room.taken_by(groups[-1]) < 0.5:
            start = groups.pop().start
        groups.append(range(start, end))
    return groups

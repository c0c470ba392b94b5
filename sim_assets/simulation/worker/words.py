"""The words in the names of a scene's parts. Both the platform and the workers read them."""

import re

SCENERY = frozenset(
    {"floor", "ground", "wall", "ceiling", "room", "backdrop", "background"}
    | {"table", "tabletop", "desk", "bench", "workbench", "counter", "countertop", "worktop"}
)


def words_of(name: str) -> set[str]:
    """In lower case and singular: `leftWalls_2` has `left` and `wall`."""
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}

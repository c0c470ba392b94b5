"""Semantic labels, through Replicator and back.

Replicator joins all the labels of a prim and its ancestors with commas, the stage's own among them, and may change
their case. So each prim gets a plain tag of our own, and its name never passes through.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sim_assets.simulation.backends.isaacsim.worker.release import Release
from sim_assets.simulation.worker.messages import BACKGROUND, UNLABELLED


class Labels:
    def __init__(self, release: Release, stage: Any, classes: Mapping[str, str]) -> None:
        """`classes` has the name of each prim."""
        self.names = list(dict.fromkeys([BACKGROUND, UNLABELLED, *classes.values()]))
        self._tags: dict[str, int] = {}
        for path in sorted(classes, key=lambda path: -path.count("/")):  # the innermost prim counts
            tag = f"simassets{len(self._tags)}"
            release.add_label(stage.GetPrimAtPath(path), tag)
            self._tags[tag] = self.names.index(classes[path])

    def indices(self, codes: np.ndarray, labels_by_code: Mapping[Any, Mapping[str, str]]) -> np.ndarray:
        """Returns Replicator's `codes` as indices into `names`."""
        indices = np.full(codes.shape, self.names.index(UNLABELLED), np.uint16)
        for code, labels in labels_by_code.items():
            indices[codes == int(code)] = self._index(labels.get("class", ""))
        return indices

    def _index(self, joined: str) -> int:
        if joined == BACKGROUND:
            return self.names.index(BACKGROUND)
        present = {label.strip().lower() for label in joined.split(",")}
        return next((index for tag, index in self._tags.items() if tag in present), self.names.index(UNLABELLED))

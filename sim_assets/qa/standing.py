"""`current.json` of a golden set: which version judges which run."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1
NO_RENDERER = ""


class Kept(BaseModel):
    """A run that passed before the set moved on. It stays with its version while its files are the same."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    checksum: str
    version: str | None
    """None if it was judged by itself."""


class PassedRun(NamedTuple):
    key: str
    """Its partition."""
    name: str
    drawn_by: str | None
    judged: Kept


class Standing(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format_version: int = FORMAT_VERSION
    name: str
    version: str
    """The one that was made current last."""
    renderers: dict[str, str] = {}
    """Each renderer's current version. The first release kept only `version`."""
    kept: dict[str, Kept] = {}
    """By the run's partition."""

    def version_for(self, drawn_by: str | None) -> str | None:
        """A renderer's own, or else the one that records none. A run that records none takes a set's only one."""
        own = self.renderers.get(drawn_by or NO_RENDERER) or self.renderers.get(NO_RENDERER)
        if own is None and drawn_by is None and len(self.renderers) == 1:
            return self.version
        return own

    def with_current(self, version: str, drawn_by: str | None) -> "Standing":
        renderers = self.renderers | {drawn_by or NO_RENDERER: version}
        return self.model_copy(update={"version": version, "renderers": renderers})

    def without(self, versions: Container[str]) -> "Standing":
        """None of those is current or keeps a run. Follow it by `with_current`, if `version` is among them."""
        renderers = {renderer: version for renderer, version in self.renderers.items() if version not in versions}
        kept = {key: run for key, run in self.kept.items() if run.version is None or run.version not in versions}
        return self.model_copy(update={"renderers": renderers, "kept": kept})

    def keeping(self, runs: Iterable[PassedRun]) -> "Standing":
        """Those of the runs that would now get another version stay with the one that judged them."""
        moved = {run.key: run.judged for run in runs if self.version_for(run.drawn_by) != run.judged.version}
        return self.model_copy(update={"kept": self.kept | moved})

    def releasing(self, keys: Container[str]) -> "Standing":
        return self.model_copy(update={"kept": {key: run for key, run in self.kept.items() if key not in keys}})

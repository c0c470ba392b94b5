"""What the steps ask of a scene, whichever back end opens it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS


class Scene(ABC):
    @abstractmethod
    def located(self, asset_dirs: Sequence[Path] = ()) -> Mapping[str, Any]:
        """Returns the scene as a worker takes it. Refuses if a file that it needs is missing or has changed."""

    def require_cameras(self, names: Sequence[str]) -> None:
        """Refuses a camera that it is known to lack. By default that is left to the worker."""
        return

    def described_cameras(self) -> list[str] | None:
        """Returns the cameras that the user has listed for it, if its kind of scene has such a list."""
        return None

    def views_without_input(self) -> dict[str, str]:
        """Returns the debug views that would come out empty, with the reasons. By default the worker knows those."""
        return {}


class StoredScene(Scene):
    """A scene that an episode can be recorded in."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """Covers its content, and not where its files are."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Returns the keys that an episode's manifest keeps of it."""

    def camera_names(self) -> list[str]:
        """Returns the cameras to record if it lacks the standard five. By default none: it must have those."""
        return []

    def cameras_instead(self, of_profile: Sequence[str]) -> list[str]:
        """Returns its own cameras, unless the profile names some or it has the standard five."""
        if list(of_profile) != list(STANDARD_CAMERAS):
            return []
        own = self.camera_names()
        return [] if set(STANDARD_CAMERAS) <= set(own) else own

    def embedded(self) -> dict[str, Any]:
        """Returns the keys that a replay's record keeps of it, which has no file beside it."""
        return {"scene": None, **self.stored()}

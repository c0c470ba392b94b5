"""Which renderer drew a capture: the program and the card. A golden set keeps a version for each.

Drivers and releases are left out on purpose, since what an upgrade changes is what QA is there to find.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Drawing(NamedTuple):
    """Whatever a capture said of itself, or None. `golden.json` keeps these."""

    renderer: Any
    gpu: Any
    driver: Any
    profile: Any

    @classmethod
    def of(cls, recorded: Mapping[str, Any]) -> "Drawing":
        """From `Capture.recorded`."""
        device = _mapping(_mapping(recorded.get("runtime")).get("renderer"))
        return cls(
            renderer=device.get("device") or recorded.get("renderer"),
            gpu=device.get("gpu") or recorded.get("gpu"),
            driver=device.get("driver") or recorded.get("driver"),
            profile=recorded.get("profile"),
        )

    @property
    def drawn_by(self) -> str | None:
        """Such as `mitsuba on NVIDIA H100`. None if neither a program nor a card is on record."""
        if program := _mapping(self.profile).get("renderer"):
            return f"{program} on {self.gpu or 'a CPU'}"
        return " on ".join(str(part) for part in (self.renderer, self.gpu) if part) or None


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}

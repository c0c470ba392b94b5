"""What the details of every row with rendered pictures have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass
class Rendered:
    renderer: Mapping[str, Any] | None = None
    """As the back end described it."""

    def device(self) -> str | None:
        return self.renderer.get("device") if self.renderer else None

"""The machine's NVIDIA cards, as `nvidia-smi` lists them."""

import os
import subprocess
from dataclasses import dataclass
from typing import Any

_NO_RAY_RECONSTRUCTION = ("8.0", "9.0")  # A100; H100 and H200


@dataclass(frozen=True)
class Card:
    index: str
    uuid: str
    name: str
    driver: str
    capability: str

    @property
    def is_rtx(self) -> bool:
        return (
            self.capability not in _NO_RAY_RECONSTRUCTION
            and self.capability[:1].isdigit()
            and float(self.capability) >= 7.5
        )


def cards() -> list[Card]:
    query = ["nvidia-smi", "--query-gpu=index,uuid,name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [Card(*parts) for line in listed.splitlines() if len(parts := line.strip().split(", ")) == 5]


def given_card(visible: str | None) -> Card | None:
    """The first that `visible`, a value of CUDA_VISIBLE_DEVICES, leaves."""
    first = "0" if visible is None else visible.split(",")[0].strip()
    return next((card for card in cards() if first and (card.index == first or card.uuid.startswith(first))), None)


def card_in_use() -> dict[str, Any]:
    card = given_card(os.environ.get("CUDA_VISIBLE_DEVICES"))
    return {"kind": "gpu", "gpu": card and card.name, "device": card and card.name, "driver": card and card.driver}

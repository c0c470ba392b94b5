"""The machine's NVIDIA cards, as `nvidia-smi` lists them."""

import os
import subprocess
from collections.abc import MutableMapping
from dataclasses import dataclass, fields

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.simulation.worker.messages import Renderer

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
    rows = [line.strip().split(", ") for line in listed.splitlines()]
    return [Card(*row) for row in rows if len(row) == len(fields(Card))]


def given_card(visible: str | None) -> Card | None:
    """Returns the first card that `visible`, a value of CUDA_VISIBLE_DEVICES, leaves; None if it leaves none."""
    first = "0" if visible is None else visible.split(",")[0].strip()
    if not first:
        return None
    return next((card for card in cards() if card.index == first or card.uuid.startswith(first)), None)


def take_card_for_kit(environment: MutableMapping[str, str]) -> Card:
    """Returns the card that `environment` gives, and changes that so that Kit finds the card by its `index`.

    Kit's renderer numbers all the machine's cards, whatever CUDA_VISIBLE_DEVICES says, while its physics numbers
    the visible ones. OmniGibson and Isaac Lab give both one number, which is right only if no card is hidden.
    """
    card = given_card(environment.pop("CUDA_VISIBLE_DEVICES", None))
    if card is None:
        raise BrokenEnvironment("nvidia-smi no longer shows the card that was chosen. Check the driver.")
    environment["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    return card


def describe_card(card: Card | None) -> Renderer:
    if card is None:
        return Renderer(kind="gpu", gpu=None, device=None, driver=None)
    return Renderer(kind="gpu", gpu=card.name, device=card.name, driver=card.driver)


def card_in_use() -> Renderer:
    return describe_card(given_card(os.environ.get("CUDA_VISIBLE_DEVICES")))

"""A golden set as an input of the assets that compare with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, stamp

if TYPE_CHECKING:
    from sim_assets.qa.goldens import Choice, Golden


def golden_fingerprint(choice: Choice) -> str | None:
    """Of the version's number and content, or of why there is none. None if there is no such set."""
    return _digest_of(choice, lambda golden: golden.fingerprint)


def golden_stamp(choice: Choice) -> str | None:
    """Also changes when one of its files is damaged, and again when it is restored."""
    return _digest_of(choice, lambda golden: golden.stamp())


def _digest_of(choice: Choice, mark: Callable[[Golden], str]) -> str | None:
    from sim_assets.qa.goldens import RECORD, Golden

    path = choice.version
    if path is None:
        return digest(choice.why_none) if choice.why_none else None
    try:
        return digest(choice.name, path.name, mark(Golden.at(path)))
    except SimAssetsError:
        return digest(choice.name, path.name, stamp([path / RECORD]))

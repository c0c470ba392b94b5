"""A golden set as an input of the assets that compare with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, stamp

if TYPE_CHECKING:
    from sim_assets.home.context import Context
    from sim_assets.qa.goldens import Golden


def golden_fingerprint(context: Context, name: str) -> str | None:
    """Of the current version's number and content. None if there is no such set."""
    return _digest_of(context, name, lambda golden: golden.fingerprint)


def golden_stamp(context: Context, name: str) -> str | None:
    """Also changes when one of its files is damaged, and again when it is restored."""
    return _digest_of(context, name, lambda golden: golden.stamp())


def _digest_of(context: Context, name: str, mark: Callable[[Golden], str]) -> str | None:
    from sim_assets.qa.goldens import RECORD, Golden

    path = context.goldens.current_version(name)
    if path is None:
        return None
    try:
        return digest(name, path.name, mark(Golden.at(path)))
    except SimAssetsError:
        return digest(name, path.name, stamp([path / RECORD]))

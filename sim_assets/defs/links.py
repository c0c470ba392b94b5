"""Links from Dagster's UI to the review pages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sim_assets.common import markdown

if TYPE_CHECKING:
    from sim_assets.defs.wiring import Wiring
    from sim_assets.home.settings import Settings

MAX_LISTED = 200


@dataclass(frozen=True)
class Links:
    site: str | None
    """Goes before each address. It is empty if Dagster's own port has the pages, and None if nothing serves them."""

    @classmethod
    def of(cls, wiring: Wiring, settings: Settings) -> Links:
        return cls(settings.ui.review_url or ("" if wiring.serves_review else None))

    def url(self, address: str | None) -> str | None:
        return None if address is None or self.site is None else self.site + address

    def named(self, name: object, address: str | None) -> markdown.Markup:
        return markdown.link(name, self.url(address))


def listed(lines: Sequence[str], most: int = MAX_LISTED) -> str:
    """A Markdown list. Unlike a table's last column, it has the whole width for a sentence."""
    return "\n".join(f"- {line}" for line in lines[:most]) + more_than(most, len(lines))


def more_than(most: int, count: int) -> str:
    """What follows a list or a table that shows only the first `most`. Empty if that is all of them."""
    return f"\n\n{count - most:,} more are listed by `sim-assets status --json`." if count > most else ""


def reasons(named: Iterable[tuple[markdown.Markup, str]]) -> list[str]:
    return [f"{name}: {markdown.text(reason)}" for name, reason in named]

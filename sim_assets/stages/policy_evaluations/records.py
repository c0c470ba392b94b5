"""What a manifest of `policy_evaluations` keeps of a checkpoint."""

from dataclasses import dataclass, field


@dataclass
class Score:
    path: str = ""
    run: str = ""
    label: str = ""
    step: int | None = None
    stamp: str = ""
    """Of the policy's files."""
    conditions: str = ""
    """A digest of all that its entry decides of a result."""
    deleted: bool = False

    evaluated: str | None = None
    """When. This and the rest are the result's."""
    digest: str | None = None
    files: list[str] = field(default_factory=list)
    """Those that a `FILE.py` says it loads, from its folder."""
    episodes: int | None = None
    successes: int | None = None
    interval: list[float] | None = None
    errors: int = 0
    first_error: str | None = None
    dataset: dict[str, str] | None = None
    named_dataset: str | None = None
    """As the settings had it."""

    @property
    def rate(self) -> float:
        return (self.successes or 0) / (self.episodes or 1)

    def in_words(self) -> str:
        if not self.interval:
            return "no result"
        low, high = self.interval
        return f"{self.successes} of {self.episodes}: {self.rate:.0%} ({low:.0%} to {high:.0%})"

    def trained_on(self) -> str | None:
        return f"{self.dataset['name']} {self.dataset['version']}" if self.dataset else None

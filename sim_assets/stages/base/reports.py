"""What the QA of episodes and of capture runs share: a report with its page, for each row."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.common.publish import staged_directory
from sim_assets.home.rows import Cause, Manifest, Outcome, Row
from sim_assets.qa.options import PAGE, QaOptions
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.goldens import golden_stamp
from sim_assets.stages.base.stage import Fact, Link
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import folder_of, with_outputs

if TYPE_CHECKING:
    from sim_assets.qa.episodes import EpisodeFacts
    from sim_assets.qa.frames import Comparison
    from sim_assets.qa.goldens import Choice

_LINKED_PAGES = 10


@dataclass
class Report:
    golden: str | None = None
    """What the frames were compared with."""
    why_no_golden: str | None = None
    """If there is a golden set, why it had no version for them."""
    frames: int = 0
    frames_compared: int | None = None
    """None in a row of the first release, which did not count them."""
    frames_failed: int = 0
    mean_difference: float | None = None
    local_difference: float | None = None
    judged: str | None = None
    """The checksum of the run's or render's files. None in a row of the first release."""
    of_demo: bool = False
    """Whether it was a demo's stored pictures that the frames were compared with."""

    def has_compared(self) -> bool:
        if self.frames_compared is None:
            return self.golden is not None and self.frames > 0
        return self.frames_compared > 0

    def shown(self, difference: float | None, decimals: int) -> str | None:
        return f"{difference:.{decimals}f}" if difference is not None and self.has_compared() else None


class ReportStage(EpisodeStage[Report]):
    kinds = ("json", "html")
    details = Report
    unforeseeable = (
        "Diff GIFs depend on QA's verdicts. A report is taken to come out as before, and a new one to need none."
    )
    columns = {
        "Golden": lambda details: details.golden,
        "Frames failed": lambda details: details.frames_failed,
        "Worst frame": lambda details: details.shown(details.mean_difference, 2),
        "Worst place": lambda details: details.shown(details.local_difference, 0),
    }

    @abstractmethod
    def comparison(self, step: Step, key: str) -> Comparison:
        """A row's frames, paired with their reference. Raises `SourceUnavailable` if they are not as it saw them."""

    def option_inputs(self, step: Step) -> list[object]:
        """The settings that go into a report's fingerprint."""
        settings = step.settings
        return [settings.qa.stated(), settings.gifs.amplify, settings.gifs.fps]

    def watching_golden(self, row: Row[Report], earlier: Row[Report] | None, choice: Choice) -> Row[Report]:
        """A planned row. If its golden was damaged last time, it is tried again whenever that one's files change."""
        if earlier is None or earlier.cause != Cause.DAMAGED_GOLDEN:
            return row
        return replace(row, trigger=_while_damaged(row, choice))

    def golden_damage(self, row: Row[Report], choice: Choice) -> Row[Report] | None:
        """The row that says so, if the version that it is to be compared with is damaged."""
        from sim_assets.qa.goldens import Golden

        try:
            if choice.version:
                Golden.at(choice.version).require_intact()
        except SimAssetsError as error:
            trigger = _while_damaged(row, choice)
            return replace(row, outcome=Outcome.INVALID, reason=str(error), cause=Cause.DAMAGED_GOLDEN, trigger=trigger)
        return None

    def store_report(
        self,
        step: Step,
        row: Row[Report],
        folder: Path,
        title: str,
        comparison: Comparison,
        judged: str,
        episode: EpisodeFacts | None = None,
    ) -> Row[Report]:
        from sim_assets.qa.checking import ReportFiles, run_qa
        from sim_assets.qa.outline import outline

        options = QaOptions(step.settings.qa, step.settings.gifs)
        with staged_directory(folder) as staging:
            brief = outline(run_qa(comparison, ReportFiles.inside(staging), options, title=title, episode=episode))
        details = Report(
            golden=brief.golden,
            why_no_golden=comparison.why_alone,
            frames=brief.frames,
            frames_compared=brief.frames_compared,
            frames_failed=brief.frames_failed,
            mean_difference=brief.mean_difference,
            local_difference=brief.local_difference,
            judged=judged,
            of_demo=comparison.own_judge is not None,
        )
        row = replace(row, reason=brief.reason, trigger=row.fingerprint)
        return with_outputs(row, step.home, folder, Outcome(brief.outcome), details)

    def facts(self, step: Step, manifest: Manifest[Report]) -> dict[str, Fact]:
        rows = sorted((row for row in manifest.rows if row.has_result), key=lambda row: row.outcome == Outcome.PASSED)
        return {f"page ({row.key})": Link(folder_of(step.home, row) / PAGE) for row in rows[:_LINKED_PAGES]}


def _while_damaged(row: Row[Report], choice: Choice) -> str:
    return digest(row.fingerprint, golden_stamp(choice))

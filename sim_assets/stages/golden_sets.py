"""`golden_sets`: the current version of each set that has been promoted. The graph never promotes one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.home.layout import GOLDENS, Home
from sim_assets.home.partition import WHOLE, Partition, Partitioning
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages.base import previews
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.goldens import golden_fingerprint, golden_stamp
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.base.rendered import Rendered
from sim_assets.stages.base.stage import Preview
from sim_assets.stages.base.step import Damage, Step
from sim_assets.stages.base.work import Work, folder_of

if TYPE_CHECKING:
    from PIL.Image import Image

    from sim_assets.home.context import Context


@dataclass
class GoldenSet(Rendered):
    """Of the newest of its current versions."""

    version: str | None = None
    origin: str | None = None
    frames: int | None = None
    gpu: str | None = None
    others: list[str] = field(default_factory=list)
    """The current versions of its other renderers, each with that renderer."""


class GoldenSets(EpisodeStage[GoldenSet]):
    name = "golden_sets"
    description = (
        "Each golden set's current version for each renderer, with its origin. Only `sim-assets golden` changes one."
    )
    kinds = ("png",)
    partitioning = Partitioning.NONE
    jobs = (Job("index_goldens", "Lists and verifies the current golden sets."),)
    folder = GOLDENS
    details = GoldenSet
    checks = (
        Check(
            "goldens_intact", "Every current set is as it was promoted.", rows_that_are(Outcome.INVALID, Outcome.FAILED)
        ),
    )
    columns = {
        "Version": lambda details: details.version,
        "Frames": lambda details: details.frames,
        "Rendered on": Rendered.device,
        "Origin": lambda details: details.origin,
        "Other renderers": lambda details: "; ".join(details.others) or None,
    }
    label = "Checking golden sets"
    owns_outputs = False

    def partitions(self, context: Context) -> list[Partition]:
        return [WHOLE]

    def plan(self, step: Step, earlier: Manifest[GoldenSet]) -> list[Work[GoldenSet]]:
        """The trigger also covers the runs that stay with older versions, so that the sensor sees them released."""
        from sim_assets.qa.goldens import Choice

        goldens = step.context.goldens
        plan = []
        for name in goldens.names():
            current = [Choice(name, path) for path in goldens.current_versions(name).values()]
            fingerprint = "".join(str(golden_fingerprint(choice)) for choice in current)
            trigger = "".join(str(golden_stamp(choice)) for choice in current)
            standing = goldens.standing(name)
            if standing and standing.kept:
                trigger = digest(trigger, standing.kept)
            row = Row(name, name, GoldenSet(), fingerprint=fingerprint, trigger=trigger)
            plan.append(Work(row, partial(_describe, step.context)))
        return plan

    def is_intact(self, step: Step, row: Row[GoldenSet]) -> bool:
        """Its trigger covers every file."""
        return True

    def watched_mark(self, step: Step) -> str:
        return stamp(sorted(self.outputs(step.home).glob("*/current.json")))

    def verified_partitions(self, home: Home) -> list[Partition]:
        return [WHOLE]

    def verify(self, step: Step) -> list[Damage]:
        """Older versions too."""
        goldens = step.context.goldens
        found = []
        for name in goldens.names():
            for golden in goldens.versions(name):
                try:
                    golden.require_intact()
                except SimAssetsError:
                    found.append(Damage(golden.path, rebuilt=False))
        return found

    def preview(self, home: Home, manifest: Manifest[GoldenSet]) -> Preview | None:
        def strip(row: Row[GoldenSet]) -> Image | None:
            first = [name for name in row.files if "rgb_" in name][:1]
            return previews.strip_of_files(folder_of(home, row) / name for name in first)

        return previews.sheet_of_rows("The first frame of each set.", manifest, strip)


def _describe(context: Context, row: Row[GoldenSet]) -> Row[GoldenSet]:
    from sim_assets.qa.goldens import Golden

    context.goldens.reserve(row.name)
    *others, golden = map(Golden.at, context.goldens.current_versions(row.name).values())
    for version in (*others, golden):
        version.require_intact()
    record = golden.record
    details = GoldenSet({"device": record.renderer}, record.version, record.origin, record.frames, record.gpu)
    details.others = [f"{other.path.name} for {other.drawn_by or 'any other'}" for other in others]
    sizes = {name: file.size for name, file in record.files.items()}
    return replace(row, outcome=Outcome.CURRENT, folder=context.home.stored(golden.path), files=sizes, details=details)


STAGE = GoldenSets()

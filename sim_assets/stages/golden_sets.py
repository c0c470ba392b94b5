"""`golden_sets`: the current version of each set that has been promoted. The graph never promotes one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import stamp
from sim_assets.home.layout import GOLDENS, Home
from sim_assets.home.partition import WHOLE, Partition, Partitioning
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages import state_renders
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
    from sim_assets.qa.goldens import Golden, Promotion


@dataclass
class GoldenSet(Rendered):
    version: str | None = None
    origin: str | None = None
    frames: int | None = None
    gpu: str | None = None


class GoldenSets(EpisodeStage[GoldenSet]):
    name = "golden_sets"
    description = (
        "The current version of each golden set, with its origin and renderer. Only `sim-assets golden` changes one."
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
    }
    label = "Checking golden sets"
    owns_outputs = False

    def partitions(self, context: Context) -> list[Partition]:
        return [WHOLE]

    def plan(self, step: Step, earlier: Manifest[GoldenSet]) -> list[Work[GoldenSet]]:
        context = step.context
        plan = []
        for name in context.goldens.names():
            fingerprint = str(golden_fingerprint(context, name))
            row = Row(name, name, GoldenSet(), fingerprint=fingerprint, trigger=str(golden_stamp(context, name)))
            plan.append(Work(row, partial(_describe, context)))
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

    def promote(self, context: Context, promotion: Promotion, name: str | None) -> Golden:
        """For the command. One of the home's own renders is named after its place there."""
        from sim_assets.qa.goldens import default_name

        root = promotion.capture.root
        renders = state_renders.STAGE.outputs(context.home)
        if not name:
            name = root.relative_to(renders).as_posix() if renders in root.parents else default_name(root)
        # Where a version was deleted before its number had been noted, the manifest may still know of it.
        row = self.salvaged(context.home, WHOLE).by_key().get(name)
        if row and row.details.version:
            context.goldens.reserve(name, row.details.version)
        return context.goldens.promote(promotion, name)

    def preview(self, home: Home, manifest: Manifest[GoldenSet]) -> Preview | None:
        def strip(row: Row[GoldenSet]) -> Image | None:
            first = [name for name in row.files if "rgb_" in name][:1]
            return previews.strip_of_files(folder_of(home, row) / name for name in first)

        return previews.sheet_of_rows("The first frame of each set.", manifest, strip)


def _describe(context: Context, row: Row[GoldenSet]) -> Row[GoldenSet]:
    context.goldens.reserve(row.name)
    golden = context.goldens.current(row.name)
    assert golden is not None
    golden.require_intact()
    record = golden.record
    details = GoldenSet({"device": record.renderer}, record.version, record.origin, record.frames, record.gpu)
    sizes = {name: file.size for name, file in record.files.items()}
    return replace(row, outcome=Outcome.CURRENT, folder=context.home.stored(golden.path), files=sizes, details=details)


STAGE = GoldenSets()

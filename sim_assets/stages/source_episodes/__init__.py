"""`source_episodes`: every episode validated, and accepted or not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.home.decisions import Decisions, Named
from sim_assets.home.layout import EXPORTS, Home
from sim_assets.home.partition import Partition, in_order
from sim_assets.home.rows import Cause, Manifest, Outcome, Row
from sim_assets.stages import collected_episodes
from sim_assets.stages.base import previews
from sim_assets.stages.base.checks import Check, rows_that_are, rows_where
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.jobs import EXPORT_EPISODES, RENDER_IMAGES
from sim_assets.stages.base.recordings import Recorded, export_folder_name, instructions, named
from sim_assets.stages.base.stage import Fact, Preview
from sim_assets.stages.base.step import Foreseen, Step, Update
from sim_assets.stages.base.work import Work

if TYPE_CHECKING:
    from PIL.Image import Image

    from sim_assets.home.context import Context
    from sim_assets.home.scan import Listed


class SourceEpisodes(EpisodeStage[Recorded]):
    name = "source_episodes"
    description = (
        "Every episode found in the sources, validated and judged by the acceptance rule. A row is one episode: "
        "accepted, rejected, incomplete or invalid, with the reason."
    )
    kinds = ("hdf5",)
    reads = (collected_episodes.STAGE,)
    jobs = (RENDER_IMAGES, EXPORT_EPISODES)
    details = Recorded
    checks = (
        Check(
            "no_invalid_episodes",
            "No episode is damaged or inconsistent.",
            rows_that_are(Outcome.INVALID, Outcome.FAILED),
        ),
        Check(
            "acceptance_rule",
            "The rule gives true or false for every episode.",
            rows_where(lambda row: row.cause == Cause.BROKEN_RULE),
            examines=lambda row: row.details.content is not None,
        ),
    )
    columns = {"Steps": lambda details: details.steps}
    label = "Reading"
    parallel = True
    owns_outputs = False
    delivered = Outcome.ACCEPTED

    def follows(self) -> None:
        """Its rows come from the disk, those of collected episodes too."""

    def partitions(self, context: Context) -> list[Partition]:
        return context.once(_partitions)

    def plan(self, step: Step, earlier: Manifest[Recorded]) -> list[Work[Recorded]]:
        from sim_assets.stages.source_episodes.planning import plan_partition

        listed = step.context.once(_listed).get(step.partition, [])
        plan = plan_partition(step, listed, earlier, self.decisions(step))
        if not earlier.rows and self.manifest_if_sound(step.home, step.partition) is None:
            self._refuse_to_guess(step, {work.row.key for work in plan})
        return plan

    def _refuse_to_guess(self, step: Step, keys: set[str]) -> None:
        """With the manifest lost, an episode that is out of reach cannot be told from one that was deleted."""
        expected = {export_folder_name(key, keys) for key in keys}
        for export in sorted(step.home.root.joinpath(EXPORTS, *step.partition).glob("traj_*")):
            if export.name not in expected:
                raise SimAssetsError(
                    f"{self.manifest_path(step.home, step.partition)}: is missing or damaged, and the recording of "
                    f"{export} is not found. Mount or restore that recording; if it was deleted on purpose, delete "
                    "the export too. Nothing is withdrawn."
                )

    def update(self, step: Step) -> Update:
        self._remember(step)  # before these rows are replaced
        try:
            return super().update(step)
        finally:
            self._remember(step)

    def rehearse(self, step: Step) -> Foreseen:
        self._remember(step)
        foreseen = super().rehearse(step)
        self._remember(step)
        return foreseen

    def foresee(
        self, step: Step, work: Work[Recorded], earlier: Row[Recorded] | None, row: Row[Recorded]
    ) -> Row[Recorded]:
        """The work only reads."""
        return work.run(row) if work.run else row

    def was_redone(self, earlier: Row[Recorded], row: Row[Recorded]) -> bool:
        """Not if its file has changed only around it."""
        before = earlier.details
        if before.stored is None or before.stamp == row.details.stamp:
            return True
        return replace(row.details, stamp=before.stamp) != before or row.outcome != earlier.outcome

    def decisions(self, step: Step) -> Decisions:
        return Decisions(step.home, step.settings, lambda: self._episodes(step.home, self.stored_partitions(step.home)))

    def _remember(self, step: Step) -> None:
        self.decisions(step).remember(self._episodes(step.home, [step.partition]))

    def _episodes(self, home: Home, partitions: list[Partition]) -> Iterator[Named]:
        for partition in partitions:
            for row in self.salvaged(home, partition).rows:
                yield named(partition, row)

    def outside_mark(self, step: Step) -> str:
        from sim_assets.episodes.discovery import watched_files

        scan = step.context.scan
        paths = watched_files(item for item, _ in scan.items.get(step.partition, ()))
        return digest("".join(paths), stamp(paths), sorted(scan.absent_sources), sorted(map(str, scan.damaged)))

    def named_files(self, context: Context) -> object:
        return stamp([context.home.edits_path])

    def preview(self, home: Home, manifest: Manifest[Recorded]) -> Preview | None:
        from sim_assets.episodes.formats.source.reader import FORMAT

        def strip(row: Row[Recorded]) -> Image | None:
            if row.details.content is None or row.details.format != FORMAT:
                return None
            return previews.last_observation(home.root / row.details.path)

        return previews.sheet_of_rows("How each episode ended.", manifest, strip)

    def facts(self, step: Step, manifest: Manifest[Recorded]) -> dict[str, Fact]:
        return instructions(row.details.prompt for row in manifest.rows)


def _listed(context: Context) -> dict[Partition, list[Listed]]:
    """What the scan found, less the one episode that stands for a damaged file whose demos have rows of their own."""
    from sim_assets.episodes.model import Location

    scan = context.scan
    if not scan.damaged:
        return scan.items
    with_rows = set()
    for partition in STAGE.stored_partitions(context.home):
        items = scan.items.get(partition, [])
        if not items or any(isinstance(item, Location) for item, _ in items):  # attempt folders hold no demos
            rows = STAGE.salvaged(context.home, partition).rows
            with_rows |= {context.home.root / path for path in {row.details.path for row in rows if row.details.group}}
    known = with_rows.intersection(scan.damaged)
    listed: dict[Partition, list[Listed]] = {}
    for partition, items in scan.items.items():
        for item, source in items:
            if not (isinstance(item, Location) and item.path in known):
                listed.setdefault(partition, []).append((item, source))
    return listed


def _partitions(context: Context) -> list[Partition]:
    collected = collected_episodes.STAGE
    recorded_here = collected.outputs(context.home).glob("*/task_*/")
    return in_order(
        [
            *context.once(_listed),
            *collected.partitions(context),
            *(Partition(folder.parent.name, folder.name) for folder in recorded_here),
            *context.home.stored_tasks(),
        ]
    )


STAGE = SourceEpisodes()

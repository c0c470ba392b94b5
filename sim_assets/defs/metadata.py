"""What the UI shows of a materialized partition."""

import base64
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from sim_assets.common import markdown
from sim_assets.common.errors import SimAssetsError
from sim_assets.defs.links import MAX_LISTED, Links, listed, more_than
from sim_assets.defs.registry import SHOWN_TAG, shown_mark
from sim_assets.defs.verdicts import check_result, failed_check
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.review import links as pages
from sim_assets.review.destinations import partition_page, subject_page
from sim_assets.stages.base.stage import Absence, Fact, Link, Stage
from sim_assets.stages.base.step import Step, Update

REDONE = "redone"
POSTPONED = "postponed"
FAILED_CHECKS = "failed_checks"
_NEEDING_ATTENTION = (Outcome.INVALID, Outcome.FAILED, Outcome.INCOMPLETE, Outcome.DIVERGED, Outcome.FLAGGED)
_ROWS_WITH_PICTURES = 10


def result(stage: Stage[Any], step: Step, update: Update, links: Links) -> dg.MaterializeResult:
    verdicts = {check: check.judge(update.manifest) for check in stage.checks}
    failed = {check: verdict for check, verdict in verdicts.items() if verdict.findings}
    left_out = stage.left_out(step)
    described = _Description(stage, step, update.manifest, links).metadata(left_out, update)
    if failed:  # Dagster's public API reads materializations back, but not check results
        described[FAILED_CHECKS] = dg.MetadataValue.json([failed_check(*found) for found in failed.items()])
    return dg.MaterializeResult(
        data_version=dg.DataVersion(update.manifest.data_version),
        metadata=described,
        tags={SHOWN_TAG: shown_mark(step.home, links, left_out)},
        check_results=[check_result(stage, step.partition, *judged, links) for judged in verdicts.items()],
    )


def _by_urgency(rows: Sequence[Row[Any]]) -> list[Row[Any]]:
    return sorted(rows, key=lambda row: (row.outcome not in _NEEDING_ATTENTION, not row.reason))


@dataclass(frozen=True)
class _Description:
    stage: Stage[Any]
    step: Step
    manifest: Manifest[Any]
    links: Links

    def metadata(self, left_out: Sequence[Absence], update: Update) -> dict[str, Any]:
        """In the order in which it is shown: what needs reading comes first."""
        stage = self.stage
        manifest = self.manifest
        facts = {name: self._value(fact) for name, fact in stage.facts(self.step, manifest).items()}
        described: dict[str, Any] = {}
        if "contents" in facts:
            described["contents"] = facts["contents"]
        if review := self.links.url(partition_page(stage, self.step.partition)):
            described["review"] = dg.MetadataValue.url(review)
        if left_out:
            described["left_out"] = _counted_by_step(left_out)

        described |= _markdown({"reasons": self._absences(left_out) or self._reasons()})
        described["episodes"] = len(manifest.rows)
        described |= {outcome.value: count for outcome, count in manifest.counts().items()}
        described[REDONE] = update.redone
        described |= _markdown({"episode_table": self._table(), "files": self._files(), "preview": self._preview()})
        if renderers := {device for row in manifest.rows if (device := stage.renderer(row))}:
            described["rendered_on"] = ", ".join(sorted(renderers))
        if folders := [row.folder for row in manifest.rows if row.folder]:
            described["folder"] = dg.MetadataValue.path((self.step.home.root / folders[0]).parent)
        described |= facts
        if update.postponed:
            described[POSTPONED] = dg.MetadataValue.json(update.postponed[:MAX_LISTED])
        return described | _markdown({"warnings": listed([markdown.text(note) for note in stage.warnings(manifest)])})

    def _value(self, fact: Fact) -> Any:
        if isinstance(fact, Link):
            url = self.links.url(pages.output_file(self.step.home.stored(fact.path)))
            return dg.MetadataValue.url(url) if url else dg.MetadataValue.path(fact.path)
        if isinstance(fact, Path):
            return dg.MetadataValue.path(fact)
        if isinstance(fact, list):
            return dg.MetadataValue.json(fact)
        return fact

    def _named(self, key: str) -> markdown.Markup:
        return self.links.named(key, subject_page(self.stage, self.step.partition, key))

    def _reasons(self) -> str:
        rows = _by_urgency([row for row in self.manifest.rows if row.reason])
        return listed([f"{self._named(row.key)} ({row.outcome}): {markdown.text(row.reason)}" for row in rows])

    def _absences(self, left_out: Sequence[Absence]) -> str:
        lines = []
        for absence in sorted(left_out, key=lambda absence: absence.outcome not in _NEEDING_ATTENTION):
            why = f": {markdown.text(absence.reason)}" if absence.reason else ""
            lines.append(f"{self._named(absence.key)} ({absence.outcome} in `{absence.asset}`){why}")
        return listed(lines)

    def _table(self) -> str:
        """Where there are too many rows to show, those that need attention come first."""
        rows = self.manifest.rows
        rest = more_than(MAX_LISTED, len(rows))
        if len(rows) > MAX_LISTED:
            rows = _by_urgency(rows)[:MAX_LISTED]
        return markdown.table(["Name", "Outcome", *self.stage.columns], map(self._cells, rows)) + rest if rows else ""

    def _cells(self, row: Row[Any]) -> list[object]:
        has_details = row.details != self.stage.details() and not row.kept
        values = [column(row.details) if has_details else None for column in self.stage.columns.values()]
        return ["" if cell is None else cell for cell in (self._named(row.key), row.outcome, *values)]

    def _files(self) -> str:
        """Each row's pictures and videos, which stay in the home. The first rows' GIFs are shown as they are."""
        if self.links.site is None:
            return ""
        rows = _by_urgency([row for row in self.manifest.rows if row.has_result and self.stage.viewable(row)])
        lines = []
        for position, row in enumerate(rows):
            addresses = {name: pages.output_file(f"{row.folder}/{name}") for name in self.stage.viewable(row)}
            line = f"{self._named(row.key)}: {', '.join(self.links.named(*file) for file in addresses.items())}"
            if position < _ROWS_WITH_PICTURES and not self.links.site:  # the pages lend no picture to another origin
                gifs = {name: address for name, address in addresses.items() if name.endswith(".gif")}
                line += "\n\n  " + " ".join(f"[!{self.links.named(*gif)}]({gif[1]})" for gif in gifs.items())
            lines.append(line.rstrip())
        return listed(lines)

    def _preview(self) -> str:
        """A picture that cannot be read is left out: the checks report damage, and the work is done."""
        try:
            preview = self.stage.preview(self.step.home, self.manifest)
        except (OSError, SimAssetsError):
            return ""
        if preview is None:
            return ""
        caption = markdown.text(preview.caption)
        if preview.original and self.links.site is not None:
            caption += f" {self.links.named('Open it at full size', pages.output_file(preview.original))}."
        return f"{caption}\n\n![preview](data:{preview.media_type};base64,{base64.b64encode(preview.data).decode()})"


def _markdown(texts: dict[str, str]) -> dict[str, dg.MetadataValue]:
    return {label: dg.MetadataValue.md(text) for label, text in texts.items() if text}


def _counted_by_step(left_out: Sequence[Absence]) -> str:
    counts = Counter((absence.outcome, absence.asset) for absence in left_out)
    return ", ".join(f"{count:,} {outcome} in {asset}" for (outcome, asset), count in counts.items()) + "."

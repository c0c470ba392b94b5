"""What the UI shows of a materialized partition."""

import base64
from pathlib import Path
from typing import Any

import dagster as dg

from sim_assets.common import markdown
from sim_assets.common.errors import SimAssetsError
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages.base.checks import Check, Verdict
from sim_assets.stages.base.stage import Fact, Link, Stage
from sim_assets.stages.base.step import Step, Update

REDONE = "redone"
POSTPONED = "postponed"
FAILED_CHECKS = "failed_checks"
_MAX_ROWS = 200
_NEEDING_ATTENTION = (Outcome.INVALID, Outcome.FAILED, Outcome.INCOMPLETE, Outcome.DIVERGED, Outcome.FLAGGED)


def result(stage: Stage[Any], step: Step, update: Update) -> dg.MaterializeResult:
    verdicts = {check: check.judge(update.manifest) for check in stage.checks}
    described = _describe(stage, step, update)
    failed = [
        {"check": check.name, "severity": _severity(check).value, "details": _findings_table(verdict)}
        for check, verdict in verdicts.items()
        if verdict.findings
    ]
    if failed:  # Dagster's public API reads materializations back, but not check results
        described[FAILED_CHECKS] = dg.MetadataValue.json(failed)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(update.manifest.data_version),
        metadata=described,
        check_results=[_check_result(check, verdict) for check, verdict in verdicts.items()],
    )


def _describe(stage: Stage[Any], step: Step, update: Update) -> dict[str, Any]:
    manifest = update.manifest
    described: dict[str, Any] = {"episodes": len(manifest.rows)}
    described |= {outcome.value: count for outcome, count in manifest.counts().items()}
    described[REDONE] = update.redone
    if manifest.rows:
        described["episode_table"] = dg.MetadataValue.md(_episode_table(stage, manifest))
    if preview := _preview(stage, step, manifest):
        described["preview"] = dg.MetadataValue.md(preview)
    if renderers := {device for row in manifest.rows if (device := stage.renderer(row))}:
        described["rendered_on"] = ", ".join(sorted(renderers))
    if folders := [row.folder for row in manifest.rows if row.folder]:
        described["folder"] = dg.MetadataValue.path((step.home.root / folders[0]).parent)
    described |= {name: _value(fact) for name, fact in stage.facts(step, manifest).items()}
    if update.postponed:
        described[POSTPONED] = dg.MetadataValue.json(update.postponed[:_MAX_ROWS])
    if warnings := stage.warnings(manifest):
        lines = [f"- {markdown.text(warning)}" for warning in warnings[:_MAX_ROWS]]
        described["warnings"] = dg.MetadataValue.md("\n".join(lines))
    return described


def _value(fact: Fact) -> Any:
    if isinstance(fact, Link):
        return dg.MetadataValue.url(fact.path.as_uri())
    if isinstance(fact, Path):
        return dg.MetadataValue.path(fact)
    if isinstance(fact, list):
        return dg.MetadataValue.json(fact)
    return fact


def _preview(stage: Stage[Any], step: Step, manifest: Manifest[Any]) -> str | None:
    """A picture that cannot be read is left out: the checks report damage, and the work is done."""
    try:
        preview = stage.preview(step.home, manifest)
    except (OSError, SimAssetsError):
        return None
    if preview is None:
        return None
    source = f"data:{preview.media_type};base64,{base64.b64encode(preview.data).decode()}"
    return f"{markdown.text(preview.caption)}\n\n![preview]({source})"


def _episode_table(stage: Stage[Any], manifest: Manifest[Any]) -> str:
    """Where there are too many rows to show, those that need attention come first."""
    rows = manifest.rows
    rest = ""
    if len(rows) > _MAX_ROWS:
        rest = f"\n\n{len(rows) - _MAX_ROWS:,} more are listed by `sim-assets status --json`."
        rows = sorted(rows, key=lambda row: (row.outcome not in _NEEDING_ATTENTION, not row.reason))[:_MAX_ROWS]
    return markdown.table(["Name", "Outcome", *stage.columns, "Reason"], [_cells(stage, row) for row in rows]) + rest


def _cells(stage: Stage[Any], row: Row[Any]) -> list[object]:
    has_details = row.details != stage.details() and not row.kept
    values = [column(row.details) if has_details else None for column in stage.columns.values()]
    return ["" if cell is None else cell for cell in (row.key, row.outcome, *values, row.reason)]


def _severity(check: Check) -> dg.AssetCheckSeverity:
    return dg.AssetCheckSeverity.WARN if check.warning else dg.AssetCheckSeverity.ERROR


def _findings_table(verdict: Verdict) -> str:
    return markdown.table(["What", "Why"], verdict.findings[:_MAX_ROWS])


def _check_result(check: Check, verdict: Verdict) -> dg.AssetCheckResult:
    """Dagster has no third result, so a check that looked at nothing shows as a warning that says so."""
    facts: dict[str, Any] = {"faults": len(verdict.findings), "examined": verdict.examined}
    if verdict.is_vacuous:
        description = "Nothing was compared, so this check has neither passed nor found a fault."
        return dg.AssetCheckResult(
            check_name=check.name,
            passed=False,
            severity=dg.AssetCheckSeverity.WARN,
            description=description,
            metadata=facts | {"details": dg.MetadataValue.md(description)},
        )
    if verdict.findings:
        facts["details"] = dg.MetadataValue.md(_findings_table(verdict))
    return dg.AssetCheckResult(
        check_name=check.name, passed=not verdict.findings, severity=_severity(check), metadata=facts
    )

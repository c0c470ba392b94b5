"""A partition's checks, as Dagster is told them."""

from typing import Any

import dagster as dg

from sim_assets.common import markdown
from sim_assets.defs.links import MAX_LISTED, Links, listed, reasons
from sim_assets.home.partition import Partition
from sim_assets.review.destinations import subject_page
from sim_assets.stages.base.checks import Check, Verdict
from sim_assets.stages.base.stage import Stage

_DESCRIBED = 5


def _severity(check: Check) -> dg.AssetCheckSeverity:
    return dg.AssetCheckSeverity.WARN if check.warning else dg.AssetCheckSeverity.ERROR


def failed_check(check: Check, verdict: Verdict) -> dict[str, str]:
    """What the webhook is told."""
    details = markdown.table(["What", "Why"], verdict.findings[:MAX_LISTED])
    return {"check": check.name, "severity": _severity(check).value, "details": details}


def check_result(
    stage: Stage[Any], partition: Partition, check: Check, verdict: Verdict, links: Links
) -> dg.AssetCheckResult:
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
    if not verdict.findings:
        return dg.AssetCheckResult(
            check_name=check.name,
            passed=True,
            severity=_severity(check),
            description=None if verdict.examined else "It does not apply to this partition.",
            metadata=facts,
        )
    lines = reasons(
        (links.named(subject, subject_page(stage, partition, subject)), reason) for subject, reason in verdict.findings
    )
    return dg.AssetCheckResult(
        check_name=check.name,
        passed=False,
        severity=_severity(check),
        description=listed(lines, _DESCRIBED),
        metadata=facts | {"details": dg.MetadataValue.md(listed(lines))},
    )

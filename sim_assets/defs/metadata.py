"""What the UI shows of a materialized partition."""

import base64
from collections.abc import Callable
from typing import Any

import dagster as dg

from sim_assets.common import markdown
from sim_assets.home.layout import Home
from sim_assets.home.manifest import Manifest, Row
from sim_assets.qa.options import PAGE
from sim_assets.stages import previews
from sim_assets.stages.checks import Check
from sim_assets.stages.stage import Update
from sim_assets.stages.status import renderer_of

_MAX_ROWS, _MAX_PAGES = 200, 10
_SUCCESS: dict[object, str] = {True: "success", False: "failure", None: "unknown"}
_UNREMARKABLE = ("accepted", "exported", "included", "passed", "rendered", "successful", "tracked", "written")


def _detail(key: str, form: str = "{}") -> Callable[[Row], Any]:
    return lambda row: form.format(row.details[key]) if row.details.get(key) is not None else None


_COLUMNS: dict[str, dict[str, Callable[[Row], Any]]] = {
    "collected_episodes": {"Steps": _detail("steps"), "Rendered on": renderer_of},
    "source_episodes": {"Steps": _detail("steps")},
    "accepted_exports": {"Steps": _detail("steps"), "Cameras": _detail("cameras")},
    "lerobot_datasets": {"Dataset": _detail("dataset"), "Index": _detail("episode_index")},
    "state_renders": {"Frames": _detail("frames"), "Rendered on": renderer_of},
    "action_replays": {
        "Recorded": lambda row: _SUCCESS.get(row.details.get("recorded_success", "")),
        "Replayed": lambda row: _SUCCESS.get(row.details.get("replayed_success", "")),
        "First step over": _detail("first_step_over"),
        "Largest drift": _detail("max_drift", "{:.4g}"),
        "In": _detail("max_drift_field"),
    },
    "debug_views": {"Views": _detail("views"), "Not available": _detail("unavailable"), "Rendered on": renderer_of},
    "qa_reports": {
        "Golden": _detail("golden"),
        "Frames failed": _detail("frames_failed"),
        "Worst frame": _detail("mean_difference", "{:.2f}"),
        "Worst place": _detail("local_difference", "{:.0f}"),
    },
    "diff_gifs": {"GIFs": lambda row: len(row.details.get("gifs", ()))},
    "golden_sets": {
        "Version": _detail("version"),
        "Frames": _detail("frames"),
        "Rendered on": renderer_of,
        "Origin": _detail("origin"),
    },
    "captures": {
        "Cameras": _detail("cameras"),
        "Kinds": _detail("kinds"),
        "Files": _detail("frames"),
        "Golden set": _detail("golden_set"),
    },
}


def describe(asset: str, home: Home, update: Update) -> dict[str, Any]:
    manifest = update.manifest
    described: dict[str, Any] = {"episodes": len(manifest.rows), **manifest.counts(), "redone": update.redone}
    if manifest.rows:
        described["episode_table"] = dg.MetadataValue.md(_episode_table(asset, manifest))
    if preview := previews.preview(asset, home, manifest):
        source = f"data:{preview.media_type};base64,{base64.b64encode(preview.data).decode()}"
        described["preview"] = dg.MetadataValue.md(f"{markdown.text(preview.caption)}\n\n![preview]({source})")
    if prompts := sorted({row.details["prompt"] for row in manifest.rows if "prompt" in row.details}):
        described["instructions"] = "\n".join(prompts[:10])
    if renderers := sorted(set(filter(None, map(renderer_of, manifest.rows)))):
        described["rendered_on"] = ", ".join(renderers)
    if folder := next((row.folder for row in manifest.rows if row.folder), None):
        described["folder"] = dg.MetadataValue.path((home.root / folder).parent)
    reported = sorted((row for row in manifest.rows if PAGE in row.files), key=lambda row: row.outcome == "passed")
    for row in reported[:_MAX_PAGES]:
        described[f"page ({row.key})"] = dg.MetadataValue.url((home.root / str(row.folder) / PAGE).as_uri())
    for position, dataset in enumerate(manifest.summary.get("datasets", [])):
        described[f"path ({dataset['name']})" if position else "path"] = dg.MetadataValue.path(
            home.root / dataset["path"]
        )
        if not position:
            described |= {"format": dataset["format"], "dagster/row_count": dataset["frames"]}
    if update.postponed:
        described["postponed"] = dg.MetadataValue.json(update.postponed[:_MAX_ROWS])
    warned = [
        *(row.warnings for row in manifest.rows),
        *(each["warnings"] for each in manifest.summary.get("datasets", [])),
    ]
    if notes := sorted({warning for warnings in warned for warning in warnings}):
        described["warnings"] = dg.MetadataValue.md("\n".join(f"- {markdown.text(note)}" for note in notes[:_MAX_ROWS]))
    return described


def check_result(check: Check, manifest: Manifest) -> dg.AssetCheckResult:
    faults = check.faults(manifest)
    details = {"details": dg.MetadataValue.md(markdown.table(["What", "Why"], faults[:_MAX_ROWS]))} if faults else {}
    return dg.AssetCheckResult(
        check_name=check.name,
        passed=not faults,
        severity=dg.AssetCheckSeverity.WARN if check.warning else dg.AssetCheckSeverity.ERROR,
        metadata={"faults": len(faults), **details},
    )


def _episode_table(asset: str, manifest: Manifest) -> str:
    """Where there are too many rows to show, those that need attention come first."""
    rows, columns, rest = manifest.rows, _COLUMNS[asset.removeprefix("capture_")], ""
    if len(rows) > _MAX_ROWS:
        rest = f"\n\n{len(rows) - _MAX_ROWS:,} more are listed by `sim-assets status --json`."
        rows = sorted(rows, key=lambda row: (row.outcome in _UNREMARKABLE, row.outcome in ("rejected", "skipped")))[
            :_MAX_ROWS
        ]
    cells = [[row.key, row.outcome, *(value(row) for value in columns.values()), row.reason] for row in rows]
    blanked = [["" if cell is None else cell for cell in line] for line in cells]
    return markdown.table(["Name", "Outcome", *columns, "Reason"], blanked) + rest

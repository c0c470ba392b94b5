"""`state_renders`, `action_replays` and `debug_views`: the stages that put recorded episodes back into a simulator."""

from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from sim_assets.episodes.demos import robosuite
from sim_assets.pipeline import inspecting
from sim_assets.pipeline.context import Context
from sim_assets.pipeline.stage import EpisodeStage, Work, planned, skipped, with_outputs
from sim_assets.simulation import debug_views, replay
from sim_assets.simulation.backends import NoSimulator, backend_for
from sim_assets.simulation.draws import resolve_controller
from sim_assets.simulation.options import MovedLight
from sim_assets.simulation.playable import of_source_episode
from sim_assets.simulation.protocol import RGB
from sim_assets.simulation.recorded import states_of
from sim_assets.simulation.rendering import evenly_spaced, render_states
from sim_assets.store.manifest import Manifest, Partition, Row
from sim_assets.store.publish import staged_directory
from sim_assets.textfiles import json_bytes

RENDERS, REPLAYS, VIEWS = "state_renders", "action_replays", "debug_views"


def _plan(
    context: Context,
    partition: Partition,
    limit: int | None,
    setting: str,
    work: Callable[[Row, list[str]], Work],
    for_demos: Callable[[Row], Work] | None = None,
) -> list[Work]:
    """`work` for the first `limit` episodes that have a simulator. It is given what every fingerprint covers."""
    plan, chosen = [], 0
    for source in context.home.manifest(inspecting.ASSET, partition).rows:
        if "content" not in source.details:
            plan.append(skipped(source))
        elif source.details["simulator"] == robosuite.SIMULATOR:
            plan.append((for_demos or partial(skipped, reason="The graph does this for source episodes only."))(source))
        elif chosen == limit:
            plan.append(skipped(source, f"Left out by `{setting}` in the settings."))
        else:
            try:
                version = context.simulators.version(backend_for(source.details["simulator"]))
            except NoSimulator as error:
                plan.append(skipped(source, str(error)))
                continue
            plan.append(work(source, [source.details["content"], version]))
            chosen += 1
    return plan


def _plan_renders(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings = context.settings.renders

    def work(source: Row, inputs: list[str]) -> Work:
        lights = [each for each in settings.moved_lights if fnmatchcase(f"{partition}/{source.name}", each.episodes)]
        moves = [[each.light, each.position] for each in lights]
        row = planned(source, inputs, settings.samples, sorted(settings.kinds), moves)
        return Work(row, partial(_render, context, partition, source, lights))

    def for_demos(source: Row) -> Work:
        if not source.details["rerender"]:
            return skipped(source, source.details["unrenderable"] or "To render it, set `rerender` for its source.")
        if source.outcome != "accepted":
            return skipped(source)
        return Work(planned(source, source.fingerprint), partial(_render, context, partition, source, []))

    return _plan(context, partition, None if settings.enabled else 0, "renders.enabled", work, for_demos)


def _render(context: Context, partition: Partition, source: Row, lights: list[MovedLight], row: Row) -> Row:
    states, settings = states_of(inspecting.unchanged(context, partition, source)), context.settings.renders
    folder, wanted = context.home.outputs(RENDERS, partition) / row.key, source.details["rerender"]
    profile = states.choose_profile(None, wanted and wanted["cameras"], wanted and wanted["resolution"])
    observations = states.ids if wanted else evenly_spaced(states.ids, settings.samples)
    kinds = [RGB] if wanted else list(settings.kinds)
    rendered = render_states(states, folder, observations, profile, kinds, context.simulators, moved_lights=lights)
    details = {key: rendered[key] for key in ("frames", "changes")} | {"middle": observations[len(observations) // 2]}
    details["of"] = source.fingerprint if wanted else None
    details["renderer"] = rendered["runtime"]["renderer"]
    details["recorded_renderer"] = (rendered["recorded_runtime"] or {}).get("renderer")
    return with_outputs(row, context, folder, "rendered", details=details)


def _plan_replays(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings = context.settings.replays
    named = {each.family: each.controller for each in context.settings.collect} | settings.controllers
    file = named.get(partition.family)
    controller = resolve_controller(file, context.home.root) if file else None
    choices = replay.Choices(settings.env_config, settings.tolerances, controller)
    options = [replay.VERSION, settings.env_config, settings.tolerances, controller and controller["digest"]]

    def work(source: Row, inputs: list[str]) -> Work:
        row = planned(source, inputs, options, source.details["env_config"])
        return Work(row, partial(_replay, context, partition, source, choices))

    if not settings.enabled:
        return _plan(context, partition, 0, "replays.enabled", work)
    return _plan(context, partition, settings.episodes, "replays.episodes", work)


def _replay(context: Context, partition: Partition, source: Row, choices: replay.Choices, row: Row) -> Row:
    playable = of_source_episode(inspecting.unchanged(context, partition, source))
    folder = context.home.outputs(REPLAYS, partition) / row.key
    try:
        report = replay.replay_episode(playable, folder, choices, context.simulators)
    except NoSimulator as error:
        return replace(row, outcome="skipped", reason=str(error))
    details = {key: report[key] for key in ("recorded_success", "replayed_success")}
    details |= {key: report["drift"][key] for key in ("first_step_over", "max_drift", "max_drift_step")}
    details["max_drift_field"] = report["drift"]["max_drift_field"] if details["max_drift"] else None
    outcome, reason = ("tracked", None) if report["passed"] else ("diverged", " ".join(report["failures"]))
    return with_outputs(row, context, folder, outcome, reason=reason, details=details, warnings=report["warnings"])


def _plan_views(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings = context.settings.debug_views

    def work(source: Row, inputs: list[str]) -> Work:
        return Work(
            planned(source, inputs, debug_views.VERSION, settings.camera), partial(_view, context, partition, source)
        )

    return _plan(context, partition, settings.episodes, "debug_views.episodes", work)


def _view(context: Context, partition: Partition, source: Row, row: Row) -> Row:
    states = states_of(inspecting.unchanged(context, partition, source))
    camera, folder = context.settings.debug_views.camera, context.home.outputs(VIEWS, partition) / row.key
    made = debug_views.make_views(states, states.choose_profile(None), context.simulators, camera=camera)
    with staged_directory(folder) as staging:
        (staging / debug_views.SHEET).write_bytes(debug_views.contact_sheet(made))
        (staging / debug_views.REPORT).write_bytes(json_bytes(made.report, indent=2))
    details = {
        "views": len(made.report["views"]),
        "unavailable": ", ".join(made.report["unavailable"]),
        "renderer": made.report["runtime"]["renderer"],
    }
    return with_outputs(row, context, folder, "written", details=details)


RENDER_STAGE = EpisodeStage(RENDERS, "Rendering", _plan_renders, parallel=False)
REPLAY_STAGE = EpisodeStage(REPLAYS, "Replaying", _plan_replays, parallel=False)
VIEW_STAGE = EpisodeStage(VIEWS, "Viewing", _plan_views, parallel=False)

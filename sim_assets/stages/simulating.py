"""`state_renders`, `action_replays` and `debug_views`: the stages that put recorded episodes back into a simulator."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from sim_assets.common.publish import staged_directory
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.formats import format_named, robosuite
from sim_assets.episodes.formats.isaaclab import ISAACLAB
from sim_assets.episodes.formats.robolab import ROBOLAB
from sim_assets.episodes.formats.source import reader as source_reader
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.simulation import debug_views, replay
from sim_assets.simulation.backends import BUILT_IN, RENDER, REPLAY, VIEW, NoSimulator, backend_named
from sim_assets.simulation.draws import resolve_controller
from sim_assets.simulation.options import MovedLight, Stage
from sim_assets.simulation.profiles import Profile, resolve_profile
from sim_assets.simulation.protocol import RGB
from sim_assets.simulation.recorded import NEEDS_STAGE, States, states_of
from sim_assets.simulation.rendering import evenly_spaced, render_states
from sim_assets.simulation.replay_report import Choices
from sim_assets.simulation.usd.converting import rendered_by
from sim_assets.simulation.usd.scenes import OwnStage
from sim_assets.stages import inspecting
from sim_assets.stages.context import Context
from sim_assets.stages.stage import EpisodeStage, Work, planned, skipped, with_outputs

RENDERS, REPLAYS, VIEWS = "state_renders", "action_replays", "debug_views"


def _stage(context: Context, source: Row) -> OwnStage | None:
    if not (described := source.details["stage"]):
        return None
    stage = Stage(**described | {"action_hz": described["action_hz"] or source.details["fps"]})
    return OwnStage.of(stage, context.home.settings_path, context.home.root)


def _versions(context: Context, source: Row, ability: str, other: str | None) -> list[str | None]:
    """What decides the result besides the episode. Raises `NoSimulator` if nothing can do the work."""
    simulators, simulator, stage = context.simulators, source.details["simulator"], _stage(context, source)
    if simulator == robosuite.SIMULATOR:
        raise NoSimulator("The graph does this for source episodes and Isaac Lab's recordings only.")
    if not format_named(source.details["format"]).has_restorable_states:
        raise NoSimulator("It holds no states that a back end can restore.")
    backend = simulators.for_recorder(ISAACLAB if stage and simulator == ROBOLAB else simulator)
    if simulator == ISAACLAB and not stage:
        raise NoSimulator(NEEDS_STAGE)
    chosen = backend_named(other) if other and backend == BUILT_IN else backend
    chosen.require(ability)
    return [simulators.version(backend), simulators.version(chosen), chosen.name, stage.digest if stage else None]


def _plan(
    context: Context,
    partition: Partition,
    ability: str,
    limit: tuple[int | None, str],
    work: Callable[[Row, list[Any]], Work],
    other_backend: str | None = None,
) -> list[Work]:
    """`work` for as many episodes with a simulator as `limit` says. It is given what every fingerprint covers."""
    plan, chosen = [], 0
    for source in context.home.manifest(inspecting.ASSET, partition).rows:
        if "content" not in source.details:
            plan.append(skipped(source))
        elif ability == RENDER and source.details["simulator"] == robosuite.SIMULATOR:
            plan.append(_plan_pictures(context, partition, source))
        elif chosen == limit[0]:
            plan.append(skipped(source, f"Left out by `{limit[1]}` in the settings."))
        else:
            try:
                plan.append(
                    work(source, [source.details["content"], _versions(context, source, ability, other_backend)])
                )
                chosen += 1
            except NoSimulator as error:
                plan.append(skipped(source, str(error)))
    return plan


def _plan_pictures(context: Context, partition: Partition, source: Row) -> Work:
    """A robosuite demo is rendered only for its dataset."""
    if not source.details["rerender"]:
        return skipped(source, source.details["unrenderable"] or "To render it, set `rerender` for its source.")
    if source.outcome != "accepted":
        return skipped(source)
    return Work(planned(source, source.fingerprint), partial(_render, context, partition, source, []))


def _states(context: Context, partition: Partition, source: Row) -> States:
    return states_of(inspecting.unchanged(context, partition, source), context.simulators, _stage(context, source))


def _profile(context: Context) -> Profile | None:
    settings = context.settings.renders
    default = backend_named(settings.backend or BUILT_IN.name).profile
    return resolve_profile(settings.profile, default, context.home.root) if settings.profile else None


def _plan_renders(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings = context.settings.renders

    def work(source: Row, inputs: list[Any]) -> Work:
        lights = [each for each in settings.moved_lights if fnmatchcase(f"{partition}/{source.name}", each.episodes)]
        moves = [[each.light, each.position] for each in lights]
        row = planned(source, inputs, settings.samples, sorted(settings.kinds), moves, _profile(context))
        return Work(row, partial(_render, context, partition, source, lights))

    return _plan(
        context, partition, RENDER, (None if settings.enabled else 0, "renders.enabled"), work, settings.backend
    )


def _render(context: Context, partition: Partition, source: Row, lights: list[MovedLight], row: Row) -> Row:
    states, settings = _states(context, partition, source), context.settings.renders
    folder, wanted = context.home.outputs(RENDERS, partition) / row.key, source.details["rerender"]
    backend = (
        backend_named(settings.backend)
        if settings.backend and states.backend == BUILT_IN and not wanted
        else states.backend
    )
    if wanted:
        profile = states.choose_profile(None, wanted["cameras"], wanted["resolution"])
    else:
        profile = _profile(context) or states.choose_profile(None, backend=backend)
        backend.require_able(profile)
    states = rendered_by(backend, states, context.simulators, profile)
    observations = states.ids if wanted else evenly_spaced(states.ids, settings.samples)
    kinds = [RGB] if wanted else list(settings.kinds)
    rendered = render_states(states, folder, observations, profile, kinds, context.simulators, moved_lights=lights)
    details = {key: rendered[key] for key in ("frames", "changes")} | {"middle": observations[len(observations) // 2]}
    details["like_recording"] = source.details["format"] == source_reader.FORMAT and not rendered["overrides"]
    details["of"] = source.fingerprint if wanted else None
    details["renderer"] = rendered["runtime"]["renderer"]
    details["recorded_renderer"] = (rendered["recorded_runtime"] or {}).get("renderer")
    return with_outputs(row, context, folder, "rendered", details=details)


def _plan_replays(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings = context.settings.replays
    named = {each.family: each.controller for each in context.settings.collect} | settings.controllers
    file = named.get(partition.family)
    controller = resolve_controller(file, context.home.root) if file else None
    choices = Choices(settings.env_config, settings.tolerances, controller)
    options = [replay.VERSION, settings.env_config, settings.tolerances, controller and controller["digest"]]

    def work(source: Row, inputs: list[Any]) -> Work:
        row = planned(source, inputs, options, source.details["env_config"])
        return Work(row, partial(_replay, context, partition, source, choices))

    limit = (settings.episodes, "replays.episodes") if settings.enabled else (0, "replays.enabled")
    return _plan(context, partition, REPLAY, limit, work)


def _replay(context: Context, partition: Partition, source: Row, choices: Choices, row: Row) -> Row:
    location = inspecting.unchanged(context, partition, source)
    folder = context.home.outputs(REPLAYS, partition) / row.key
    report = replay.replay_episode(location, folder, choices, context.simulators, _stage(context, source))
    details = {key: report[key] for key in ("recorded_success", "replayed_success")}
    details |= {key: report["drift"][key] for key in ("first_step_over", "max_drift", "max_drift_step")}
    details["max_drift_field"] = report["drift"]["max_drift_field"] if details["max_drift"] else None
    outcome, reason = ("tracked", None) if report["passed"] else ("diverged", " ".join(report["failures"]))
    return with_outputs(row, context, folder, outcome, reason=reason, details=details, warnings=report["warnings"])


def _plan_views(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings = context.settings.debug_views

    def work(source: Row, inputs: list[Any]) -> Work:
        return Work(
            planned(source, inputs, debug_views.VERSION, settings.camera), partial(_view, context, partition, source)
        )

    return _plan(context, partition, VIEW, (settings.episodes, "debug_views.episodes"), work, settings.backend)


def _view(context: Context, partition: Partition, source: Row, row: Row) -> Row:
    states = _states(context, partition, source)
    camera, folder = context.settings.debug_views.camera, context.home.outputs(VIEWS, partition) / row.key
    made = debug_views.make_views(states, context.simulators, context.settings.debug_views.backend, camera=camera)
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

"""`state_renders`, `action_replays` and `debug_views`: the stages that put recorded episodes back into a simulator."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sim_assets.episodes.formats.source import reader as source_reader
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.simulation import planning
from sim_assets.simulation.backends.base import NoSimulator
from sim_assets.simulation.debug_views import ViewOptions, store_views, view_episode
from sim_assets.simulation.options import Rerender, Stage
from sim_assets.simulation.planning import KnownEpisode, Plan
from sim_assets.simulation.render import RenderOptions, render_episode
from sim_assets.simulation.replay.options import ReplayOptions
from sim_assets.simulation.replay.run import replay_episode
from sim_assets.stages import inspecting
from sim_assets.stages.context import Context
from sim_assets.stages.stage import EpisodeStage, Work, planned, skipped, with_outputs

RENDERS, REPLAYS, VIEWS = "state_renders", "action_replays", "debug_views"


def _known(context: Context, partition: Partition, source: Row) -> KnownEpisode:
    details = source.details
    described = Stage(**details["stage"]) if details["stage"] else None
    return KnownEpisode(
        path=f"{partition}/{source.name}",
        format=details["format"],
        simulator=details["simulator"],
        content=details["content"],
        env_config=details["env_config"],
        stage=planning.source_stage(described, details["fps"], context.home.settings_path),
    )


def _plan(
    context: Context,
    partition: Partition,
    limit: tuple[int | None, str],
    plan_episode: Callable[[KnownEpisode], Plan[Any]],
    run: Callable[[Context, Partition, Row, Any, Row], Row],
) -> list[Work]:
    """Work for as many episodes with a simulator as `limit` says."""
    most, setting = limit
    work = []
    chosen = 0
    for source in context.home.manifest(inspecting.ASSET, partition).rows:
        if "content" not in source.details:
            work.append(skipped(source))
            continue
        episode = _known(context, partition, source)
        if run is _render and episode.is_rendered_only_for_dataset:
            work.append(_plan_pictures(context, partition, source))
        elif chosen == most:
            work.append(skipped(source, f"Left out by `{setting}` in the settings."))
        else:
            try:
                plan = plan_episode(episode)
            except NoSimulator as error:
                work.append(skipped(source, str(error)))
                continue
            row = Row(source.key, source.name, "", fingerprint=plan.fingerprint, trigger=plan.fingerprint)
            work.append(Work(row, partial(run, context, partition, source, plan.options)))
            chosen += 1
    return work


def _plan_pictures(context: Context, partition: Partition, source: Row) -> Work:
    """A robosuite demo is rendered only for its dataset."""
    wanted = source.details["rerender"]
    if not wanted:
        return skipped(source, source.details["unrenderable"] or "To render it, set `rerender` for its source.")
    if source.outcome != "accepted":
        return skipped(source)
    options = planning.rerender_options(Rerender(cameras=wanted["cameras"], resolution=wanted["resolution"]))
    return Work(planned(source, source.fingerprint), partial(_render, context, partition, source, options))


def _plan_renders(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings = context.settings.renders
    plan = partial(planning.plan_render, settings=settings, simulators=context.simulators, root=context.home.root)
    return _plan(context, partition, (None if settings.enabled else 0, "renders.enabled"), plan, _render)


def _render(context: Context, partition: Partition, source: Row, options: RenderOptions, row: Row) -> Row:
    folder = context.home.outputs(RENDERS, partition) / row.key
    report = render_episode(inspecting.unchanged(context, partition, source), folder, options, context.simulators)
    details = {
        "frames": report["frames"],
        "changes": report["changes"],
        "middle": report["observations"][len(report["observations"]) // 2],
        "like_recording": source.details["format"] == source_reader.FORMAT and not report["overrides"],
        "of": source.fingerprint if source.details["rerender"] else None,
        "renderer": report["runtime"]["renderer"],
        "recorded_renderer": (report["recorded_runtime"] or {}).get("renderer"),
    }
    return with_outputs(row, context, folder, "rendered", details=details)


def _plan_replays(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings = context.settings.replays
    controller = planning.replay_controller(partition.family, settings, context.settings.collect, context.home.root)
    plan = partial(planning.plan_replay, settings=settings, controller=controller, simulators=context.simulators)
    limit = (settings.episodes, "replays.episodes") if settings.enabled else (0, "replays.enabled")
    return _plan(context, partition, limit, plan, _replay)


def _replay(context: Context, partition: Partition, source: Row, options: ReplayOptions, row: Row) -> Row:
    folder = context.home.outputs(REPLAYS, partition) / row.key
    report = replay_episode(inspecting.unchanged(context, partition, source), folder, options, context.simulators)
    drift = report["drift"]
    assert drift
    details = {
        "recorded_success": report["recorded_success"],
        "replayed_success": report["replayed_success"],
        "first_step_over": drift["first_step_over"],
        "max_drift": drift["max_drift"],
        "max_drift_step": drift["max_drift_step"],
        "max_drift_field": drift["max_drift_field"] if drift["max_drift"] else None,
    }
    outcome, reason = ("tracked", None) if report["passed"] else ("diverged", " ".join(report["failures"]))
    return with_outputs(row, context, folder, outcome, reason=reason, details=details, warnings=report["warnings"])


def _plan_views(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings = context.settings.debug_views
    plan = partial(planning.plan_views, settings=settings, simulators=context.simulators)
    return _plan(context, partition, (settings.episodes, "debug_views.episodes"), plan, _view)


def _view(context: Context, partition: Partition, source: Row, options: ViewOptions, row: Row) -> Row:
    folder = context.home.outputs(VIEWS, partition) / row.key
    views = view_episode(inspecting.unchanged(context, partition, source), options, context.simulators)
    store_views(views, folder)
    details = {
        "views": len(views.report["views"]),
        "unavailable": ", ".join(views.report["unavailable"]),
        "renderer": views.report["runtime"]["renderer"],
    }
    return with_outputs(row, context, folder, "written", details=details)


RENDER_STAGE = EpisodeStage(RENDERS, "Rendering", _plan_renders, parallel=False)
REPLAY_STAGE = EpisodeStage(REPLAYS, "Replaying", _plan_replays, parallel=False)
VIEW_STAGE = EpisodeStage(VIEWS, "Viewing", _plan_views, parallel=False)

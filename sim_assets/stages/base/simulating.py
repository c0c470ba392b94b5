"""What the assets that put recorded episodes back into a simulator share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from sim_assets.common.errors import NoSimulator
from sim_assets.home.rows import Details, Manifest, Row
from sim_assets.simulation.options import Stage
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work

if TYPE_CHECKING:
    from sim_assets.simulation.planning import KnownEpisode, Plan
    from sim_assets.simulation.scenes.stage import OwnStage

Options = TypeVar("Options")


class Limit(NamedTuple):
    """How many episodes of a task the settings ask for."""

    episodes: int | None
    """None for all."""
    setting: str


class SimulatingStage(EpisodeStage[Details]):
    """Its first input is `source_episodes`."""

    kinds = ("mujoco",)
    gpu = True

    def plan_episodes(
        self,
        step: Step,
        earlier: Manifest[Details],
        limit: Limit,
        plan_episode: Callable[[KnownEpisode], Plan[Options]],
        run: Callable[[Step, Row[Recorded], Options, Row[Details]], Row[Details]],
    ) -> list[Work[Details]]:
        """Work for as many sound episodes with a simulator as `limit` says."""
        earlier_rows = earlier.by_key()
        plan = []
        chosen = 0
        for source in self.reads[0].manifest(step.home, step.partition).rows:
            if source.details.content is None:
                work = self.passed_over(source, earlier_rows.get(source.key))
                chosen += work.row.has_result  # it keeps its place among the chosen
                plan.append(work)
                continue
            episode = _known_episode(step, source)
            if special := self.special_work(step, source, episode):
                plan.append(special)
            elif limit.episodes is not None and chosen >= limit.episodes:
                plan.append(self.skipped(source, f"Left out by `{limit.setting}` in the settings."))
            else:
                try:
                    planned = plan_episode(episode)
                except NoSimulator as error:
                    plan.append(self.skipped(source, str(error)))
                    continue
                fingerprint = planned.fingerprint
                row = Row(source.key, source.name, self.details(), fingerprint=fingerprint, trigger=fingerprint)
                plan.append(Work(row, partial(run, step, source, planned.options), planned.workers))
                chosen += 1
        return plan

    def special_work(self, step: Step, source: Row[Recorded], episode: KnownEpisode) -> Work[Details] | None:
        """For an episode to which neither the limit nor the usual plan applies."""
        return None


def stage_of(step: Step, source: Row[Recorded]) -> OwnStage | None:
    """The USD stage that the episode's source describes."""
    from sim_assets.simulation.planning import source_stage

    details = source.details
    assert details.fps is not None
    return source_stage(Stage(**details.stage) if details.stage else None, details.fps, step.home.settings_path)


def _known_episode(step: Step, source: Row[Recorded]) -> KnownEpisode:
    from sim_assets.simulation import planning

    details = source.details
    assert details.content is not None and details.fps is not None
    return planning.KnownEpisode(
        path=f"{step.partition}/{source.name}",
        format=details.format,
        simulator=details.simulator,
        content=details.content,
        env_config=details.env_config,
        stage=stage_of(step, source),
    )

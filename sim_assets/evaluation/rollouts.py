"""One rollout: the simulator and the policy take turns, and neither works while it waits for the other."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.evaluation.checkpoints import Checkpoint
from sim_assets.evaluation.policies import PolicyFile, PolicyProcess
from sim_assets.evaluation.results import EPISODES, VIDEOS, RolloutRow
from sim_assets.evaluation.setting import Setting, seed_for
from sim_assets.evaluation.worker.service import PolicyService
from sim_assets.simulation.collect import write_episode
from sim_assets.simulation.draws import Draw
from sim_assets.simulation.preview_video import PreviewVideo, side_by_side
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import AttemptItem, AttemptResult, ObservationItem, Observed, RolloutStart
from sim_assets.simulation.worker.process import Stream
from sim_assets.simulation.worker.protocol import RolloutService

_VIDEO_HEIGHT = 256


@dataclass(frozen=True)
class Contestant:
    """A policy, with the name that its episodes record."""

    policy: PolicyFile | Checkpoint
    name: str
    state_feature: str | None


class Rollout:
    def __init__(
        self, setting: Setting, draw: Draw, contestant: Contestant, process: PolicyProcess, simulators: Simulators
    ) -> None:
        self._setting = setting
        self._interface = setting.interface
        self._draw = draw
        self._contestant = contestant
        self._process = process
        self._simulators = simulators
        self._steps = 0
        self._is_monitored = True

    def run(self, folder: Path) -> RolloutRow:
        """Writes its video, and its episode if that is wanted, below `folder`. A crash on either side is a failure."""
        draw = self._draw
        self._process.ready(self._contestant.policy)
        try:
            start = self._setting.begin(draw, self._contestant.name, self._simulators)
        except SimulationFailed as error:
            return self._row(_failure("simulator_failed", error), None, None, None)
        video = f"{VIDEOS}/{draw.task_name}_{draw.index:06d}.mp4"
        episode = None
        (folder / VIDEOS).mkdir(exist_ok=True)
        with (
            closing(PreviewVideo(folder / video, start["manifest"]["action_hz"])) as film,
            closing(self._turns(start, film)) as turns,
        ):
            items = Stream(turns)
            if self._setting.options.keep_episodes:
                episode = f"{EPISODES}/{draw.collection.family}/{draw.task_name}/{draw.name}"
                write_episode(draw, folder / episode, start, items)
            return self._row(items.result(), start, video, episode)

    def _turns(self, start: RolloutStart, film: PreviewVideo) -> Generator[AttemptItem, None, AttemptResult]:
        latest = self._note(start["observed"], film)
        yield ObservationItem(type="observation", observed=start["observed"])
        simulator = self._simulators.worker(self._draw.backend)
        result = None
        while result is None:
            try:
                if not self._steps:
                    self._process.call(PolicyService.begin, seed_for(self._draw, "policy"))
                actions = self._process.call(PolicyService.act, self._given(latest, start))
            except SimulationFailed as error:
                self._process.close()  # nothing is known about the state that it was left in
                return _failure("policy_failed", error)
            self._require_width(actions, start)
            try:
                with simulator.stream(RolloutService.advance, self._interface.commands(actions)) as items:
                    for item in items:
                        if item["type"] == "observation":
                            self._steps += 1
                            latest = self._note(item["observed"], film)
                        yield item
                    result = items.result()
            except SimulationFailed as error:
                return _failure("simulator_failed", error)
        if result.get("success") and not self._is_monitored:
            return result | _failure("monitor_failed", "The safety monitor gave an invalid reading.")
        return result

    def _note(self, observed: Observed, film: PreviewVideo) -> Observed:
        """Returns a copy, since recording it replaces its pictures."""
        scale = min(1, _VIDEO_HEIGHT / self._draw.profile.size[0])
        film.add(side_by_side(observed["images"].values(), scale))
        self._is_monitored &= observed["safety"].get("monitor_valid", True)
        return observed.copy()

    def _given(self, observed: Observed, start: RolloutStart) -> dict[str, Any]:
        interface = self._interface
        policy = self._contestant.policy
        state = interface.state(observed)
        images = interface.images(observed)
        prompt = start["manifest"]["scene"]["prompt"]
        if isinstance(policy, PolicyFile):
            return {"state": state, "images": images, "prompt": prompt}
        features = {view.feature: images[view.name] for view in interface.views}
        features[str(self._contestant.state_feature)] = state
        return {"features": features, "prompt": prompt, "robot_type": interface.robot_type}

    def _require_width(self, actions: np.ndarray, start: RolloutStart) -> None:
        order = self._interface.action_order
        width = len(order) if order else start["action_width"]
        if width not in (None, actions.shape[1]):
            raise SimAssetsError(
                f"{self._contestant.policy.path}: gives rows of {actions.shape[1]} values, and the scene takes "
                f"{width}. Return an array with a row per step."
            )

    def _row(
        self, result: AttemptResult, start: RolloutStart | None, video: str | None, episode: str | None
    ) -> RolloutRow:
        hazards = start["manifest"]["ap_names"] if start else []
        return RolloutRow(
            seed=self._draw.collection.seed,
            task=self._draw.task,
            draw=self._draw.index,
            prompt=start["manifest"]["scene"]["prompt"] if start else None,
            success=result.get("success") is True,
            reason=result["termination_reason"],
            error=result.get("error"),
            steps=self._steps,
            subtasks=result.get("subtasks", {}),
            hazards={name: name in result.get("hazards", ()) for name in hazards},
            video=video,
            episode=episode,
        )


def _failure(reason: str, error: object) -> AttemptResult:
    return AttemptResult(status="failed", success=False, error=str(error), termination_reason=reason)

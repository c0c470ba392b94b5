"""A LeRobot checkpoint as a policy, loaded as `lerobot-eval` does and called as on a real robot."""

from typing import Any

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies import prepare_observation_for_inference
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.processor import NormalizerProcessorStep, policy_output_to_transition, transition_to_policy_action


class CheckpointPolicy:
    def __init__(self, path: str) -> None:
        config = PreTrainedConfig.from_pretrained(path)
        if getattr(config, "pretrained_backbone_weights", None):
            config.pretrained_backbone_weights = None  # they would be downloaded, only to be overwritten
        self._policy = get_policy_class(config.type).from_pretrained(path, config=config, strict=True)
        self._device = torch.device(config.device)
        self._uses_amp = config.use_amp and self._device.type == "cuda"
        self._before, self._after = make_pre_post_processors(
            config, path, preprocessor_overrides={"device_processor": {"device": str(self._device)}}
        )

    def means(self) -> dict[str, np.ndarray]:
        """Returns the mean of each feature, as its normaliser has it."""
        normalisers = [step for step in self._before.steps if isinstance(step, NormalizerProcessorStep)]
        stored = normalisers[0].state_dict() if normalisers else {}
        return {
            key.removesuffix(".mean"): values.double().cpu().numpy()
            for key, values in stored.items()
            if key.endswith(".mean")
        }

    def reset(self) -> None:
        for part in (self._policy, self._before, self._after):
            part.reset()

    def act(self, observation: dict[str, Any]) -> np.ndarray:
        """Returns one row: the policy keeps its own queue of actions, and its own history of observations."""
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=self._uses_amp):
            batch = prepare_observation_for_inference(
                observation["features"], self._device, observation["prompt"], observation["robot_type"]
            )
            output = self._policy.select_action(self._before(batch))
            action = self._after(transition_to_policy_action(policy_output_to_transition(output)))
        return action.float().cpu().numpy()

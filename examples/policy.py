"""A small visuomotor policy. `train.py` puts a copy of this file beside its weights, for `sim-assets evaluate`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

WEIGHTS = "weights.pt"
PREDICTED_STEPS = 8
"""All are carried out. It sees no velocity, so asking it more often makes it stall at a pause, or overshoot."""
_KEYPOINTS = 32
_HIDDEN = 512


class Keypoints(nn.Module):
    """Three convolutions and a spatial softmax: where in the picture each learnt feature is."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 32, 5, stride=2, padding=2),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.Conv2d(32, 64, 3, stride=2, padding=1),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            nn.Conv2d(64, _KEYPOINTS, 3, padding=1),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        maps = self.layers(pictures.permute(0, 3, 1, 2) - 0.5)
        shares = maps.flatten(2).softmax(2).reshape(maps.shape)
        down = torch.linspace(-1, 1, maps.shape[2], device=maps.device)
        across = torch.linspace(-1, 1, maps.shape[3], device=maps.device)
        return torch.cat([shares.sum(2) @ across, shares.sum(3) @ down], dim=1)


class Scale(nn.Module):
    """A vector's mean and deviation, stored with the weights."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(width))
        self.deviation = nn.Buffer(torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        self.mean.copy_(rows.mean(0))
        self.deviation.copy_(rows.std(0).clamp(min=0.01))


class Network(nn.Module):
    def __init__(self, cameras: list[str], state_width: int, action_width: int) -> None:
        super().__init__()
        self.cameras = cameras
        self.state_scale = Scale(state_width)
        self.action_scale = Scale(action_width)
        self.eyes = nn.ModuleList(Keypoints() for _ in cameras)
        self.head = nn.Sequential(
            nn.Linear(2 * _KEYPOINTS * len(cameras) + state_width, _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, PREDICTED_STEPS * action_width),
        )

    def forward(self, pictures: dict[str, Tensor], states: Tensor) -> Tensor:
        """Pictures are rows × height × width × RGB, from 0 to 1. Returns rows × steps × action, in its own units."""
        seen = [eye(pictures[camera]) for camera, eye in zip(self.cameras, self.eyes, strict=True)]
        felt = (states - self.state_scale.mean) / self.state_scale.deviation
        actions = self.head(torch.cat([*seen, felt], dim=1)).unflatten(1, (PREDICTED_STEPS, -1))
        return actions * self.action_scale.deviation + self.action_scale.mean


class Policy:
    """Runs on one core, which leaves the card to the renderer."""

    files = [WEIGHTS]

    def __init__(self) -> None:
        torch.set_num_threads(1)
        stored = torch.load(Path(__file__).with_name(WEIGHTS), map_location="cpu")
        self.trained_on = stored["dataset"]  # so that a rollout has its rate, its cameras and its sizes
        self._network = Network(**stored["shape"]).eval()
        self._network.load_state_dict(stored["weights"])

    def reset(self) -> None:
        """It remembers nothing, so one instance serves every rollout."""

    @torch.inference_mode()
    def act(self, observation: dict[str, Any]) -> np.ndarray:
        pictures = {camera: torch.tensor(picture)[None] / 255 for camera, picture in observation["images"].items()}
        return self._network(pictures, torch.tensor(observation["state"])[None])[0].numpy()

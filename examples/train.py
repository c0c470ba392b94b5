"""Trains the policy of `policy.py` on a dataset. It needs torch, av, pyarrow and NumPy, and not sim-assets.

python examples/train.py DATASET OUTPUT
sim-assets evaluate RESULT --policy OUTPUT/policy.py --policy-python PYTHON
"""

import argparse
import json
import shutil
from pathlib import Path

import torch
from dataset_rows import Rows, read_rows
from policy import PREDICTED_STEPS, WEIGHTS, Network
from torch import Tensor

_LEARNING_RATE = 1e-3
_JITTER = 0.4
_CHANNEL_JITTER = 0.2


def jittered(pictures: Tensor) -> Tensor:
    """Gives each picture its own brightness, colour balance, saturation and contrast."""

    def factors(spread: float, channels: int = 1) -> Tensor:
        return torch.empty(len(pictures), 1, 1, channels, device=pictures.device).uniform_(1 - spread, 1 + spread)

    pictures = pictures * factors(_JITTER) * factors(_CHANNEL_JITTER, channels=3)
    pictures = torch.lerp(pictures.mean(3, keepdim=True), pictures, factors(_JITTER))
    pictures = torch.lerp(pictures.mean((1, 2, 3), keepdim=True), pictures, factors(_JITTER))
    return pictures.clamp(0, 1)


def fit(network: Network, rows: Rows, options: argparse.Namespace, device: str) -> Tensor:
    """Returns each step's loss: the mean error of the predicted actions, in deviations."""
    states = torch.from_numpy(rows.states).to(device)
    actions = torch.from_numpy(rows.actions).to(device)
    last_rows = torch.from_numpy(rows.last_rows).to(device)
    pictures = {camera: torch.from_numpy(frames).to(device) for camera, frames in rows.pictures.items()}
    network.to(device)
    network.state_scale.fit(states)
    network.action_scale.fit(actions)

    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.steps)
    ahead = torch.arange(PREDICTED_STEPS, device=device)
    losses = torch.empty(options.steps, device=device)
    for step in range(options.steps):
        batch = torch.randint(len(states), (options.batch_rows,), device=device)
        seen = {camera: frames[batch] / 255 for camera, frames in pictures.items()}
        if options.colour_jitter:
            seen = {camera: jittered(frames) for camera, frames in seen.items()}
        # Past an episode's end its last action is held, so that no target comes from the next episode.
        wanted = actions[torch.minimum(batch[:, None] + ahead, last_rows[batch, None])]
        loss = ((network(seen, states[batch]) - wanted).abs() / network.action_scale.deviation).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses[step] = loss.detach()
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small policy, and prints a summary as JSON.")
    parser.add_argument("dataset", type=Path, help="A LeRobot v3.0 dataset that fits in memory.")
    parser.add_argument("output", type=Path, help="Gets policy.py and its weights.")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--batch-rows", type=int, default=32)
    parser.add_argument("--colour-jitter", action="store_true")
    options = parser.parse_args()
    if min(options.steps, options.batch_rows) < 1:
        parser.error("--steps and --batch-rows must be at least 1")
    if not (options.dataset / "meta/info.json").is_file():
        parser.error(f"{options.dataset} has no meta/info.json. Name a dataset's folder")

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    version = options.dataset.resolve()  # a dataset's link may move on
    rows = read_rows(version)
    shape = {"cameras": list(rows.pictures), "state_width": rows.states.shape[1], "action_width": rows.actions.shape[1]}
    network = Network(**shape)
    losses = fit(network, rows, options, device)

    options.output.mkdir(parents=True, exist_ok=True)
    torch.save({"dataset": str(version), "shape": shape, "weights": network.state_dict()}, options.output / WEIGHTS)
    shutil.copyfile(Path(__file__).with_name("policy.py"), options.output / "policy.py")
    last_loss = losses[-max(1, options.steps // 20) :].mean().item()
    summary = {"rows": len(rows.states), "device": device, "first_loss": losses[0].item(), "last_loss": last_loss}
    print(json.dumps(summary))


if __name__ == "__main__":
    main()

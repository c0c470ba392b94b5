"""Runs in LeRobot's environment, and says which actions LeRobot itself takes for some observations.

It loads the checkpoint as `lerobot_eval.py` does, and prepares batches as `lerobot_train.py` does.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.datasets import LeRobotDatasetMetadata
from lerobot.policies.factory import make_policy, make_pre_post_processors

checkpoint, dataset, observations, output = sys.argv[1:]
config = PreTrainedConfig.from_pretrained(checkpoint)
config.pretrained_path = checkpoint
policy = make_policy(config, ds_meta=LeRobotDatasetMetadata("a/b", root=dataset)).eval()
before, after = make_pre_post_processors(config, checkpoint)
actions = []
for seen in pickle.loads(Path(observations).read_bytes()):
    batch = {"observation.state": torch.from_numpy(seen["state"])[None], "task": [seen["prompt"]]}
    for name, picture in seen["images"].items():
        batch[f"observation.images.{name}"] = torch.from_numpy(picture).permute(2, 0, 1)[None].float() / 255
    actions.append(after(policy.select_action(before(batch)))[0].numpy())
np.save(output, actions)

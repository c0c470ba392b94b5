"""Has robosuite write a demo of its Panda at the bins of PickPlace. Usage: FOLDER STEPS, in `.envs/robosuite`."""

import json
import sys
import tempfile

import numpy as np
import robosuite
from robosuite.scripts.collect_human_demonstrations import gather_demonstrations_as_hdf5
from robosuite.wrappers import DataCollectionWrapper

settings = {"robots": ["Panda"], "hard_reset": False, "control_freq": 20, "seed": 0}
with tempfile.TemporaryDirectory() as steps:
    environment = robosuite.make("PickPlace", has_offscreen_renderer=False, use_camera_obs=False, **settings)
    environment = DataCollectionWrapper(environment, steps)
    environment.reset()
    for step in range(int(sys.argv[2])):
        angle = step / 8
        environment.step(np.array([0.3 * np.cos(angle), -0.5 * np.sin(angle), 0, 0, 0, 0.1, np.sin(angle)]))
    environment.successful = True  # or the demo is not saved
    environment._flush()
    gather_demonstrations_as_hdf5(steps, sys.argv[1], json.dumps({"env_name": "PickPlace", **settings}))

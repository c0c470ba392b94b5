"""ManiGuard's recorded-state replay. Its previews are the recorded pictures.

Paths are under `maniguard/` in github.com/NU-IDEAS-Lab/ManiGuard: data/recording/replay.py at 365f0788,
visual/profile.py at d44e810d and visual/preview.py at 2e589cd8.
"""

import argparse
import json
import os
import signal
import sys
import time
from pathlib import Path

from sim_assets.episodes.formats.source.recording import Recording
from sim_assets_tests.recordings import write_video
from sim_assets_tests.simulation.stand_ins.gpus import start_kit

CAMERAS = {"image_left", "image_right", "image_left_shoulder", "image_opposite", "wrist_image"}
FIXED = {
    "renderer": "RaytracedLighting",
    "denoiser": "ray_reconstruction",
    "tonemap": "aces",
    "motion_blur": False,
    "depth_of_field": False,
    "frame_generation": False,
}
FREE = {"name", "resolution", "camera_keys", "render_deliveries", "glass_shadows", "rgb_encoding"}


def check_profile(profile):
    """visual/profile.py"""
    if unknown := profile.keys() - FIXED.keys() - FREE:
        raise ValueError(f"Unknown options: {unknown}")
    if len(profile["camera_keys"]) != 5 or set(profile["camera_keys"]) != CAMERAS:
        raise ValueError("camera_keys must be the five source cameras")
    height, width = profile["resolution"]
    if height != width or height < 640 or any(profile[key] != value for key, value in FIXED.items()):
        raise ValueError("Unsupported profile")


parser = argparse.ArgumentParser()  # data/recording/replay.py
parser.add_argument("episode", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--observations", type=int, nargs="+", required=True)
parser.add_argument("--source-profile", type=Path)
given = parser.parse_args()
if given.output.resolve().is_relative_to(given.episode.resolve()):
    parser.error("The output must be separate from the episode")
recording = Recording(given.episode)
profile = json.loads(given.source_profile.read_text()) if given.source_profile else recording.manifest.source_profile
check_profile(profile)
# OmniGibson's simulator.py gives this one number to both the renderer and physics.
card = int(os.environ.get("OMNIGIBSON_GPU_ID", 0))
start_kit(card, card)

fault = os.environ.get("FAULT") if "000001" in str(given.episode) else None
Path(os.environ.get("PIDS", os.devnull)).write_text(str(os.getpid()))
if fault == "silent":
    sys.exit(0)
if fault == "hang":
    time.sleep(600)

given.output.mkdir(parents=True, exist_ok=False)  # visual/preview.py
for camera in profile["camera_keys"]:
    frames = [recording.decode(data, "") for data in recording.jpegs(camera, given.observations)]
    if fault == "changed":
        frames[-1][100:124, 100:124] ^= 64
    write_video(given.output / f"{camera}.mp4", frames[: -1 if fault == "short" else None], crf=14)
report = {"type": "scene_preview", "complete": True, "profile": profile, "render_settings": {}}
if fault != "early":  # data/recording/replay.py then writes the file again
    shown = [{"observation_id": observation} for observation in given.observations]
    report |= {"type": "recorded_state_playback", "source_observations": shown}
(given.output / "preview.json").write_text(json.dumps(report))
sys.stdout.flush()
os.kill(os.getpid(), signal.SIGSEGV)  # OmniGibson may, as it shuts down

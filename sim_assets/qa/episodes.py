"""An episode's re-rendered frames, paired with the recorded ones as their goldens."""

from functools import partial
from pathlib import Path

import numpy as np

from sim_assets import jpeg
from sim_assets.episodes.source.recording import Recording
from sim_assets.qa.captures import read_capture
from sim_assets.qa.frames import Pair, load_picture, without_alpha


def pair_with_recording(recording: Recording, renders: Path, observations: list[int]) -> list[Pair]:
    """Each re-render first goes through the recording's JPEG setting, so that an equal render differs by nothing."""
    quality = (recording.manifest.rgb_encoding or {}).get("quality", 95)
    cameras = read_capture(renders).cameras
    pairs = []
    for camera in recording.manifest.camera_keys:
        files = cameras[camera].files if camera in cameras else {}
        for observation in observations:
            rendered = partial(_as_recorded, files[observation], quality) if observation in files else None
            recorded = partial(_recorded, recording, camera, observation)
            pairs.append(Pair(camera, observation, Path(camera, "rgb"), rendered, recorded))
    return pairs


def _as_recorded(path: Path, quality: int) -> np.ndarray:
    rgb = without_alpha(load_picture(path))
    return jpeg.decode_rgb(jpeg.encode(rgb, quality), (rgb.shape[0], rgb.shape[1]))


def _recorded(recording: Recording, camera: str, observation: int) -> np.ndarray:
    (data,) = recording.jpegs(camera, [observation])
    return recording.decode(data, f"`{camera}` at observation {observation}")

"""An episode's re-rendered frames, paired with the recorded ones as their goldens."""

from dataclasses import replace
from functools import partial

from sim_assets import jpeg
from sim_assets.episodes.source.recording import Recording
from sim_assets.qa.captures import Capture, pair_frames
from sim_assets.qa.frames import Loader, Pair
from sim_assets.qa.loading import RGB, Loaded


def pair_with_recording(recording: Recording, renders: Capture) -> list[Pair]:
    """Each re-render first goes through the recording's JPEG setting, so that an equal render differs by nothing."""
    quality = (recording.manifest.rgb_encoding or {}).get("quality", 95)
    return [
        replace(
            pair,
            captured=partial(_as_recorded, pair.captured, quality),
            golden=partial(_recorded, recording, pair.camera, int(pair.frame)),
            compared=True,
        )
        if pair.kind == RGB and pair.captured and pair.camera in recording.manifest.camera_keys
        else pair
        for pair in pair_frames(renders, None)
    ]


def _as_recorded(loader: Loader, quality: int) -> Loaded:
    rgb = loader().values
    return Loaded(jpeg.decode_rgb(jpeg.encode(rgb, quality), (rgb.shape[0], rgb.shape[1])))


def _recorded(recording: Recording, camera: str, observation: int) -> Loaded:
    (data,) = recording.jpegs(camera, [observation])
    return Loaded(recording.decode(data, f"`{camera}` at observation {observation}"))

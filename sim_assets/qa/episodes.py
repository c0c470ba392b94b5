"""An episode's re-rendered frames, paired with the recorded ones as their goldens."""

from dataclasses import replace
from functools import partial

from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.media import jpeg
from sim_assets.qa.captures import Capture, pair_frames
from sim_assets.qa.frames import Loader, Pair
from sim_assets.qa.loading import RGB, Loaded
from sim_assets.qa.options import Tolerances

_H264_ALLOWANCE = {"max_mean_difference": 1.5, "max_local_difference": 4}


def pair_with_recording(recording: Recording, renders: Capture) -> list[Pair]:
    """Each re-render first goes through the recording's JPEG setting, so that an equal render differs by nothing."""
    quality = (recording.manifest.rgb_encoding or {}).get("quality", 95)
    pairs, compressed = [], _is_compressed(renders)
    for pair in pair_frames(renders, None):
        if pair.kind == RGB and pair.captured and pair.camera in recording.manifest.camera_keys:
            rendered, recorded = pair.captured, partial(_recorded, recording, pair.camera, int(pair.frame))
            if compressed:
                pair = replace(pair, golden=partial(_with_halved_colour, recorded), compared=True)
            else:
                pair = replace(pair, captured=partial(_as_recorded, rendered, quality), golden=recorded, compared=True)
        pairs.append(pair)
    return pairs


def allowing_for_compression(tolerances: Tolerances, renders: Capture) -> Tolerances:
    """ManiGuard's previews have been through H.264 at CRF 14."""
    if not _is_compressed(renders):
        return tolerances
    return tolerances.model_copy(update={key: getattr(tolerances, key) + more for key, more in _H264_ALLOWANCE.items()})


def _is_compressed(renders: Capture) -> bool:
    return "compression" in renders.recorded().get("runtime", {})


def _with_halved_colour(loader: Loader) -> Loaded:
    """As 4:2:0 video keeps a picture, which moves saturated edges by far more than its compression does."""
    import av

    from sim_assets.media.probe import rgb_of

    return Loaded(rgb_of(av.VideoFrame.from_ndarray(loader().values, "rgb24").reformat(format="yuv420p")))


def _as_recorded(loader: Loader, quality: int) -> Loaded:
    rgb = loader().values
    return Loaded(jpeg.decode_rgb(jpeg.encode(rgb, quality), (rgb.shape[0], rgb.shape[1])))


def _recorded(recording: Recording, camera: str, observation: int) -> Loaded:
    (data,) = recording.jpegs(camera, [observation])
    return Loaded(recording.decode(data, f"`{camera}` at observation {observation}"))

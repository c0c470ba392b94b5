"""An episode whose pictures are its re-rendered states."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes.adjusting import with_mirrored_frames
from sim_assets.episodes.model import Camera, Episode
from sim_assets.episodes.signals import Feature, LazySeries, Series
from sim_assets.qa.loading import NotComparable, load_picture
from sim_assets.simulation.render import REPORT


def with_rendered_pictures(episode: Episode, folder: Path) -> Episode:
    """`folder` holds a render of every state. Each row takes the one that its action was chosen in."""
    report = read_json_object(folder / REPORT)

    def frames(camera: str) -> Iterator[np.ndarray]:
        for observation in episode.columns["source_observation_id"]:
            try:
                yield load_picture(folder / camera / f"rgb/rgb_{observation:04d}.png")
            except NotComparable as fault:
                raise SourceUnavailable(f"{fault}. Remove {folder} to have it rendered again.") from None

    runtime = report["runtime"]
    rendered = {
        "backend": report["backend"],
        "packages": runtime["packages"],
        "renderer": runtime["renderer"]["device"],
        "profile": report["profile"],
    }
    lineage = episode.provenance["lineage"] | {"rerendered": rendered}
    shown = replace(
        episode,
        cameras=tuple(Camera(name, *report["profile"]["resolution"]) for name in report["cameras"]),
        frames=frames,
        pictures_file=str(folder),
        features=LazySeries(lambda: _without_recorded_views(episode.features)),
        provenance={**episode.provenance, "profile": report["profile"], "lineage": lineage},
    )
    return with_mirrored_frames(shown) if episode.choices.get("mirror") else shown


def _without_recorded_views(features: Mapping[str, Series]) -> dict[str, Series]:
    """What was recorded of a camera need not fit the pictures that are rendered under its name."""
    of_cameras = (Feature.DEPTH, Feature.SEGMENTATION, Feature.INTRINSICS, Feature.EXTRINSICS)
    return {key: series for key, series in features.items() if key.partition("/")[0] not in of_cameras}

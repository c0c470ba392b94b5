"""The changes that a user can ask for in any format: dropping the first rows, and mirroring or recolouring pictures."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from sim_assets.common.errors import InvalidEpisode, RejectedEpisode, SimAssetsError
from sim_assets.episodes.hdf5 import RESTORE
from sim_assets.episodes.model import Episode, Frame, ReadOptions, instruction_fields
from sim_assets.episodes.signals import Feature, LazySeries, Series, changed

_PICTURES = (Feature.DEPTH, Feature.SEGMENTATION)
_CALIBRATION = (Feature.INTRINSICS, Feature.EXTRINSICS)


def adjusted(episode: Episode, options: ReadOptions) -> Episode:
    """The episode with `skip_rows` and `mirror` applied. Raises `RejectedEpisode` if no row is left."""
    if options.skip_rows < 0:
        raise SimAssetsError(f"`skip_rows` is {options.skip_rows}. Give the number of rows to drop, from 0 up.")
    if options.skip_rows:
        episode = _without_first_rows(episode, options.skip_rows)
    if options.mirror:
        features = LazySeries(partial(_mirrored_features, episode.features))
        episode = replace(noting(with_mirrored_frames(episode), mirror=True), features=features)
    return episode


def with_mirrored_frames(episode: Episode) -> Episode:
    return _with_changed_frames(episode, lambda picture: picture[:, ::-1])


def with_red_and_blue_swapped(episode: Episode) -> Episode:
    return noting(_with_changed_frames(episode, lambda picture: picture[..., ::-1]), colour_order="bgr")


def _without_first_rows(episode: Episode, count: int) -> Episode:
    if count >= episode.length:
        raise RejectedEpisode(f"Empty: `skip_rows` drops {count} rows, and it has {episode.length}.")
    return with_rows(noting(episode, skip_rows=count), range(count, episode.length))


def with_rows(episode: Episode, rows: range) -> Episode:
    """Those rows of everything that the episode has. There must be at least one."""
    if len(rows) == episode.length:
        return episode
    chosen = slice(rows.start, rows.stop, rows.step)
    return replace(
        episode,
        state=replace(episode.state, values=episode.state.values[chosen]),
        action=replace(episode.action, values=episode.action.values[chosen]),
        frames=lambda camera: islice(episode.frames(camera), rows.start, rows.stop, rows.step),
        columns={name: values[chosen] for name, values in episode.columns.items()},
        signals=changed(episode.signals, lambda _, series: series.at(rows)),
        features=changed(episode.features, lambda _, series: series.at(rows)),
        **instruction_fields(episode.row_instructions[chosen] or [episode.instruction]),
    )


def _with_changed_frames(episode: Episode, change: Callable[[np.ndarray], np.ndarray]) -> Episode:
    from sim_assets.media import jpeg

    sizes = {camera.name: (camera.height, camera.width) for camera in episode.cameras}

    def frames(camera: str) -> Iterator[Frame]:
        for index, frame in enumerate(episode.frames(camera)):
            try:
                yield change(jpeg.decode_rgb(frame, sizes[camera]) if isinstance(frame, bytes) else frame)
            except jpeg.DamagedJpeg as error:
                raise InvalidEpisode(
                    f"{episode.pictures_file}: frame {index} of `{camera}` {error}. {RESTORE}"
                ) from None

    return replace(episode, frames=frames)


def _mirrored_features(features: Mapping[str, Series]) -> dict[str, Series]:
    """Calibration is left out: no real camera takes a mirrored picture."""
    mirrored = {}
    for key, series in features.items():
        kind = key.partition("/")[0]
        if kind in _PICTURES:
            mirrored[key] = series.converted(lambda block: np.flip(block, axis=2))
        elif kind not in _CALIBRATION:
            mirrored[key] = series
    return mirrored


def noting(episode: Episode, **choice: Any) -> Episode:
    """With that choice among those that go into the lineage."""
    return replace(episode, choices={**episode.choices, **choice})

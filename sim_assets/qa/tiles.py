"""Finding all-black tiles in a picture that holds a grid of cameras, as a tiled renderer leaves when it fails."""

import cv2
import numpy as np

from sim_assets.qa.loading import eight_bit, without_alpha
from sim_assets.qa.schema import OwnMeasures

_BLACK = 8
"""The brightest level that counts, which leaves room for a JPEG's ringing."""
_SMALLEST_TILE = 16
_MOST_TILES = 64
"""Along a side."""
_MOST_IN_A_STRIP = 8
_LIT_BORDER = 0.5
_SEAM_CONTRAST = 4


def black_tiles(picture: np.ndarray) -> OwnMeasures:
    """Has `black_tile_ratio` if whole cells of an even grid are black, and the picture begins right at their borders.

    A black background has no such borders, and a black sky has one only below it.
    """
    if not (eight_bit(picture[::_SMALLEST_TILE, ::_SMALLEST_TILE])[..., :3].max(axis=2) <= _BLACK).any():
        return {}
    colours = without_alpha(eight_bit(picture))
    lit = cv2.inRange(colours, np.zeros(3, np.uint8), np.full(3, _BLACK, np.uint8)) == 0
    sums = cv2.integral(lit.view(np.uint8))
    ratio = max((_black_share(colours, lit, sums, *grid) for grid in _grids(*lit.shape)), default=0.0)
    return {"black_tile_ratio": ratio} if ratio else {}


def _grids(height: int, width: int) -> list[tuple[int, int]]:
    """Rows and columns: any small grid, and the nearly square ones that Isaac Lab lays many cameras out in."""

    def counts(side: int) -> list[int]:
        return [count for count in range(1, min(_MOST_TILES, side // _SMALLEST_TILE) + 1) if side % count == 0]

    return [
        (rows, columns)
        for rows in counts(height)
        for columns in counts(width)
        if abs(rows - columns) <= 1 or max(rows, columns) <= _MOST_IN_A_STRIP
    ]


def _black_share(colours: np.ndarray, lit: np.ndarray, sums: np.ndarray, rows: int, columns: int) -> float:
    """The share of this grid's cells that are black tiles. `sums` is the integral image of `lit`."""
    height = lit.shape[0] // rows
    width = lit.shape[1] // columns
    is_black = np.diff(np.diff(sums[::height, ::width], axis=0), axis=1) == 0
    if is_black.all() or not is_black.any():
        return 0
    cells = lit.reshape(rows, height, columns, width)
    borders = [
        cells[:-1, -1][is_black[1:] & ~is_black[:-1]],
        cells[:, :, :-1, -1].transpose(0, 2, 1)[is_black[:, 1:] & ~is_black[:, :-1]],
        cells[:, :, 1:, 0].transpose(0, 2, 1)[is_black[:, :-1] & ~is_black[:, 1:]],
    ]
    beside = np.concatenate([border.ravel() for border in borders])
    if beside.size:
        are_tiles = beside.mean() >= _LIT_BORDER
    else:  # whole rows at the top
        horizon = height * int(is_black[:, 0].sum())
        are_tiles = lit[horizon].mean() >= _LIT_BORDER and _has_seams(colours[horizon:], width)
    return float(is_black.mean()) if are_tiles else 0


def _has_seams(colours: np.ndarray, tile_width: int) -> bool:
    """Whether the picture changes far more from one tile to the next than from one column to the next."""
    steps = np.abs(np.diff(colours[::4].astype(np.int16), axis=1)).mean(axis=(0, 2))
    seams = steps[tile_width - 1 :: tile_width]
    return bool(seams.size and seams.min() > _SEAM_CONTRAST * max(steps.mean(), 1))

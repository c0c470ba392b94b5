"""Directions and the faces of a cube texture, in OpenGL's order."""

import numpy as np

FACE_AXES = np.array(
    [
        [(0, 0, -1), (0, -1, 0), (1, 0, 0)],
        [(0, 0, 1), (0, -1, 0), (-1, 0, 0)],
        [(1, 0, 0), (0, 0, 1), (0, 1, 0)],
        [(1, 0, 0), (0, 0, -1), (0, -1, 0)],
        [(1, 0, 0), (0, -1, 0), (0, 0, 1)],
        [(-1, 0, 0), (0, -1, 0), (0, 0, -1)],
    ],
    np.float32,
)
"""For each face, the directions to its right, down it and out of it."""


def face_directions(side: int, reach: float = 1) -> np.ndarray:
    """Through the middle of each texel, by face, row and column. A `reach` above 1 goes beyond the faces' edges."""
    steps = ((np.arange(side, dtype=np.float32) + 0.5) / side * 2 - 1) * reach
    on_face = np.stack(np.broadcast_arrays(steps, steps[:, None], np.float32(1)), axis=-1)
    return on_face @ FACE_AXES[:, None]


def faces_of(directions: np.ndarray) -> np.ndarray:
    return (directions @ FACE_AXES[:, 2].T).argmax(axis=-1)


def on_faces(directions: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Where each direction meets the plane of that face: right and down, from -1 to 1 within it."""
    local = np.einsum("...ij,...j->...i", FACE_AXES[faces], directions)
    return local[..., :2] / np.maximum(local[..., 2:], 1e-9)


def look_up(cube: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The nearest texel in each direction."""
    faces = faces_of(directions)
    side = cube.shape[1]
    texels = ((on_faces(directions, faces) + 1) / 2 * side).astype(int).clip(0, side - 1)
    return cube[faces, texels[..., 1], texels[..., 0]]

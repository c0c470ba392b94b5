"""Between the forms of a rotation, a row each. Quaternions are x y z w."""

import numpy as np

OPENGL_TO_OPENCV = np.diag([1.0, -1.0, -1.0, 1.0])
"""Multiplied on the right, turns the pose of a camera that looks along -z, with y up, into OpenCV's."""


def matrices_of(quaternions: np.ndarray) -> np.ndarray:
    """Rows × 3 × 3."""
    x, y, z, w = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)).T
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return np.moveaxis(np.array(rows), 2, 0)


def quaternions_of_matrices(matrices: np.ndarray) -> np.ndarray:
    """With w not negative."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(matrices.astype(np.float64), 0, 2)
    # Each of the four is the quaternion times one of its own parts. That with the largest part is the most exact.
    multiples = np.array(
        [
            [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
        ]
    )
    best = multiples[multiples.diagonal().argmax(axis=1), :, np.arange(len(matrices))]
    return best / np.linalg.norm(best, axis=1, keepdims=True) * np.where(best[:, 3:] < 0, -1, 1)


def quaternions_of_axis_angles(vectors: np.ndarray) -> np.ndarray:
    """For vectors along the axis, whose length is the angle in radians."""
    angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.hstack([vectors * np.sinc(angles / (2 * np.pi)) / 2, np.cos(angles / 2)])


def poses_of_transforms(transforms: np.ndarray) -> np.ndarray:
    """Rows × 4 × 4 as position and quaternion."""
    return np.hstack([transforms[:, :3, 3], quaternions_of_matrices(transforms[:, :3, :3])])


def transforms_of_poses(poses: np.ndarray) -> np.ndarray:
    """Position and quaternion as rows × 4 × 4."""
    transforms = np.tile(np.eye(4), (len(poses), 1, 1))
    transforms[:, :3, :3] = matrices_of(poses[:, 3:])
    transforms[:, :3, 3] = poses[:, :3]
    return transforms

"""A small ray caster for USD meshes, to check stages with and for the stand-ins to draw by."""

import numpy as np
from pxr import Usd, UsdGeom


def cast(stage, camera_path, size, time=None, stride=1):
    """Depth, colour and the mesh that is seen, through the camera's own frustum, at every `stride`th pixel."""
    time = Usd.TimeCode.Default() if time is None else time
    camera = UsdGeom.Camera(stage.GetPrimAtPath(camera_path)).GetCamera(time)
    window, to_camera = camera.frustum.window, np.linalg.inv(camera.transform)
    rows, columns = np.meshgrid(*((np.arange(0, side, stride) + 0.5) / side for side in size), indexing="ij")
    x, y = window.min[0] + columns * window.GetSize()[0], window.max[1] - rows * window.GetSize()[1]
    rays = np.stack([x, y, -np.ones_like(x)], axis=-1).reshape(-1, 3)
    depth, colour, seen = np.full(len(rays), np.inf), np.zeros((len(rays), 3)), np.full(len(rays), "", object)
    for mesh in map(UsdGeom.Mesh, (prim for prim in stage.Traverse() if prim.IsA(UsdGeom.Mesh))):
        matrix = np.array(mesh.ComputeLocalToWorldTransform(time)) @ to_camera
        points = np.array(mesh.GetPointsAttr().Get()) @ matrix[:3, :3] + matrix[3, :3]
        a, b, c = points[np.reshape(mesh.GetFaceVertexIndicesAttr().Get(), (-1, 3)).T]
        normals = np.cross(b - a, c - a)
        front = (normals * a).sum(axis=1) < -1e-12  # so a mesh that is wound inside out is not seen
        a, b, c, normals = a[front], b[front], c[front], normals[front]
        inside = np.all([rays @ np.cross(*edge).T <= 1e-14 for edge in ((a, b), (b, c), (c, a))], axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            distances = np.where(inside, (normals * a).sum(axis=1) / (rays @ normals.T), np.inf)
        nearest = distances.min(axis=1, initial=np.inf)
        hit = (nearest < depth) & (nearest < camera.clippingRange.max)
        depth[hit], colour[hit], seen[hit] = nearest[hit], mesh.GetDisplayColorAttr().Get()[0], str(mesh.GetPath())
    return (
        depth.reshape(x.shape),
        (255 * colour ** (1 / 2.2)).astype(np.uint8).reshape(*x.shape, 3),
        seen.reshape(x.shape),
    )


def coarse(stage, camera_path, size):
    """As `cast`, in blocks of 16 pixels."""
    return [
        each.repeat(16, 0).repeat(16, 1)[: size[0], : size[1]] for each in cast(stage, camera_path, size, stride=16)
    ]

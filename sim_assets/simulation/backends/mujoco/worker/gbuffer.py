"""Debug views of one camera, as display colours."""

import colorsys
import zlib
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np
from OpenGL import GL
from OpenGL.GL import shaders

from sim_assets.simulation.backends.mujoco.worker.cameras import Cameras
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.world import World

STATIC_VIEWS = ("depth", "worldPosition", "normal", "triangleNormal", "instanceId", "stableId", "wire")
_FULL_MOTION_M = 0.02
_ARROW_GAIN = 3
_ARROWS_ACROSS = 28

_VERTEX = """#version 120
varying vec3 position, normal;
void main() {
    position = (gl_ModelViewMatrix * gl_Vertex).xyz;
    normal = gl_NormalMatrix * gl_Normal;
    gl_Position = ftransform();
}"""
_FRAGMENT = """#version 120
varying vec3 position, normal;
uniform mat3 to_world;
void main() { gl_FragColor = vec4(to_world * normalize(%s) * 0.5 + 0.5, 1); }"""


@cache
def _program(direction: str) -> Any:
    return shaders.compileProgram(
        shaders.compileShader(_VERTEX, GL.GL_VERTEX_SHADER),
        shaders.compileShader(_FRAGMENT % direction, GL.GL_FRAGMENT_SHADER),
    )


def as_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.clip(values, 0, 1)).astype(np.uint8)


def code_colours(codes: list[int]) -> np.ndarray:
    """A colour per code, then white for what is no geom and black for nothing."""
    hues = [colorsys.hsv_to_rgb(code * 0.618034 % 1, 0.5 + code % 5 / 9, 0.6 + code % 3 / 5) for code in codes]
    return as_bytes(np.array([*hues, (1, 1, 1), (0, 0, 0)]))


class GBuffer:
    """What the camera sees of the world as it is now."""

    def __init__(self, world: World, cameras: Lenses, camera: str) -> None:
        self._world = world
        self._cameras = cameras
        self._camera = camera
        self.geoms, self.depth = cameras.geoms(camera)
        self.poses = world.data.geom_xpos.copy(), world.data.geom_xmat.reshape(-1, 3, 3).copy()
        self._hit = np.isfinite(self.depth)[..., None]
        self._intrinsics = cameras.intrinsics(camera)
        self._flat = bool(cameras.scene.camera[0].orthographic)
        index = cameras.indices[camera]
        self._eye = world.data.cam_xpos[index].copy()
        self._axes = world.data.cam_xmat[index].reshape(3, 3) * [1, -1, -1]

    @cached_property
    def points(self) -> np.ndarray:
        rows, columns = np.indices(self.depth.shape) + 0.5
        rays = np.stack([columns, rows, np.ones_like(rows)], axis=-1) @ np.linalg.inv(self._intrinsics).T
        depth = np.where(self._hit, self.depth[..., None], 0)
        seen = np.concatenate([rays[..., :2], depth], axis=-1) if self._flat else rays * depth
        return seen @ self._axes.T + self._eye

    def static(self, view: str) -> tuple[np.ndarray, str]:
        """The picture and its legend."""
        model = self._world.model
        if view == "depth":
            white_m = float(f"{2.5 * model.stat.extent:.2g}")
            return np.repeat(as_bytes(self.depth / white_m)[..., None], 3, axis=2), f"white is {white_m:g} m"
        if view == "worldPosition":
            # The nudge keeps a surface at a whole metre, such as a floor, from flickering between both ends.
            return as_bytes((self.points + 0.001) % 1 * self._hit), "x y z, repeating every metre"
        if view == "instanceId":
            return code_colours(list(range(model.ngeom)))[self.geoms], "a colour per geom"
        if view == "stableId":
            codes = [zlib.crc32(self._world.body_name(body).encode()) for body in model.geom_bodyid]
            return code_colours(codes)[self.geoms], "a colour per body name"
        return self._drawn(view)

    def _drawn(self, view: str) -> tuple[np.ndarray, str]:
        """A view that needs more of the renderer than each pixel's geom and depth."""
        assert isinstance(self._cameras, Cameras)
        if view in ("normal", "triangleNormal"):
            program = _program("normal" if view == "normal" else "cross(dFdx(position), dFdy(position))")
            GL.glUseProgram(program)
            GL.glUniformMatrix3fv(GL.glGetUniformLocation(program, "to_world"), 1, True, self._axes * [1, -1, -1])
            colours, _ = self._cameras.surfaces(self._camera)
            GL.glUseProgram(0)
            return colours, "world x y z, from -1 to 1"
        _, line_depth = self._cameras.surfaces(self._camera, wireframe=True)
        padded = np.pad(self.depth, 1, "edge")
        height, width = self.depth.shape
        around = [padded[y : y + height, x : x + width] for y in range(3) for x in range(3)]
        # A line's depth is taken up to half a pixel aside, so it is compared with the neighbouring surface too.
        around = [np.minimum(depth, 1e9) for depth in around]
        visible = np.any([np.abs(line_depth - depth) < 0.01 * depth for depth in around], axis=0)
        return np.repeat(as_bytes(visible | (line_depth < self.depth))[..., None], 3, axis=2), "visible polygon edges"

    def motion(self, view: str, earlier: "GBuffer") -> tuple[np.ndarray, str]:
        geoms = np.maximum(self.geoms, 0)
        local = np.einsum("hwji,hwj->hwi", self.poses[1][geoms], self.points - self.poses[0][geoms])
        before = np.einsum("hwij,hwj->hwi", earlier.poses[1][geoms], local) + earlier.poses[0][geoms]
        moved = np.round(self.points - before, 6) * (self.geoms >= 0)[..., None]
        if view == "targetMotion":
            return as_bytes(0.5 + moved / (2 * _FULL_MOTION_M)), f"x y z, grey is still, full is {_FULL_MOTION_M:g} m"
        picture = np.zeros((*self.depth.shape, 3), np.uint8)
        for x, y in self._arrow_pixels(moved):
            inside = (x >= 0) & (x < picture.shape[1]) & (y >= 0) & (y < picture.shape[0])
            picture[y[inside], x[inside]] = (255, 220, 0)
        return picture, f"{_ARROW_GAIN} times the motion"

    def _arrow_pixels(self, moved: np.ndarray) -> Iterator[np.ndarray]:
        spacing = max(4, min(self.depth.shape) // _ARROWS_ACROSS)
        grid = (slice(spacing // 2, None, spacing),) * 2
        starts = self.points[grid].reshape(-1, 3)
        shifts = moved[grid].reshape(-1, 3)
        for start, shift in zip(starts[shifts.any(axis=1)], shifts[shifts.any(axis=1)], strict=True):
            tail = self._project(start)
            tip = self._project(start + _ARROW_GAIN * shift)
            if 1 <= (length := np.linalg.norm(tip - tail)) < max(self.depth.shape):
                back = (tail - tip) / length * min(length / 3, spacing / 3)
                side = np.array([-back[1], back[0]]) * 0.6
                for end in (tail, tip + back + side, tip + back - side):
                    yield np.floor(np.linspace(tip, end, 2 * int(length) + 2)).astype(int).T

    def _project(self, point: np.ndarray) -> np.ndarray:
        x, y, z = (point - self._eye) @ self._axes
        return (self._intrinsics @ ([x, y, 1] if self._flat else [x / z, y / z, 1]))[:2]

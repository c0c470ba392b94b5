"""Debug views of one camera, from MuJoCo's own renderer."""

from functools import cache
from typing import Any

import numpy as np
from OpenGL import GL
from OpenGL.GL import shaders

from sim_assets.simulation.backends.mujoco.worker.cameras import Cameras
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.worker.sight import Sight, Things, as_bytes

STATIC_VIEWS = ("depth", "worldPosition", "normal", "triangleNormal", "instanceId", "stableId", "wire")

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


def geoms_of(world: World) -> Things:
    return Things(
        origins=world.data.geom_xpos.copy(),
        axes=world.data.geom_xmat.reshape(-1, 3, 3).copy(),
        bodies=[world.body_name(body) for body in world.model.geom_bodyid],
        noun="geom",
        extent_m=world.model.stat.extent,
    )


class GBuffer(Sight):
    """What the camera sees of the world as it is now."""

    def __init__(self, world: World, cameras: Lenses, camera: str) -> None:
        self._cameras = cameras
        self._camera = camera
        super().__init__(*cameras.geoms(camera), geoms_of(world), cameras.row(camera))

    def _drawn(self, view: str) -> tuple[np.ndarray, str]:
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

"""Rendering a scene's cameras under a profile."""

import ctypes
import math
from collections.abc import Iterable, Iterator
from typing import Any

import mujoco
import numpy as np
from OpenGL import GL

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.mujoco.worker.world import World, xyzw
from sim_assets.simulation.worker.messages import Document

_FLAGS = mujoco.mjtRndFlag


class Cameras:
    """The worker's one OpenGL context must be current."""

    def __init__(self, world: World, profile: Document) -> None:
        self._model = model = world.model
        self._data = world.data
        self.size = height, width = profile["resolution"]
        known = [model.camera(index).name for index in range(model.ncam)]
        for name in profile["camera_keys"]:
            if name not in known:
                raise SimAssetsError(
                    f"{world.where}: has no camera `{name}`, which the profile `{profile['name']}` asks for. "
                    f"With --cameras, choose among: {', '.join(filter(None, known)) or 'none, so name one in it'}."
                )
        self.indices = {name: known.index(name) for name in profile["camera_keys"]}

        model.vis.global_.offheight = height
        model.vis.global_.offwidth = width
        model.vis.quality.shadowsize = profile["shadow_size"]
        model.vis.quality.offsamples = profile["antialiasing_samples"]
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self.scene = mujoco.MjvScene(model, maxgeom=2 * model.ngeom + model.nsite + 2000)
        self.scene.flags[_FLAGS.mjRND_SHADOW] = profile["shadow_size"] > 0
        self._options = mujoco.MjvOption()
        self._camera = mujoco.MjvCamera()
        self._options.geomgroup[world.hidden_groups] = False
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._viewport = mujoco.MjrRect(0, 0, width, height)

        self._buffers = np.reshape(GL.glGenBuffers(2 * len(self.indices)), (2, -1)).tolist()
        for buffer in np.ravel(self._buffers).tolist():
            GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, buffer)
            GL.glBufferData(GL.GL_PIXEL_PACK_BUFFER, height * width * 3, None, GL.GL_STREAM_READ)
        GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, 0)
        self._shadow_map = self._context.shadowFBO
        self._decoy = _Decoy()
        self._shares_shadows = profile["shadow_size"] > 0 and len(self.indices) > 1
        if self._shares_shadows:
            shared = self.render()
            self._shares_shadows = False
            self._shares_shadows = all(map(np.array_equal, shared.values(), self.render().values()))

    def render(self) -> dict[str, np.ndarray]:
        """Camera to upright RGB."""
        self._submit(self._buffers[0])
        return self._collect(self._buffers[0])

    def render_each(self, states: Iterable[Any]) -> Iterator[tuple[Any, dict[str, np.ndarray]]]:
        """Renders after each item that `states` gives. A state's pictures are read while the next one's are drawn."""
        waiting = []
        for turn, state in enumerate(states):
            self._submit(self._buffers[turn % 2])
            waiting.append((state, self._buffers[turn % 2]))
            if turn:
                state, buffers = waiting.pop(0)
                yield state, self._collect(buffers)
        for state, buffers in waiting:
            yield state, self._collect(buffers)

    def surfaces(self, camera: str, wireframe: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """A pass with no shadow, sky or anti-aliasing: each pixel's id colour, and its depth in metres."""
        self._look_through(camera)
        usual = self.scene.flags.copy()
        self.scene.flags[:] = False
        for flag in [_FLAGS.mjRND_WIREFRAME] if wireframe else [_FLAGS.mjRND_SEGMENT, _FLAGS.mjRND_IDCOLOR]:
            self.scene.flags[flag] = True
        self.scene.flags[_FLAGS.mjRND_CULL_FACE] = True
        context = self._context
        framebuffer = context.offFBO
        samples = context.offSamples
        if samples:  # NVIDIA's driver would blend two ids into a third along their edge
            context.offFBO = context.offFBO_r
            context.offSamples = 0
        mujoco.mjr_restoreBuffer(context)
        mujoco.mjr_render(self._viewport, self.scene, context)
        colours = np.empty((*self.size, 3), np.uint8)
        nearness = np.empty(self.size, np.float32)
        mujoco.mjr_readPixels(colours, nearness, self._viewport, context)
        context.offFBO = framebuffer
        context.offSamples = samples
        self.scene.flags[:] = usual
        mujoco.mjr_restoreBuffer(context)
        view = self.scene.camera[0]
        near = view.frustum_near
        far = view.frustum_far
        depth = far - nearness * (far - near) if view.orthographic else near * far / (near + nearness * (far - near))
        return colours[::-1], np.where(nearness > 0, depth, np.float32(np.inf))[::-1]

    def geoms(self, camera: str) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's geom, with -1 for nothing and -2 for what is no geom; and its depth."""
        colours, depth = self.surfaces(camera)
        geom_of = np.full(self.scene.ngeom + self.scene.nflex + self.scene.nskin + 2, -2)
        geom_of[0] = -1
        for drawn in self.scene.geoms[: self.scene.ngeom]:
            if drawn.segid >= 0 and drawn.objtype == int(mujoco.mjtObj.mjOBJ_GEOM):
                geom_of[drawn.segid + 1] = drawn.objid
        red, green, blue = (colours[..., channel].astype(np.int32) for channel in range(3))
        return geom_of.take(red | green << 8 | blue << 16, mode="clip"), depth

    def intrinsics(self, camera: str) -> np.ndarray:
        """From the frustum that is drawn, so it holds however the scene states its lens."""
        self._look_through(camera)
        view = self.scene.camera[0]
        height, width = self.size
        top = view.frustum_top
        bottom = view.frustum_bottom
        distance = 1 if view.orthographic else view.frustum_near
        half_width = view.frustum_width or (top - bottom) / 2 * width / height
        x_px = width / 2 / half_width
        y_px = height / (top - bottom)
        centre = width / 2 - view.frustum_center * x_px, top * y_px
        return np.array([[x_px * distance, 0, centre[0]], [0, y_px * distance, centre[1]], [0, 0, 1]])

    def calibration(self) -> Document:
        described = {}
        for name, index in self.indices.items():
            matrix = self.intrinsics(name)
            described[name] = {
                "position_world_m": self._data.cam_xpos[index].tolist(),
                "orientation_world_xyzw": xyzw(self._data.cam_xmat[index]).tolist(),
                "intrinsic_matrix": matrix.tolist(),
                "resolution_hw": list(self.size),
                "horizontal_fov_rad": 2 * math.atan(self.size[1] / 2 / matrix[0, 0]),
                "projection": "orthographic" if self.scene.camera[0].orthographic else "perspective",
                "camera_axes": "looks along -Z, with +X right and +Y up",
            }
        return described

    def close(self) -> None:
        GL.glDeleteBuffers(np.size(self._buffers), np.ravel(self._buffers).tolist())
        self._decoy.close()
        self._context.free()

    def _look_through(self, camera: str) -> None:
        self._camera.fixedcamid = self.indices[camera]
        mujoco.mjv_updateScene(
            self._model, self._data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self.scene
        )

    def _submit(self, buffers: list[int]) -> None:
        """Queues each camera's picture into a pixel buffer, without waiting for it."""
        context = self._context
        height, width = self.size
        one_shadow = np.count_nonzero(self._model.light_castshadow & self._model.light_active) == 1
        for name, buffer in zip(self.indices, buffers, strict=True):
            self._look_through(name)
            mujoco.mjr_render(self._viewport, self.scene, context)
            if self._shares_shadows and one_shadow:
                context.shadowFBO = self._decoy.framebuffer
            GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, context.offFBO)
            if context.offSamples:
                GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, context.offFBO_r)
                GL.glBlitFramebuffer(0, 0, width, height, 0, 0, width, height, GL.GL_COLOR_BUFFER_BIT, GL.GL_NEAREST)
                GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, context.offFBO_r)
            GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, buffer)
            GL.glReadPixels(0, 0, width, height, GL.GL_RGB, GL.GL_UNSIGNED_BYTE, ctypes.c_void_p(0))
            mujoco.mjr_restoreBuffer(context)
        context.shadowFBO = self._shadow_map
        GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, 0)
        GL.glFlush()

    def _collect(self, buffers: list[int]) -> dict[str, np.ndarray]:
        pictures = {}
        for name, buffer in zip(self.indices, buffers, strict=True):
            bottom_up = np.empty((*self.size, 3), np.uint8)
            GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, buffer)
            GL.glGetBufferSubData(
                GL.GL_PIXEL_PACK_BUFFER, 0, bottom_up.nbytes, bottom_up.ctypes.data_as(ctypes.c_void_p)
            )
            pictures[name] = bottom_up[::-1]
        GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, 0)
        return pictures


class _Decoy:
    """A one-pixel target for MuJoCo's shadow pass.

    A light's shadow map is the same for every camera, yet MuJoCo draws it anew for each. Sent here, that costs
    next to nothing and leaves the first camera's map in place. `Cameras` checks that the pictures stay equal.
    """

    def __init__(self) -> None:
        self.framebuffer = int(GL.glGenFramebuffers(1))
        self._depth = int(GL.glGenRenderbuffers(1))
        bound = GL.glGetIntegerv(GL.GL_FRAMEBUFFER_BINDING)
        GL.glBindRenderbuffer(GL.GL_RENDERBUFFER, self._depth)
        GL.glRenderbufferStorage(GL.GL_RENDERBUFFER, GL.GL_DEPTH_COMPONENT32F, 1, 1)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self.framebuffer)
        GL.glFramebufferRenderbuffer(GL.GL_FRAMEBUFFER, GL.GL_DEPTH_ATTACHMENT, GL.GL_RENDERBUFFER, self._depth)
        GL.glDrawBuffer(GL.GL_NONE)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, bound)

    def close(self) -> None:
        GL.glDeleteFramebuffers(1, [self.framebuffer])
        GL.glDeleteRenderbuffers(1, [self._depth])

"""Rendering a scene's cameras under a profile."""

import ctypes
from collections.abc import Iterable, Iterator
from typing import Any

import mujoco
import numpy as np
from OpenGL import GL

from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.worker.messages import Document

_FLAGS = mujoco.mjtRndFlag


class Cameras(Lenses):
    """The worker's one OpenGL context must be current."""

    renderer = "mujoco"

    def __init__(self, world: World, profile: Document) -> None:
        super().__init__(world, profile)
        model = world.model
        height, width = self.size
        model.vis.global_.offheight = height
        model.vis.global_.offwidth = width
        model.vis.quality.shadowsize = profile["shadow_size"]
        model.vis.quality.offsamples = profile["antialiasing_samples"]
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self.scene.flags[_FLAGS.mjRND_SHADOW] = profile["shadow_size"] > 0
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

    def close(self) -> None:
        GL.glDeleteBuffers(np.size(self._buffers), np.ravel(self._buffers).tolist())
        self._decoy.close()
        self._context.free()

    def _read_assets_again(self) -> None:
        uploads = {"tex_data": mujoco.mjr_uploadTexture, "hfield_data": mujoco.mjr_uploadHField}
        for field, index in self._assets.ever_changed():
            uploads.get(field, mujoco.mjr_uploadMesh)(self._model, self._context, index)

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

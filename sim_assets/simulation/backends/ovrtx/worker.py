"""ovrtx 0.6's worker: pictures and debug views of a stage whose prims move by transforms."""

import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import ovrtx
import ovstage

from sim_assets.common.errors import BrokenEnvironment, SimulationFailed
from sim_assets.simulation.rtx.cards import card_in_use
from sim_assets.simulation.worker.messages import (
    BACKGROUND,
    DEPTH,
    MOTION_VIEWS,
    RGB,
    UNLABELLED,
    Document,
    Frames,
    LightMove,
    Opened,
    Rendered,
    Snapshot,
    StageMessage,
    Viewed,
    ViewPicture,
)
from sim_assets.simulation.worker.runtime import describe_runtime

_VIEW = "HdrColor"
_LDR = "LdrColor"
_DISTANCE = "DistanceToImagePlaneSD"
_EXTRA_SETTINGS = {
    "depth": "float omni:rtx:debug:view:scaling = 0.005",
    "anyHitCountHeatMap": "int omni:rtx:debug:view:heatMapPass = 2",
}
_EXTRA_OUTPUTS = {"stableId": ["StableIdSegmentation"]}
_FRAME_S = 1 / 30
_VIEW_WARMUP_FRAMES = 2
"""A debug view has no samples to gather, and no textures to wait for."""


def start() -> "OvrtxService":
    try:
        return OvrtxService()
    except RuntimeError as error:
        raise BrokenEnvironment(f"ovrtx cannot start ({error}). Check the card, its driver and Vulkan.") from None


def display_colours(values: np.ndarray) -> np.ndarray:
    """A debug view is already in display colours, so nothing is tone-mapped."""
    return np.rint(255 * np.clip(np.nan_to_num(values[..., :3].astype(np.float32)), 0, 1)).astype(np.uint8)


def _product(name: str, camera: str, size: list[int], outputs: list[str], view: str | None = None) -> str:
    lines = [
        f"rel camera = <{camera}>",
        f"uniform int2 resolution = ({size[1]}, {size[0]})",
        'token omni:rtx:rendermode = "RealTimePathTracing"',
        f'string omni:rtx:debug:view:target = "{view}"' if view else "",
        _EXTRA_SETTINGS.get(view or "", ""),
        f"rel orderedVars = [{', '.join(f'</Render/{name}/{output}>' for output in outputs)}]",
        *(f'def RenderVar "{output}"\n{{\nuniform string sourceName = "{output}"\n}}' for output in outputs),
    ]
    return "\n".join([f'def RenderProduct "{name}"', "{", *lines, "}"])


class OvrtxService:
    crashes = (RuntimeError,)  # how both packages report a failure

    def __init__(self) -> None:
        config = ovrtx.RendererConfig(active_cuda_gpus="0", enable_crash_reporter=False)
        self._renderer = ovrtx.Renderer(config=config)

    def open(self, scene: StageMessage, profile: Document, moved_lights: list[LightMove]) -> Opened:
        self._scene = scene
        self._profile = profile
        packages = {"ovrtx": ovrtx.__version__, "ovstage": ovstage.__version__}
        runtime = describe_runtime("ovrtx", packages, card_in_use())
        return {"runtime": runtime, "changes": [], "labels": [BACKGROUND, UNLABELLED]}

    def render(self, snapshots: list[Snapshot], kinds: list[str]) -> Generator[Frames, None, Rendered]:
        products = {name: f"camera_{index}" for index, name in enumerate(self._profile["camera_keys"])}
        size = self._profile["resolution"]
        cameras = self._scene["cameras"]
        with self._loaded(
            [_product(product, cameras[name], size, [_LDR, _DISTANCE]) for name, product in products.items()]
        ):
            for snapshot in snapshots:
                self._move(snapshot)
                shown = self._step(list(products.values()), [_LDR, _DISTANCE], self._profile["warmup_frames"] + 1)
                frames = dict(zip(products, shown, strict=True))
                found = {
                    RGB: {name: colour[..., :3] for name, (colour, _) in frames.items()},
                    DEPTH: {name: depth.reshape(size) for name, (_, depth) in frames.items()},
                }
                yield {kind: found[kind] for kind in kinds}
        return {"physics_steps": 0}  # ovrtx has no physics

    def debug_views(self, snapshots: list[Snapshot], views: list[str]) -> Generator[ViewPicture, None, Viewed]:
        camera = self._scene["cameras"][self._profile["camera_keys"][0]]
        size = self._profile["resolution"]
        outputs = {view: [_LDR, _VIEW, *_EXTRA_OUTPUTS.get(view, ())] for view in views}
        moving = [view for view in views if view in MOTION_VIEWS]
        with self._loaded([_product(view, camera, size, outputs[view], view) for view in views]):
            self._move(snapshots[0])
            for view in views:
                if view not in moving:
                    yield from self._pictures([view], 0, _VIEW_WARMUP_FRAMES + 1)
            if moving:
                yield from self._pictures(moving, 0, _VIEW_WARMUP_FRAMES + 1)
                for frame, snapshot in enumerate(snapshots[1:], 1):
                    self._move(snapshot)
                    yield from self._pictures(moving, frame, 1)
        return {"unavailable": {}}

    def close(self) -> None:
        self._renderer.destroy()

    @contextmanager
    def _loaded(self, products: list[str]) -> Iterator[None]:
        """The scene under a layer with those products. That layer inherits neither the up axis nor the unit."""
        header = [
            "#usda 1.0",
            "(",
            'upAxis = "Z"',
            "metersPerUnit = 1",
            f"subLayers = [@@@{self._scene['usd']}@@@]",
            ")",
        ]
        with ExitStack() as stack:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "render.usda")
            path.write_text("\n".join([*header, 'def Scope "Render"', "{", *products, "}", ""]), "utf-8")
            self._stage = ovstage.Stage("sim_assets")
            self._ordinal = 1
            stack.callback(self._stage.destroy)
            self._renderer.attach_ovstage(self._stage)
            stack.callback(self._renderer.detach_ovstage)
            ovstage.population.open_usd(self._stage, str(path), ordinal=self._ordinal)
            self._stage.advance_write_floor(self._ordinal, ovstage.Scope.ALL).wait()
            dictionary = stack.enter_context(ovstage.PathDictionary(self._stage))
            paths = stack.enter_context(dictionary.create_path_list_from_strings(self._scene["moving"]))
            self._query = stack.enter_context(self._stage.query_from_path_list(paths))
            self._token = dictionary.intern_token("omni:xform")
            yield

    def _move(self, snapshot: Snapshot) -> None:
        matrices = np.ascontiguousarray(snapshot["transforms"], np.float64)
        kind = ovstage.numpy_to_dldatatype(matrices.dtype, lanes=16)
        tensor = ovstage.make_dltensor(matrices, dtype=kind, shape=[len(matrices)], ndim=1)
        self._ordinal += 1
        self._stage.write_attribute(
            self._query, self._token, ordinal=self._ordinal, tensors=tensor, is_array=False
        ).wait()
        self._stage.advance_write_floor(self._ordinal, ovstage.Scope.ALL).wait()

    def _pictures(self, views: list[str], frame: int, steps: int) -> Iterator[ViewPicture]:
        for view, (values,) in zip(views, self._step(views, [_VIEW], steps), strict=True):
            yield ViewPicture(view=view, frame=frame, picture=display_colours(values), legend="ovrtx's own colours")

    def _step(self, products: list[str], outputs: list[str], count: int) -> list[list[np.ndarray]]:
        """Returns the outputs of each product. They step together, since one that is left out loses its history."""
        paths = [f"/Render/{product}" for product in products]
        for _ in range(count):
            result = self._renderer.step(render_products=set(paths), delta_time=_FRAME_S, ordinal=self._ordinal)
        arrays = []
        for path in paths:
            if not result[path].frames:
                raise SimulationFailed(f"ovrtx gave no frame of {path}. Check its log.")
            variables = result[path].frames[0].render_vars
            mappings = (variables[f"{path}/{output}"].map(device=ovrtx.Device.CPU) for output in outputs)
            arrays.append([np.from_dlpack(mapping).copy() for mapping in mappings])
        return arrays

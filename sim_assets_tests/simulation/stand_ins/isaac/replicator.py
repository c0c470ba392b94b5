"""omni.replicator.core. Its own source is not published, so this follows its callers."""

from functools import cache
from types import SimpleNamespace

import numpy as np
from pxr import UsdGeom, UsdSemantics

from sim_assets_tests.simulation.stand_ins.drawing import drawn
from sim_assets_tests.simulation.stand_ins.isaac import physics
from sim_assets_tests.simulation.stand_ins.isaac.state import FAULT, IS_6, kit

_COLD_FRAMES = 4
"""standalone_examples/replicator/mobility_gen/replay_directory.py discards so many, which are noisy."""
products = []


def deliver():
    """Draws the stage as it is now. An annotator has nothing newer than this."""
    kit.frames += 1
    if FAULT == "stalled" or kit.updates_until_loaded:
        return
    pictures = {}
    for product in products:
        product.age += 1
        if product.age <= _COLD_FRAMES:
            product.picture = _noise(product.size[::-1])
            continue
        key = product.camera, product.size
        if key not in pictures:
            pictures[key] = drawn(kit.stage, product.camera, product.size[::-1])
        product.picture = pictures[key]


@cache
def _noise(size):
    colour = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    return np.full(size, np.inf), colour, np.full(size, "", object)


def step(rt_subframes=-1, pause_timeline=True, delta_time=None):
    """standalone_examples/api/isaacsim.replicator.examples/simulation_get_data.py captures with time frozen.

    Assumed: without `delta_time=0.0`, a playing timeline moves on.
    """
    if FAULT == "restless" or (kit.is_playing and delta_time != 0):
        physics.simulate(1 / 60)
    if pause_timeline:
        kit.is_playing = False
    deliver()


def reference_time():
    """apps/isaacsim.exp.base.kit turns multi-tick on in 6. TimeSampleStorage.cpp then makes this simulation time."""
    return physics.world.time if IS_6 else kit.frames


def render_product(camera, resolution):
    """`resolution` is width, height."""
    assert kit.stage.GetPrimAtPath(camera).IsA(UsdGeom.Camera)
    product = SimpleNamespace(camera=camera, size=tuple(resolution), picture=None, age=0)
    product.destroy = lambda: products.__delitem__([id(other) for other in products].index(id(product)))
    products.append(product)
    return product


def add_label(prim, labels, taxonomy, replace):
    attribute = UsdSemantics.LabelsAPI.Apply(prim, taxonomy).CreateLabelsAttr()
    attribute.Set([*(() if replace else attribute.Get() or ()), *labels])


def _class_of(path):
    """ycb_video_writer.py splits a class at commas. Assumed: it has the ancestors' labels too, in lower case.

    test_sdg_geomsubset.py has the two names in capitals.
    """
    if not path:
        return "BACKGROUND"
    prims = map(kit.stage.GetPrimAtPath, kit.stage.GetPrimAtPath(path).GetPath().GetPrefixes())
    labels = [label for prim in prims for label in UsdSemantics.LabelsAPI(prim, "class").GetLabelsAttr().Get() or ()]
    return ",".join(labels).lower() or "UNLABELLED"


class Annotator:
    """The shapes and `init_params` are those of mobility_gen's camera.py and of test_camera_sensor.py."""

    def __init__(self, name, init_params=None):
        assert name in ("rgb", "distance_to_image_plane", "semantic_segmentation")
        assert name != "semantic_segmentation" or init_params == {"colorize": False}
        self.name = name

    def attach(self, product):
        self.product = product

    def detach(self):
        del self.product

    def get_data(self):
        if self.product.picture is None:  # replay_directory.py warns of empty captures
            empty = np.empty(0, np.uint8)
            return {"data": empty, "info": {}} if self.name == "semantic_segmentation" else empty
        depth, colour, seen = self.product.picture
        if self.name == "rgb":
            return np.dstack([colour, np.full(depth.shape, 255, np.uint8)]) * np.uint8(FAULT != "blank")
        if self.name == "distance_to_image_plane":
            return depth.astype(np.float32)
        codes = np.zeros(depth.shape, np.uint32)
        labels = {}
        for code, path in enumerate(sorted(set(seen.ravel())), 7):
            codes[seen == path] = code
            labels[str(code)] = {"class": _class_of(path)}
        return {"data": codes, "info": {"idToLabels": labels}}

"""The package `isaacsim`, and the modules that its application makes importable."""

import os
import sys
from types import ModuleType, SimpleNamespace

from pxr import Tf, Usd

from sim_assets_tests.simulation.stand_ins import gpus
from sim_assets_tests.simulation.stand_ins.isaac import physics, replicator
from sim_assets_tests.simulation.stand_ins.isaac.state import FAULT, IS_6, VERSION, kit

__all__ = ["SimulationApp"]

if FAULT == "licence":  # python_packages/isaacsim/__init__.py, where the prompt meets a closed input
    sys.exit("Unable to bootstrap inner kit kernel: EOF when reading a line")
if FAULT == "chatty":
    print("Environment:", dict(os.environ))

_PLAY = "/app/player/playSimulations"


class SimulationApp:
    """simulation_app.py. It ignores a key that it does not know."""

    DEFAULT_LAUNCHER_CONFIG = {
        "active_gpu": None,
        "physics_gpu": 0,
        "renderer": "RealTimePathTracing" if IS_6 else "RaytracedLighting",
        "enable_crashreporter": True,
        "extra_args": [],
        **({"active_cuda_gpus": None} if VERSION >= "6.1" else {}),
    }

    def __init__(self, launch_config):
        self.config = {key: launch_config.get(key, value) for key, value in self.DEFAULT_LAUNCHER_CONFIG.items()}
        kit.arguments = self.config["extra_args"]
        assert len(sys.argv) == 1, "Kit takes the process's arguments as its own"
        # apps/isaacsim.exp.base.kit switches telemetry on.
        assert "--/telemetry/enableAnonymousData=false" in kit.arguments and not self.config["enable_crashreporter"]
        card = self.config["active_gpu"]
        if by_cuda := self.config.get("active_cuda_gpus"):
            if card is not None:
                raise ValueError("Both `active_gpu` and `active_cuda_gpus` are given")
            card = gpus.visible_cards()[by_cuda[0]]
        gpus.start_kit(card, self.config["physics_gpu"])
        _register()

    def update(self):
        """simulation_context.py: with the timeline playing, an update steps physics unless `_PLAY` is off."""
        kit.updates_until_loaded = max(0, kit.updates_until_loaded - 1)
        if kit.is_playing and kit.settings.get(_PLAY, True):
            physics.simulate(1 / 60)

    def reset_render_settings(self):
        _set("/rtx/rendermode", self.config["renderer"])
        _set("/rtx/post/aa/op", 3)

    def close(self, wait_for_replicator=True):
        os._exit(0)  # `fast_shutdown`


def _set(key, value):
    """Isaac Lab's pull request 7461: asked for `RaytracedLighting`, 6.0 reads back its default."""
    is_retired = (
        IS_6 and value == "RaytracedLighting" and "--/persistent/rtx/modes/rt/enabled=true" not in kit.arguments
    )
    if is_retired:
        value = "RealTimePathTracing"
    kit.settings[key] = 3 if FAULT == "setting" and key == "/rtx/post/aa/op" else value


def _open_stage(path):
    """The experimental stage.py passes on a flag, not an exception.

    The cuMotion examples' `cleanup`: a stage that Python still refers to stays in memory. Assumed: with its changes.
    """
    physics.forget_stage()
    kit.stage = None
    try:
        kit.stage = Usd.Stage.Open(path)
    except Tf.ErrorException:
        return False
    kit.updates_until_loaded = 4
    return True


def _loading_status():
    """standalone_examples/api/isaacsim.simulation_app/load_stage.py: loading starts two updates after the opening.

    Assumed: nothing is drawn until it is over.
    """
    return "", 0, kit.updates_until_loaded if kit.updates_until_loaded <= 2 else 0


def _play():
    """simulation_manager.py starts physics on the timeline's event."""
    kit.is_playing = True
    physics.Manager5.initialize_physics()


def _stop():
    kit.is_playing = False
    physics.stop()


def _render():
    """rendering_manager.py: an update with physics held."""
    kit.updates_until_loaded = max(0, kit.updates_until_loaded - 1)
    replicator.deliver()


def _nothing(*arguments):
    return None


def _modules():
    context = SimpleNamespace(
        open_stage=_open_stage, get_stage=lambda: kit.stage, get_stage_loading_status=_loading_status
    )
    clock = SimpleNamespace(get_attribute=lambda name: SimpleNamespace(get=replicator.reference_time))
    physx = SimpleNamespace(update_transformations=physics.update_transformations)
    modules = {
        "carb.settings": {"get_settings": lambda: SimpleNamespace(set=_set, get=kit.settings.get)},
        "omni.usd": {"get_context": lambda: context},
        "omni.timeline": {"get_timeline_interface": lambda: SimpleNamespace(play=_play, stop=_stop, commit=_nothing)},
        "omni.graph.core": {"get_node_by_path": lambda path: clock},
        "omni.physx": {"get_physx_interface": lambda: physx},
        "omni.replicator.core": {
            "orchestrator": SimpleNamespace(set_capture_on_play=_nothing, pause=_nothing, step=replicator.step),
            "create": SimpleNamespace(render_product=replicator.render_product),
            "AnnotatorRegistry": SimpleNamespace(get_annotator=replicator.Annotator),
        },
        "isaacsim.simulation_app": {"SimulationApp": SimulationApp},
        "isaacsim.core.api": {"PhysicsContext": physics.PhysicsContext},
        "isaacsim.core.version": {"get_version": lambda: (VERSION, *[""] * 7)},
        "isaacsim.core.simulation_manager": {"SimulationManager": physics.Manager6 if IS_6 else physics.Manager5},
        "isaacsim.core.experimental.prims": {"Articulation": physics.Articulation, "RigidPrim": physics.RigidPrim},
        "isaacsim.core.utils.semantics": {"add_labels": _replace_labels},
    }
    if IS_6:  # 5.0 and 5.1 have none of these
        modules |= {
            "isaacsim.core.rendering_manager": {"RenderingManager": SimpleNamespace(render=_render)},
            "isaacsim.core.experimental.utils.app": {"play": _play, "stop": _stop},
            "isaacsim.core.experimental.utils.stage": {
                "open_stage": lambda path: (_open_stage(path), kit.stage),
                "is_stage_loading": lambda: _loading_status()[2] > 0,
            },
            "isaacsim.core.experimental.utils.semantics": {"add_labels": _append_label},
        }
    return modules


def _replace_labels(prim, labels, instance_name="class", overwrite=True):
    """isaacsim.core.utils' semantics.py takes a prim and a list."""
    assert isinstance(prim, Usd.Prim) and isinstance(labels, list)
    replicator.add_label(prim, labels, instance_name, overwrite)


def _append_label(prim, *, labels, taxonomy="class"):
    """The experimental semantics.py also takes a path, and keeps the labels that are there."""
    prim = kit.stage.GetPrimAtPath(prim) if isinstance(prim, str) else prim
    replicator.add_label(prim, [labels], taxonomy, replace=False)


def _register():
    for name, contents in _modules().items():
        parts = name.split(".")
        parent = None
        for depth, part in enumerate(parts, 1):
            module = sys.modules.setdefault(".".join(parts[:depth]), ModuleType(part))
            if parent:
                setattr(parent, part, module)
            parent = module
        vars(parent).update(contents)

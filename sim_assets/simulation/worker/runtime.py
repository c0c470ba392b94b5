"""What a worker says that its results were made with."""

import platform

import numpy as np

from sim_assets.simulation.worker.messages import Renderer, Runtime


def describe_runtime(simulator: str, packages: dict[str, str], renderer: Renderer) -> Runtime:
    """Returns those facts, with this interpreter's and NumPy's versions added."""
    return Runtime(
        simulator=simulator,
        python=platform.python_version(),
        packages=packages | {"numpy": np.__version__},
        renderer=renderer,
    )

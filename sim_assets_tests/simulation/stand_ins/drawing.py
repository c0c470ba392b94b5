"""How the stand-ins draw a stage."""

from sim_assets_tests.simulation.rasterising import cast, coarse

_LARGEST_EXACT = 64


def drawn(stage, camera, size):
    """Depth, colour and the mesh that is seen: of every pixel in a small picture, and in blocks in a large one."""
    return cast(stage, camera, size) if max(size) <= _LARGEST_EXACT else coarse(stage, camera, size)

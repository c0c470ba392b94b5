"""The kinds of frame that QA checks, under Replicator's names."""

from enum import StrEnum

RGB = "rgb"

FrameNumber = int | float
"""The number in a file's name: an index, or seconds."""


class Family(StrEnum):
    """Kinds that are read and compared in the same way."""

    COLOUR = "colour"
    DEPTH = "depth"
    SEGMENTATION = "segmentation"
    BOXES = "boxes"


BASIC_KINDS = {
    RGB: Family.COLOUR,
    "normals": Family.COLOUR,
    "distance_to_image_plane": Family.DEPTH,
    "distance_to_camera": Family.DEPTH,
    "semantic_segmentation": Family.SEGMENTATION,
    "instance_segmentation": Family.SEGMENTATION,
    "instance_id_segmentation": Family.SEGMENTATION,
    "bounding_box_2d_tight": Family.BOXES,
    "bounding_box_2d_loose": Family.BOXES,
    "bounding_box_3d": Family.BOXES,
}
COSMOS_KINDS = {
    "depth": Family.COLOUR,  # a grey picture on a logarithmic scale
    "segmentation": Family.SEGMENTATION,
    "shaded_seg": Family.COLOUR,
    "edges": Family.COLOUR,
}
_KITTI_KINDS = {"semantic": Family.SEGMENTATION}

FAMILY_OF = BASIC_KINDS | COSMOS_KINDS | _KITTI_KINDS
"""In the order in which a frame's kinds are judged."""

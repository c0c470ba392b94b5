"""What the writer of stages and their readers agree on.

UsdLux has no lights like OpenGL's. `to-usd` writes the nearest ones, for every renderer, and marks them with what is
missing, which only the path tracer reads.
"""

import re

WHITE_NITS = 1000.0
"""The luminance that stands for a light level of 1."""
OPENGL_LIGHTS = "simAssetsOpenGlLights"
"""In the root layer's custom data: light levels add up as a display shows them."""
ATTENUATION = "simAssets:attenuation"
"""Of a light: constant, linear and quadratic, in place of the inverse square."""
HEADLIGHT = "simAssets:headlight"
"""Of a dome: the level of a light from each camera. Half of it is in the dome's intensity."""
RESOLUTION = "simAssets:resolution"
"""Of a camera: the height and width of the picture that both its apertures span."""

ENVIRONMENT = re.compile(r".*/envs/env_\d+(?=/)")
"""The start of the path of a prim in one of Isaac Lab's environments."""

COORDINATE_VIEWS = ("texcoord0", "tangentu", "tangentv")
NO_COORDINATES = "No mesh of the stage has texture coordinates."
ONE_SET_OF_COORDINATES = "No mesh of the stage has a second set of texture coordinates."

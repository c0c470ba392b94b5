"""What users can set of QA: the `qa` and `gifs` sections of the settings, and the flags of the commands."""

from typing import Annotated

from pydantic import Field

from sim_assets.sections import Amount, Section


class Tolerances(Section):
    max_mean_difference: Amount = 3
    max_local_difference: Amount = 12


class Gifs(Section):
    amplify: Annotated[Amount, Field(gt=0)] = 10
    fps: Annotated[Amount, Field(ge=0.01, le=50)] = 5

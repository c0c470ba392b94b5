"""What users can set of running unattended: the `automation` and `cluster` sections of the settings."""

import os
from typing import Annotated

from pydantic import AfterValidator

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.sections import Amount, Count, Section, Whole

_FROM_ENVIRONMENT = "env:"


def _address(*schemes: str) -> AfterValidator:
    def check(text: str) -> str:
        if not text.startswith((_FROM_ENVIRONMENT, *(f"{scheme}://" for scheme in schemes))):
            raise ValueError(f"should start with {schemes[0]}://, or be env:NAME for a variable that holds it.")
        return text

    return AfterValidator(check)


def variable_in(address: str) -> str | None:
    return address.removeprefix(_FROM_ENVIRONMENT) if address.startswith(_FROM_ENVIRONMENT) else None


def resolved(address: str) -> str:
    if (variable := variable_in(address)) and not os.environ.get(variable):
        raise SimAssetsError(f"The settings take an address from the variable {variable}, which is not set. Set it.")
    return os.environ[variable] if variable else address


class Automation(Section):
    enabled: bool = True
    quiet_s: Amount = 15
    max_wait_s: Amount = 600
    retries: Whole = 2
    retry_wait_s: Amount = 60
    nightly_tasks: Count = 20
    nightly_episodes: Count = 2
    webhook: Annotated[str, _address("https", "http")] | None = None


class Cluster(Section):
    redis: Annotated[str, _address("redis", "rediss")]
    postgres: Annotated[str, _address("postgresql+psycopg2")]
    gpus: Count = 1
    runs: Count = 8

"""What users can set of running unattended: the `automation`, `cluster` and `ui` sections of the settings."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.sections import Amount, Count, Section, Whole

_FROM_ENVIRONMENT = "env:"
_HOST = r"[A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\]"
_SITE = re.compile(rf"(?P<site>https?://(?P<host>{_HOST})(:[0-9]+)?)(/review)?/?")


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


def _host_name(text: str) -> str:
    if not re.fullmatch(_HOST, text):
        raise ValueError("should be a name alone, such as robots.example.com, with no scheme, port, path or `*`.")
    return text


def _site(text: str) -> str:
    match = _SITE.fullmatch(text)
    if match is None:
        raise ValueError("should be an address with no path, such as https://robots.example.com.")
    return match["site"]


class Ui(Section):
    hosts: list[Annotated[str, AfterValidator(_host_name)]] = []
    review_url: Annotated[str, AfterValidator(_site)] | None = None

    def known_hosts(self) -> list[str]:
        match = _SITE.fullmatch(self.review_url or "")
        return [*self.hosts, match["host"]] if match else self.hosts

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
    """Whether `keep_current` launches runs. The schedules and the webhook do not depend on it."""
    quiet_s: Amount = 15
    """How long a partition's files must stay unchanged before it runs, in seconds."""
    max_wait_s: Amount = 600
    """After this many seconds it runs although they still change, and a dataset stops waiting for its family's other
    tasks."""
    retries: Whole = 2
    """Further tries after a failure."""
    retry_wait_s: Amount = 60
    """Seconds before the first retry. The wait doubles each time."""
    nightly_tasks: Count = 20
    """How many tasks a nightly regression takes."""
    nightly_episodes: Count = 2
    """How many episodes of each."""
    webhook: Annotated[str, _address("https", "http")] | None = None
    """An `https://` or `http://` address to which failed runs and checks are posted."""


class Cluster(Section):
    redis: Annotated[str, _address("redis", "rediss")]
    """`redis://…` or `rediss://…`."""
    postgres: Annotated[str, _address("postgresql+psycopg2")]
    """`postgresql+psycopg2://…`."""
    gpus: Count = 1
    """The size of the `gpu` pool. Set it to the number of GPU workers."""
    runs: Count = 8
    """How many runs may go at once."""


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
    """The names that `ui` answers to besides `127.0.0.1` and `localhost`, such as your proxy's."""
    review_url: Annotated[str, AfterValidator(_site)] | None = None
    """Where browsers reach the review pages, for the links in your own Dagster. `ui` answers to its name too."""

    def known_hosts(self) -> list[str]:
        match = _SITE.fullmatch(self.review_url or "")
        return [*self.hosts, match["host"]] if match else self.hosts

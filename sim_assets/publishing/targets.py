"""Where a dataset can be published, as users write it. This module stays light."""

import re
from dataclasses import dataclass
from pathlib import Path

from sim_assets.common.errors import SimAssetsError

_CHOICES = "Give a folder, s3://BUCKET/PREFIX or hf://datasets/OWNER/NAME."
_ADDRESS = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+):(/+|$)(?P<rest>.*)", re.DOTALL)
_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{1,254}")
_HUB_NAME = r"[A-Za-z0-9_](?:[A-Za-z0-9._-]{0,94}[A-Za-z0-9_])?"
_REPOSITORY = re.compile(rf"datasets/(?P<repo_id>{_HUB_NAME}/{_HUB_NAME})/?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class Folder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Bucket:
    name: str
    prefix: str
    """Empty, or with a slash at its end."""

    def __str__(self) -> str:
        return f"s3://{self.name}/{self.prefix}".removesuffix("/")


@dataclass(frozen=True)
class Repository:
    repo_id: str

    def __str__(self) -> str:
        return f"hf://datasets/{self.repo_id}"


Target = Folder | Bucket | Repository


class BadTarget(SimAssetsError):
    """Its message never repeats the address, which may hold a password."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"The target {fault}")
        self.fault = fault


def parse_target(text: str) -> Target:
    """A folder's path is left as it is written, since what it is relative to is the caller's to say."""
    if not text.strip() or _CONTROL.search(text):
        raise BadTarget(f"is empty, or has a character that cannot be printed. {_CHOICES}")
    address = _ADDRESS.fullmatch(text.strip())
    if address is None:
        return Folder(Path(text))
    scheme = address["scheme"].lower()
    if scheme == "s3":
        return _bucket(address["rest"])
    if scheme == "hf":
        return _repository(address["rest"])
    raise BadTarget(f"starts with `{scheme}:`, which cannot be published to. {_CHOICES}")


def _bucket(rest: str) -> Bucket:
    name, *folders = rest.split("/")
    if ":" in name or "@" in name or "?" in rest:
        raise BadTarget(
            "has keys, a port or options in its address. Write s3://BUCKET/PREFIX, and set AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if not _BUCKET.fullmatch(name):
        raise BadTarget("names no bucket. Write s3://BUCKET/PREFIX.")
    if "." in folders or ".." in folders:
        raise BadTarget("has `.` or `..` in its prefix, which S3 does not follow. Write the prefix out.")
    return Bucket(name, "".join(f"{folder}/" for folder in folders if folder))


def _repository(rest: str) -> Repository:
    found = _REPOSITORY.fullmatch(rest)
    if found is None or "--" in rest or ".." in rest or found["repo_id"].endswith(".git"):
        raise BadTarget(
            "names no dataset repository. Write hf://datasets/OWNER/NAME, with letters, digits, `_`, `-` and `.`."
        )
    return Repository(found["repo_id"])

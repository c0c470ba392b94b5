"""Paths as users give them."""

import errno
import os
import re
from pathlib import Path

from sim_assets.common.errors import SimAssetsError

# One slash is enough, since `Path` makes `s3:/bucket` of `s3://bucket`.
_ADDRESS = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+):(/+|$)")


def local_path(path: Path | str) -> Path:
    """`path` as it is. An address such as `s3://bucket` is refused, since it would become a folder named `s3:`."""
    text = os.fspath(path)
    if found := _ADDRESS.match(text):
        address = f"{found['scheme']}://{text[found.end() :]}"
        raise SimAssetsError(
            f"{address}: is an address, but a path on this machine is needed. Mount it, or use a local folder."
        )
    return Path(path)


def resolve(path: Path | str) -> Path:
    """`path` made absolute, with its links followed. It need not exist, but an address or a link loop is refused."""
    resolved = real_path(local_path(path))
    try:
        resolved.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise SimAssetsError(link_loop_message(path)) from None
    return resolved


def real_path(path: Path) -> Path:
    """Like `resolve`, but refuses nothing: for a stored source, whose trouble discovery reports."""
    return Path(os.path.realpath(path))


def link_loop_message(path: Path | str) -> str:
    return f"{path}: its symbolic links lead round in a loop. Point the link at a real file or folder."

"""Keeping USD's own warnings off the console. It prints one for each missing file and each binding of an old kind."""

from collections.abc import Iterator
from contextlib import contextmanager

from pxr import UsdUtils


@contextmanager
def without_warnings() -> Iterator[None]:
    collector = UsdUtils.CoalescingDiagnosticDelegate()
    try:
        yield
    finally:
        del collector

"""Threads for the heavy work. The codecs release the GIL, and threads also run inside Celery workers."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_heavy_pool = ThreadPoolExecutor(CORES, "sim-assets")
_has_one_core = False


def keep_to_one_core() -> None:
    """For a process that shares the machine with one like it on every other core."""
    global _has_one_core
    _has_one_core = True


def heavy_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Runs long computations on one pool with a thread per core, however many callers there are.

    More threads than that would each keep an encoder's worth of memory. `function` must not call this again.
    """
    if _has_one_core:
        return list(map(function, items))
    futures = [_heavy_pool.submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:  # after a failure, nothing may still be writing when the caller cleans up
        wait([future for future in futures if not future.cancel()])


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], workers: int = CORES) -> Iterator[Result]:
    """Like `map`, on threads. `items` is consumed on the calling thread, only a little ahead of the results."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(max(workers, 1)) as pool:
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

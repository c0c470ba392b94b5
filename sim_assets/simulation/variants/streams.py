"""Handing one stream of items to several consumers, each on a thread of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import Queue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 4
_END: Any = object()


def fan_out(items: Iterable[Item], consumers: Sequence[Callable[[Iterator[Item]], Result]]) -> list[Result]:
    """Only a few items are in memory at a time. Raises the error that came first, since it cuts the others short."""
    queues: list[Queue[Item]] = [Queue(_AHEAD) for _ in consumers]
    errors: list[Exception] = []

    def consume(consumer: Callable[[Iterator[Item]], Result], queue: Queue[Item]) -> Result:
        own = _until_the_end(queue)
        try:
            return consumer(own)
        except Exception as error:
            errors.append(error)
            raise
        finally:
            for _ in own:  # or the producer would wait for room for ever
                pass

    with ThreadPoolExecutor(len(consumers)) as pool:
        try:
            futures = [pool.submit(consume, *pair) for pair in zip(consumers, queues, strict=True)]
            for item in items:
                if errors:
                    break
                for queue in queues:
                    queue.put(item)
        finally:
            for queue in queues:
                queue.put(_END)
    if errors:
        raise errors[0]
    return [future.result() for future in futures]


def _until_the_end(queue: Queue[Item]) -> Iterator[Item]:
    while (item := queue.get()) is not _END:
        yield item

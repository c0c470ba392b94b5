"""Several workers at once on one card: for episodes side by side, or for the frames of one episode."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from typing import TypeVar

from sim_assets.simulation.simulators import Simulators

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 4
"""Items handed out per worker, so that a long one does not leave the others idle."""


@contextmanager
def pooled(
    function: Callable[[Item], Result], items: Iterable[Item], simulators: Simulators, workers: int
) -> Iterator[Iterator[Result]]:
    """Gives `map(function, items)`, in order, with up to `workers` calls running at once.

    Each call runs on a thread for which `simulators.worker` gives a process of its own, so `function` is written as
    for one worker. It must finish with that process before it returns. Take `workers` from `simulators.workers`.

    Leaving the block early drops the calls that have not begun and waits for the others. Ctrl-C stops those too.
    """
    if workers <= 1:
        yield map(function, items)
        return
    lanes = count(1)
    threads = ThreadPoolExecutor(workers, "simulator", lambda: simulators.take_lane(next(lanes)))
    pending: deque[Future[Result]] = deque()

    def results() -> Iterator[Result]:
        for item in items:
            pending.append(threads.submit(function, item))
            if len(pending) >= _AHEAD * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    try:
        yield results()
        threads.shutdown(cancel_futures=True)
    except Exception:
        threads.shutdown(cancel_futures=True)
        raise
    finally:
        simulators.interrupted.set()
        threads.shutdown(cancel_futures=True)
        simulators.interrupted.clear()


def on_each_worker(function: Callable[[int], Result], simulators: Simulators, workers: int) -> list[Result]:
    """Calls `function` with 0, 1, … at once, each with a process of its own. A result may go on using that."""

    def in_lane(share: int) -> Result:
        simulators.take_lane(share + 1)
        return function(share)

    with pooled(in_lane, range(workers), simulators, workers) as results:
        return list(results)


def in_turn(shares: Sequence[Generator[Item, None, None]]) -> Generator[Item, None, None]:
    """Puts `items[0::n]`, `items[1::n]`, … back in order. Closing it closes them."""
    with ExitStack() as stack:
        waiting = deque(stack.enter_context(closing(share)) for share in shares)
        while waiting:
            share = waiting.popleft()
            for item in share:
                yield item
                waiting.append(share)
                break

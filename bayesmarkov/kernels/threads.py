"""Running kernels, which release the GIL, on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

_WORTH_THREADS = 2e7  # operations


def usable_cores() -> int:
    """The processors that this process may run on, which a scheduler can limit."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1  # new in Python 3.13


def in_threads[T](function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    return list(streamed(function, items))


def streamed[T](
    function: Callable[[Any], T], items: Iterable[Any], workers: int | None = None
) -> Iterator[T]:
    """The results in order, with only a few computed ahead of the one that is in use."""
    workers = workers or usable_cores()
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def over_draws[T](function: Callable[[slice], T], n_draws: int, work_per_draw: float) -> list[T]:
    """Call `function` on slices that cover the draws, in threads if that pays."""
    if n_draws == 1 or n_draws * work_per_draw < _WORTH_THREADS:
        return [function(slice(0, n_draws))]
    edges = np.unique(np.linspace(0, n_draws, 4 * usable_cores() + 1).astype(int))
    return in_threads(function, [slice(*ends) for ends in pairwise(edges)])

"""Running kernels, which release the GIL, on every core."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

_WORTH_THREADS = 2e7  # operations


def in_threads[T](function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def over_draws[T](function: Callable[[slice], T], n_draws: int, work_per_draw: float) -> list[T]:
    """Call `function` on slices that cover the draws, in threads if that pays."""
    if n_draws == 1 or n_draws * work_per_draw < _WORTH_THREADS:
        return [function(slice(0, n_draws))]
    edges = np.unique(np.linspace(0, n_draws, 4 * (os.cpu_count() or 1) + 1).astype(int))
    return in_threads(function, [slice(*ends) for ends in pairwise(edges)])

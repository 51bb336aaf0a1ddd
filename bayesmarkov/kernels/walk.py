"""Simulating paths."""

import numpy as np
from numba import uint64

from .compiler import kernel


@kernel
def walk(
    indptr: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    paths: np.ndarray,
) -> None:
    """Continue `paths` (D, paths, steps) from their first states, by sparse rows (D, moves)."""
    cumulative, guide = np.empty(len(targets)), np.empty(len(targets), np.uint32)
    for d in range(len(paths)):
        # A row's guide says where to start looking for each slice of [0, 1), so a step is O(1).
        for state in range(len(indptr) - 1):
            low, high, total = indptr[state], indptr[state + 1], 0.0
            for at in range(low, high):
                total += weights[d, at]
                cumulative[at] = total
            cumulative[high - 1], at = 2.0, low
            for slot in range(high - low):
                while cumulative[at] <= slot / (high - low):
                    at += 1
                guide[low + slot] = at
        for path in paths[d]:
            current = uint64(path[0])
            for t in range(1, len(path)):
                u, first = rng.random(), indptr[current]
                move = uint64(guide[uint64(first + int(u * (indptr[current + uint64(1)] - first)))])
                while cumulative[move] <= u:
                    move += uint64(1)
                path[t] = current = uint64(targets[move])

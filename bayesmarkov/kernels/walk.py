"""Simulating paths, by Walker's alias method: a step costs the same for any number of states."""

import numpy as np
from numba import uint32, uint64

from .compiler import kernel


@kernel
def _fill_slots(
    indptr: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    cuts: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Spread each row over equally likely slots, each holding two targets either side of a cut."""
    stack = np.empty(len(indptr), np.int64)  # slots under 1 from the front, the rest from the back
    for state in range(len(indptr) - 1):
        low, high = indptr[state], indptr[state + 1]
        small, large = 0, high - low
        for slot in range(low, high):
            cuts[slot] = weights[slot] * (high - low)
            pairs[slot, 0] = pairs[slot, 1] = targets[slot]
            if cuts[slot] < 1:
                stack[small], small = slot, small + 1
            else:
                stack[large - 1], large = slot, large - 1
        while small and large < high - low:
            taker, giver = stack[small - 1], stack[large]
            pairs[taker, 1] = targets[giver]
            cuts[giver] -= 1 - cuts[taker]
            if cuts[giver] < 1:
                stack[small - 1], large = giver, large + 1
            else:
                small -= 1


@kernel
def walk(
    indptr: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    laws: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Turn `paths` (D, paths, steps) from 63 random bits each into states.

    `weights` (D, moves) fill the sparse rows, and first states follow `laws` (D or 1, K).
    """
    cuts, pairs = np.empty(len(targets)), np.empty((len(targets), 2), np.uint32)
    limits, packed = np.empty(len(targets), np.uint64), np.empty(len(targets), np.uint64)
    for d in range(len(paths)):
        _fill_slots(indptr, targets, weights[d], cuts, pairs)
        for at in range(len(cuts)):
            limits[at] = uint64(min(max(cuts[at], 0.0), 1.0) * 2.0**63)
            packed[at] = uint64(pairs[at, 0]) | uint64(pairs[at, 1]) << uint64(32)
        opening = np.cumsum(laws[min(d, len(laws) - 1)])
        for path in paths[d]:
            u = (path[0] >> 10) * 2.0**-53
            path[0] = state = uint64(np.searchsorted(opening[:-1], u * opening[-1], "right"))
            for t in range(1, len(path)):
                # Bits times slots has the slot as its whole part, and wraps around to the rest.
                bits, first = uint64(path[t]) << uint64(1), indptr[state]
                n_slots = uint64(indptr[state + uint64(1)] - first)
                slot = uint64(first) + ((bits >> uint64(32)) * n_slots >> uint64(32))
                beyond = uint64(bits * n_slots >> uint64(1) >= limits[slot])
                state = uint64(uint32(packed[slot] >> beyond * uint64(32)))
                path[t] = state

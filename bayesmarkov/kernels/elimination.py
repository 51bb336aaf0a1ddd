"""Subtraction-free elimination (Grassmann, Taksar and Heyman), on one dense block.

Removing a state reroutes its inflow along its outflow. The pivot, 1 - P[k, k], is taken as the
sum of the outflow, so the diagonal is never read and no digit is lost to cancellation. A block has
a last axis of lanes, so that small matrices are worked on side by side in vector instructions.
"""

import numpy as np
from numba import uint64

from .compiler import inlined, inner

FLOOR = 1e-300  # stands for a probability that is positive but has underflowed
_OVERFLOWED = 1e308  # stands for infinity, which a flow of 0 would turn into NaN

_LEVEL = 2.0**-200  # a mass is kept as mantissa x _LEVEL ** level, and so never underflows
_LEVELS = np.array([_LEVEL**n for n in range(7)])
_EMPTY = 2**60  # the level of no mass at all


@inlined
def _reroute_one_lane(flows: np.ndarray, i: int, n_removed: int) -> None:
    """Four removed states at a time, so that row i is loaded and stored less often."""
    row, n = flows[i], flows.shape[1]
    for k in range(0, n_removed - 3, 4):
        first, second, third, fourth = flows[k], flows[k + 1], flows[k + 2], flows[k + 3]
        a = row[k]
        b = row[k + 1] = row[k + 1] + a * first[k + 1]
        c = row[k + 2] = row[k + 2] + a * first[k + 2] + b * second[k + 2]
        d = row[k + 3] = row[k + 3] + a * first[k + 3] + b * second[k + 3] + c * third[k + 3]
        if a or b or c or d:
            for j in range(uint64(k + 4), uint64(n)):
                row[j] += a * first[j] + b * second[j] + c * third[j] + d * fourth[j]
    for k in range(n_removed - n_removed % 4, n_removed):
        a = row[k]
        if a:
            for j in range(uint64(k + 1), uint64(n)):
                row[j] += a * flows[k, j]


@inner
def eliminate(flows: np.ndarray, pivots: np.ndarray, n_places: int) -> None:
    """Remove the first ``len(pivots)`` states of `flows` (rows, columns, lanes), in place.

    The first `n_places` columns are states and exits; any others are right-hand sides, which
    are carried along. Afterwards, for a removed state k and any later i, ``flows[i, k]`` is the
    flow into k as it was removed, and ``flows[k, i]`` the share of its outflow ``pivots[k]``.
    """
    m, n, lanes = flows.shape
    single = flows.reshape(m, n * lanes)
    for i in range(m):
        if lanes == 1:
            _reroute_one_lane(single, i, min(i, len(pivots)))
            if i < len(pivots):
                pivots[i, 0] = pivot = max(single[i, i + 1 : n_places].sum(), FLOOR)
                for j in range(uint64(i + 1), uint64(n)):
                    single[i, j] = min(single[i, j] / pivot, _OVERFLOWED)
            continue
        for k in range(min(i, len(pivots))):
            for j in range(uint64(k + 1), uint64(n)):
                for lane in range(lanes):
                    flows[i, j, lane] += flows[i, k, lane] * flows[k, j, lane]
        if i < len(pivots):
            pivots[i] = 0.0
            for j in range(uint64(i + 1), uint64(n_places)):
                for lane in range(lanes):
                    pivots[i, lane] += flows[i, j, lane]
            for lane in range(lanes):
                pivots[i, lane] = max(pivots[i, lane], FLOOR)
            for j in range(uint64(i + 1), uint64(n)):
                for lane in range(lanes):
                    flows[i, j, lane] = min(flows[i, j, lane] / pivots[i, lane], _OVERFLOWED)


@inner
def substitute(shares: np.ndarray, solution: np.ndarray) -> None:
    """Fill in `solution` (states, c, lanes) for the removed states, whose rows are `shares`."""
    n_states, c, lanes = solution.shape
    sides = shares.shape[1] - c
    solved = solution.reshape(n_states, c * lanes)
    for k in range(len(shares) - 1, -1, -1):
        for column in range(c):
            for lane in range(lanes):
                side = shares[k, sides + column, lane]
                solution[k, column, lane] = np.inf if side >= _OVERFLOWED else side
        for j in range(uint64(k + 1), uint64(n_states)):
            if lanes == 1:
                if shares[k, j, 0]:
                    for column in range(c):
                        solved[k, column] += shares[k, j, 0] * solved[j, column]
                continue
            for column in range(c):
                for lane in range(lanes):
                    share = shares[k, j, lane]
                    solution[k, column, lane] += share * solution[j, column, lane] if share else 0.0


@inlined
def refill(
    inflows: np.ndarray, pivots: np.ndarray, lane: int, mass: np.ndarray, levels: np.ndarray
) -> None:
    """Give each removed state its stationary mass: what flows into it, over its pivot."""
    n = len(inflows)
    if len(pivots) == n:  # the last state of all sets the scale
        mass[n - 1], levels[n - 1] = 1.0, 0
    for k in range(min(len(pivots), n - 1) - 1, -1, -1):
        total, level = 0.0, levels[k + 1]
        for i in range(uint64(k + 1), uint64(n)):
            term = mass[i] * inflows[i, k, lane]
            if levels[i] == level:
                total += term
            elif term:
                top = min(level, levels[i]) if total else levels[i]
                total = total * _LEVELS[min(level - top, 6)] if total else 0.0
                total, level = total + term * _LEVELS[min(levels[i] - top, 6)], top
        pivot = pivots[k, lane]
        while total > pivot / _LEVEL:
            pivot, level = pivot / _LEVEL, level - 1
        while 0 < total < pivot:
            total, level = total / _LEVEL, level + 1
        # The mantissa is at least 1, so that its product with a flow cannot underflow.
        mass[k], levels[k] = total / pivot, level if total else _EMPTY


@inlined
def normalise(mass: np.ndarray, levels: np.ndarray) -> None:
    """Turn mantissas and levels into probabilities, in `mass`."""
    top, total = _EMPTY, 0.0
    for k in range(len(mass)):
        top = min(top, levels[k])
    for k in range(len(mass)):
        below = min(levels[k] - top, 12)
        mass[k] = mass[k] * _LEVELS[below // 2] * _LEVELS[below - below // 2]
        total += mass[k]
    for k in range(len(mass)):
        mass[k] /= total

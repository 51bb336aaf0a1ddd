"""Stationary distributions and linear systems of a stack of dense matrices, (D, K, K)."""

import numpy as np
from numba import uint64

from .compiler import inlined, inner, kernel
from .elimination import eliminate, normalise, refill, substitute

_LANES, _FEW_STATES = 48, 24


@inlined
def _lanes(n_draws: int, n_states: int) -> int:
    return min(n_draws, _LANES) if n_states <= _FEW_STATES and n_draws >= 8 else 1


@inner
def _gather(
    matrices: np.ndarray, first: int, inside: np.ndarray, outside: np.ndarray, flows: np.ndarray
) -> None:
    """Copy moves among `inside` into lanes, then their total into `outside` as one column."""
    m = len(inside)
    used = min(flows.shape[2], len(matrices) - first)  # spare lanes keep what they held
    for i in range(m):
        origin = uint64(inside[i])
        if flows.shape[2] == 1:
            for j in range(m):
                flows[i, j, 0] = matrices[first, origin, uint64(inside[j])]
        else:
            for j in range(m):
                target = uint64(inside[j])
                for lane in range(used):
                    flows[i, j, lane] = matrices[uint64(first + lane), origin, target]
        for lane in range(used):
            flows[i, m, lane] = 0.0
        for j in range(len(outside)):
            for lane in range(used):
                flows[i, m, lane] += matrices[uint64(first + lane), origin, uint64(outside[j])]


@inner
def _refill_lanes(flows: np.ndarray, pivots: np.ndarray, masses: np.ndarray) -> bool:
    """`refill` and `normalise` for all lanes at once. False if plain floats lack the range."""
    m, lanes = pivots.shape
    extreme = 0
    for lane in range(lanes):
        masses[m - 1, lane] = masses[m, lane] = 1.0  # the extra row is the total
    for back in range(2, m + 1):
        k = uint64(m - back)
        for lane in range(lanes):
            masses[k, lane] = 0.0
        for i in range(k + uint64(1), uint64(m)):
            for lane in range(lanes):
                masses[k, lane] += masses[i, lane] * flows[i, k, lane]
        for lane in range(lanes):
            mass = masses[k, lane] = masses[k, lane] / pivots[k, lane]
            masses[m, lane] += mass
            extreme += not ((mass > 1e-100) & (mass < 1e100) & (pivots[k, lane] > 1e-100))
    for k in range(m):
        for lane in range(lanes):
            masses[k, lane] /= masses[m, lane]
    return extreme == 0


@kernel
def stationary(matrices: np.ndarray, members: np.ndarray, laws: np.ndarray) -> float:
    """Fill `laws` (D, K) on the closed class `members`, and return the smallest pivot."""
    m = len(members)
    lanes, smallest = _lanes(len(matrices), m), 1.0
    flows, pivots = np.empty((m, m + 1, lanes)), np.empty((m, lanes))
    mass, levels = np.empty(m), np.empty(m, np.int64)
    masses = np.empty((m + 1, lanes))
    for first in range(0, len(matrices), lanes):
        _gather(matrices, first, members, members[:0], flows)
        eliminate(flows, pivots, m)
        if lanes > 1 and _refill_lanes(flows, pivots, masses):
            for lane in range(min(lanes, len(matrices) - first)):
                for k in range(m):
                    laws[uint64(first + lane), uint64(members[k])] = masses[k, lane]
            continue
        for lane in range(min(lanes, len(matrices) - first)):
            refill(flows, pivots, lane, mass, levels)
            normalise(mass, levels)
            for k in range(m):
                laws[first + lane, uint64(members[k])] = mass[k]
                smallest = min(smallest, pivots[k, lane] if k < m - 1 else 1.0)
    return smallest


@kernel
def solve(matrices: np.ndarray, inside: np.ndarray, outside: np.ndarray, sides: np.ndarray) -> None:
    """Replace `sides` (D, m, c) by ``(I - A)^-1 sides``, where A is the block on `inside`."""
    n_draws, m, c = sides.shape
    lanes = _lanes(n_draws, m)
    flows, pivots = np.zeros((m, m + 1 + c, lanes)), np.empty((m, lanes))
    solution = np.empty((m, c, lanes))
    for first in range(0, n_draws, lanes):
        used = min(lanes, n_draws - first)
        _gather(matrices, first, inside, outside, flows)
        for i in range(m):
            for column in range(c):
                for lane in range(used):
                    flows[i, uint64(m + 1 + column), lane] = sides[first + lane, i, column]
        eliminate(flows, pivots, m + 1)
        substitute(flows, solution)
        for i in range(m):
            for column in range(c):
                for lane in range(used):
                    sides[first + lane, i, column] = solution[i, column, lane]


@kernel
def sole_stationary(matrix: np.ndarray) -> np.ndarray:
    """The stationary distribution of one matrix of unknown structure; NaN unless unique."""
    n = len(matrix)
    reaches = np.empty((n, n), np.bool_)
    for i in range(n):
        for j in range(n):
            reaches[i, j] = i == j or matrix[i, j] > 0
    for k in range(n):
        for i in range(n):
            if reaches[i, k]:
                for j in range(n):
                    reaches[i, j] |= reaches[k, j]
    # The states that every state reaches form the closed class, if there is only one.
    members, size = np.empty(n, np.int64), 0
    for j in range(n):
        members[size] = j
        size += int(reaches[:, j].all())
    law = np.full((1, n), 0.0 if size else np.nan)
    if size:
        stationary(matrix.reshape(1, n, n), members[:size], law)
    return law[0]

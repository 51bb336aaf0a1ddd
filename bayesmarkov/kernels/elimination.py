"""Subtraction-free elimination (Grassmann, Taksar and Heyman).

Removing a state reroutes its inflow along its outflow. The pivot, 1 - P[k, k], is taken as the
sum of the outflow, so the diagonal is never read and no digit is lost to cancellation.
"""

import numpy as np

from .compiler import kernel

FLOOR = 1e-300  # stands for a probability that is positive but has underflowed


@kernel
def eliminate(flows: np.ndarray, pivots: np.ndarray) -> None:
    """Remove the states of `flows` (m, n >= m) in turn, in place; columns past m are exits.

    Afterwards ``flows[i, k]`` is, for k < i, the flow from i into k as k was removed and, for
    k > i, the share of i's outflow ``pivots[i]`` that went to k.
    """
    m, n = flows.shape
    for i in range(m):
        row = flows[i]
        for k in range(i):
            inflow = row[k]
            if inflow:
                for j in range(np.uint64(k + 1), np.uint64(n)):
                    row[j] += inflow * flows[k, j]
        outflow = 0.0
        for j in range(i + 1, n):
            outflow += row[j]
        pivots[i] = max(outflow, FLOOR)
        for j in range(i + 1, n):
            row[j] /= pivots[i]


@kernel
def stationary(matrices: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Stationary distributions (D, K) of matrices (D, K, K) on the closed class `members`."""
    m = len(members)
    laws = np.zeros(matrices.shape[:2])
    flows, pivots, mass = np.empty((m, m)), np.empty(m), np.empty(m)
    for d in range(len(matrices)):
        for i in range(m):
            for j in range(m):
                flows[i, j] = matrices[d, members[i], members[j]]
        eliminate(flows, pivots)
        mass[:] = 0.0
        mass[m - 1] = 1.0
        for i in range(m - 1, -1, -1):
            if i < m - 1:
                mass[i] /= pivots[i]
            if mass[i] > 1.0:  # keeps the next division from overflowing
                mass /= mass[i]
            for k in range(i):
                mass[k] += mass[i] * flows[i, k]
        total = mass.sum()
        for i in range(m):
            laws[d, members[i]] = mass[i] / total
    return laws


@kernel
def sole_stationary(matrix: np.ndarray) -> np.ndarray:
    """The stationary distribution of one matrix of unknown structure; NaN unless unique."""
    n = len(matrix)
    reaches = matrix > 0
    for k in range(n):
        reaches[k, k] = True
        for i in range(n):
            if reaches[i, k]:
                for j in range(n):
                    reaches[i, j] |= reaches[k, j]
    # The states that every state reaches form the closed class, if there is only one.
    members, size = np.empty(n, np.int64), 0
    for j in range(n):
        members[size] = j
        size += int(reaches[:, j].all())
    return stationary(matrix.reshape(1, n, n), members[:size])[0] if size else np.full(n, np.nan)

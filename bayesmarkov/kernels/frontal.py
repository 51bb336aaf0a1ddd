"""Sparse elimination as a sequence of dense fronts.

States are already in their order of elimination. A front holds some consecutive states and the
later states that they touch. Eliminating the former leaves flows among the latter, which are added
into the front of the earliest of them.
"""

from typing import NamedTuple

import numpy as np

from .compiler import kernel
from .elimination import eliminate, normalise, refill, substitute


class Fronts(NamedTuple):
    """Front f removes the states ``cuts[f]:cuts[f + 1]`` and holds those in its `members`."""

    cuts: np.ndarray
    starts: np.ndarray  # where each front's members start
    members: np.ndarray
    first_child: np.ndarray
    next_sibling: np.ndarray


class Moves(NamedTuple):
    """A compressed sparse matrix."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray


@kernel
def plan(indptr: np.ndarray, indices: np.ndarray, cuts: np.ndarray, room: int) -> Fronts:
    """The fronts of a symmetric pattern. `starts` is empty if they exceed `room` numbers."""
    n, n_fronts = len(indptr) - 1, len(cuts) - 1
    starts, members = np.zeros(n_fronts + 1, np.int64), np.empty(4 * n, np.int32)
    first_child, next_sibling = np.full(n_fronts, -1), np.full(n_fronts, -1)
    seen, stored = np.full(n, -1, np.int32), 0
    for f in range(n_fronts):
        low, high, end = cuts[f], cuts[f + 1], starts[f]
        if len(members) < end + n:
            members = np.concatenate((members, members))
        for state in range(low, high):
            members[end] = state
            end += 1
        touched, child = indices[indptr[low] : indptr[high]], first_child[f]
        while True:
            for state in touched:
                if state >= high and seen[state] != f:
                    members[end], seen[state] = state, f
                    end += 1
            if child < 0:
                break
            touched, child = members[starts[child] : starts[child + 1]], next_sibling[child]
        size, starts[f + 1] = end - starts[f], end
        stored += (high - low) * size
        if stored + 2 * size**2 > room:
            return Fronts(cuts, starts[:0], members, first_child, next_sibling)
        if size > high - low:
            parent = np.searchsorted(cuts, members[starts[f] + high - low : end].min(), "right") - 1
            next_sibling[f], first_child[parent] = first_child[parent], f
    return Fronts(cuts, starts, members, first_child, next_sibling)


@kernel
def _eliminate_fronts(
    fronts: Fronts, out: Moves, into: Moves, extra: np.ndarray, keep_inflows: bool
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each front's shares or inflows, and all pivots. `extra` holds exits, then sides."""
    cuts, starts, members, first_child, next_sibling = fronts
    n, n_extra = extra.shape
    place, pivots, nothing = np.empty(n, np.uint32), np.empty((n, 1)), np.empty((0, 0, 1))
    kept, left = [nothing] * (len(cuts) - 1), [nothing] * (len(cuts) - 1)
    for f in range(len(cuts) - 1):
        low, high, size = cuts[f], cuts[f + 1], starts[f + 1] - starts[f]
        for i in range(size):
            place[members[starts[f] + i]] = i
        flows = np.zeros((size, size + n_extra, 1))
        for state in range(low, high):
            for at in range(out.indptr[state], out.indptr[state + 1]):
                if out.indices[at] >= low:
                    flows[state - low, place[out.indices[at]], 0] = out.data[at]
            for at in range(into.indptr[state], into.indptr[state + 1]):
                if into.indices[at] >= high:
                    flows[place[into.indices[at]], state - low, 0] = into.data[at]
            for column in range(n_extra):
                flows[state - low, size + column, 0] = extra[state, column]
        child = first_child[f]
        while child >= 0:
            block, own = left[child], cuts[child + 1] - cuts[child]
            places = np.empty(block.shape[1], np.uint32)
            for j in range(own, len(places)):
                beyond = j - len(block)
                places[j] = size + beyond if beyond >= 0 else place[members[starts[child] + j]]
            for i in range(own, len(block)):
                for j in range(np.uint64(own), np.uint64(len(places))):
                    flows[places[i], places[j], 0] += block[i, j, 0]
            left[child], child = nothing, next_sibling[child]
        eliminate(flows, pivots[low:high], size + 1)
        kept[f] = flows[:, : high - low].copy() if keep_inflows else flows[: high - low].copy()
        left[f] = flows if size > high - low else nothing
    return kept, pivots


@kernel
def solve(fronts: Fronts, out: Moves, into: Moves, extra: np.ndarray) -> np.ndarray:
    """``(I - A)^-1 extra[:, 1:]``, where ``extra[:, 0]`` is each state's flow to the outside."""
    shares = _eliminate_fronts(fronts, out, into, extra, False)[0]
    c = extra.shape[1] - 1
    solution = np.empty((len(extra), c))
    for f in range(len(shares) - 1, -1, -1):
        members = fronts.members[fronts.starts[f] : fronts.starts[f + 1]]
        local = np.empty((len(members), c, 1))
        for i in range(len(shares[f]), len(members)):
            for column in range(c):
                local[i, column, 0] = solution[members[i], column]
        substitute(shares[f], local)
        for i in range(len(shares[f])):
            for column in range(c):
                solution[members[i], column] = local[i, column, 0]
    return solution


@kernel
def stationary(fronts: Fronts, out: Moves, into: Moves) -> tuple[np.ndarray, float]:
    """The stationary distribution of an irreducible chain, and the smallest pivot."""
    n = len(out.indptr) - 1
    inflows, pivots = _eliminate_fronts(fronts, out, into, np.zeros((n, 1)), True)
    mass, levels = np.zeros(n), np.zeros(n, np.int64)
    for f in range(len(inflows) - 1, -1, -1):
        members = fronts.members[fronts.starts[f] : fronts.starts[f + 1]]
        low, high = fronts.cuts[f], fronts.cuts[f + 1]
        local_mass, local_levels = mass[members], levels[members]
        refill(inflows[f], pivots[low:high], 0, local_mass, local_levels)
        for i in range(high - low):
            mass[low + i], levels[low + i] = local_mass[i], local_levels[i]
    normalise(mass, levels)
    pivots[n - 1] = 1.0
    return mass, pivots.min()

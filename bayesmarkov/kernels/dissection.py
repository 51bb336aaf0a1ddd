"""An order of elimination that keeps a sparse matrix sparse: nested dissection by search levels."""

import numpy as np

from .compiler import kernel

_LEAF = 24
_NARROW, _BAND_FRONT = 32, 8


@kernel
def _search(
    indptr: np.ndarray,
    indices: np.ndarray,
    root: int,
    marks: np.ndarray,
    mark: int,
    depth: np.ndarray,
    queue: np.ndarray,
    start: int,
) -> int:
    """Queue from `start` all that `root` reaches among states with its mark, and mark them anew."""
    old, head, tail = marks[root], start, start + 1
    queue[start], marks[root], depth[root] = root, mark, 0
    while head < tail:
        state = queue[head]
        head += 1
        for at in range(indptr[state], indptr[state + 1]):
            other = np.uint64(indices[at])
            if marks[other] == old:
                queue[tail], marks[other], depth[other] = other, mark, depth[state] + 1
                tail += 1
    return tail


@kernel
def dissect(indptr: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order the states of a symmetric pattern, and cut the order into fronts.

    Each piece is split by one level of a breadth-first search, which then comes after both sides.
    Returns the order and the fronts' boundaries in it.
    """
    n = len(indptr) - 1
    order, queue = np.arange(n).astype(np.int32), np.empty(n, np.int32)
    marks, depth, mark = np.zeros(n, np.int32), np.empty(n, np.int32), 0
    cuts = np.zeros(n + 1, np.bool_)
    cuts[n] = True
    pending = [(0, n)]
    while pending:
        low, high = pending.pop()
        cuts[low] = True
        if high - low <= _LEAF:
            continue
        components, old = [low], marks[order[low]]
        for at in range(low, high):
            if marks[order[at]] == old:
                mark += 1
                end = _search(indptr, indices, order[at], marks, mark, depth, queue, components[-1])
                components.append(end)

        for c in range(len(components) - 1):
            start, stop = components[c], components[c + 1]
            cuts[start] = True
            mark += 1  # the last state found is far from the rest, and so gives many levels
            _search(indptr, indices, queue[stop - 1], marks, mark, depth, order, start)
            n_levels = depth[order[stop - 1]] + 1
            if stop - start <= _LEAF or n_levels < 3:
                continue
            widths = np.zeros(n_levels, np.int64)
            for at in range(start, stop):
                widths[depth[order[at]]] += 1
            if widths.max() <= _NARROW and n_levels > 20 * widths.max():
                # A band fills in nothing, and joins no distant states whose flows could underflow.
                cuts[start:stop:_BAND_FRONT] = True
                continue
            best, level, first, before = np.inf, 0, 0, widths[0]
            for candidate in range(1, n_levels - 1):
                cost = widths[candidate] / (before * (stop - start - before - widths[candidate]))
                if cost < best:
                    best, level, first = cost, candidate, start + before
                before += widths[candidate]

            # Only the states of that level that touch the next one are needed to separate.
            kept, n_separating = start, 0
            for at in range(start, stop):
                state, separates = order[at], False
                if first <= at < first + widths[level]:
                    for other in indices[indptr[state] : indptr[state + 1]]:
                        separates = separates or bool(marks[other] == mark and depth[other] > level)
                if separates:
                    queue[start + n_separating], marks[state] = state, -1
                    n_separating += 1
                else:
                    order[kept] = state
                    kept += 1
            for at in range(n_separating):
                order[kept + at] = queue[start + at]
            cuts[kept] = True
            pending.append((start, kept))
    return order, np.flatnonzero(cuts)

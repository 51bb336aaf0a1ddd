"""Counting moves between neighbouring steps."""

from typing import NamedTuple

import numpy as np


class Pairs(NamedTuple):
    """Counts of moves whose two ends are both seen, by kind of move."""

    moves: np.ndarray
    origins: np.ndarray
    targets: np.ndarray
    counts: np.ndarray

    def table(self, shape: tuple[int, ...]) -> np.ndarray:
        """The counts of all kinds together, (origins, states)."""
        table = np.zeros(shape)
        np.add.at(table, (self.origins, self.targets), self.counts)
        return table


def contexts(codes: np.ndarray, offsets: np.ndarray, n_states: int, order: int) -> np.ndarray:
    """The last `order` states at each step as the digits of a number; -1 if one is unseen."""
    result = codes
    for _ in range(order - 1):
        earlier = np.append(np.int32(-1), result[:-1])
        earlier[offsets[:-1]] = -1
        result = np.where((earlier < 0) | (codes < 0), np.int32(-1), earlier * n_states + codes)
    return result


def adjacent_pairs(
    codes: np.ndarray,
    offsets: np.ndarray,
    n_states: int,
    moves: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> Pairs:
    """Count `codes` (T,), which are -1 at gaps. ``moves[t]`` is the kind of move out of step t."""
    base = n_states + 1  # codes are shifted up by 1, so that a gap (-1) becomes 0
    cells = np.multiply(codes[:-1], base, dtype=np.int64)
    cells += codes[1:]
    cells += base + 1
    n_kinds = 1 if moves is None else int(moves.max()) + 1
    if moves is not None and n_kinds > 1:
        cells += np.multiply(moves[:-1], base**2, dtype=np.int64)
    cells[offsets[1:-1] - 1] = 0
    counts: np.ndarray
    if weights is not None:
        cells, index = np.unique(cells, return_inverse=True)
        counts = np.bincount(index, weights[:-1], len(cells))
    elif n_kinds * base**2 <= len(cells):
        counts = np.bincount(cells)
        cells, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        cells, counts = np.unique(cells, return_counts=True)
    kinds, origins, targets = np.unravel_index(cells, (n_kinds, base, base))
    seen = (origins > 0) & (targets > 0)
    return Pairs(kinds[seen], origins[seen] - 1, targets[seen] - 1, counts[seen].astype(float))

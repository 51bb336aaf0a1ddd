"""Where data is impossible, judged from zeros alone."""

import numpy as np

from .compiler import kernel
from .tables import Tables


@kernel
def first_impossible_step(tables: Tables) -> int:
    """Position of the first step that no path of positive probability reaches, or -1."""
    initial, matrices, moves, log_emission, rows, offsets = tables
    n = matrices.shape[1]
    reached, alive = np.empty(n, np.bool_), np.empty(n, np.bool_)
    for sequence in range(len(offsets) - 1):
        for k in range(n):
            reached[k] = initial[min(sequence, len(initial) - 1), k] > 0
        for t in range(offsets[sequence], offsets[sequence + 1]):
            survivors = 0
            for k in range(n):
                alive[k] = reached[k] and log_emission[rows[t], k] > -np.inf
                survivors += alive[k]
                reached[k] = False
            if not survivors:
                return t
            for i in range(n):
                if alive[i]:
                    for j in range(n):
                        reached[j] |= matrices[moves[t], i, j] > 0
    return -1

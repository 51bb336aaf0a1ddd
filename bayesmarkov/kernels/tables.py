"""The arrays through which every model meets the recursions."""

from typing import NamedTuple

import numpy as np


class Tables(NamedTuple):
    """One set of parameters and the data, for K states, N sequences and T steps in all.

    Attributes
    ----------
    initial : (1, K) or (N, K) float64
        Weights of the first state, shared or one row per sequence.
    matrices : (V, K, K) float64
        Transition matrices. Rows need not sum to 1.
    moves : (T,) int32
        ``matrices[moves[t]]`` leads from step t to t + 1. A sequence's last entry is unused.
    log_emission : (U, K) float64
        Log density of each distinct observation under each state. A gap is a row of zeros.
    rows : (T,) int32
        ``log_emission[rows[t]]`` belongs to step t.
    offsets : (N + 1,) int64
        Sequence n, which is never empty, holds steps ``offsets[n]:offsets[n + 1]``.
    """

    initial: np.ndarray
    matrices: np.ndarray
    moves: np.ndarray
    log_emission: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray

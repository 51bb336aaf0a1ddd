"""Closed forms for a fully observed chain."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .blocks import Rows


def checked_codes(sequences: Sequence[ArrayLike], n_codes: int) -> list[np.ndarray]:
    """Return the sequences as integer arrays, refusing codes outside -1 to ``n_codes - 1``."""
    arrays = [np.asarray(sequence) for sequence in sequences]
    for i, codes in enumerate(arrays):
        if codes.ndim != 1 or (codes.size and codes.dtype.kind not in "iu"):
            raise ValueError(f"sequences[{i}] must be a 1-D array of integer codes")
        if codes.size and (codes.min() < -1 or codes.max() >= n_codes):
            raise ValueError(f"sequences[{i}] must hold codes 0 to {n_codes - 1}, or -1 for a gap")
    return [codes.astype(np.intp) for codes in arrays]


def count_transitions(sequences: Sequence[ArrayLike], n_states: int) -> np.ndarray:
    """Count the moves between neighbouring steps; no move spans a gap or two sequences.

    Parameters
    ----------
    sequences : list of 1-D int arrays
        State codes, with -1 for a gap.
    n_states : int

    Returns
    -------
    (K, K) int array
        Rows are origins.

    Examples
    --------
    >>> count_transitions([[0, 0, 1, -1, 1], [1, 0]], 2).tolist()
    [[1, 1], [1, 0]]
    """
    counts = np.zeros((n_states, n_states), dtype=np.int64)
    for codes in checked_codes(sequences, n_states):
        seen = (codes[:-1] >= 0) & (codes[1:] >= 0)
        np.add.at(counts, (codes[:-1][seen], codes[1:][seen]), 1)
    return counts


def count_mle(counts: ArrayLike) -> np.ndarray:
    """Return the maximum-likelihood transition matrix.

    Parameters
    ----------
    counts : (K, K) array
        Every row needs at least one move.

    Returns
    -------
    (K, K) array

    Examples
    --------
    >>> count_mle([[3, 1], [1, 1]]).tolist()
    [[0.75, 0.25], [0.5, 0.5]]
    """
    counts = np.asarray(counts, dtype=float)
    if counts.ndim != 2 or not np.all(np.isfinite(counts) & (counts >= 0)):
        raise ValueError("counts must be a matrix of finite, non-negative numbers")
    totals = counts.sum(axis=1, keepdims=True)
    if not totals.all():
        rows = ", ".join(f"row {i}" for i in np.flatnonzero(totals == 0))
        raise ValueError(f"counts has no moves in {rows}, so the estimate there is undefined")
    return counts / totals


def dirichlet_moments(
    concentration: ArrayLike, fixed: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard deviation of every entry of Dirichlet rows.

    Parameters
    ----------
    concentration, fixed : (K,) or (R, K) arrays
        As for `Rows`. For a posterior, add the counts to the free entries.

    Returns
    -------
    mean, sd : arrays shaped like ``concentration``

    Examples
    --------
    >>> mean, sd = dirichlet_moments([0, 4, 2], fixed=[0.5, 0, 0])
    >>> mean.round(4).tolist()
    [0.5, 0.3333, 0.1667]
    """
    rows = Rows(concentration, fixed)
    total = rows.concentration.sum(axis=-1, keepdims=True)
    share = rows.concentration / np.where(total > 0, total, 1)
    return rows.fixed + rows.mass * share, rows.mass * np.sqrt(share * (1 - share) / (total + 1))

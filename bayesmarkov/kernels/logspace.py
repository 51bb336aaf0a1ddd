"""Forward and backward passes on logarithms, for sequences that the scaled passes give up on."""

import numpy as np

from .compiler import exact_inner
from .tables import Tables


@exact_inner
def log_arrivals(log_forward: np.ndarray, matrix: np.ndarray, j: int, shares: np.ndarray) -> float:
    """Log of the mass that arrives in state j. `shares` gets each origin's part of it."""
    top = -np.inf
    for i in range(len(shares)):
        shares[i] = log_forward[i] + np.log(matrix[i, j]) if matrix[i, j] else -np.inf
        top = top if top > shares[i] else shares[i]
    total = 0.0
    for i in range(len(shares)):
        shares[i] = np.exp(shares[i] - top) if shares[i] != -np.inf else 0.0
        total += shares[i]
    if total:
        for i in range(len(shares)):
            shares[i] /= total
    return top + np.log(total)


@exact_inner
def log_forward_pass(tables: Tables, forward: np.ndarray, terms: np.ndarray, seq: int) -> float:
    """Fill `forward` with log filtered probabilities and return the log-likelihood.

    `terms` gets each step's part of it. The pass stops at the first impossible step.
    """
    initial, matrices, moves, log_emission, rows, offsets = tables
    n, start = matrices.shape[1], offsets[seq]
    shares, anywhere = np.empty(n), np.ones((n, 1))
    total = 0.0
    for step in range(offsets[seq + 1] - start):
        t = start + step
        for k in range(n):
            if step:
                predicted = log_arrivals(forward[step - 1], matrices[moves[t - 1]], k, shares)
            else:
                predicted = np.log(initial[min(seq, len(initial) - 1), k])
            forward[step, k] = predicted + log_emission[rows[t], k]
        terms[step] = log_arrivals(forward[step], anywhere, 0, shares)
        total += terms[step]
        if not total > -np.inf:
            break
        for k in range(n):
            forward[step, k] -= terms[step]
    return total


@exact_inner
def log_backward_pass(
    tables: Tables, forward: np.ndarray, seq: int, weight: float, gradient: Tables
) -> None:
    """The counterpart of `scaled.backward_pass`, after `log_forward_pass`."""
    initial, matrices, moves, _, _, offsets = tables
    d_initial, d_matrices, _, d_emission, targets, _ = gradient
    n, start = matrices.shape[1], offsets[seq]
    last = offsets[seq + 1] - start - 1
    smoothed, earlier, shares = np.empty(n), np.empty(n), np.empty(n)
    for k in range(n):
        smoothed[k] = weight * np.exp(forward[last, k])
    for step in range(last, -1, -1):
        for k in range(n):
            d_emission[targets[start + step], k] += smoothed[k]
            earlier[k] = 0.0
        if step == 0:
            break
        move = moves[start + step - 1]
        for j in range(n):
            log_arrivals(forward[step - 1], matrices[move], j, shares)
            for i in range(n):
                earlier[i] += shares[i] * smoothed[j]
                if len(d_matrices) and shares[i]:
                    d_matrices[move, i, j] += shares[i] * smoothed[j] / matrices[move, i, j]
        smoothed, earlier = earlier, smoothed
    row = min(seq, len(initial) - 1)
    for k in range(n):
        if smoothed[k]:
            d_initial[row, k] += smoothed[k] / initial[row, k]

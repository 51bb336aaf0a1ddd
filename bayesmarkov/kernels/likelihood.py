"""The likelihood of every sequence, fused with its gradient."""

import numpy as np

from .compiler import Unroll, kernel
from .logspace import log_backward_pass, log_forward_pass
from .scaled import backward_pass, forward_pass, workspace
from .tables import Tables
from .words import plan, pull_back, shortened


@kernel
def accumulate(size: Unroll, tables: Tables, weights: np.ndarray, gradient: Tables) -> np.ndarray:
    """Return the log-likelihoods (N,) and add the gradient of their weighted sum to `gradient`.

    A sequence that is impossible, or has weight 0, adds nothing.
    """
    work = workspace(size, tables)
    values = np.empty(len(weights))
    for n in range(len(weights)):
        values[n] = forward_pass(size, tables, work, n)
        if np.isnan(values[n]):
            values[n] = log_forward_pass(tables, work.forward, work.factors, n)
            if weights[n] and values[n] > -np.inf:
                log_backward_pass(tables, work.forward, n, weights[n], gradient)
        elif weights[n]:
            backward_pass(size, tables, work, n, weights[n], gradient)
    return values


@kernel
def _clear_at_zeros(derivative: np.ndarray, probability: np.ndarray) -> None:
    for i in range(len(probability)):
        if probability[i] == 0.0:
            derivative[i] = 0.0


@kernel
def value_and_gradient(
    size: Unroll, tables: Tables, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Log-likelihoods (N,), and the gradient of their weighted sum.

    The gradient is with respect to `initial`, `matrices` and `log_emission`, and is 0 at a
    structural zero.
    """
    length, letters = plan(tables)
    factors = tables.matrices
    if length:
        tables, factors = shortened(size, tables, length, letters)
    initial, matrices, moves, log_emission, rows, offsets = tables
    d_initial, d_matrices = np.zeros(initial.shape), np.zeros(matrices.shape)
    d_emission = np.zeros(log_emission.shape)
    gradient = Tables(d_initial, d_matrices, moves, d_emission, rows, offsets)
    values = accumulate(size, tables, weights, gradient)
    _clear_at_zeros(d_initial.ravel(), initial.ravel())
    _clear_at_zeros(d_matrices.ravel(), matrices.ravel())
    if length:
        pull_back(size, matrices, factors, d_matrices, d_emission)
        d_matrices = d_matrices[:1]
        _clear_at_zeros(d_matrices.ravel(), matrices[:1].ravel())
    return values, d_initial, d_matrices, d_emission

"""The likelihood of every sequence, fused with its gradient."""

import numpy as np

from .compiler import Unroll, inner, kernel
from .logspace import log_backward_pass, log_forward_pass
from .scaled import backward_pass, forward_pass, room_for, workspace
from .tables import Tables
from .words import plan, pull_back, shortened


@inner
def _clear_at_zeros(derivative: np.ndarray, probability: np.ndarray) -> None:
    for i in range(len(derivative)):
        if probability[i] == 0.0:
            derivative[i] = 0.0


@inner
def by_steps(
    size: Unroll,
    tables: Tables,
    weights: np.ndarray,
    values: np.ndarray,
    gradient: Tables,
    room: np.ndarray,
) -> None:
    """Fill `values` (N,) and, unless it is empty, add to `gradient` that of their weighted sum.

    The gradient is with respect to `initial`, `matrices` and `log_emission`, and is 0 at a
    structural zero. `room` is as large as `room_for` says.
    """
    work, wanted = workspace(size, tables, room), len(gradient.log_emission) > 0
    for n in range(len(weights)):
        values[n] = forward_pass(size, tables, work, n, wanted)
        if np.isnan(values[n]):
            values[n] = log_forward_pass(tables, work.forward, work.factors, n)
            if wanted and weights[n] and values[n] > -np.inf:
                log_backward_pass(tables, work.forward, n, weights[n], gradient)
        elif wanted and weights[n]:
            backward_pass(size, tables, work, n, weights[n], gradient)
    _clear_at_zeros(gradient.initial.ravel(), tables.initial.ravel())
    _clear_at_zeros(gradient.matrices.ravel(), tables.matrices.ravel())


@kernel
def accumulate(size: Unroll, tables: Tables, weights: np.ndarray, gradient: Tables) -> np.ndarray:
    """Return the log-likelihoods (N,) and add the gradient of their weighted sum to `gradient`.

    A sequence that is impossible, or has weight 0, adds nothing.
    """
    values = np.empty(len(weights))
    by_steps(size, tables, weights, values, gradient, np.empty(room_for(tables)))
    return values


@inner
def by_words(
    size: Unroll,
    tables: Tables,
    weights: np.ndarray,
    values: np.ndarray,
    gradient: Tables,
    room: np.ndarray,
) -> None:
    """The same into a gradient of zeros, skipping steps where that pays."""
    length, letters = plan(tables)
    d_initial, d_matrices, moves, d_emission, rows, offsets = gradient
    short, factors, d_products = tables, tables.matrices, d_matrices
    if length:
        short, factors = shortened(size, tables, length, letters)
        _, _, moves, _, rows, offsets = short
        n = factors.shape[1]
        d_products = np.zeros((len(short.matrices) * len(d_matrices), n, n))
        room = np.empty(room_for(short))
    d_short = Tables(d_initial, d_products, moves, d_emission, rows, offsets)
    by_steps(size, short, weights, values, d_short, room)
    if length and len(d_matrices):
        pull_back(size, short.matrices, factors, d_products, d_emission)
        flat, found, given = d_matrices.ravel(), d_products.ravel(), tables.matrices.ravel()
        for i in range(len(flat)):
            flat[i] = found[i] if given[i] else 0.0


@kernel
def value_and_gradient(
    size: Unroll, tables: Tables, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`by_words`, into new arrays."""
    initial, matrices, moves, log_emission, rows, offsets = tables
    d_initial, d_matrices = np.zeros(initial.shape), np.zeros(matrices.shape)
    values, d_emission = np.empty(len(weights)), np.zeros(log_emission.shape)
    gradient = Tables(d_initial, d_matrices, moves, d_emission, rows, offsets)
    by_words(size, tables, weights, values, gradient, np.empty(room_for(tables)))
    return values, d_initial, d_matrices, d_emission

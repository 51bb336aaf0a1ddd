"""Exact posterior means of a categorical HMM, by summing over every hidden path."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, softmax, xlogy

from .blocks import Rows
from .counts import checked_codes

MAX_PATHS = 2**18


def enumerate_posterior(
    sequences: Sequence[ArrayLike], initial: Rows, transition: Rows, emission: Rows
) -> dict[str, np.ndarray]:
    """Return exact posterior means: given a path the rows are conjugate, so average over paths.

    States are not relabelled, so exchangeable states all get the same means.

    Parameters
    ----------
    sequences : list of 1-D int arrays
        Symbol codes, with -1 for a gap. With T steps in all, K**T must not exceed `MAX_PATHS`.
    initial, transition, emission : Rows
        Priors of shapes (K,), (K, K) and (K, M).

    Returns
    -------
    dict
        Arrays of those shapes under "initial", "transition" and "emission".

    Examples
    --------
    >>> means = enumerate_posterior([[0, 0, 1]], Rows([1]), Rows([[1]]), Rows([[1, 1, 1]]))
    >>> means["emission"].round(4).tolist()
    [[0.5, 0.3333, 0.1667]]
    """
    K, M = initial.shape[0], emission.shape[-1]
    if (initial.shape, transition.shape, emission.shape) != ((K,), (K, K), (K, M)):
        raise ValueError("initial, transition and emission must have shapes (K,), (K, K), (K, M)")
    codes = checked_codes(sequences, M)
    symbols = np.concatenate([np.zeros(0, np.intp), *codes])
    first = np.concatenate([np.zeros(0, bool), *(np.arange(len(y)) == 0 for y in codes)])
    T, seen = len(symbols), symbols >= 0
    if K ** min(T, 64) > MAX_PATHS:
        raise ValueError(f"{K}**{T} hidden paths are more than MAX_PATHS = {MAX_PATHS}")

    priors = {"initial": initial, "transition": transition, "emission": emission}
    chunk = max(1, 2**20 // (K * (K + M)))
    log_weights, means = [], []
    for low in range(0, K**T, chunk):
        paths = np.arange(low, min(low + chunk, K**T))[:, None] // K ** np.arange(T) % K
        cells = {
            "initial": paths[:, first],
            "transition": (paths[:, :-1] * K + paths[:, 1:])[:, ~first[1:]],
            "emission": (paths * M + symbols)[:, seen],
        }
        given = {name: _given_path(priors[name], cells[name]) for name in priors}
        log_weight = np.sum([evidence for evidence, _ in given.values()], axis=0)
        if log_weight.max() > -np.inf:
            log_weights.append(np.logaddexp.reduce(log_weight))
            weight = softmax(log_weight)
            means.append({name: np.tensordot(weight, given[name][1], 1) for name in priors})
    if not means:
        raise ValueError("sequences are impossible under the fixed entries of the priors")
    weight = softmax(log_weights)
    return {name: np.tensordot(weight, [mean[name] for mean in means], 1) for name in priors}


def _given_path(prior: Rows, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the (B, n) flat cells that B paths use, return their log evidence and mean rows."""
    B, size = len(cells), prior.free.size
    counts = np.bincount((cells + size * np.arange(B)[:, None]).ravel(), minlength=B * size)
    counts = counts.reshape(B, *prior.shape)
    alpha = prior.concentration + counts * prior.free
    total = alpha.sum(axis=-1, keepdims=True)
    total[total == 0] = 1
    # The prior's normalising constant is the same for every path, and is left out.
    entries = xlogy(counts, np.where(prior.free, prior.mass, prior.fixed))
    entries += gammaln(np.where(prior.free, alpha, 1))
    evidence = entries.reshape(B, -1).sum(axis=1) - gammaln(total).reshape(B, -1).sum(axis=1)
    return evidence, prior.fixed + prior.mass * alpha / total

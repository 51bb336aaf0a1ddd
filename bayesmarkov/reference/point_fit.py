"""Baum-Welch: maximum likelihood or maximum posterior density for a categorical HMM."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .counts import checked_codes
from .smoothing import forward_backward


class PointFit(NamedTuple):
    """Parameters at a local maximum, their log-likelihood, and whether the steps died down."""

    initial: np.ndarray
    transition: np.ndarray
    emission: np.ndarray
    log_likelihood: float
    converged: bool


def baum_welch(
    sequences: Sequence[ArrayLike],
    initial: ArrayLike,
    transition: ArrayLike,
    emission: ArrayLike,
    priors: Mapping[str, ArrayLike] | None = None,
    *,
    tolerance: float = 1e-8,
    max_iterations: int = 1000,
) -> PointFit:
    """Climb from the given parameters to a local maximum by expectation-maximisation.

    Parameters
    ----------
    sequences : list of 1-D int arrays
        Symbol codes, with -1 for a gap.
    initial, transition, emission : (K,), (K, K) and (K, M) arrays
        The start. Its zeros stay zero, and a row with no information stays as it is.
    priors : dict, optional
        Dirichlet concentrations under any of those three names, for a MAP estimate. They must be
        at least 1, or else 0 to hold an entry at its starting value.
    tolerance : float
        Stop when no probability moves by more than this.
    max_iterations : int

    Returns
    -------
    PointFit

    Examples
    --------
    >>> fit = baum_welch([[0, 0, 1]], [1], [[1]], [[0.5, 0.5]], priors={"emission": [1, 2]})
    >>> fit.emission.tolist()
    [[0.5, 0.5]]
    """
    start = {"initial": initial, "transition": transition, "emission": emission}
    values = {name: np.array(value, dtype=float) for name, value in start.items()}
    alpha = {name: np.ones_like(value) for name, value in values.items()}
    for name, concentration in (priors or {}).items():
        if name not in alpha:
            raise ValueError(f"priors has the key {name!r}; use any of {list(alpha)}")
        alpha[name][...] = concentration
        if not np.all((alpha[name] >= 1) | (alpha[name] == 0)):
            raise ValueError(f"priors[{name!r}] must be at least 1 for the density to have a mode")
    codes = checked_codes(sequences, values["emission"].shape[1])

    total, counts = _expected_counts(codes, values)
    change = np.inf
    for _ in range(max_iterations):
        new = {name: _best_rows(values[name], counts[name], alpha[name]) for name in values}
        change = max(abs(new[name] - values[name]).max() for name in values)
        values = new
        total, counts = _expected_counts(codes, values)
        if change <= tolerance:
            break
    return PointFit(**values, log_likelihood=total, converged=bool(change <= tolerance))


def _expected_counts(
    sequences: list[np.ndarray], values: dict[str, np.ndarray]
) -> tuple[float, dict[str, np.ndarray]]:
    counts = {name: np.zeros_like(value) for name, value in values.items()}
    with np.errstate(divide="ignore"):
        table = np.pad(np.log(values["emission"].T), ((0, 1), (0, 0)))  # row -1 serves gaps
    total = 0.0
    for i, codes in enumerate(sequences):
        if not codes.size:
            continue
        result = forward_backward(values["initial"], values["transition"], table[codes])
        if not np.isfinite(result.log_likelihood):
            raise ValueError(f"sequences[{i}] is impossible under the starting parameters")
        total += result.log_likelihood
        counts["initial"] += result.smoothed[0]
        counts["transition"] += result.transition_counts
        np.add.at(counts["emission"].T, codes[codes >= 0], result.smoothed[codes >= 0])
    return total, counts


def _best_rows(old: np.ndarray, counts: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    free = (alpha > 0) & (old > 0)
    weight = np.where(free, counts + (alpha - 1), 0)
    total = weight.sum(axis=-1, keepdims=True)
    mass = 1 - np.where(free, 0, old).sum(axis=-1, keepdims=True)
    return np.divide(mass * weight, total, out=old.copy(), where=free & (total > 0))

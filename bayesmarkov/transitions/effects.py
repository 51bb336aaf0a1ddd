"""Parameters that have one value, or one for each term, at some moves and are 0 at the rest."""

from typing import Any

import numpy as np

from ..data.aligned import Labels
from ..data.covariates import is_constant
from ..priors.domains import REAL
from ..priors.entries import stated_parameter
from ..priors.mapped import Mapped, positions_in, scattered
from ..priors.named import Named, are_numbers

NAME, TERM = "transition_coefficients", "transition_term"
_WIDTH = 2.5


def coefficients(
    given: Any, states: Labels, terms: Labels, moves: np.ndarray, x: np.ndarray
) -> Mapped:
    """Coefficients (from_state, to_state, term) in the units of the covariates `x` (steps, ...).

    Their default prior is on standardised covariates. If `terms` is longer than a row of `x`, the
    first is the intercept, and its prior holds at the average covariates.
    """
    axes = {"from_state": states, "to_state": states, TERM: terms}
    mask = np.repeat(moves[..., None], len(terms), axis=-1)
    basis, first = np.eye(len(terms)), len(terms) - x.shape[1]
    if given is None and len(x):
        basis[first:] /= np.where(is_constant(x), 1.0, x.std(0))[:, None]
        basis[first:, :first] = -(x.mean(0) * basis.diagonal()[first:])[:, None]
    if are_numbers(given) and np.ndim(given) and np.shape(given)[-1] not in (1, len(terms)):
        raise ValueError(
            f"coefficients has {np.shape(given)[-1]} terms, but the formula gives {list(terms)}. "
            "If the data lacks a level, declare it in a pandas Categorical."
        )
    prior = Named("Normal", (0.0, _WIDTH)) if given is None else given
    free = stated_parameter(f"{NAME}_free", prior, axes, REAL, mask)
    return Mapped(
        NAME,
        tuple(axes),
        (free,),
        _placed,
        _picked,
        (positions_in(mask), 1.0 * mask, basis),
        scattered(free.fingerprint(), mask),
        free.describe() + (" on standardised covariates" if given is None else ""),
    )


def _placed(xp: Any, free: Any, positions: Any, mask: Any, basis: Any) -> Any:
    return ((free[..., positions] * mask)[..., None] * basis).sum(-2)


def _picked(value: np.ndarray, _: Any, mask: np.ndarray, basis: np.ndarray) -> Any:
    return ((value @ np.linalg.inv(basis))[..., mask > 0],)


def multipliers(xp: Any, weights: Any, x: Any) -> Any:
    """``exp(weights . x)`` as (..., K, K, V), for `weights` (..., K, K, terms) and x (terms, V)."""
    if xp is np:
        return np.exp(np.clip(weights @ x, -300, 300))
    n = weights.shape[0]
    return xp.exp(xp.clip(weights.reshape((n * n, -1)) @ x, -300, 300)).reshape((n, n, -1))

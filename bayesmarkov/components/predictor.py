"""A parameter that may depend on the data: a link applied to a baseline and a sum of terms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..data import Sequences
from ..data.aligned import STATE_DIMS, Labels
from ..data.covariates import Covariates, is_constant
from ..priors.defaults import Standardised
from ..priors.domains import REAL
from ..priors.entries import spread, stated_parameter
from ..priors.mapped import Mapped, positions_in, scattered
from ..priors.named import Named, Stated, are_numbers
from ..priors.parameter import Array, Namespace, Parameter, Tensors, lifted
from .component import Binding

type Link = Callable[[Namespace, Array, Array], Array]
"""Gives a parameter from its baseline and the sum of the terms' effects."""

_WIDTH = 2.5


def additive(xp: Namespace, baseline: Array, effect: Array) -> Array:
    return baseline + effect


def multiplicative(xp: Namespace, baseline: Array, effect: Array) -> Array:
    return baseline * xp.exp(xp.clip(effect, -300, 300))


class Terms:
    """A formula's terms, and then a column's own `lags`.

    Levels, transforms and the centre are learned from the steps `used`, and kept in the binding's
    defaults under `owner`. Levels of `fixed` coefficients are all that the data declares.
    """

    def __init__(
        self,
        owner: str,
        binding: Binding,
        formula: str | None,
        used: np.ndarray,
        fixed: bool,
        lags: int = 0,
    ) -> None:
        self.owner, self.lags, self._defaults = owner, lags, binding.defaults
        learned = self._defaults.transforms.get(owner)
        self.covariates = Covariates(formula, binding.data, None if fixed else used, learned)
        self._defaults.transforms[owner] = self.covariates.learned
        self.names = (*self.covariates.terms, *(f"lag {n + 1}" for n in range(lags)))

    def lagged(self, data: Sequences, y: np.ndarray) -> np.ndarray:
        """(T, lags), with NaN where a lag is a gap or precedes its sequence."""
        found = np.full((len(y), self.lags), np.nan)
        for lag in range(1, min(self.lags + 1, len(y))):
            found[lag:, lag - 1] = np.where(data.positions[lag:] >= lag, y[:-lag], np.nan)
        return found

    def at(self, data: Sequences, steps: np.ndarray) -> np.ndarray:
        """The formula's terms (len(steps), terms), in their own units."""
        return self.covariates.matrix(data, steps)

    def centre(self, x: np.ndarray) -> np.ndarray:
        """The typical value of each term, given all their values `x` in the fitted data."""
        centre = self._defaults.centre(self.owner, lambda: x.sum(0) / max(len(x), 1))
        return spread(centre, (len(self.names),), "The centre of the terms")

    def default_prior(
        self, data: Sequences, steps: np.ndarray, x: np.ndarray, width: float = _WIDTH
    ) -> Standardised:
        """For the coefficients of `x`, the terms at `steps`, whose effects are about `width`."""
        self.covariates.require_varying(data, steps)
        units = 1 / scales(x) if len(x) else np.ones(x.shape[1])
        units[len(units) - self.lags :] = 1 / width
        return Standardised(Named("Normal", (0.0, width)), np.diag(units))


def scales(x: np.ndarray) -> np.ndarray:
    return np.where(is_constant(x), 1.0, x.std(0))


@dataclass(frozen=True, eq=False)
class Predictor:
    """``link(baseline, coefficients . (x - origin))`` for each state or move.

    Without coefficients it is a constant, and without a baseline that is 1.
    """

    baseline: Parameter | None
    coefficients: Parameter | None = None
    link: Link = additive
    origin: np.ndarray | float = 0.0

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(x for x in (self.baseline, self.coefficients) if x is not None)

    def __call__(self, xp: Namespace, values: Tensors, x: np.ndarray | None = None) -> Array:
        """(..., states or moves, entries) at terms `x` (entries, terms). Axes may have length 1."""
        baseline = 1.0 if self.baseline is None else by_state(values, self.baseline)[..., None]
        if self.coefficients is None or x is None:
            return baseline
        weights = by_state(values, self.coefficients)
        terms = lifted(xp, f"{self.coefficients.name}_terms", (x - self.origin).T)
        if xp is np or weights.ndim == 2:
            return self.link(xp, baseline, weights @ terms)
        n = weights.shape[0]  # a product of two matrices compiles better than a batch of them
        return self.link(xp, baseline, (weights.reshape((n * n, -1)) @ terms).reshape((n, n, -1)))


def by_state(values: Tensors, parameter: Parameter) -> Array:
    """A parameter's value with an axis for states, of length 1 if they share it."""
    if set(parameter.dims) & set(STATE_DIMS):
        return values[parameter.name]
    return values[parameter.name][(..., None, *[slice(None)] * len(parameter.dims))]


def coefficients(
    name: str,
    given: Stated,
    axes: dict[str, Labels],
    cells: np.ndarray | None = None,
    centre: np.ndarray | None = None,
) -> Parameter:
    """Coefficients in the terms' own units, along the last of `axes`. They are 0 outside `cells`.

    With a `centre`, the first term is the intercept, and its default prior holds there.
    """
    *shape, n = map(len, axes.values())
    if are_numbers(given) and np.ndim(given) and np.shape(given)[-1] not in (1, n) and n > 1:
        raise ValueError(
            f"coefficients has {np.shape(given)[-1]} terms, but the formula gives "
            f"{list([*axes.values()][-1])}. If the data lacks a level, declare it in a pandas "
            "Categorical."
        )
    basis, remark, first = np.eye(n), "", int(centre is not None)
    if isinstance(given, Standardised):
        basis[first:, first:] = spread(given.basis, (n - first,) * 2, "The basis of the terms")
        if centre is not None:
            basis[1:, 0] = -basis[1:, 1:] @ centre
        given, remark = given.prior, " on standardised covariates"
    elif cells is None:
        return stated_parameter(name, given, axes, REAL)
    mask = np.broadcast_to(True if cells is None else cells[..., None], (*shape, n))
    free = stated_parameter(f"{name}_free", given, axes, REAL, mask)
    return Mapped(
        name,
        tuple(axes),
        (free,),
        _placed,
        _picked,
        (positions_in(mask), 1.0 * mask, basis),
        scattered(free.fingerprint(), mask),
        free.describe() + remark,
    )


def _placed(xp: Namespace, free: Array, positions: Array, mask: Array, basis: Array) -> Array:
    return ((free[..., positions] * mask)[..., None] * basis).sum(-2)


def _picked(
    value: np.ndarray, _: np.ndarray, mask: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray]:
    return ((value @ np.linalg.inv(basis))[..., mask > 0],)

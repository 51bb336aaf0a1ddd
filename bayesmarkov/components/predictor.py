"""A parameter that may depend on the data: a link applied to a baseline and a sum of terms."""

import re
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
_DEGREES_OF_FREEDOM = 5.0  # tails that large effects can reach, with a variance under separation
_EXTREME = 10.0  # in median absolute deviations
_ROUNDING = 1e-14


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
        centre = self._defaults.centre(
            self.owner, lambda: x[self._ordinary(x)].mean(0) if len(x) else np.zeros(x.shape[1])
        )
        return spread(centre, (len(self.names),), "The centre of the terms")

    def default_prior(
        self, data: Sequences, steps: np.ndarray, x: np.ndarray, width: float = _WIDTH
    ) -> Standardised:
        """For the coefficients of `x`, the terms at `steps`, whose effects are about `width`."""
        self.covariates.require_varying(data, steps)
        prior = Named("StudentT", (_DEGREES_OF_FREEDOM, 0.0, width))
        return Standardised(prior, self.basis(x, width))

    def basis(self, x: np.ndarray, width: float) -> np.ndarray:
        """Rows of coefficients that each have an effect of about 1, or for a lag 1 / `width`."""
        n = x.shape[1] - self.lags
        basis = np.diag([1.0] * n + [1 / width] * self.lags)
        if len(x) and n:
            basis[:n, :n] = _standardising(x[:, :n], self._ordinary(x))
        return basis

    def _ordinary(self, x: np.ndarray) -> np.ndarray:
        """The rows of `x` in which no covariate is extreme.

        Products and powers are judged by their covariates' own terms where the formula has those,
        because which of their values look extreme depends on the origin.
        """
        names, ordinary = self.covariates.terms, np.ones(len(x), bool)
        patterns = [rf"(?<!\w){re.escape(str(c))}(?!\w)" for c in self.covariates.columns]
        reads = [{p for p in patterns if re.search(p, name)} for name in names]
        simple = [not re.search("[:*]", name) for name in names]
        covered = {p for own, alone in zip(reads, simple, strict=True) if alone for p in own}
        for j in range(len(names)):
            if simple[j] or reads[j] - covered:
                ordinary &= ~_is_extreme(x[:, j])
        # Many skewed covariates can leave too few rows to learn their correlations from.
        return ordinary | (ordinary.sum() <= 2 * len(names))


def _is_extreme(x: np.ndarray) -> np.ndarray:
    """Values at the median do not count towards the spread, so a rare level is not extreme."""
    deviations = np.abs(x - np.median(x))
    moved = deviations[deviations > 0]
    # The margin keeps rounding from deciding for whole numbers that lie just on the limit.
    return deviations > (_EXTREME + 1e-6) * (np.median(moved) if len(moved) else 0.0)


def _standardising(x: np.ndarray, ordinary: np.ndarray) -> np.ndarray:
    """Row j gives what is left of term j after the earlier terms, on a scale of 1.

    Shifting a covariate adds only earlier terms to its interactions and powers, so what is left
    of them stays the same. Terms are compared in the `ordinary` rows.
    """
    centred = np.column_stack([np.ones(len(x)), x - x[ordinary].mean(0)])
    sizes = np.append(1.0, np.abs(x[ordinary]).max(0))
    # Gram-Schmidt on the triangular factor, whose columns have the terms' inner products.
    root = np.linalg.qr(centred[ordinary], mode="r").T / np.sqrt(ordinary.sum())
    basis, weights = np.eye(len(sizes)), np.zeros(len(sizes))
    for j in range(len(sizes)):
        for _ in range(2):  # the second pass removes the rounding error of the first
            shares = root[:j] @ root[j] * weights[:j]
            root[j] -= shares @ root[:j]
            basis[j] -= shares @ basis[:j]
        if (left := np.linalg.norm(root[j])) > _ROUNDING * np.abs(basis[j]) @ sizes:
            weights[j] = left**-2
    residuals, basis = centred @ basis[1:].T, basis[1:, 1:]
    # A term with nothing left may still have something in the other rows. If not, it is collinear.
    in_all = _reach(residuals)
    collinear = in_all <= 100 * _ROUNDING * np.abs(basis) @ np.abs(x).max(0)
    otherwise = np.where(collinear, scales(x), in_all)
    return basis / np.where(weights[1:] > 0, _reach(residuals[ordinary]), otherwise)[:, None]


def _reach(residuals: np.ndarray) -> np.ndarray:
    """The sd, or more where a rare level would otherwise get a prior of enormous width."""
    return np.maximum(residuals.std(0), np.abs(residuals).max(0) / 3)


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

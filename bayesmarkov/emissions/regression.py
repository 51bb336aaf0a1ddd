"""Switching regression on covariates and on the observations' own earlier values."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from ..components.component import Binding, Index, Inputs, binds
from ..components.predictor import Predictor, Terms, by_state, coefficients, scales
from ..data import Sequences
from ..data.aligned import Labels
from ..data.formula import parse
from ..data.limits import whole_number
from ..priors.defaults import Floored, Standardised
from ..priors.domains import POSITIVE, REAL
from ..priors.entries import stated_parameter
from ..priors.named import Named, Stated, are_numbers
from ..priors.parameter import Array, Namespace, Tensors, Values, lifted
from .channel import Groups
from .continuous import normal_log_density
from .defaults import floor_of, location_prior, spread_of, spread_prior
from .family import Parametric
from .lagged import filled_gaps
from .parametric import ParametricChannel, along, pooled, require_observed
from .starts import members, random_groups

_MOST_LAGS = 1000


@dataclass(frozen=True, eq=False)
class Regression(Parametric):
    """``y[t] = intercept + coefficients . (covariates[t], y[t - 1], ..., y[t - lags]) + noise``.

    The model conditions on the first `lags` values of each sequence, and on those after a gap.
    With one state it is an autoregression.

    Parameters
    ----------
    formula : str, optional
        Covariates, such as ``"price + C(weekday)"``.
    lags : int
    intercept, coefficients, sigma : numbers or a PyMC distribution, optional
        `coefficients` is (state, term): the formula's terms, then the lags. The default prior of
        the intercept is on `level`, the mean with every term at its average, extremes aside.
    shared : names
        Those of the three that all states have in common.

    Examples
    --------
    >>> switching_ar = Regression(lags=1, shared=("sigma",))
    """

    formula: str | None = None
    lags: int = 0
    intercept: Stated = None
    coefficients: Stated = None
    sigma: Stated = None
    domains: ClassVar = {"intercept": REAL, "coefficients": REAL, "sigma": POSITIVE}

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "lags", whole_number(self.lags, "lags", least=0))
        if self.lags > _MOST_LAGS:
            raise ValueError(f"lags={self.lags:,} is past the limit of {_MOST_LAGS:,}. Lower it.")
        if not self.columns and not self.lags:
            raise ValueError("Regression needs formula= or lags=. With neither, use Normal.")

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return parse(self.formula).columns


@binds(Regression)
class BoundRegression(ParametricChannel):
    """Its inputs are `y` and the terms `x`."""

    discrete = False

    def __init__(self, model: Regression, binding: Binding, key: Hashable, prefix: str) -> None:
        super().__init__(model, binding, key, prefix)
        data, name, given = binding.data, f"{prefix}coefficients", model.coefficients
        seen, self.lags = np.flatnonzero(~np.isnan(self.recorded(data))), model.lags
        self.terms = Terms(name, binding, model.formula, seen, are_numbers(given), model.lags)
        if not self.terms.names:
            raise ValueError(
                f"{model.formula!r} gives no term, as this data has one level. Declare all levels "
                "in a pandas Categorical, or use Normal."
            )
        inputs, codes, _ = self.index(data)
        x, y = inputs["x"], cache(lambda: require_observed(data, key, inputs["y"]))
        self.centre = self.terms.centre(x)
        self.before = y().mean() if len(x) else 0.0  # the lags of a simulation's first steps

        def slopes() -> Standardised:
            return self.terms.default_prior(data, np.flatnonzero(codes >= 0), x, _effect_size(y()))

        given = self.defaults.prior(name, slopes) if given is None else given
        weights = coefficients(name, given, self.axes("coefficients") | self.coords)
        # On a level, the default prior does not depend on where the origin is.
        tied = "intercept" in model.shared and "coefficients" not in model.shared
        if model.intercept is None and not tied:
            prior = self.defaults.prior(f"{prefix}level", lambda: location_prior(y()))
            level = stated_parameter(f"{prefix}level", prior, self.axes("intercept"), REAL)
            self.mean = Predictor(level, weights, origin=self.centre)
            self.derived_dims = {f"{prefix}intercept": level.dims}
        else:
            intercept = self.parameter("intercept", lambda: self._intercept_prior(y(), x))
            self.mean = Predictor(intercept, weights)
        sigma = self.parameter("sigma", lambda: _noise_prior(y(), x, self.lags))
        self.sigma, self.parameters = Predictor(sigma), (*self.mean.parameters, sigma)

    def _intercept_prior(self, y: np.ndarray, x: np.ndarray) -> Named:
        """Wide enough for the slopes to carry the mean from the data to x = 0."""
        width = _effect_size(y)
        shift = width * np.linalg.norm(self.terms.basis(x, width) @ self.centre)
        return Named("Normal", (y.mean(), np.hypot(location_prior(y).keywords["sigma"], shift)))

    @property
    def coords(self) -> dict[str, Labels]:
        return {f"{self.prefix}term": self.terms.names}

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        origin = np.zeros((1, len(self.centre)))
        return {
            name: self.mean(xp, values, origin)[..., slice(None) if dims else 0, 0]
            for name, dims in self.derived_dims.items()
        }

    def _by_state(self, values: Values) -> list[np.ndarray]:
        """The mean at the origin (..., K), coefficients (..., K, terms) and sigma (..., K)."""
        zeros = np.zeros(self.n_states)
        first, slopes, sigma = (by_state(values, p) for p in self.parameters)
        return [first + zeros, slopes + zeros[:, None], sigma + zeros]

    def recorded(self, data: Sequences) -> np.ndarray:
        return data.numbers(self.key)

    def index(self, data: Sequences) -> Index:
        y = self.recorded(data)
        lagged = self.terms.lagged(data, y)
        used = ~np.isnan(y) & ~np.isnan(lagged).any(1)
        x = np.column_stack([self.terms.at(data, np.flatnonzero(used)), lagged[used]])
        codes = np.where(used, used.cumsum() - 1, -1).astype(np.int32)
        return Index({"y": y[used], "x": x}, codes, ~used & ~np.isnan(y))

    def residuals(self, xp: Namespace, values: Tensors, inputs: Inputs) -> tuple[Array, Array]:
        """Each state's residuals (..., K or 1, entries) and sigma (..., K, 1)."""
        y = lifted(xp, f"{self.key}_y", inputs["y"])
        sigma = self.sigma(xp, values) + np.zeros((self.n_states, 1))
        return y - self.mean(xp, values, inputs["x"]), sigma

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return xp.swapaxes(normal_log_density(xp, *self.residuals(xp, values, inputs)), -1, -2)

    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        from scipy.special import ndtr

        z = np.divide(*self.residuals(np, values, inputs)).mT
        return ndtr(np.stack([z, -z]))

    def pulls(
        self, values: Values, inputs: Inputs, codes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For steps t to t + lags with `codes` (lags + 1, n): how each one's standardised residual
        changes with y[t], and that residual, both (lags + 1, n, K).
        """
        _, slopes, sigma = self._by_state(values)
        changes = np.vstack([np.ones(self.n_states), -slopes[:, -self.lags :].T]) / sigma
        used, z = codes[..., None] >= 0, np.divide(*self.residuals(np, values, inputs)).T
        return changes[:, None] * used, z[codes] * used

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        y = self.recorded(data)
        gaps = np.isnan(y)
        # The steps whose equations hold a missing value.
        involved = gaps.copy()
        for lag in range(1, self.lags + 1):
            involved[lag:] |= gaps[:-lag] & (data.positions[lag:] >= self.lags)
        steps = np.flatnonzero(involved) if self.lags else at
        first, slopes, sigma = (along(x, paths[:, steps]) for x in self._by_state(values))
        n_terms, origin = len(self.centre) - self.lags, self.mean.origin + 0 * self.centre
        x = self.terms.at(data, steps) - origin[:n_terms]
        drawn = first + np.einsum("dtj,tj->dt", slopes[..., :n_terms], x)
        drawn += sigma * rng.standard_normal(sigma.shape)
        if not self.lags:
            return drawn
        lagged = slopes[..., n_terms:]
        drawn -= lagged @ origin[n_terms:]
        filled = filled_gaps(y, steps, data.positions, drawn, lagged, sigma, self.before)
        return filled[:, np.searchsorted(np.flatnonzero(gaps), at)]

    def propose(self, rng: np.random.Generator, seen: Index, n_states: int) -> Groups:
        rows = _rows(seen.inputs)
        features = [rows[:, :1], _least_squares(rows)[1][:, None], rows][rng.integers(3)]
        return random_groups(rng, features, seen.codes, n_states)

    def start(self, rng: np.random.Generator, seen: Index, groups: Groups) -> Values:
        every = _rows(seen.inputs)
        found, overall = [], _least_squares(every[:2000])[1].std()
        for codes in members(rng, seen.codes, groups, self.n_states):
            rows = every[codes]
            slopes, residuals = _least_squares(rows)
            first = rows[:, 0].mean() - (rows[:, 1:].mean(0) - self.mean.origin) @ slopes
            found.append((first, slopes, max(residuals.std(), overall / 10)))
        columns = zip(self.parameters, zip(*found, strict=True), strict=True)
        return {p.name: pooled(np.array(estimates), p) for p, estimates in columns}

    def location(self, values: Values) -> np.ndarray:
        first, slopes, _ = self._by_state(values)
        return first + slopes @ (self.centre - self.mean.origin)


def _least_squares(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and residuals of the first column on the others."""
    centred, units = rows - rows.mean(0), scales(rows[:, 1:])
    slopes = np.linalg.lstsq(centred[:, 1:] / units, centred[:, 0], rcond=1e-10)[0] / units
    return slopes, centred[:, 0] - centred[:, 1:] @ slopes


def _rows(inputs: Inputs) -> np.ndarray:
    return np.column_stack([inputs["y"], inputs["x"]])


def _effect_size(y: np.ndarray) -> float:
    return 2 * spread_of(y)


def _noise_prior(y: np.ndarray, x: np.ndarray, lags: int) -> Floored:
    noise = max(_least_squares(np.column_stack([y, x]))[1].std(), 1e-6 * y.std())
    prior = spread_prior(y, typical=noise)
    if not lags:
        return prior
    # A series that sticks at a value repeats its differences.
    return Floored(prior.excess, max(float(prior.floor), min(floor_of(y - x[:, -lags]), noise / 2)))

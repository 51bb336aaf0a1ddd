"""Switching regression on covariates and on the observations' own earlier values."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ..data import Sequences
from ..data.aligned import Labels
from ..data.covariates import Covariates, is_constant
from ..data.formula import parse
from ..data.limits import whole_number
from ..priors.domains import POSITIVE, REAL
from ..priors.entries import stated_parameter
from ..priors.mapped import Floored
from ..priors.named import Named, are_numbers
from ..priors.parameter import Values, lifted
from .channel import Channel, Observations
from .continuous import normal_log_density
from .defaults import floor_of, location_prior, spread_of, spread_prior
from .family import Parametric, along, per_state, pooled, require_observed
from .lagged import filled_gaps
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
        the intercept is on `level`, the mean when every term is at its average.
    shared : names
        Those of the three that all states have in common.

    Examples
    --------
    >>> switching_ar = Regression(lags=1, shared=("sigma",))
    """

    formula: str | None = None
    lags: int = 0
    intercept: Any = None
    coefficients: Any = None
    sigma: Any = None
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

    def bind(self, data: Sequences, key: Hashable, states: Labels, prefix: str) -> Channel:
        return Regressed(self, data, key, states, prefix)


class Regressed(Channel):
    """Distinct observations are rows of y and its terms."""

    discrete = False

    def __init__(
        self, model: Regression, data: Sequences, key: Hashable, states: Labels, prefix: str
    ) -> None:
        self.key, self.lags, self.n_states, self.prefix = key, model.lags, len(states), prefix
        used = (
            None
            if are_numbers(model.coefficients)
            else np.flatnonzero(~np.isnan(self.recorded(data)))
        )
        self.covariates = Covariates(model.formula, data, used)
        self.terms = (*self.covariates.terms, *(f"lag {n + 1}" for n in range(self.lags)))
        if not self.terms:
            raise ValueError(
                f"{model.formula!r} gives no term, as this data has one level. Declare all levels "
                "in a pandas Categorical, or use Normal."
            )
        rows, codes, _ = self.observe(data)
        if model.coefficients is None:
            self.covariates.require_varying(data, np.flatnonzero(codes >= 0))
        self.centre = rows.mean(0) if len(rows) else np.zeros(rows.shape[1])
        defaults = cache(lambda: _default_priors(require_observed(data, key, rows), self.lags))

        def stated(name: str, **terms: Labels) -> Any:
            axes = model.axes(name, states) | terms
            return model.parameter(name, prefix, axes, lambda: defaults()[name])

        self.slopes = stated("coefficients", **{f"{prefix}term": self.terms})
        # On a level, the default prior does not depend on where the origin is.
        tied = "intercept" in model.shared and "coefficients" not in model.shared
        self.centred = model.intercept is None and not tied
        if self.centred:
            axes = model.axes("intercept", states)
            first = stated_parameter(f"{prefix}level", defaults()["level"], axes, REAL)
        else:
            first = stated("intercept")
        self.parameters = (first, self.slopes, stated("sigma"))

    @property
    def coords(self) -> dict[str, Labels]:
        return {f"{self.prefix}term": self.terms}

    @property
    def derived_dims(self) -> dict[str, tuple[str, ...]]:
        return {f"{self.prefix}intercept": self.parameters[0].dims} if self.centred else {}

    def derived(self, xp: Any, values: dict[str, Any]) -> dict[str, Any]:
        if not self.centred:
            return {}
        level = self.parameters[0]
        shift = (values[self.slopes.name] * lifted(xp, f"{self.key}_mean", self.centre[1:])).sum(-1)
        if level.dims and "state" not in self.slopes.dims:
            shift = shift[..., None]
        return {f"{self.prefix}intercept": values[level.name] - shift}

    @property
    def _origin(self) -> np.ndarray:
        return self.centre[1:] * self.centred

    def by_state(self, values: dict[str, Any]) -> list[Any]:
        """The mean at `_origin` (..., K), coefficients (..., K, terms) and sigma (..., K)."""
        zeros = np.zeros(self.n_states)
        first, slopes, sigma = (per_state(values[p.name], p) for p in self.parameters)
        return [first + zeros, slopes + zeros[:, None], sigma + zeros]

    def recorded(self, data: Sequences) -> np.ndarray:
        return data.numbers(self.key)

    def observe(self, data: Sequences) -> Observations:
        y = self.recorded(data)
        lagged = np.full((len(y), 1 + self.lags), np.nan)
        for lag in range(min(self.lags + 1, len(y))):
            lagged[lag:, lag] = np.where(data.positions[lag:] >= lag, y[: len(y) - lag], np.nan)
        used = ~np.isnan(lagged).any(1)
        x = self.covariates.matrix(data, np.flatnonzero(used))
        rows = np.column_stack([y[used], x, lagged[used, 1:]])
        codes = np.where(used, used.cumsum() - 1, -1).astype(np.int32)
        return Observations(rows, codes, ~used & ~np.isnan(y))

    def residuals(self, xp: Any, values: dict[str, Any], distinct: np.ndarray) -> tuple[Any, Any]:
        """Each state's residuals (..., K, U) and sigma (..., K, 1)."""
        first, slopes, sigma = self.by_state(values)
        x = lifted(xp, f"{self.key}_terms", (distinct[:, 1:] - self._origin).T)
        y = lifted(xp, f"{self.key}_y", distinct[:, 0])
        return y - first[..., None] - slopes @ x, sigma[..., None]

    def build(self, tensors: dict[str, Any], distinct: np.ndarray) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        residuals, sigma = self.residuals(pt, tensors, distinct)
        return pm.logp(pm.Normal.dist(0, sigma), residuals).T

    def log_density(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        return normal_log_density(*self.residuals(np, values, distinct)).mT

    def tails(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        z = np.divide(*self.residuals(np, values, distinct)).mT
        return ndtr(np.stack([z, -z]))

    def pulls(self, values: Values, distinct: np.ndarray, codes: np.ndarray) -> tuple[Any, Any]:
        """For steps t to t + lags with `codes` (lags + 1, n): how each one's standardised residual
        changes with y[t], and that residual, both (lags + 1, n, K).
        """
        _, slopes, sigma = self.by_state(values)
        changes = np.vstack([np.ones(self.n_states), -slopes[:, -self.lags :].T]) / sigma
        used, z = codes[..., None] >= 0, np.divide(*self.residuals(np, values, distinct)).T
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
        first, slopes, sigma = (along(x, paths[:, steps]) for x in self.by_state(values))
        n_terms = len(self.covariates.terms)
        x = self.covariates.matrix(data, steps) - self._origin[:n_terms]
        drawn = first + np.einsum("dtj,tj->dt", slopes[..., :n_terms], x)
        drawn += sigma * rng.standard_normal(sigma.shape)
        if not self.lags:
            return drawn
        lagged = slopes[..., n_terms:]
        drawn -= lagged @ self._origin[n_terms:]
        filled = filled_gaps(y, steps, data.positions, drawn, lagged, sigma, self.centre[0])
        return filled[:, np.searchsorted(np.flatnonzero(gaps), at)]

    def propose(
        self, rng: np.random.Generator, seen: Observations, n_states: int
    ) -> list[np.ndarray] | None:
        rows = seen.distinct
        features = [rows[:, :1], _least_squares(rows)[1][:, None], rows][rng.integers(3)]
        return random_groups(rng, features, seen.codes, n_states)

    def start(
        self, rng: np.random.Generator, seen: Observations, groups: list[np.ndarray] | None
    ) -> Values:
        found, overall = [], _least_squares(seen.distinct[:2000])[1].std()
        for codes in members(rng, seen.codes, groups, self.n_states):
            rows = seen.distinct[codes]
            slopes, residuals = _least_squares(rows)
            first = rows[:, 0].mean() - (rows[:, 1:].mean(0) - self._origin) @ slopes
            found.append((first, slopes, max(residuals.std(), overall / 10)))
        columns = zip(self.parameters, zip(*found, strict=True), strict=True)
        return {p.name: pooled(np.array(estimates), p) for p, estimates in columns}

    def location(self, values: Values) -> np.ndarray:
        first, slopes, _ = self.by_state(values)
        return first + slopes @ (self.centre[1:] - self._origin)


def _least_squares(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and residuals of the first column on the others."""
    centred, scales = rows - rows.mean(0), _scales(rows[:, 1:])
    slopes = np.linalg.lstsq(centred[:, 1:] / scales, centred[:, 0], rcond=1e-6)[0] / scales
    return slopes, centred[:, 0] - centred[:, 1:] @ slopes


def _scales(x: np.ndarray) -> np.ndarray:
    return np.where(is_constant(x), 1.0, x.std(0))


def _default_priors(rows: np.ndarray, lags: int) -> dict[str, Any]:
    y, x = rows[:, 0], rows[:, 1:]
    widths, level = 2 * spread_of(y) / _scales(x), location_prior(y)
    widths[len(widths) - lags :] = 1.0
    noise = max(_least_squares(rows)[1].std(), 1e-6 * y.std())
    excess, floor, _ = spread_prior(y, typical=noise)
    if lags:  # a series that sticks at a value repeats its differences
        floor = max(floor, min(floor_of(y - x[:, -lags]), noise / 2))
    reach = np.hypot(level.arguments[1], np.linalg.norm(widths * x.mean(0)))
    return {
        "level": level,
        "intercept": Named("Normal", (y.mean(), reach)),
        "coefficients": Named("Normal", (0.0, widths)),
        "sigma": Floored(excess, floor),
    }

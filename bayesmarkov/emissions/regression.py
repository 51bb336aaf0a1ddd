"""Switching regression on covariates and on the observations' own earlier values."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar

import numpy as np

from ..components.component import AtRows, Binding, Index, Inputs, binds
from ..components.formula import Formula, columns_of, texts_in
from ..components.layout import Layout
from ..components.predictor import Predictor, by_state, coefficients
from ..components.terms import Terms, scales
from ..components.varying import varying_terms
from ..data import Sequences
from ..data.limits import whole_number
from ..priors.defaults import Floored, Standardised
from ..priors.domains import POSITIVE, REAL
from ..priors.entries import stated_parameter
from ..priors.named import Named, Stated, are_numbers
from ..priors.parameter import Array, Namespace, Tensors, Values, lifted
from .channel import Groups
from .continuous import normal_log_density
from .defaults import floor_of, location_prior, precision_of_steps, spread_of, spread_prior
from .family import Parametric
from .lagged import filled_gaps
from .parametric import ParametricChannel, along, along_entries, pooled, require_observed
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
        Covariates, such as ``"price + C(weekday) + (1|shop)"``. A `bayesmarkov.Formula` can also
        share some of them between states.
    lags : int
    intercept, coefficients, sigma : numbers or a PyMC distribution, optional
        `coefficients` is (state, term): the formula's terms, then the lags. The default prior of
        the intercept is on `level`, the mean with every term at its average, extremes aside.
        `sigma` may be a formula.
    shared : names
        Those of the three that all states have in common.

    Examples
    --------
    >>> switching_ar = Regression(lags=1, shared=("sigma",))
    """

    formula: str | Formula | None = None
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
        if not self.lags and not columns_of(self.formula_of_mean):
            raise ValueError("Regression needs formula= or lags=. With neither, use Normal.")
        stated = self.intercept, self.coefficients
        if any(isinstance(x, Formula) for x in stated) or any(texts_in(dict(enumerate(stated)))):
            raise ValueError("The mean of a Regression follows formula=. Put the terms there.")
        if self.formula_of_mean.coefficients is not None:
            raise ValueError("Give Regression its coefficients as coefficients=, not in Formula.")

    @property
    def formula_of_mean(self) -> Formula:
        given = self.formula
        return given if isinstance(given, Formula) else Formula("1" if given is None else given)


@binds(Regression)
class BoundRegression(ParametricChannel):
    """Its inputs are `y` and the terms `x`."""

    discrete = False

    def __init__(self, model: Regression, binding: Binding, key: Hashable, prefix: str) -> None:
        super().__init__(model, binding, key, prefix)
        data, name, given = binding.data, f"{prefix}coefficients", model.coefficients
        seen, self.lags = np.flatnonzero(~np.isnan(self.recorded(data))), model.lags
        formula = model.formula_of_mean
        layout = Layout.by_state(self.axes("coefficients"), formula.formula, formula.shared)
        self.terms = Terms(name, binding, layout, seen, are_numbers(given), model.lags)
        if not self.terms.names:
            raise ValueError(
                f"{model.formula!r} gives no plain term. If this data has one level, declare all "
                "in a pandas Categorical. Otherwise use Normal, whose mu takes a formula."
            )
        inputs, codes, _ = self._plain_index(data)
        used = np.flatnonzero(codes >= 0)
        x, y = inputs["x"], cache(lambda: require_observed(data, key, inputs["y"]))
        self.centre = self.terms.centre(x)
        self.before = y().mean() if len(x) else 0.0  # the lags of a simulation's first steps

        def slopes() -> Standardised:
            return self.terms.default_prior(data, used, x, _effect_size(y()))

        given = self.defaults.prior(name, slopes) if given is None else given
        weights = coefficients(name, given, self.terms, f"{prefix}term")
        varying: tuple = ()
        if layout.varies or formula.sd is not None:
            sizes = _effect_size(y()), precision_of_steps(y()) / layout.active.size
            varying = varying_terms(f"{prefix}mean", self.terms, binding, used, formula.sd, *sizes)
        line = partial(Predictor, terms=self.terms, centre=self.centre, varying=varying)
        # On a level, the default prior does not depend on where the origin is.
        tied = "intercept" in model.shared and "coefficients" not in model.shared
        if model.intercept is None and not tied:
            prior = self.defaults.prior(f"{prefix}level", lambda: location_prior(y()))
            level = stated_parameter(f"{prefix}level", prior, self.axes("intercept"), REAL)
            self.mean = line(level, weights, origin=self.centre)
            self.derived_dims = {f"{prefix}intercept": level.dims}
        else:
            intercept = self.parameter("intercept", lambda: self._intercept_prior(y(), x))
            self.mean = line(intercept, weights)
        self.named["sigma"] = self.sigma = self.predictor(
            "sigma", lambda: _noise_prior(y(), x, self.lags), binding, lambda: used, lambda: 2.0
        )
        self.parameters = *self.mean.parameters, *self.sigma.parameters

    @property
    def predictors(self) -> tuple[Predictor, ...]:  # type: ignore[override]
        return self.mean, *super().predictors

    def _intercept_prior(self, y: np.ndarray, x: np.ndarray) -> Named:
        """Wide enough for the slopes to carry the mean from the data to x = 0."""
        width = _effect_size(y)
        shift = width * np.linalg.norm(self.terms.basis(x, width) @ self.centre)
        return Named("Normal", (y.mean(), np.hypot(location_prior(y).keywords["sigma"], shift)))

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        found, name = super().derived(xp, values), f"{self.prefix}intercept"
        if name in self.derived_dims:
            at_zero = self.mean(xp, values, {"x": np.zeros((1, len(self.centre)))})
            found[name] = at_zero[..., slice(None) if self.derived_dims[name] else 0, 0]
        return found

    def _by_state(self, values: Values) -> list[np.ndarray]:
        """The mean at the origin (..., K) and the coefficients (..., K, terms)."""
        zeros = np.zeros(self.n_states)
        first, slopes = (by_state(values, p) for p in self.parameters[:2])
        return [first + zeros, slopes + zeros[:, None]]

    def _without_lags(self, data: Sequences, steps: np.ndarray) -> Inputs:
        """The inputs at `steps`, with 0 for each lag."""
        inputs = self.inputs_at(data, steps)
        return inputs | {"x": np.pad(inputs["x"], ((0, 0), (0, self.lags)))}

    def at(self, values: Values, rows: Sequences) -> AtRows:
        """`mu` is the mean, if that does not depend on lags."""
        found = super().at(values, rows)
        if self.mean.can_read(rows) and not self.lags:
            mean = self.mean(np, values, self.mean.inputs(rows, np.arange(rows.n_steps)))
            found[f"{self.prefix}mu"] = ("state",), mean
        return found

    def recorded(self, data: Sequences) -> np.ndarray:
        return data.numbers(self.key)

    def index(self, data: Sequences) -> Index:
        plain = self._plain_index(data)
        if not (self.mean.varying or self.sigma.terms):
            return plain
        others = self.inputs_at(data, np.flatnonzero(plain.codes >= 0))
        return plain._replace(inputs=others | plain.inputs)

    def _plain_index(self, data: Sequences) -> Index:
        y = self.recorded(data)
        lagged = self.terms.lagged(data, y)
        used = ~np.isnan(y) & ~np.isnan(lagged).any(1)
        x = np.column_stack([self.terms.at(data, np.flatnonzero(used)), lagged[used]])
        codes = np.where(used, used.cumsum() - 1, -1).astype(np.int32)
        return Index({"y": y[used], "x": x}, codes, ~used & ~np.isnan(y))

    def residuals(self, xp: Namespace, values: Tensors, inputs: Inputs) -> tuple[Array, Array]:
        """Each state's residuals (..., K or 1, entries) and sigma (..., K, entries or 1)."""
        y = lifted(xp, f"{self.key}_y", inputs["y"])
        sigma = self.sigma(xp, values, inputs) + np.zeros((self.n_states, 1))
        return y - self.mean(xp, values, inputs), sigma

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
        slopes, (residuals, sigma) = self._by_state(values)[1], self.residuals(np, values, inputs)
        changes = np.vstack([np.ones(self.n_states), -slopes[:, -self.lags :].T])
        used, z = codes[..., None] >= 0, (residuals / sigma).T
        sigma = np.broadcast_to(sigma.T, z.shape)[codes]
        return changes[:, None] * used / sigma, z[codes] * used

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
        inputs, states = self._without_lags(data, steps), paths[:, steps]
        drawn, sigma = (
            along_entries(x(np, values, inputs), states) for x in (self.mean, self.sigma)
        )
        drawn += sigma * rng.standard_normal(sigma.shape)
        if not self.lags:
            return drawn
        lagged = along(self._by_state(values)[1][..., -self.lags :], states)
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
        *lines, sigma = map(np.array, zip(*found, strict=True))
        own = {p.name: pooled(x, p) for p, x in zip(self.parameters, lines, strict=False)}
        return self.mean.start(rng) | own | self.start_of("sigma", sigma, rng)

    def traits(self, values: Values) -> Iterator[tuple[str, np.ndarray]]:
        if (first := self.parameters[0]).dims:
            yield first.name, values[first.name]
        yield from super().traits(values)

    def location(self, values: Values) -> np.ndarray:
        return self.mean(np, values)[..., 0] + np.zeros(self.n_states)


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

"""Each emission: its priors, and the density of its observations under every state."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence

import numpy as np
from scipy.special import gammaln

from ..target import Values
from . import priors
from . import specification as spec
from .arguments import Argument, axes_of, laid_out, with_columns
from .data import Distinct, Labels, Records, distinct, lagged
from .families import density_of, normal
from .linear import Linear, by_state, log_shares, rows_on
from .priors import POSITIVE, Prior
from .specification import Setting, is_a

_BY_STEP = {"n": np.nan, "lower": -np.inf, "upper": np.inf}  # and what a gap in each stands for


class Emission(ABC):
    priors: dict[str, Prior]
    linear: Sequence[Linear] = ()
    observed: Distinct  # a step that does not enter the likelihood has no row

    @abstractmethod
    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        """Log densities of some of the observed `rows`, which broadcast to (K, len(rows), B)."""

    def derived(self, values: Values) -> Values:
        """What the posterior reports beside the parameters."""
        return {}

    def joint_log_prior(self, values: Values) -> np.ndarray | float:
        """The (B,) part of the log prior that joins several parameters."""
        return 0.0


class Shown(Emission):
    """Steps that show the state itself, among C contexts of K states each.

    A code below C shows the whole context. C + k shows only that its last state is k.
    """

    def __init__(self, codes: np.ndarray, n_states: int, n_contexts: int) -> None:
        self.priors, self.observed = {}, Distinct(np.arange(n_contexts + n_states), codes)
        self.whole = np.arange(n_contexts)[:, None]
        self.last = n_contexts + self.whole % n_states

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        return np.where((rows == self.whole) | (rows == self.last), 0.0, -np.inf)[..., None]


class Shares(Emission):
    """A row of probabilities for each state, which may follow a formula."""

    def state_rows(
        self,
        name: str,
        given: object,
        labels: Labels,
        setting: Setting,
        data: Records,
        y: np.ndarray,
    ) -> None:
        self.name, axes, self.width = name, (setting.states, labels), y.shape[1]
        steps = np.flatnonzero(y[:, 0] >= 0)
        if is_a(given, spec.Formula):
            own, self.priors = rows_on(name, given, setting, data, steps, axes)
            self.linear = [own]
        else:
            self.priors = {name: priors.rows(name, given, setting, axes)}
        rows = np.hstack([y[steps], *(x.columns for x in self.linear)])
        self.observed = distinct(rows, steps, len(y))

    def logs(self, values: Values, rows: np.ndarray) -> np.ndarray:
        """(B, K, labels, len(rows) or 1)."""
        if self.linear:
            return log_shares(self.linear[0], values, rows[:, self.width :])
        return np.log(values[self.name])[..., None]

    def derived(self, values: Values) -> Values:
        if not self.linear:
            return {}
        return {self.name: np.exp(log_shares(self.linear[0], values, None))[..., 0]}


class Categorical(Shares):
    def __init__(
        self, model: spec.Categorical, setting: Setting, data: Records, key: Hashable, prefix: str
    ) -> None:
        symbols = setting.coords[f"{prefix}symbol"]
        self.codes = data.codes(key, symbols)
        self.state_rows(
            f"{prefix}emission", model.prior, symbols, setting, data, self.codes[:, None]
        )

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        entries = np.arange(len(rows)) if self.linear else 0
        return self.logs(values, rows)[:, :, rows[:, 0].astype(int), entries].transpose(1, 2, 0)


class Multinomial(Shares):
    def __init__(
        self, model: spec.Multinomial, setting: Setting, data: Records, key: Hashable, prefix: str
    ) -> None:
        labels = setting.coords[f"{prefix}dimension"]
        self.state_rows(f"{prefix}p", model.p, labels, setting, data, data.numbers(key))

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        y = rows[:, : self.width].T
        terms = np.where(y > 0, y * self.logs(values, rows), 0.0) - gammaln(y + 1)
        return (terms.sum(axis=2) + gammaln(y.sum(axis=0) + 1)).transpose(1, 2, 0)


class Family(Emission):
    """One number a step, or several that are independent.

    A row is y, then any numbers that are given with each step, then the columns of formulas.
    """

    def __init__(
        self,
        model: spec.Family,
        setting: Setting,
        data: Records,
        key: Hashable,
        prefix: str,
        inner: Sequence[Labels] = (),
    ) -> None:
        self.density, self.n_states, self.is_vector = (
            density_of(model),
            len(setting.states),
            bool(inner),
        )
        y = data.numbers(key).reshape(data.offsets[-1], -1)
        steps, self.width = np.flatnonzero(~np.isnan(y).all(axis=1)), y.shape[1]
        stated = {
            name: getattr(model, name, None) for name in _BY_STEP if name not in model.domains
        }
        given = {
            name: np.nan_to_num(data.numbers(x), nan=_BY_STEP[name], posinf=np.inf, neginf=-np.inf)
            if isinstance(x, str)
            else np.full(len(y), x)
            for name, x in stated.items()
            if x is not None and (name == "n" or is_a(model, spec.Censored))
        }
        self.given = list(given)
        self.arguments = {
            name: Argument(name, model, bounds, setting, data, steps, prefix, inner)
            for name, bounds in self.density.bounds.items()
        }
        rows = np.column_stack([y, *given.values()])[steps]
        self.observed = distinct(with_columns(rows, self.arguments.values()), steps, len(y))
        self.priors = {k: p for x in self.arguments.values() for k, p in x.priors.items()}
        self.linear = [x.linear for x in self.arguments.values() if x.linear]

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        arguments = {name: x.at(values, rows) for name, x in self.arguments.items()}
        arguments |= {name: rows[:, [self.width + i]] for i, name in enumerate(self.given)}
        if not self.is_vector:
            return self.density.log(rows[:, :1], **arguments)
        y = rows[:, : self.width].T[:, None, :, None]
        return np.where(np.isnan(y), 0.0, self.density.log(y, **arguments)).sum(axis=0)

    def derived(self, values: Values) -> Values:
        return {
            k: x
            for argument in self.arguments.values()
            for k, x in argument.derived(values).items()
        }

    def joint_log_prior(self, values: Values) -> np.ndarray | float:
        spreads = {name: x for name, x in self.arguments.items() if x.spread}
        held = next((x for x in spreads.values() if priors.ties_of(x.spread)), None)
        if held is None or not (ties := priors.ties_of(held.spread)):
            return 0.0
        typical = {name: x.at(values, None) for name, x in self.arguments.items()}
        if self.is_vector:
            typical = {name: x[ties["columns"], :, 0].swapaxes(0, 1) for name, x in typical.items()}
        # A Beta's two shapes each add to the variance of logit y.
        parts = (typical[name] ** (2 / x.spread.power) for name, x in spreads.items() if x.spread)
        spread = np.sqrt(sum(parts, np.zeros((self.n_states, 1, 1))))
        logs = self.density.log(ties["values"][:, None], **typical) + 0 * spread
        return priors.tie_term(ties, logs[held.defaulted], spread[held.defaulted])


class MvNormal(Emission):
    """The entries that are present are normal, with their own part of `mu` and `cov`."""

    def __init__(
        self, model: spec.MvNormal, setting: Setting, data: Records, key: Hashable, prefix: str
    ) -> None:
        self.cov = f"{prefix}cov"
        dimensions = setting.coords[f"{prefix}dimension"]
        y = data.numbers(key).reshape(data.offsets[-1], -1)
        steps = np.flatnonzero(~np.isnan(y).all(axis=1))
        self.mu = Argument("mu", model, priors.REAL, setting, data, steps, prefix, [dimensions])
        self.linear = [self.mu.linear] if self.mu.linear else []
        axes = [*axes_of("cov", model.shared, setting), dimensions]
        if model.sigma is not None:
            cov = priors.covariance(model.sigma, model.eta, 0.0, axes)
        elif is_a(given := setting.prior(self.cov, model.cov), spec.Floored):
            cov = priors.covariance(given.excess, model.eta, given.floor, axes)
        else:
            cov = priors.entries(given, [*axes, dimensions])
        self.priors, self.n_states = self.mu.priors | {self.cov: cov}, len(setting.states)
        self.ties = priors.ties_of(setting.defaults.get(self.cov))
        self.observed = distinct(with_columns(y[steps], [self.mu]), steps, len(y))

    def derived(self, values: Values) -> Values:
        return self.mu.derived(values)

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        mu, cov = self.mu.at(values, rows), laid_out(values[self.cov], 2)
        rows = rows[:, : len(mu)]
        total = np.zeros((max(mu.shape[1], cov.shape[2]), len(rows), mu.shape[-1]))
        patterns = distinct(~np.isnan(rows), np.arange(len(rows)), len(rows))
        for k, present in enumerate(patterns.rows):
            at = patterns.of_step == k
            means = mu[present][:, :, at] if self.linear else mu[present]
            residual = rows[at][:, present].T[:, None, :, None] - means
            rest, terms = cov[present][:, present], []
            while len(rest):  # each entry is normal given those before it
                terms.append(normal(residual[0], 0.0, np.sqrt(rest[0, 0])))
                slope = rest[1:, 0] / rest[0, 0]
                residual = residual[1:] - slope * residual[0]
                rest = rest[1:, 1:] - slope[:, None] * rest[0, 1:]
            total[:, at] = sum(terms)
        return total

    def joint_log_prior(self, values: Values) -> np.ndarray | float:
        if self.ties is None:
            return 0.0
        mu = self.mu.at(values, None)[:, :, 0].T  # (B, K, d)
        cov = laid_out(values[self.cov], 2)[:, :, :, 0].T
        usable = np.linalg.det(np.nan_to_num(cov)) > 0
        inverse = np.linalg.inv(np.where(usable[..., None, None], cov, np.eye(mu.shape[-1])))
        offsets, at = self.ties["terms"] - mu[:, :, None], self.ties["columns"]
        distances = ((offsets @ inverse) * offsets).mean(-1)
        sd = inverse[..., at, at] ** -0.5 + np.zeros((self.n_states, 1))
        density = np.where(usable[..., None], normal(0 * sd, 0.0, sd) - np.log1p(distances), np.inf)
        return priors.tie_term(self.ties, density.transpose(1, 2, 0), sd.transpose(1, 2, 0))


class Regression(Emission):
    """Normal around a line in the formula's terms and the lags. A row is y, then those terms."""

    def __init__(
        self, model: spec.Regression, setting: Setting, data: Records, key: Hashable, prefix: str
    ) -> None:
        y, name, given = data.numbers(key), f"{prefix}coefficients", model.formula
        own = np.column_stack([lagged(y, data.offsets, n, np.nan) for n in range(model.lags + 1)])
        steps = np.flatnonzero(~np.isnan(own).any(axis=1))
        text, shared, sd = (
            (given.formula, given.shared, given.sd)
            if is_a(given, spec.Formula)
            else (given, (), None)
        )
        axes = axes_of("coefficients", model.shared, setting)
        cells = by_state(axes, text, shared, bool(axes))
        self.line = Linear(name, f"{prefix}mean", f"{prefix}term", cells, sd, setting, data, steps)
        self.line.add_lags(own[steps, 1:])
        self.prefix, self.has_level = prefix, f"{prefix}level" in setting.defaults
        self.first = prefix + ("level" if self.has_level else "intercept")
        self.origin = self.line.centre * self.has_level
        self.sigma = Argument("sigma", model, POSITIVE, setting, data, steps, prefix)
        first = setting.prior(self.first, model.intercept)
        self.priors = {
            self.first: priors.entries(first, axes_of("intercept", model.shared, setting)),
            name: self.line.prior(setting.prior(name, model.coefficients)),
            **self.line.priors,
            **self.sigma.priors,
        }
        self.linear = [self.line, *filter(None, [self.sigma.linear])]
        rows = np.column_stack([y[steps], self.line.columns])
        self.observed = distinct(with_columns(rows, [self.sigma]), steps, len(y))

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        line = self.line.total(values, rows[:, 1:], self.origin)
        mean = laid_out(values[self.first]) + np.moveaxis(
            line.reshape(len(line), -1, len(rows)), 0, -1
        )
        return normal(rows[:, :1], mean, self.sigma.at(values, rows))

    def derived(self, values: Values) -> Values:
        found = self.sigma.derived(values)
        if self.has_level:
            shift = values[self.line.name] @ self.origin
            found[f"{self.prefix}intercept"] = (values[self.first].T - shift.T).T
        return found


def emission_of(
    model: object, setting: Setting, data: Records, key: Hashable, prefix: str
) -> Emission:
    """The statement of the emission of column `key`."""
    if is_a(model, spec.Categorical):
        return Categorical(model, setting, data, key, prefix)
    if is_a(model, spec.MvNormal):
        return MvNormal(model, setting, data, key, prefix)
    if is_a(model, spec.Regression):
        return Regression(model, setting, data, key, prefix)
    if is_a(model, spec.Multinomial):
        return Multinomial(model, setting, data, key, prefix)
    if is_a(model, spec.Independent):
        return Family(
            model.family, setting, data, key, prefix, [setting.coords[f"{prefix}dimension"]]
        )
    if is_a(model, spec.Family):
        return Family(model, setting, data, key, prefix)
    raise NotImplementedError(f"the reference has no statement of {type(model).__name__}")

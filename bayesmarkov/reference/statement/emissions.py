"""Each emission: its priors, and the density of its observations under every state."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence

import numpy as np

from ..target import Values
from . import priors
from . import specification as spec
from .data import Distinct, Labels, Records, distinct, lagged
from .families import density_of, normal
from .priors import POSITIVE, Prior
from .specification import Setting, is_a


class Emission(ABC):
    priors: dict[str, Prior]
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


def _axes(name: str, shared: Sequence[str], setting: Setting) -> list[Labels]:
    return [] if name in shared else [setting.states]


def _laid_out(value: np.ndarray, n_inner: int = 0) -> np.ndarray:
    """A parameter (B, K, *inner), or a shared one (B, *inner), as (*inner, K or 1, 1, B)."""
    value = value if value.ndim == 2 + n_inner else value[:, None]
    return np.ascontiguousarray(np.moveaxis(value, (0, 1), (-1, -2)))[..., None, :]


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


class Categorical(Emission):
    def __init__(
        self, model: spec.Categorical, setting: Setting, data: Records, key: Hashable, prefix: str
    ) -> None:
        self.name, symbols = f"{prefix}emission", setting.coords[f"{prefix}symbol"]
        rows = priors.rows(self.name, model.prior, setting, (setting.states, symbols))
        self.priors = {self.name: rows}
        self.observed = Distinct(np.arange(len(symbols)), data.codes(key, symbols))

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        return np.log(values[self.name][..., rows]).transpose(1, 2, 0)


class Family(Emission):
    """One number a step. A row is y, and then the number of trials if there is one."""

    def __init__(
        self, model: spec.Family, setting: Setting, data: Records, key: Hashable, prefix: str
    ) -> None:
        self.density, self.prefix, self.priors = density_of(model), prefix, {}
        self.n_states = len(setting.states)
        self.spreads: dict[str, spec.Floored] = {}
        for name, bounds in self.density.bounds.items():
            given = setting.prior(prefix + name, getattr(model, name))
            axes = _axes(name, model.shared, setting)
            self.priors[prefix + name] = priors.entries(given, axes, bounds)
            if is_a(given, spec.Floored):
                self.spreads[prefix + name] = given
        columns = [y := data.numbers(key)]
        if is_a(model, spec.Binomial):
            n = model.n
            columns.append(data.numbers(n) if isinstance(n, str) else np.full(len(y), n))
        steps = np.flatnonzero(~np.isnan(y))
        self.observed = distinct(np.column_stack(columns)[steps], steps, len(y))

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        arguments = {name: _laid_out(values[self.prefix + name]) for name in self.density.bounds}
        trials = {"n": rows[:, 1:]} if rows.shape[1] > 1 else {}
        return self.density.log(rows[:, :1], **arguments, **trials)

    def joint_log_prior(self, values: Values) -> np.ndarray | float:
        ties = next(filter(None, map(priors.ties_of, self.spreads.values())), None)
        if ties is None:
            return 0.0
        # A Beta's two shapes each add to the variance of logit y.
        parts = (_laid_out(values[name]) ** (2 / x.power) for name, x in self.spreads.items())
        spread = np.sqrt(sum(parts, np.zeros((self.n_states, 1, 1))))
        return priors.tie_term(ties, self.log_density(values, ties["values"][:, None]), spread)


class MvNormal(Emission):
    """The entries that are present are normal, with their own part of `mu` and `cov`."""

    def __init__(
        self, model: spec.MvNormal, setting: Setting, data: Records, key: Hashable, prefix: str
    ) -> None:
        self.mu, self.cov = f"{prefix}mu", f"{prefix}cov"
        dimensions = setting.coords[f"{prefix}dimension"]
        axes = [*_axes("mu", model.shared, setting), dimensions]
        mu = priors.entries(setting.prior(self.mu, model.mu), axes)
        axes = [*_axes("cov", model.shared, setting), dimensions]
        if model.sigma is not None:
            cov = priors.covariance(model.sigma, model.eta, 0.0, axes)
        elif is_a(given := setting.prior(self.cov, model.cov), spec.Floored):
            cov = priors.covariance(given.excess, model.eta, given.floor, axes)
        else:
            cov = priors.entries(given, [*axes, dimensions])
        self.priors, self.n_states = {self.mu: mu, self.cov: cov}, len(setting.states)
        self.ties = priors.ties_of(setting.defaults.get(self.cov))
        y = data.numbers(key).reshape(data.offsets[-1], -1)
        steps = np.flatnonzero(~np.isnan(y).all(axis=1))
        self.observed = distinct(y[steps], steps, len(y))

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        mu, cov = _laid_out(values[self.mu], 1), _laid_out(values[self.cov], 2)
        total = np.zeros((max(mu.shape[1], cov.shape[2]), len(rows), mu.shape[-1]))
        patterns = distinct(~np.isnan(rows), np.arange(len(rows)), len(rows))
        for k, present in enumerate(patterns.rows):
            at = patterns.of_step == k
            residual = rows[at][:, present].T[:, None, :, None] - mu[present]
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
        mu = _laid_out(values[self.mu], 1)[:, :, 0].T  # (B, K, d)
        cov = _laid_out(values[self.cov], 2)[:, :, :, 0].T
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
        def prior(name: str, field: str, *inner: Labels) -> Prior:
            given = setting.prior(prefix + name, getattr(model, field))
            axes = [*_axes(field, model.shared, setting), *inner]
            return priors.entries(given, axes, POSITIVE if name == "sigma" else priors.REAL)

        self.prefix, terms = prefix, setting.coords[f"{prefix}term"]
        self.has_level = f"{prefix}level" in setting.defaults
        first = "level" if self.has_level else "intercept"
        self.priors = {
            prefix + first: prior(first, "intercept"),
            f"{prefix}coefficients": prior("coefficients", "coefficients", terms),
            f"{prefix}sigma": prior("sigma", "sigma"),
        }
        self.n_states = len(setting.states)
        self.ties = priors.ties_of(setting.defaults.get(f"{prefix}sigma"))
        self.centre = setting.centres[f"{prefix}coefficients"] if self.has_level else 0.0
        y = data.numbers(key)
        own = np.column_stack([lagged(y, data.offsets, n, np.nan) for n in range(model.lags + 1)])
        steps = np.flatnonzero(~np.isnan(own).any(axis=1))
        x = own[steps, 1:]
        if len(terms) > model.lags:
            x = np.column_stack([data.terms(f"{prefix}coefficients", steps), x])
        self.observed = distinct(np.column_stack([y[steps], x - self.centre]), steps, len(y))

    def log_density(self, values: Values, rows: np.ndarray) -> np.ndarray:
        first, slopes, sigma = (values[name] for name in self.priors)
        mean = _laid_out(first) + rows[:, 1:] @ _laid_out(slopes, 1)[:, :, 0].swapaxes(0, 1)
        return normal(rows[:, :1], mean, _laid_out(sigma))

    def joint_log_prior(self, values: Values) -> np.ndarray | float:
        if self.ties is None:
            return 0.0
        rows = np.column_stack([self.ties["values"], self.ties["terms"] - self.centre])
        sigma = _laid_out(values[f"{self.prefix}sigma"]) + np.zeros((self.n_states, 1, 1))
        return priors.tie_term(self.ties, self.log_density(values, rows), sigma)

    def derived(self, values: Values) -> Values:
        if not self.has_level:
            return {}
        level, slopes, _ = (values[name] for name in self.priors)
        return {f"{self.prefix}intercept": (level.T - (slopes @ self.centre).T).T}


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
    if is_a(model, spec.Family):
        return Family(model, setting, data, key, prefix)
    raise NotImplementedError(f"the reference has no statement of {type(model).__name__}")

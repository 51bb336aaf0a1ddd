"""The log density of each built-in family, and the range of each of its parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import betaln, gammaln, i0e, xlog1py, xlogy

from . import specification as spec
from .priors import POSITIVE, REAL, UNIT, Bounds
from .specification import is_a

type Array = np.ndarray


class Density(NamedTuple):
    log: Callable[..., Array]  # of y, and of the parameters by name
    bounds: dict[str, Bounds]
    frozen: Callable[..., spec.Twin] | None = None  # for the tails


def normal(y: Array, mu: Array | float, sigma: Array) -> Array:
    return np.square((y - mu) / sigma) * -0.5 - np.log(sigma * np.sqrt(2 * np.pi))


def _student_t(y: Array, nu: Array, mu: Array, sigma: Array) -> Array:
    width = sigma * np.sqrt(nu)
    return -(nu + 1) / 2 * np.log1p(((y - mu) / width) ** 2) - (np.log(width) + betaln(nu / 2, 0.5))


def _log_normal(y: Array, mu: Array, sigma: Array) -> Array:
    return normal(np.log(y), mu, sigma) - np.log(y)


def _gamma(y: Array, alpha: Array, beta: Array) -> Array:
    return alpha * np.log(beta) - gammaln(alpha) + (alpha - 1) * np.log(y) - beta * y


def _gamma_by_mean(y: Array, mu: Array, sigma: Array) -> Array:
    return _gamma(y, (mu / sigma) ** 2, mu / sigma**2)


def _weibull(y: Array, alpha: Array, beta: Array) -> Array:
    return np.log(alpha / y) + alpha * np.log(y / beta) - (y / beta) ** alpha


def _exponential(y: Array, lam: Array) -> Array:
    return np.log(lam) - lam * y


def _beta(y: Array, alpha: Array, beta: Array) -> Array:
    return (alpha - 1) * np.log(y) + (beta - 1) * np.log1p(-y) - betaln(alpha, beta)


def _von_mises(y: Array, mu: Array, kappa: Array) -> Array:
    return -2 * kappa * np.sin((y - mu) / 2) ** 2 - np.log(2 * np.pi * i0e(kappa))


def _wrapped_cauchy(y: Array, mu: Array, rho: Array) -> Array:
    return np.log((1 - rho**2) / (1 + rho**2 - 2 * rho * np.cos(y - mu)) / (2 * np.pi))


def _poisson(y: Array, mu: Array) -> Array:
    return xlogy(y, mu) - mu - gammaln(y + 1)


def _negative_binomial(y: Array, mu: Array, alpha: Array) -> Array:
    ways = -betaln(alpha, y + 1) - np.log(alpha + y)
    return ways - alpha * np.log1p(mu / alpha) + xlogy(y, mu / (mu + alpha))


def _binomial(y: Array, p: Array, n: Array | int = 1) -> Array:
    return -np.log(n + 1) - betaln(y + 1, n - y + 1) + xlogy(y, p) + xlog1py(n - y, -p)


def _beta_binomial(y: Array, alpha: Array, beta: Array, n: Array) -> Array:
    ways = -np.log(n + 1) - betaln(y + 1, n - y + 1)
    return ways + betaln(y + alpha, n - y + beta) - betaln(alpha, beta)


_SHAPES, _MOMENTS = {"alpha": POSITIVE, "beta": POSITIVE}, {"mu": REAL, "sigma": POSITIVE}
_BUILT_IN = {
    "Normal": Density(normal, _MOMENTS, lambda mu, sigma: stats.norm(mu, sigma)),
    "StudentT": Density(
        _student_t, {"nu": POSITIVE} | _MOMENTS, lambda nu, mu, sigma: stats.t(nu, mu, sigma)
    ),
    "LogNormal": Density(
        _log_normal, _MOMENTS, lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu))
    ),
    "Gamma": Density(_gamma, _SHAPES, lambda alpha, beta: stats.gamma(alpha, scale=1 / beta)),
    "Gamma by mean": Density(
        _gamma_by_mean,
        {"mu": POSITIVE, "sigma": POSITIVE},
        lambda mu, sigma: stats.gamma((mu / sigma) ** 2, scale=sigma**2 / mu),
    ),
    "Weibull": Density(_weibull, _SHAPES, lambda alpha, beta: stats.weibull_min(alpha, scale=beta)),
    "Exponential": Density(_exponential, {"lam": POSITIVE}, lambda lam: stats.expon(scale=1 / lam)),
    "Beta": Density(_beta, _SHAPES, lambda alpha, beta: stats.beta(alpha, beta)),
    "VonMises": Density(_von_mises, {"mu": REAL, "kappa": POSITIVE}),
    "WrappedCauchy": Density(_wrapped_cauchy, {"mu": REAL, "rho": UNIT}),
    "Poisson": Density(_poisson, {"mu": POSITIVE}, stats.poisson),
    "NegativeBinomial": Density(
        _negative_binomial,
        {"mu": POSITIVE, "alpha": POSITIVE},
        lambda mu, alpha: stats.nbinom(alpha, 1 / (1 + mu / alpha)),
    ),
    "Bernoulli": Density(_binomial, {"p": UNIT}, stats.bernoulli),
    "Binomial": Density(_binomial, {"p": UNIT}, stats.binom),
    "BetaBinomial": Density(
        _beta_binomial, _SHAPES, lambda alpha, beta, n: stats.betabinom(n, alpha, beta)
    ),
}


def density_of(family: spec.Family) -> Density:
    """The built-in family that `family` is or extends, unless a subclass has its own `twin`."""
    if is_a(family, spec.Hurdle) or is_a(family, spec.ZeroInflated):
        return _with_zeros(family.family, is_a(family, spec.Hurdle))
    if is_a(family, spec.Censored):
        return _censored(family.family)
    for kind in type(family).__mro__:
        # A user's class may well have the name of a built-in one.
        if kind.__name__ in _BUILT_IN and kind.__module__.startswith("bayesmarkov."):
            by_mean = kind.__name__ == "Gamma" and "mu" in family.domains
            return _BUILT_IN[kind.__name__ + " by mean" * by_mean]
        if "twin" in vars(kind):
            break

    def log(y: Array, **parameters: Array) -> Array:
        twin = family.twin(**parameters)
        return twin.logpmf(y) if family.support.whole else twin.logpdf(y)

    return Density(log, {name: (x.low, x.high) for name, x in family.domains.items()}, family.twin)


def _with_zeros(family: spec.Family, is_hurdle: bool) -> Density:
    inner = density_of(family)

    def log(y: Array, psi: Array, **parameters: Array) -> Array:
        at_zero = np.exp(inner.log(np.zeros(()), **parameters)) if family.support.whole else 0.0
        zero = 1 - psi if is_hurdle else 1 - psi + psi * at_zero
        others = inner.log(y, **parameters) + np.log(psi / (1 - at_zero) if is_hurdle else psi)
        return np.where(y == 0, np.log(zero), others)

    return Density(log, inner.bounds | {"psi": UNIT})


def _censored(family: spec.Family) -> Density:
    inner = density_of(family)

    def log(
        y: Array, lower: Array | float = -np.inf, upper: Array | float = np.inf, **own: Array
    ) -> Array:
        assert inner.frozen
        frozen = inner.frozen(**own)
        below, above = frozen.cdf(lower), frozen.sf(upper - family.support.whole)
        logs = np.where(y <= lower, np.log(below), inner.log(y, **own))
        return np.where(y >= upper, np.log(above), logs)

    return Density(log, inner.bounds)

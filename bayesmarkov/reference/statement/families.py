"""The log density of each built-in family, and the range of each of its parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln, i0e, xlog1py, xlogy

from . import specification as spec
from .priors import POSITIVE, REAL, UNIT, Bounds

type Array = np.ndarray


class Density(NamedTuple):
    log: Callable[..., Array]  # of y, and of the parameters by name
    bounds: dict[str, Bounds]


def normal(y: Array, mu: Array | float, sigma: Array) -> Array:
    return np.square((y - mu) / sigma) * -0.5 - np.log(sigma * np.sqrt(2 * np.pi))


def _student_t(y: Array, nu: Array, mu: Array, sigma: Array) -> Array:
    width = sigma * np.sqrt(nu)
    return -(nu + 1) / 2 * np.log1p(((y - mu) / width) ** 2) - (np.log(width) + betaln(nu / 2, 0.5))


def _log_normal(y: Array, mu: Array, sigma: Array) -> Array:
    return normal(np.log(y), mu, sigma) - np.log(y)


def _gamma(y: Array, alpha: Array, beta: Array) -> Array:
    return alpha * np.log(beta) - gammaln(alpha) + (alpha - 1) * np.log(y) - beta * y


def _exponential(y: Array, lam: Array) -> Array:
    return np.log(lam) - lam * y


def _beta(y: Array, alpha: Array, beta: Array) -> Array:
    return (alpha - 1) * np.log(y) + (beta - 1) * np.log1p(-y) - betaln(alpha, beta)


def _von_mises(y: Array, mu: Array, kappa: Array) -> Array:
    return -2 * kappa * np.sin((y - mu) / 2) ** 2 - np.log(2 * np.pi * i0e(kappa))


def _poisson(y: Array, mu: Array) -> Array:
    return xlogy(y, mu) - mu - gammaln(y + 1)


def _negative_binomial(y: Array, mu: Array, alpha: Array) -> Array:
    ways = -betaln(alpha, y + 1) - np.log(alpha + y)
    return ways - alpha * np.log1p(mu / alpha) + xlogy(y, mu / (mu + alpha))


def _binomial(y: Array, p: Array, n: Array | int = 1) -> Array:
    return -np.log(n + 1) - betaln(y + 1, n - y + 1) + xlogy(y, p) + xlog1py(n - y, -p)


_BUILT_IN = {
    "Normal": Density(normal, {"mu": REAL, "sigma": POSITIVE}),
    "StudentT": Density(_student_t, {"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE}),
    "LogNormal": Density(_log_normal, {"mu": REAL, "sigma": POSITIVE}),
    "Gamma": Density(_gamma, {"alpha": POSITIVE, "beta": POSITIVE}),
    "Exponential": Density(_exponential, {"lam": POSITIVE}),
    "Beta": Density(_beta, {"alpha": POSITIVE, "beta": POSITIVE}),
    "VonMises": Density(_von_mises, {"mu": REAL, "kappa": POSITIVE}),
    "Poisson": Density(_poisson, {"mu": POSITIVE}),
    "NegativeBinomial": Density(_negative_binomial, {"mu": POSITIVE, "alpha": POSITIVE}),
    "Bernoulli": Density(_binomial, {"p": UNIT}),
    "Binomial": Density(_binomial, {"p": UNIT}),
}


def density_of(family: spec.Family) -> Density:
    """The built-in family that `family` is or extends, unless a subclass has its own `twin`."""
    for kind in type(family).__mro__:
        # A user's class may well have the name of a built-in one.
        if kind.__name__ in _BUILT_IN and kind.__module__.startswith("bayesmarkov."):
            return _BUILT_IN[kind.__name__]
        if "twin" in vars(kind):
            break

    def log(y: Array, **parameters: Array) -> Array:
        twin = family.twin(**parameters)
        return twin.logpmf(y) if family.support.whole else twin.logpdf(y)

    return Density(log, {name: (x.low, x.high) for name, x in family.domains.items()})

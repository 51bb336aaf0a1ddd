"""Families for measurements. Parameters have PyMC's names."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import stats

from ..data import Sequences
from ..priors.angles import thinnest, turned
from ..priors.defaults import Floored
from ..priors.domains import FRACTION, NON_NEGATIVE, POSITIVE, REAL, Domain
from ..priors.named import Frozen, Named, Stated
from ..priors.parameter import Array, Namespace
from .defaults import (
    LOG,
    LOGIT,
    excess_prior,
    held_spread_prior,
    level_prior,
    location_prior,
    spread_of,
    without_lone_values,
)
from .family import ByName, Family


@dataclass(frozen=True, eq=False)
class Normal(Family):
    """Normal observations with mean `mu` and standard deviation `sigma`.

    Examples
    --------
    >>> tied = Normal(shared=("sigma",))
    >>> known = Normal(mu=[3, 10], sigma=1)
    """

    mu: Stated = None
    sigma: Stated = None
    domains: ClassVar = {"mu": REAL, "sigma": POSITIVE}

    def twin(self, mu: np.ndarray, sigma: np.ndarray) -> Frozen:
        return stats.norm(mu, sigma)

    def log_density(self, y: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return normal_log_density(np, y - mu, sigma)

    def priors(self, y: np.ndarray) -> ByName:
        return {"mu": location_prior(y), "sigma": held_spread_prior(y)}

    def estimate(self, y: np.ndarray) -> ByName:
        return {"mu": y.mean(), "sigma": y.std()}


def normal_log_density(xp: Namespace, residuals: Array, sigma: Array) -> Array:
    """SciPy's ``norm.logpdf`` without its checks, which cost more than a forward pass."""
    return -xp.log(sigma * np.sqrt(2 * np.pi)) - (residuals * (np.sqrt(0.5) / sigma)) ** 2


@dataclass(frozen=True, eq=False)
class StudentT(Family):
    """Heavy-tailed observations with `nu` degrees of freedom, centre `mu` and scale `sigma`."""

    nu: Stated = None
    mu: Stated = None
    sigma: Stated = None
    domains: ClassVar = {"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE}

    def twin(self, nu: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> Frozen:
        return stats.t(nu, mu, sigma)

    def priors(self, y: np.ndarray) -> ByName:
        # One wild value must not set the scale of a family that is chosen to allow for it.
        tame = np.clip(y, *np.quantile(y, [0.01, 0.99]))
        sigma = without_lone_values(held_spread_prior(y, typical=tame.std() or None))
        # An exponential tail would keep `nu` from the hundreds that nearly normal data asks for.
        return {"nu": Named("LogNormal", (3.0, 1.0)), "mu": location_prior(y), "sigma": sigma}

    def estimate(self, y: np.ndarray) -> ByName:
        return {"nu": 8.0, "mu": np.median(y), "sigma": 1.5 * np.median(np.abs(y - np.median(y)))}

    def location(self, nu: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return mu


@dataclass(frozen=True, eq=False)
class LogNormal(Family):
    """Positive observations whose log has mean `mu` and standard deviation `sigma`."""

    mu: Stated = None
    sigma: Stated = None
    domains: ClassVar = Normal.domains
    support: ClassVar = POSITIVE

    def twin(self, mu: np.ndarray, sigma: np.ndarray) -> Frozen:
        return stats.lognorm(sigma, 0, np.exp(mu))

    def priors(self, y: np.ndarray) -> ByName:
        return {"mu": location_prior(np.log(y)), "sigma": held_spread_prior(y, scale=LOG)}

    def estimate(self, y: np.ndarray) -> ByName:
        return Normal().estimate(np.log(y))

    def location(self, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return mu


@dataclass(frozen=True, eq=False)
class Gamma(Family):
    """Positive observations with shape `alpha` and rate `beta`."""

    alpha: Stated = None
    beta: Stated = None
    domains: ClassVar = {"alpha": POSITIVE, "beta": POSITIVE}
    support: ClassVar = POSITIVE

    def twin(self, alpha: np.ndarray, beta: np.ndarray) -> Frozen:
        return stats.gamma(alpha, 0, 1 / beta)

    def priors(self, y: np.ndarray) -> ByName:
        # The spread of log y is about alpha ** -0.5, and beta is alpha over the mean.
        variation = min(spread_of(np.log(y)), 2.0)
        centre, width = level_prior(y.mean(), np.log(y)).arguments
        beta = Named("LogNormal", (-2 * np.log(variation / 2) - centre, np.hypot(2.5, width)))
        return {"alpha": held_spread_prior(y, -2, variation, LOG), "beta": beta}

    def estimate(self, y: np.ndarray) -> ByName:
        return {"alpha": y.mean() ** 2 / y.var(), "beta": y.mean() / y.var()}


@dataclass(frozen=True, eq=False)
class Exponential(Family):
    """Waiting times with rate `lam`."""

    lam: Stated = None
    domains: ClassVar = {"lam": POSITIVE}
    support: ClassVar = NON_NEGATIVE

    def twin(self, lam: np.ndarray) -> Frozen:
        return stats.expon(0, 1 / lam)

    def priors(self, y: np.ndarray) -> ByName:
        # Only zeros let a state collapse: its mean stays above as many of the positive values.
        spread_of(y)
        positive = np.sort(y[y > 0])
        copies = min(len(y) - len(positive), len(positive) // 10)
        floor = 0.0 if y.all() else positive[copies] / 2
        return {"lam": Floored(level_prior(y.mean(), np.log(positive)), floor, -1)}

    def estimate(self, y: np.ndarray) -> ByName:
        return {"lam": 1 / y.mean()}


@dataclass(frozen=True, eq=False)
class Beta(Family):
    """Proportions strictly between 0 and 1, with shapes `alpha` and `beta`."""

    alpha: Stated = None
    beta: Stated = None
    domains: ClassVar = Gamma.domains
    support: ClassVar = FRACTION

    def twin(self, alpha: np.ndarray, beta: np.ndarray) -> Frozen:
        return stats.beta(alpha, beta)

    def priors(self, y: np.ndarray) -> ByName:
        # The variance of logit y is about 1 / alpha + 1 / beta.
        spread, priors = held_spread_prior(y, scale=LOGIT), {}
        for (name, rough), share in zip(self.estimate(y).items(), (1 - y, y), strict=True):
            # A state narrows only if both shapes grow, so the ties are held once.
            ties = spread.ties if name == "beta" and self.alpha is None else None
            excess = excess_prior(max(rough, 0.25) ** -0.5)
            priors[name] = Floored(excess, spread.floor * share.mean() ** 0.5, -2, ties)
        return priors

    def estimate(self, y: np.ndarray) -> ByName:
        total = y.mean() * (1 - y.mean()) / y.var() - 1
        return {"alpha": total * y.mean(), "beta": total * (1 - y.mean())}


@dataclass(frozen=True, eq=False)
class VonMises(Family):
    """Angles in radians, with mean direction `mu` and concentration `kappa`.

    By default `mu` is uniform on the circle, and is reported on a turn that starts where the data
    is thinnest. So its draws do not wrap around, and may lie outside -pi to pi.
    """

    mu: Stated = None
    kappa: Stated = None
    domains: ClassVar = {"mu": REAL._replace(period=2 * np.pi), "kappa": POSITIVE}
    support: ClassVar = Domain("an angle in radians, not degrees", -4 * np.pi, 4 * np.pi)

    def __post_init__(self) -> None:
        super().__post_init__()
        uniform = isinstance(self.mu, Named) and self.mu.name == "Uniform"
        if uniform and np.allclose(self.mu.arguments[1] - self.mu.arguments[0], 2 * np.pi, 1e-3):
            object.__setattr__(self, "mu", None)  # the same prior, cut in a better place

    def twin(self, mu: np.ndarray, kappa: np.ndarray) -> Frozen:
        return _Circular(mu, kappa)

    def read(self, data: Sequences, key: Hashable) -> dict[str, np.ndarray]:
        return {"y": turned(super().read(data, key)["y"], -np.pi)}

    def priors(self, y: np.ndarray) -> ByName:
        cut = thinnest(y)
        kappa = held_spread_prior(turned(y, cut), -2)
        return {"mu": Named("Uniform", (cut, cut + 2 * np.pi)), "kappa": kappa}

    def estimate(self, y: np.ndarray) -> ByName:
        mean = np.exp(1j * y).mean()
        return {
            "mu": np.angle(mean),
            "kappa": abs(mean) * (2 - abs(mean) ** 2) / (1 - abs(mean) ** 2),
        }

    def location(self, mu: np.ndarray, kappa: np.ndarray) -> np.ndarray:
        return mu


class _Circular:
    """SciPy's von Mises distribution, with tails measured from -pi whatever the mean."""

    def __init__(self, mu: np.ndarray, kappa: np.ndarray) -> None:
        self.mu, self.centred = mu, stats.vonmises(kappa)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self.centred.logpdf(y - self.mu)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.centred.cdf(y - self.mu) - self.centred.cdf(-np.pi - self.mu)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return 1 - self.cdf(y)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return turned(self.centred.rvs(size, random_state=random_state) + self.mu, -np.pi)

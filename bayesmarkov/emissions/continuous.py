"""Families for measurements. Parameters have PyMC's names."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy import stats

from ..data.aligned import as_labels
from ..priors.defaults import Floored
from ..priors.domains import FRACTION, NON_NEGATIVE, POSITIVE, REAL
from ..priors.named import Frozen, Named, Stated
from ..priors.parameter import Array, Namespace, Tensor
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
    """Positive observations with shape `alpha` and rate `beta`, or with mean `mu` and sd `sigma`.

    It has the second pair if either of them is named, even as None.

    Examples
    --------
    >>> list(Gamma().domains), list(Gamma(mu="depth").domains)
    (['alpha', 'beta'], ['mu', 'sigma'])
    """

    alpha: Stated = None
    beta: Stated = None
    mu: Stated = field(default=False, kw_only=True)
    sigma: Stated = field(default=False, kw_only=True)
    domains: ClassVar = {"alpha": POSITIVE, "beta": POSITIVE}
    support: ClassVar = POSITIVE

    def __post_init__(self) -> None:
        by_mean = {"mu": POSITIVE, "sigma": POSITIVE}
        named = [name for name in by_mean if getattr(self, name) is not False]
        if named or any(name in by_mean for name in as_labels(self.shared)):
            if self.alpha is not None or self.beta is not None:
                raise ValueError("Gamma takes alpha and beta, or mu and sigma, and not both.")
            vars(self).update({k: None for k in by_mean if k not in named}, domains=by_mean)
        super().__post_init__()

    def distribution(self, **parameters: Tensor) -> Tensor:
        return super().distribution(**_shape_and_rate(**parameters))

    def twin(self, **parameters: np.ndarray) -> Frozen:
        alpha, beta = _shape_and_rate(**parameters).values()
        return stats.gamma(alpha, 0, 1 / beta)

    def priors(self, y: np.ndarray) -> ByName:
        if "mu" in self.domains:
            return {"mu": level_prior(y.mean(), np.log(y)), "sigma": held_spread_prior(y)}
        # The spread of log y is about alpha ** -0.5, and beta is alpha over the mean.
        variation = min(spread_of(np.log(y)), 2.0)
        centre, width = level_prior(y.mean(), np.log(y)).arguments
        beta = Named("LogNormal", (-2 * np.log(variation / 2) - centre, np.hypot(2.5, width)))
        return {"alpha": held_spread_prior(y, -2, variation, LOG), "beta": beta}

    def estimate(self, y: np.ndarray) -> ByName:
        moments = {"mu": y.mean(), "sigma": y.std()}
        return moments | _shape_and_rate(**moments)


def _shape_and_rate(
    alpha: Array = None, beta: Array = None, mu: Array = None, sigma: Array = None
) -> dict[str, Array]:
    if mu is None:
        return {"alpha": alpha, "beta": beta}
    rate = mu / sigma**2
    return {"alpha": mu * rate, "beta": rate}


@dataclass(frozen=True, eq=False)
class Weibull(Family):
    """Positive observations with shape `alpha` and scale `beta`."""

    alpha: Stated = None
    beta: Stated = None
    domains: ClassVar = Gamma.domains
    support: ClassVar = POSITIVE

    def twin(self, alpha: np.ndarray, beta: np.ndarray) -> Frozen:
        return stats.weibull_min(alpha, 0, beta)

    def priors(self, y: np.ndarray) -> ByName:
        # The sd of log y is 1.28 / alpha.
        return {
            "alpha": held_spread_prior(y, -1, scale=LOG),
            "beta": level_prior(y.mean(), np.log(y)),
        }

    def estimate(self, y: np.ndarray) -> ByName:
        alpha = np.pi / np.sqrt(6) / np.log(y).std()
        return {"alpha": alpha, "beta": np.exp(np.log(y).mean() + np.euler_gamma / alpha)}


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

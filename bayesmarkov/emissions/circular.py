"""Families for angles."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import stats

from ..data import Sequences
from ..priors.angles import thinnest, turned
from ..priors.domains import FRACTION, POSITIVE, REAL, Domain
from ..priors.named import Frozen, Named, Stated
from ..priors.parameter import Array, Namespace, Tensor
from .defaults import floor_of, held_spread_prior
from .family import ByName, Family

_DIRECTION = REAL._replace(period=2 * np.pi)


@dataclass(frozen=True, eq=False)
class _OfAngles(Family):
    mu: Stated = None
    support: ClassVar = Domain("an angle in radians, not degrees", -4 * np.pi, 4 * np.pi)

    def __post_init__(self) -> None:
        super().__post_init__()
        uniform = isinstance(self.mu, Named) and self.mu.name == "Uniform"
        if uniform and np.allclose(self.mu.arguments[1] - self.mu.arguments[0], 2 * np.pi, 1e-3):
            object.__setattr__(self, "mu", None)  # the same prior, cut in a better place

    def read(self, data: Sequences, key: Hashable) -> dict[str, np.ndarray]:
        return {"y": turned(super().read(data, key)["y"], -np.pi)}

    def location(self, mu: np.ndarray, **_: np.ndarray) -> np.ndarray:
        return mu


def _direction_prior(y: np.ndarray) -> tuple[Named, np.ndarray]:
    """And the data on the same turn of the circle."""
    cut = thinnest(y)
    return Named("Uniform", (cut, cut + 2 * np.pi)), turned(y, cut)


@dataclass(frozen=True, eq=False)
class VonMises(_OfAngles):
    """Angles in radians, with mean direction `mu` and concentration `kappa`.

    By default `mu` is uniform on the circle, and is reported on a turn that starts where the data
    is thinnest. So its draws do not wrap around, and may lie outside -pi to pi.
    """

    kappa: Stated = None
    domains: ClassVar = {"mu": _DIRECTION, "kappa": POSITIVE}

    def twin(self, mu: np.ndarray, kappa: np.ndarray) -> Frozen:
        return _Circular(mu, stats.vonmises(kappa))

    def priors(self, y: np.ndarray) -> ByName:
        mu, y = _direction_prior(y)
        return {"mu": mu, "kappa": held_spread_prior(y, -2)}

    def estimate(self, y: np.ndarray) -> ByName:
        mean = np.exp(1j * y).mean()
        return {
            "mu": np.angle(mean),
            "kappa": abs(mean) * (2 - abs(mean) ** 2) / (1 - abs(mean) ** 2),
        }


@dataclass(frozen=True, eq=False)
class WrappedCauchy(_OfAngles):
    """Angles in radians, with mean direction `mu` as in `VonMises`, and heavier tails.

    The concentration `rho`, between 0 and 1, is the mean cosine of the angle to `mu`.
    """

    rho: Stated = None
    domains: ClassVar = {"mu": _DIRECTION, "rho": FRACTION}

    def logp(self, y: Tensor, **parameters: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return _WrappedCauchy(parameters["rho"], pt).logpdf(y - parameters["mu"])

    def twin(self, mu: np.ndarray, rho: np.ndarray) -> Frozen:
        return _Circular(mu, _WrappedCauchy(rho))

    def priors(self, y: np.ndarray) -> ByName:
        mu, y = _direction_prior(y)
        return {"mu": mu, "rho": Named("Uniform", (0.0, np.exp(-min(floor_of(y), 0.1))))}

    def estimate(self, y: np.ndarray) -> ByName:
        mean = np.exp(1j * y).mean()
        return {"mu": np.angle(mean), "rho": abs(mean)}


class _WrappedCauchy:
    """Around 0. As in SciPy's von Mises distribution, `cdf` rises by 1 with each turn."""

    def __init__(self, rho: Array, xp: Namespace = np) -> None:
        self.rho, self.xp = rho, xp

    def logpdf(self, y: Array) -> Array:
        xp, rho = self.xp, self.rho
        spread = (1 - rho) ** 2 + 4 * rho * xp.sin(y / 2) ** 2
        return xp.log((1 - rho) * (1 + rho) / (2 * np.pi)) - xp.log(spread)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        bend = np.arctan2(self.rho * np.sin(y), 1 - self.rho * np.cos(y))
        return 0.5 + y / (2 * np.pi) + bend / np.pi

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return -np.log(self.rho) * random_state.standard_cauchy(size)


class _Circular:
    """A distribution that is `centred` on 0, turned to `mu`, with tails measured from -pi."""

    def __init__(self, mu: np.ndarray, centred: Frozen) -> None:
        self.mu, self.centred = mu, centred

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self.centred.logpdf(y - self.mu)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.centred.cdf(y - self.mu) - self.centred.cdf(-np.pi - self.mu)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return 1 - self.cdf(y)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return turned(self.centred.rvs(size, random_state=random_state) + self.mu, -np.pi)

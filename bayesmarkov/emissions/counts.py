"""Families for counts. Parameters have PyMC's names."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from ..data import Sequences
from ..data.limits import whole_number
from ..priors.domains import COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, Domain
from ..priors.named import Frozen, Named, Stated
from ..priors.parameter import Tensor
from .defaults import level_prior
from .family import ByName, Family, require_support

# Past it counts are binomial, and rounding in log gamma would make false modes.
_LARGEST_TOTAL = 1e8


@dataclass(frozen=True, eq=False)
class Poisson(Family):
    """Counts with mean `mu`.

    Examples
    --------
    >>> quakes = Poisson(mu=[13.1, 19.7, 29.7])
    """

    mu: Stated = None
    domains: ClassVar = {"mu": NON_NEGATIVE}
    support: ClassVar = COUNT

    def twin(self, mu: np.ndarray) -> Frozen:
        return stats.poisson(mu)

    def priors(self, y: np.ndarray) -> ByName:
        mean = self.estimate(y)["mu"]
        return {"mu": level_prior(mean, np.log(np.where(y > 0, y, min(mean, 1) / 10)))}

    def estimate(self, y: np.ndarray) -> ByName:
        return {"mu": (y.sum() + 0.5) / len(y)}


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Family):
    """Counts with mean `mu` and variance ``mu + mu ** 2 / alpha``."""

    mu: Stated = None
    alpha: Stated = None
    domains: ClassVar = {"mu": POSITIVE, "alpha": POSITIVE}
    support: ClassVar = COUNT

    def twin(self, mu: np.ndarray, alpha: np.ndarray) -> Frozen:
        return stats.nbinom(alpha, alpha / (alpha + mu))

    def priors(self, y: np.ndarray) -> ByName:
        typical = np.clip(4 * self.estimate(y)["alpha"], 2, None)
        return Poisson().priors(y) | {"alpha": Named("LogNormal", (np.log(typical), 2.0))}

    def estimate(self, y: np.ndarray) -> ByName:
        mu = Poisson().estimate(y)["mu"]
        return {"mu": mu, "alpha": mu**2 / max(y.var() - mu, mu / 4)}


@dataclass(frozen=True, eq=False)
class Bernoulli(Family):
    """0 or 1, or False or True, with probability `p` of 1."""

    p: Stated = None
    domains: ClassVar = {"p": PROBABILITY}
    support: ClassVar = Domain("0 or 1", 0, 1, closed=True, whole=True)

    def twin(self, p: np.ndarray) -> Frozen:
        return stats.bernoulli(p)

    def priors(self, y: np.ndarray) -> ByName:
        return {"p": Named("Beta", (1.0, 1.0))}

    def estimate(self, y: np.ndarray) -> ByName:
        return {"p": (y.sum() + 0.5) / (len(y) + 1)}


@dataclass(frozen=True, eq=False)
class _OfTrials(Family):
    n: Stated = None
    support: ClassVar = COUNT._replace(description="a whole number from 0 to n")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.n, str):
            object.__setattr__(self, "n", whole_number(self.n, "n, unless it names a column,"))

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return (*[self.n] * isinstance(self.n, str), *super().columns)

    def read(self, data: Sequences, key: Hashable) -> dict[str, np.ndarray]:
        y = super().read(data, key)["y"]
        n = data.numbers(self.n) if isinstance(self.n, str) else np.full(len(y), float(self.n))
        data.require_filled(self.n, np.isnan(n), np.flatnonzero(~np.isnan(y)))
        require_support(data, self.n, COUNT.holds(n) | np.isnan(n), n, self)
        require_support(data, key, ~(y > n), y, self)
        return {"y": y, "n": n}


@dataclass(frozen=True, eq=False)
class Binomial(_OfTrials):
    """Successes, each with probability `p`, in `n` trials: a number or the name of a column."""

    p: Stated = None
    domains: ClassVar = Bernoulli.domains

    def twin(self, n: np.ndarray, p: np.ndarray) -> Frozen:
        return stats.binom(n, p)

    priors, estimate = Bernoulli.priors, Bernoulli.estimate


@dataclass(frozen=True, eq=False)
class BetaBinomial(_OfTrials):
    """Successes in `n` trials whose probability is drawn anew each step from Beta(alpha, beta)."""

    alpha: Stated = None
    beta: Stated = None
    domains: ClassVar = {"alpha": POSITIVE, "beta": POSITIVE}

    def distribution(self, **parameters: Tensor) -> Tensor:
        alpha, beta = parameters["alpha"], parameters["beta"]
        shrink = (_LARGEST_TOTAL / (alpha + beta)).clip(0.0, 1.0)
        return super().distribution(n=parameters["n"], alpha=alpha * shrink, beta=beta * shrink)

    def twin(self, n: np.ndarray, alpha: np.ndarray, beta: np.ndarray) -> Frozen:
        return _BetaBinomial(n, alpha, beta)

    def priors(self, y: np.ndarray) -> ByName:
        return dict.fromkeys(self.domains, Named("LogNormal", (1.0, 2.0)))

    def estimate(self, y: np.ndarray) -> ByName:
        share = Bernoulli().estimate(y)["p"]
        total = np.clip(share * (1 - share) / y.var() - 1, 1, 50)
        return {"alpha": total * share, "beta": total * (1 - share)}


class _BetaBinomial:
    """SciPy's distribution, whose own tails are summed one entry at a time."""

    def __init__(self, n: np.ndarray, alpha: np.ndarray, beta: np.ndarray) -> None:
        self.whole = stats.betabinom(n, alpha, beta)
        self.most = int(np.max(n, initial=0))

    def __getattr__(self, name: str) -> Any:
        if name not in ("logpmf", "mean", "rvs", "isf"):
            raise AttributeError(name)
        return getattr(self.whole, name)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return reduce(np.add, (self.whole.pmf(k) * (k <= y) for k in range(self.most + 1)))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return reduce(np.add, (self.whole.pmf(k) * (k > y) for k in range(self.most + 1)))

"""What is read of a specification.

The package's classes are never imported. Each class here lists the fields that are read from the
class of the same name, and `is_a` matches the two by that name.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from .data import Labels


@dataclass(frozen=True)
class Setting:
    """The labels by dimension, and the default priors and covariate centres by name."""

    coords: Mapping[str, Labels]
    defaults: Mapping[str, object]
    centres: Mapping[str, np.ndarray]

    @property
    def states(self) -> Labels:
        return self.coords["state"]

    def prior(self, name: str, stated: object) -> object:
        """What the user stated, or else the default in force."""
        return self.defaults[name] if stated is None else stated


def is_a[T](given: object, kind: type[T]) -> TypeGuard[T]:
    return any(parent.__name__ == kind.__name__ for parent in type(given).__mro__)


class Model:
    transition: object
    initial: object


class MarkovChain(Model):
    order: int


class HMM(Model):
    emission: object


class Named:
    name: str
    arguments: Sequence[ArrayLike]


class Floored:
    excess: Named
    floor: np.ndarray | float
    power: float


class Standardised:
    prior: Named
    basis: np.ndarray


class TensorVariable:
    """A PyMC distribution outside the table of `Named` ones."""


class Formula:
    formula: str
    coefficients: object
    shared: Sequence[str]
    sd: object


class ByState:
    entries: Sequence[object] | Mapping[Hashable, object]


class Dirichlet:
    concentration: object
    sticky: float
    allowed: object
    absorbing: Labels
    fixed: Mapping[Hashable, float] | None


class Reversible:
    concentration: object
    allowed: object


class OnMoves:
    formula: str | Mapping[tuple[Hashable, Hashable], str] | None
    coefficients: object
    allowed: object
    absorbing: Labels
    shared: Mapping[str, str | Sequence]
    sd: object


class Logit(OnMoves):
    pass


class Hierarchical:
    population: object
    concentration: object


class Rates(OnMoves):
    rates: object
    exact: Labels


class Categorical:
    prior: object


class Domain:
    low: float
    high: float
    whole: bool


class Twin:
    logpdf: Callable[[np.ndarray], np.ndarray]
    logpmf: Callable[[np.ndarray], np.ndarray]
    cdf: Callable[[np.ndarray | float], np.ndarray]
    sf: Callable[[np.ndarray | float], np.ndarray]


class Family:
    shared: Sequence[str]
    domains: Mapping[str, Domain]
    support: Domain
    twin: Callable[..., Twin]


class Independent:
    family: Family


class Hurdle(Family):
    family: Family


class ZeroInflated(Family):
    family: Family


class Censored(Family):
    family: Family
    lower: float | str | None
    upper: float | str | None


class Multinomial:
    p: object


class MvNormal:
    shared: Sequence[str]
    mu: object
    cov: object
    sigma: object
    eta: float


class Regression:
    formula: object
    shared: Sequence[str]
    lags: int
    intercept: object
    coefficients: object
    sigma: object

"""The base of emission families for numbers."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..components.formula import as_parameter
from ..data import Sequences
from ..priors.domains import BY_NAME, REAL, Domain
from ..priors.named import Frozen, Stated
from ..priors.parameter import Tensor
from .channel import Emission

type ByName = dict[str, Stated]
"""A prior or a value for each parameter."""


@dataclass(frozen=True, eq=False)
class Parametric(Emission):
    """An emission whose fields, listed in `domains`, are fixed, given priors or left out."""

    shared: Iterable[str] = field(default=(), kw_only=True)
    domains: ClassVar[dict[str, Domain]] = {}

    def __post_init__(self) -> None:
        single = isinstance(self.shared, str) or not np.iterable(self.shared)
        shared = (self.shared,) if single else tuple(self.shared)
        if unknown := [name for name in shared if name not in self.domains]:
            raise ValueError(f"shared names {unknown[0]!r}, but can name {list(self.domains)}.")
        object.__setattr__(self, "shared", shared)
        for name in self.domains:
            object.__setattr__(self, name, as_parameter(getattr(self, name), name))


@dataclass(frozen=True, eq=False)
class Family(Parametric, ABC):
    """The base class of a family with one number a step.

    A subclass is a frozen dataclass with one field for each parameter, None by default. In each,
    a number is fixed, a PyMC distribution is the prior, text is a formula, and None takes the
    default prior. A list gives one of those for each state.

    Attributes
    ----------
    shared : names
        Parameters that all states have in common.
    domains : dict
        The range of each parameter: "real", "positive", "non-negative", "fraction" (between 0
        and 1), "probability" (0 and 1 too) or "count".
    support : str
        The range of the observations, in the same words.
    """

    support: ClassVar[Domain] = REAL

    def __init_subclass__(cls) -> None:
        cls.domains = {name: BY_NAME.get(str(x), x) for name, x in cls.domains.items()}
        cls.support = BY_NAME.get(str(cls.support), cls.support)
        if "twin" in vars(cls) and "log_density" not in vars(cls):
            # A parent's shortcut would be the density of another distribution.
            cls.log_density = Family.log_density  # type: ignore[method-assign]
        if "distribution" in vars(cls) and "logp" not in vars(cls):
            cls.logp = Family.logp  # type: ignore[method-assign]

    def distribution(self, **parameters: Tensor) -> Tensor:
        """The PyMC distribution; by default the one named like the class, or like a parent."""
        import pymc as pm

        for kind in type(self).__mro__:
            if hasattr(getattr(pm, kind.__name__, None), "dist"):
                return getattr(pm, kind.__name__).dist(**parameters)
        raise ValueError(
            f"PyMC has no distribution {type(self).__name__}. Give the family a method "
            "distribution(self, **parameters) that returns one from .dist()."
        )

    def logp(self, y: Tensor, **parameters: Tensor) -> Tensor:
        """The log density in the PyMC model; by default that of `distribution`."""
        import pymc as pm
        import pytensor.tensor as pt
        from pymc.distributions.shape_utils import change_dist_size

        distribution = self.distribution(**parameters)
        if isinstance(distribution.owner.op, pm.SymbolicRandomVariable):
            # These fix their size when made, and their density does not broadcast past it.
            size = pt.broadcast_arrays(y, *parameters.values())[0].shape
            distribution = change_dist_size(distribution, size)
        return pm.logp(distribution, y)

    @abstractmethod
    def twin(self, *args: Any, **parameters: Any) -> Frozen:
        """The same distribution, frozen, from `scipy.stats`."""

    @abstractmethod
    def priors(self, y: np.ndarray) -> ByName:
        """The default prior of each parameter, given all observations."""

    @abstractmethod
    def estimate(self, y: np.ndarray) -> ByName:
        """Rough values of the parameters for a state that emitted `y`."""

    def location(self, *args: Any, **parameters: Any) -> np.ndarray:
        """The key by which exchangeable states are ordered; by default the mean."""
        return self.twin(**parameters).mean()

    def log_density(self, y: np.ndarray, *args: Any, **parameters: Any) -> np.ndarray:
        twin = self.twin(**parameters)
        return twin.logpmf(y) if self.support.whole else twin.logpdf(y)

    def read(self, data: Sequences, key: Hashable) -> dict[str, np.ndarray]:
        """The checked observations as ``y``, and any parameters that come with each step."""
        y = data.numbers(key)
        require_support(data, key, self.support.holds(y) | np.isnan(y), y, self)
        return {"y": y}


def require_support(
    data: Sequences, key: Hashable, valid: np.ndarray, y: np.ndarray, family: Family
) -> None:
    if not valid.all():
        at, name = int(valid.argmin()), type(family).__name__
        zeros = f"If zeros are real, use Hurdle({name}()). " * bool(y[at] == 0)
        raise ValueError(
            f"{data.subject(key)} holds {y[at]:g} at {data.row(at)}, but a "
            f"{name} observation must be {family.support.description} "
            f"({(~valid).sum():,} of {len(y):,} are not). {zeros}Correct it, name it in "
            "missing=, or choose another family."
        )

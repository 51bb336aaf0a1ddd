"""What a model takes from its data where the user leaves it out, kept as numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.covariates import Learned
from .named import Named


@dataclass(frozen=True, eq=False)
class Floored:
    """The prior of ``(floor + excess) ** power``, which keeps a state from collapsing."""

    excess: Named
    floor: float | np.ndarray
    power: float = 1.0


@dataclass(frozen=True, eq=False)
class Standardised:
    """Coefficients ``free @ basis``, where the entries of `free` are independent under `prior`."""

    prior: Named
    basis: np.ndarray


@dataclass(eq=False)
class Defaults:
    """Binding fills these in. A saved fit brings them `sealed`, so that none is derived again.

    Attributes
    ----------
    priors : dict
        By parameter, for those whose prior is a default. Of Dirichlet rows, the concentration.
    transforms, centres : dict
        By the owner of a formula: its levels and scalings, and the typical value of its terms.
    """

    priors: dict[str, Any] = field(default_factory=dict)
    transforms: dict[str, Learned] = field(default_factory=dict)
    centres: dict[str, np.ndarray] = field(default_factory=dict)
    sealed: bool = False

    def prior[T](self, name: str, derive: Callable[[], T]) -> T:
        return self._kept(self.priors, name, derive)

    def centre(self, owner: str, derive: Callable[[], np.ndarray]) -> np.ndarray:
        return self._kept(self.centres, owner, derive)

    def _kept[T](self, store: dict[str, T], name: str, derive: Callable[[], T]) -> T:
        if name not in store:
            if self.sealed:
                raise ValueError(f"The saved defaults lack {name}.")
            store[name] = derive()
        return store[name]

"""What a model takes from its data where the user leaves it out, kept as numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

import numpy as np

from ..data.covariates import Learned
from .named import Named


class Ties(TypedDict):
    """Repeated values, onto which a state could narrow for a likelihood with no bound."""

    values: np.ndarray
    counts: np.ndarray
    widths: np.ndarray  # the spread at which a state of nothing but these copies is held
    slopes: np.ndarray  # at each value, of the scale on which spreads are measured, such as log y
    powers: np.ndarray  # how steeply each term rises as a state narrows
    columns: NotRequired[np.ndarray]  # of vectors: the dimension in which each value repeats
    terms: NotRequired[np.ndarray]  # at a step with each value: a regression's terms, or the vector


@dataclass(frozen=True, eq=False)
class Floored:
    """The prior of ``(floor + excess) ** power``, which keeps a state from collapsing.

    The floor serves every state. `ties` hold back only a state that sits on one of them.
    """

    excess: Named
    floor: float | np.ndarray
    power: float = 1.0
    ties: Ties | None = None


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

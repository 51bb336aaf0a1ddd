"""An emission as users state it, and as a channel bound to one column of data."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..data import Sequences
from ..data.aligned import Labels
from ..priors.parameter import Parameter, Values


class Observations(NamedTuple):
    """A column as U distinct observations and an index into them."""

    distinct: np.ndarray  # (U, ...)
    codes: np.ndarray  # (T,) int32, -1 at a gap


class Channel(ABC):
    """Parameters, and the density that they give one column under each state."""

    key: Hashable
    parameters: tuple[Parameter, ...] = ()

    @property
    def coords(self) -> dict[str, Labels]:
        """Labels along the parameters' dimensions other than states."""
        return {}

    @abstractmethod
    def observe(self, data: Sequences) -> Observations: ...

    @abstractmethod
    def build(self, distinct: np.ndarray) -> Any:
        """Add the parameters to the current PyMC model and return log densities (U, K)."""

    @abstractmethod
    def log_density(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        """Log densities (..., U, K) without PyMC."""

    def start(self, rng: np.random.Generator, seen: Observations) -> Values:
        """Random but plausible values from which to search for modes."""
        return {}

    def location(self, values: Values) -> np.ndarray | None:
        """The key (..., K) by which exchangeable states are ordered."""
        return None

    def named_states(self, seen: Observations) -> np.ndarray:
        """States that the data itself tells apart from all others."""
        return np.zeros(0, int)


class Emission(ABC):
    """The specification of a channel."""

    @abstractmethod
    def bind(self, data: Sequences, key: Hashable, states: Labels, prefix: str) -> Channel:
        """The channel for column `key`, whose parameters' names start with `prefix`."""

"""A transition prior once it is bound to a model's states."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ..data import Sequences
from ..priors.parameter import Parameter, Values


class Design(NamedTuple):
    """What the data says about its moves: V distinct kinds, and the kind that leaves each step."""

    inputs: np.ndarray  # (V, ...): covariates, subjects or time gaps
    moves: np.ndarray  # (T,) int32


class Dynamics(ABC):
    """Parameters, and the matrices that they give."""

    parameters: tuple[Parameter, ...]
    support: np.ndarray  # (K, K): the moves that have positive probability

    @abstractmethod
    def design(self, data: Sequences) -> Design: ...

    @abstractmethod
    def build(self, inputs: np.ndarray) -> Any:
        """Add the parameters to the current PyMC model and return the matrices (V, K, K)."""

    @abstractmethod
    def matrices(self, values: Values, inputs: np.ndarray) -> np.ndarray:
        """The matrices (..., V, K, K) in NumPy."""

    @abstractmethod
    def start(self, guess: np.ndarray) -> Values:
        """Parameter values whose matrices resemble `guess` (K, K)."""

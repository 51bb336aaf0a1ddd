"""What inference needs to know about any one named parameter."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

STATE_DIMS = ("state", "from_state", "to_state")

type Values = dict[str, np.ndarray]
"""Parameter values by name. Leading axes, the same for all, run over draws."""


class Parameter(ABC):
    """An array with named dimensions and its prior. Dimensions over states come first."""

    name: str
    dims: tuple[str, ...]

    @property
    @abstractmethod
    def constant(self) -> np.ndarray | None:
        """The value, if the prior leaves nothing to learn."""

    @abstractmethod
    def build(self) -> Any:
        """Add the parameter to the current PyMC model and return its tensor."""

    @abstractmethod
    def nearest(self, value: np.ndarray) -> np.ndarray:
        """A value like `value` that the prior allows."""

    @abstractmethod
    def free_values(self, value: np.ndarray) -> Values:
        """Values of the model's free variables that give an allowed `value`."""

    @abstractmethod
    def fingerprint(self) -> np.ndarray:
        """The prior of each entry along an added last axis, to tell which states are alike."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        """Draws from the prior."""

    @abstractmethod
    def block(self) -> Any:
        """The prior as a `reference.Block`, or None if it has no SciPy form."""

"""What inference needs to know about any one named parameter."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

DRAW_KEYS = "__draw__"
"""An entry of `Values` that seeds what is drawn only when needed: two integers for each draw.

The first serves fitted subjects, and the second new ones, which a simulation draws afresh.
"""

type Values = dict[str, np.ndarray]
"""Parameter values by name. Leading axes, the same for all, run over draws."""


def lifted(xp: Any, name: str, array: np.ndarray) -> Any:
    """`array` for use with xp, which is NumPy or `pytensor.tensor`.

    In a graph it is an input and not a constant, so that other data reuses the compiled code.
    """
    if xp is np:
        return array
    import pytensor

    return pytensor.shared(np.array(array, order="C"), name=f"data_{name}")


class Parameter(ABC):
    """An array with named dimensions and its prior. The defaults serve a constant."""

    name: str
    dims: tuple[str, ...]
    is_conditional = False  # whether its prior depends on other parameters

    @property
    def constant(self) -> np.ndarray | None:
        """The value, if the prior leaves nothing to learn."""
        return None

    def given(self, values: dict[str, Any]) -> Self:
        """The parameter under its prior given the `values` of those before it."""
        return self

    def unnamed(self) -> Self:
        """The same without names for its axes, as a part of another parameter."""
        return replace(self, dims=())  # type: ignore[type-var]

    def tensor(self) -> Any:
        """The parameter in the current PyMC model, to which it is added unless it is constant."""
        import pytensor.tensor as pt

        return self.build() if self.constant is None else lifted(pt, self.name, self.constant)

    def build(self) -> Any:
        raise NotImplementedError

    def nearest(self, value: np.ndarray) -> np.ndarray:
        """A value like `value` that the prior allows."""
        return np.asarray(self.constant)

    def free_values(self, value: np.ndarray) -> Values:
        """Values of the model's free variables that give an allowed `value`."""
        return {}

    def unwrapped(self, draws: np.ndarray) -> np.ndarray:
        """The posterior's draws, on one turn of the circle if they are angles."""
        return draws

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        """Draws from the prior."""
        value = np.asarray(self.constant)
        return np.broadcast_to(value, size + value.shape)

    def block(self) -> Any:
        """The prior as a `reference.Block`, or None if it has no SciPy form."""
        from .. import reference

        return None if self.constant is None else reference.Fixed(self.constant)

    @abstractmethod
    def fingerprint(self) -> np.ndarray:
        """Numbers that describe each entry's prior, to tell which states are alike.

        Its leading axes are the parameter's dimensions over states.
        """

    @abstractmethod
    def describe(self) -> str:
        """The prior in a line of text."""

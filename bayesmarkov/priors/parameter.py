"""What inference needs to know about any one named parameter."""

from abc import ABC, abstractmethod
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

SMALL = 0.75  # under this Gamma or Dirichlet shape, a log's tail is too long to sample as it is

DRAW_KEYS = "__draw__"
"""An entry of `Values` that seeds what is drawn only when needed: two integers for each draw.

The first serves fitted subjects, and the second new ones, which a simulation draws afresh.
"""

type Values = dict[str, np.ndarray]
"""Parameter values by name. Leading axes, the same for all, run over draws."""


type Namespace = ModuleType
"""NumPy or `pytensor.tensor`, so that a formula is written once for both."""

type Tensor = TensorVariable
type Array = np.ndarray | Tensor
type Tensors = dict[str, Array]
"""`Values`, or the same in a PyMC model."""


def lifted(xp: Namespace, name: str, array: np.ndarray) -> Array:
    """`array` for use with xp.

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

    def given(self, values: Tensors) -> Self:
        """The parameter under its prior given the `values` of those before it."""
        return self

    def unnamed(self) -> Self:
        """The same without names for its axes, as a part of another parameter."""
        return replace(self, dims=())  # type: ignore[type-var]

    def tensor(self) -> Tensor:
        """The parameter in the current PyMC model, to which it is added unless it is constant."""
        import pytensor.tensor as pt

        return self.build() if self.constant is None else lifted(pt, self.name, self.constant)

    def build(self) -> Tensor:
        raise NotImplementedError

    def nearest(self, value: np.ndarray) -> np.ndarray:
        """A value like `value` that the prior allows."""
        return np.asarray(self.constant)

    def free_values(self, value: np.ndarray) -> Values:
        """Values of the model's free variables that give an allowed `value`."""
        return {}

    def unwrapped(self, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """`values`, on the turn of the circle that suits the posterior's `draws`, if angles."""
        return values

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        """Draws from the prior."""
        value = np.asarray(self.constant)
        return np.broadcast_to(value, size + value.shape)

    @abstractmethod
    def fingerprint(self) -> np.ndarray:
        """Numbers that describe each entry's prior, to tell which states are alike.

        Its leading axes are the parameter's dimensions over states.
        """

    @abstractmethod
    def describe(self) -> str:
        """The prior in a line of text."""

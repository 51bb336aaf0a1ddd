"""How each sequence starts."""

import numpy as np

from ..data import Sequences
from ..priors.dirichlet import stated_rows
from ..priors.parameter import Array, Namespace, Tensors
from .component import Binding, Component, Index, Inputs
from .evidence import first_states


class Initial(Component):
    """The first state follows ``values["initial"]``. The table is (..., entries, size)."""

    description: str | None = None  # where no prior describes it

    def index(self, data: Sequences) -> Index:
        return Index({}, np.zeros(len(data.names), np.int32))

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return values["initial"][..., None, :]


class InitialRow(Initial):
    """Under a Dirichlet prior, or fixed."""

    def __init__(self, given: object, binding: Binding) -> None:
        axes = {"state": binding.states}
        self.row = stated_rows("initial", given, axes, binding.defaults, first_states(binding))
        self.parameters = (self.row,)


class Stationary(Initial):
    description = "stationary"

    def __init__(self) -> None:
        self.derived_dims = {"initial": ("state",)}

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        return {"initial": values["stationary"]}


class Conditioning(Initial):
    """The first seen state is taken as given, so every state has weight 1."""

    description = "conditions on each sequence's first state"

    def __init__(self, size: int) -> None:
        self.size = size

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return np.ones((1, self.size))


def bound_initial(given: object, binding: Binding) -> Initial:
    if given is None:
        return Conditioning(binding.space.size)
    return Stationary() if isinstance(given, str) else InitialRow(given, binding)

"""How each sequence starts."""

from typing import Protocol

import numpy as np

from ..data import Sequences
from ..priors.dirichlet import stated_rows
from ..priors.parameter import Array, Namespace, Tensors, Values
from .component import AtRows, Binding, Component, Index, Inputs, distinct
from .evidence import first_states
from .formula import Formula
from .predictor import Predictor
from .regressed import log_shares, of_rows


class Initial(Component):
    """The first state follows ``values["initial"]``. The table is (..., entries, size)."""

    description: str | None = None  # where no prior describes it

    def index(self, data: Sequences) -> Index:
        n = len(data.names)
        return distinct(self.inputs_at(data, data.offsets[:-1]), np.arange(n), n, 0)

    def at(self, values: Tensors, rows: Sequences) -> AtRows:
        if not all(x.can_read(rows) for x in self.predictors):
            return {}
        table = self.table(np, values, self.inputs_at(rows, np.arange(rows.n_steps)))
        return {"initial": (("state",), table.mT)}

    def start(self, rng: np.random.Generator) -> Values:
        """Values from which to search for modes."""
        return {}

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return values["initial"][..., None, :]


class InitialRow(Initial):
    """Under a Dirichlet prior, or fixed."""

    def __init__(self, given: object, binding: Binding) -> None:
        axes = {"state": binding.states}
        self.row = stated_rows("initial", given, axes, binding.defaults, first_states(binding))
        self.parameters = (self.row,)

    def start(self, rng: np.random.Generator) -> Values:
        return {"initial": np.ones(self.row.fixed.shape)}


class RegressedInitial(Initial):
    """A multinomial logit on the covariates of each sequence's first row."""

    def __init__(self, formula: Formula, binding: Binding) -> None:
        axes, firsts = {"state": binding.states}, binding.data.offsets[:-1]
        self.log_odds = of_rows("initial", formula, axes, binding, firsts)
        self.predictors, self.parameters = (self.log_odds,), self.log_odds.parameters
        self.derived_dims = {"initial": ("state",)}

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        return {"initial": self.table(xp, values, {})[..., 0, :]}

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return xp.swapaxes(xp.exp(log_shares(xp, self.log_odds, values, inputs)), -1, -2)

    def start(self, rng: np.random.Generator) -> Values:
        return self.log_odds.start(rng)


class Stationary(Initial):
    description = "stationary"

    def __init__(self) -> None:
        self.derived_dims = {"initial": ("state",)}

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        return {"initial": values["stationary"]}


class Moving(Protocol):
    """A transition, which `has_laws` if each of its matrices has one stationary distribution."""

    predictors: tuple[Predictor, ...]

    @property
    def has_laws(self) -> bool: ...

    def laws(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array: ...


class StationaryAtFirst(Initial):
    """The stationary distribution at the covariates of each sequence's first row."""

    description = "stationary at the covariates of each sequence's first row"

    def __init__(self, transition: Moving) -> None:
        self.transition, self.predictors = transition, transition.predictors

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return self.transition.laws(xp, values, inputs)


class Conditioning(Initial):
    """The first seen state is taken as given, so every state has weight 1."""

    description = "conditions on each sequence's first state"

    def __init__(self, size: int) -> None:
        self.size = size

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return np.ones((1, self.size))

    def at(self, values: Tensors, rows: Sequences) -> AtRows:
        return {}


def bound_initial(given: object, binding: Binding, transition: Moving) -> Initial:
    if given is None:
        return Conditioning(binding.space.size)
    if isinstance(given, Formula):
        return RegressedInitial(given, binding)
    if not isinstance(given, str):
        return InitialRow(given, binding)
    varies = transition.predictors and transition.has_laws
    return StationaryAtFirst(transition) if varies else Stationary()

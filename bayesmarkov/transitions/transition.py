"""A transition model as users state it, and once it is bound to states and data."""

from abc import abstractmethod
from collections.abc import Hashable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from ..analysis.chain import Chain
from ..analysis.structure import Structure
from ..components.component import Component, Index, Inputs, distinct
from ..components.formula import columns_of
from ..components.space import StateSpace
from ..data import Sequences
from ..data.aligned import Labels, aligned
from ..data.pairs import Pairs
from ..priors.parameter import Array, Namespace, Parameter, Tensors, Values, lifted

COEFFICIENTS, TERM = "transition_coefficients", "transition_term"


class Transition:
    """The specification of a transition prior other than `Dirichlet`."""

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns of the data that it reads."""
        return columns_of(self)


class BoundTransition(Component):
    """Its table is square matrices (..., entries, size, size); step t's code picks the move out."""

    space: StateSpace
    support: np.ndarray  # (origins, states): the moves that have positive probability
    advice = ""  # what to call in place of `fit.transition`
    irregular = False  # whether steps may be any time apart
    holds_columns = False  # whether its columns keep their values into the future
    has_long_run = False  # whether one matrix serves all steps
    has_densities = False  # whether some moves are weighed by a density, not a probability

    def index(self, data: Sequences, seen: np.ndarray | None = None) -> Index:
        """The kinds of move in `data`, given the steps at which anything is `seen`."""
        return distinct(self.inputs_at(data, data.departures), data.departures, data.n_steps, 0)

    @abstractmethod
    def rows(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        """The weight (..., entries, origins, states) of each next state."""

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return self.space.matrices(xp, self.rows(xp, values, inputs))

    @abstractmethod
    def typical(self, values: Values, moves: Index) -> np.ndarray:
        """The probabilities or rates (..., origins, states) that stand for all in a plot."""

    @abstractmethod
    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        """Parameter values whose rows resemble `guess` (origins, states)."""

    # The long run

    def long_run(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        """Matrices (..., entries, K, K) with the stationary distributions at `inputs`."""
        return self.table(xp, values, inputs)

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.space.matrices(np, 1.0 * self.support) > 0)

    @property
    def has_laws(self) -> bool:
        return len(self.structure.closed) == 1

    @cached_property
    def derived_dims(self) -> dict[str, tuple[str, ...]]:  # type: ignore[override]
        return {"stationary": ("state",)} if self.has_long_run and self.has_laws else {}

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        if not self.derived_dims or "stationary" in values:
            return {}
        return {"stationary": self._laws_of(xp, self.long_run(xp, values, {})[..., 0, :, :])}

    def laws(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        """The stationary distributions (..., entries, K)."""
        return self._laws_of(xp, self.long_run(xp, values, inputs))

    def _laws_of(self, xp: Namespace, matrices: Array) -> Array:
        if xp is not np:
            from ..tensor.stationary import stationary_distribution

            return stationary_distribution(matrices)
        flat = np.require(matrices.reshape(-1, *matrices.shape[-2:]), float, ["C", "W"])
        laws = Chain(flat, self.structure, drawn=True).class_laws
        return laws.reshape(matrices.shape[:-1])

    # Observed chains

    def pair_likelihood(
        self, xp: Namespace, values: Tensors, inputs: Inputs, pairs: Pairs
    ) -> Array:
        """The log-likelihood (...) of counted moves."""
        *entries, counts = (lifted(xp, f"pair_{k}", x) for k, x in pairs._asdict().items())
        return (counts * xp.log(self.rows(xp, values, inputs)[(..., *entries)])).sum(-1)

    def updated(self, inputs: Inputs, pairs: Pairs) -> tuple[Parameter, ...] | None:
        """The parameters under their posterior given `pairs`, if that is conjugate."""
        return None

    def log_evidence(self, inputs: Inputs, pairs: Pairs) -> float:
        """The log marginal likelihood of `pairs`, where `updated` applies."""
        raise NotImplementedError

    def before_data(self) -> Self:
        """The same without what it has learned outside its parameters."""
        return copy(self)


class SingleMatrix(BoundTransition):
    """The parameter `transition` serves every step."""

    def index(self, data: Sequences, seen: np.ndarray | None = None) -> Index:
        return Index({}, np.zeros(data.n_steps, np.int32))

    def rows(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return values["transition"][..., None, :, :]

    def typical(self, values: Values, moves: Index) -> np.ndarray:
        return values["transition"]

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        return {"transition": guess}


def allowed_moves(allowed: object, states: Labels) -> np.ndarray:
    """The mask (K, K) that a user gave, or all moves."""
    mask = aligned(1 if allowed is None else allowed, (states, states), "allowed")
    if not np.isin(mask, (0, 1)).all():
        raise ValueError("allowed must hold only True and False.")
    return mask > 0

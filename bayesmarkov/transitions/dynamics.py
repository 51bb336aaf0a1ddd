"""A transition prior as users state it, and once it is bound to a model's states and data."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..data import Sequences
from ..data.aligned import Labels, aligned
from ..data.pairs import Pairs
from ..priors.parameter import Parameter, Values, lifted


class Design(NamedTuple):
    """What the data says about its moves: V distinct kinds, and the kind that leaves each step."""

    inputs: np.ndarray  # (V, ...): covariates, subjects or time gaps
    moves: np.ndarray  # (T,) int32


def design_of(data: Sequences, rows: np.ndarray) -> Design:
    """The design whose inputs at ``data.departures`` are `rows`. They come out sorted."""
    moves, key = np.zeros(data.n_steps, np.int32), np.zeros(len(rows), np.int64)
    if not len(rows):
        return Design(np.zeros((1, rows.shape[1]), rows.dtype), moves)
    for column in rows.T:
        codes, distinct = pd.factorize(column, sort=True)
        key = pd.factorize(key * len(distinct) + codes, sort=True)[0]
    inputs = np.empty((key.max() + 1, rows.shape[1]), rows.dtype)
    inputs[key], moves[data.departures] = rows, key
    return Design(inputs, moves)


class Dynamics(ABC):
    """Parameters, and the matrices that they give.

    Formulas are written once, for xp either NumPy or `pytensor.tensor`. In NumPy, values may have
    leading axes over draws.
    """

    parameters: tuple[Parameter, ...]
    support: np.ndarray  # (K ** order, K): the moves that have positive probability
    order = 1
    instead: str | None = None  # what to call if there is no single transition matrix
    has_densities = False  # whether some moves are weighed by a density, not a probability

    @property
    def coords(self) -> dict[str, Labels]:
        """Labels along the parameters' dimensions other than states."""
        return {}

    def design(self, data: Sequences, seen: np.ndarray) -> Design:
        """The kinds of move in `data`, given the steps at which anything is `seen`."""
        return Design(np.zeros((1, 0)), np.zeros(data.n_steps, np.int32))

    def inputs_at(self, data: Sequences) -> np.ndarray:
        """The design's inputs for a move out of every step."""
        return np.zeros((data.n_steps, 0))

    @abstractmethod
    def factors(self, xp: Any, values: dict[str, Any], inputs: np.ndarray) -> Any:
        """The weight (..., V, K ** order, K) of each next state."""

    def matrices(self, xp: Any, values: dict[str, Any], inputs: np.ndarray) -> Any:
        """The square matrices (..., V, C, C) for the recursions."""
        return self.factors(xp, values, inputs)

    @property
    def is_steady(self) -> bool:
        """Whether `steady` applies."""
        return self.instead is None and self.order < 2

    def steady(self, xp: Any, values: dict[str, Any]) -> Any:
        """One matrix (..., K, K) with the chain's long-run behaviour."""
        return self.matrices(xp, values, np.zeros((1, 0)))[..., 0, :, :]

    def typical(self, values: Values, design: Design) -> np.ndarray:
        """The factors (..., K ** order, K) that stand for all: those at the average inputs."""
        weights = np.bincount(design.moves, minlength=len(design.inputs)) + 1e-9
        inputs = weights @ design.inputs / weights.sum()
        return self.factors(np, values, inputs[None])[..., 0, :, :]

    def pair_likelihood(
        self, xp: Any, values: dict[str, Any], inputs: np.ndarray, pairs: Pairs
    ) -> Any:
        """The log-likelihood (...) of an observed chain's counts."""
        *entries, counts = (lifted(xp, f"pair_{k}", x) for k, x in pairs._asdict().items())
        return (counts * xp.log(self.factors(xp, values, inputs)[(..., *entries)])).sum(-1)

    @abstractmethod
    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        """Parameter values whose factors resemble `guess` (K ** order, K)."""

    def updated(self, inputs: np.ndarray, pairs: Pairs) -> tuple[Parameter, ...] | None:
        """The parameters under their posterior given `pairs`, if that is conjugate."""
        return None

    def log_evidence(self, inputs: np.ndarray, pairs: Pairs) -> float:
        """The log marginal likelihood of `pairs`, where `updated` applies."""
        raise NotImplementedError

    def before_data(self) -> Self:
        """The same without what it has learned outside its parameters."""
        return self


class Transition(ABC):
    """The specification of a transition prior other than `Dirichlet`."""

    irregular = False  # whether steps may be any time apart

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns of the data that it reads."""
        return ()

    @property
    def held(self) -> tuple[Hashable, ...]:
        """Those columns that keep their value into the future."""
        return ()

    @abstractmethod
    def bind(self, data: Sequences, states: Labels, codes: np.ndarray | None) -> Dynamics:
        """`codes` (T,) are the states of an observed chain, with -1 at gaps."""


def allowed_moves(allowed: Any, states: Labels) -> np.ndarray:
    """The mask (K, K) that a user gave, or all moves."""
    mask = aligned(1 if allowed is None else allowed, (states, states), "allowed")
    if not np.isin(mask, (0, 1)).all():
        raise ValueError("allowed must hold only True and False.")
    return mask > 0

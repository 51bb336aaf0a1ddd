"""A part of a model: parameters, an index over the data, and a table from their values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import singledispatch
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data import Sequences
from ..data.aligned import Labels
from ..data.lazy import Counts
from ..priors.defaults import Defaults
from ..priors.parameter import Array, Namespace, Parameter, Tensors
from .space import StateSpace

type Inputs = dict[str, np.ndarray]
"""What a table depends on besides parameters, by name. The first axis runs over its entries."""

type AtRows = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""By name: the dimensions, and draws (D, *dimensions, rows) whose axes may have length 1."""


class Index(NamedTuple):
    """The distinct `inputs` in some data, and which of them each step or sequence has."""

    inputs: Inputs
    codes: np.ndarray  # int32; in an emission, -1 where nothing enters the likelihood
    given: np.ndarray | None = None  # (T,) bool: steps that the model conditions on

    @property
    def size(self) -> int:
        return n_entries(self.inputs)


def n_entries(inputs: Inputs) -> int:
    """A table that depends on nothing has one entry."""
    return len(next(iter(inputs.values()), [None]))


def picked(inputs: Inputs, entries: np.ndarray | slice) -> Inputs:
    return {name: x[entries] for name, x in inputs.items()}


def distinct(inputs: Inputs, steps: np.ndarray, n_steps: int, elsewhere: int) -> Index:
    """The index of `inputs` that hold at `steps`. Entries are sorted by each input in turn."""
    codes, key = np.full(n_steps, elsewhere, np.int32), np.zeros(len(steps), np.int64)
    if not len(steps):
        size = elsewhere + 1
        return Index({k: np.zeros((size, *x.shape[1:]), x.dtype) for k, x in inputs.items()}, codes)
    for array in inputs.values():
        for column in np.atleast_2d(array.T):
            ranks, values = pd.factorize(column, sort=True, use_na_sentinel=False)
            key = pd.factorize(key * len(values) + ranks, sort=True)[0]
    examples = np.empty(key.max() + 1, np.int64)
    examples[key], codes[steps] = np.arange(len(key)), key
    return Index(picked(inputs, examples), codes)


class Binding(NamedTuple):
    """What a specification is bound to. A fit of counts has `data` with no steps."""

    data: Sequences
    space: StateSpace
    defaults: Defaults
    seen_states: np.ndarray | None = None  # (T,) of an observed chain, with -1 at gaps
    counts: Counts | None = None

    @property
    def states(self) -> Labels:
        return self.space.states

    @property
    def moves(self) -> dict[str, Labels]:
        """The axes of an array with an entry for each move."""
        return {"from_state": self.states, "to_state": self.states}


class Component(ABC):
    """An initial distribution, a transition or an emission, once it is bound.

    Formulas are written once, for xp either NumPy or `pytensor.tensor`. In NumPy, values may have
    leading axes over draws.
    """

    parameters: tuple[Parameter, ...] = ()

    predictors: tuple[Any, ...] = ()  # each `Predictor` with a formula on which its table depends

    @property
    def coords(self) -> dict[str, Labels]:
        """Labels along the parameters' dimensions other than states."""
        return {k: x for own in self.predictors for k, x in own.coords.items()}

    def inputs_at(self, data: Sequences, steps: np.ndarray) -> Inputs:
        """What its table depends on at `steps`, besides observations."""
        return {k: x for own in self.predictors for k, x in own.inputs(data, steps).items()}

    derived_dims: Mapping[str, tuple[str, ...]] = MappingProxyType({})

    def at(self, values: Tensors, rows: Sequences) -> AtRows:
        """What it describes in the user's terms, at each of the `rows` whose covariates it has."""
        return {}

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        """Functions of the parameters that are reported beside them, as in `derived_dims`."""
        return {}

    @abstractmethod
    def index(self, data: Sequences) -> Index: ...

    @abstractmethod
    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        """What the recursions take, for each entry of `inputs`."""


@singledispatch
def bound_type(specification: object) -> Any:
    """The class of `Component` that a specification becomes."""
    raise ValueError(f"{specification!r} is neither a transition model nor an emission.")


def binds[T](*kinds: type) -> Callable[[T], T]:
    """Marks the class of `Component` for these `kinds` of specification."""

    def register(component: T) -> T:
        for kind in kinds:
            bound_type.register(kind, lambda _: component)
        return component

    return register

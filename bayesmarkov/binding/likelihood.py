"""A bound model with its data, reduced to the terms that the likelihood sums."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations
from math import factorial
from typing import ClassVar

import numpy as np

from ..data import Sequences
from ..data.limits import require_room
from ..emissions.channel import Groups
from ..priors.parameter import Array, Namespace, Parameter, Tensors, Values
from ..priors.rows import Rows
from .encoding import Encoded, Stretches, merged
from .model import BoundModel, require_possible
from .symmetry import Symmetry


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """The log-likelihood is `counted_term` plus the forward recursion over `stretches`."""

    model: BoundModel
    data: Sequences
    kind: ClassVar[str]

    @cached_property
    def encoded(self) -> Encoded:
        return self.model.encode(self.data)

    @property
    @abstractmethod
    def stretches(self) -> Stretches: ...

    @property
    @abstractmethod
    def symmetry(self) -> Symmetry:
        """The relabellings that leave the posterior as it is."""

    @abstractmethod
    def guess(self, rng: np.random.Generator) -> tuple[np.ndarray, Groups]:
        """Random weights of the moves, and steps that might belong to each state."""

    def counted_term(self, xp: Namespace, values: Tensors) -> Array | None:
        return None

    @property
    def conjugate(self) -> tuple[Parameter, ...] | None:
        """The parameters under their posterior, if it has a closed form."""
        return None

    @property
    def other_labellings(self) -> list[np.ndarray]:
        """Permutations of the states that may change the priors but not the fit to the data."""
        return []

    def remarks(self) -> list[str]:
        """What a reader of the results should know about the data."""
        return []

    def start(self, rng: np.random.Generator) -> Values:
        """Random but plausible values of the unknowns."""
        model, (guess, groups) = self.model, self.guess(rng)
        values = model.initial.start(rng)
        values |= model.transition.start(guess / guess.sum(1)[:, None], rng)
        for channel, seen in zip(model.channels, self.encoded.observations, strict=True):
            values |= channel.start(rng, seen, groups)
        return {p.name: p.nearest(values[p.name]) for p in model.unknowns}

    def require_possible(self) -> None:
        """Refuse data that the priors' zeros rule out."""
        model, encoded = self.model, self.encoded
        rows = [p.support.all() for p in model.parameters if isinstance(p, Rows)]
        if not (model.transition.support.all() and all(rows) and not model.constants):
            # Any values inside the prior's support have the same zeros.
            start = self.start(np.random.default_rng(0))
            values = model.completed({name: x[None] for name, x in start.items()}, (1,))
            require_possible(model.tables(values, encoded)[0], self.data)


class Marginalised(Likelihood):
    """Hidden states are summed out of each whole sequence."""

    kind = "hidden Markov model"

    @cached_property
    def encoded(self) -> Encoded:
        encoded = self.model.encode(self.data)
        shape = max(self.data.lengths.max(), encoded.picks.shape[1]), self.model.space.size
        require_room(shape, "One forward pass", "Use fewer states, or less data.")
        return encoded

    @cached_property
    def stretches(self) -> Stretches:
        offsets = self.encoded.offsets
        starts, weights = self.encoded.starts.codes, self.data.step_weights
        return merged(self.encoded, offsets[:-1], offsets[1:], starts, weights)

    @cached_property
    def symmetry(self) -> Symmetry:
        identities = np.zeros(len(self.model.states))
        for channel, seen in zip(self.model.channels, self.encoded.observations, strict=True):
            named = channel.named_states(seen)
            identities[named] = named + 1
        return Symmetry(identities, self.model.parameters)

    @cached_property
    def other_labellings(self) -> list[np.ndarray]:
        n = len(self.model.states)
        if self.symmetry.size == factorial(n):
            return []
        if n <= 4:
            return [*map(np.array, permutations(range(n)))][1:]
        swaps = ({i: j, j: i} for i, j in combinations(range(n), 2))
        return [np.array([swap.get(k, k) for k in range(n)]) for swap in swaps]

    def guess(self, rng: np.random.Generator) -> tuple[np.ndarray, Groups]:
        n = len(self.model.states)
        guess = rng.standard_gamma(2.0, (n, n))
        guess += np.eye(n) * n * rng.choice([0.0, 4.0, 20.0], p=[0.2, 0.4, 0.4])
        channels = list(zip(self.model.channels, self.encoded.observations, strict=True))
        lead, seen = channels[rng.integers(len(channels))]
        groups = lead.propose(rng, seen, n)
        if groups is None and len(channels) > 1:
            groups = channels[0][0].propose(rng, channels[0][1], n)
        return guess, groups

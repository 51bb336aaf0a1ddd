"""A process together with the data that it is fitted to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..data import Sequences
from ..data.pairs import Pairs, adjacent_pairs
from ..emissions.channel import Observations
from ..priors.parameter import Values
from ..priors.rows import Rows
from ..transitions.dynamics import Design
from ..transitions.homogeneous import Homogeneous
from .encoding import Encoded, Stretches, bridges, encode, whole_sequences
from .process import Process, require_possible
from .symmetry import Symmetry


@dataclass(frozen=True, eq=False)
class Problem:
    """The log-likelihood is the sum of a term for `pairs` and one for `stretches`."""

    process: Process
    data: Sequences | None  # None if only counts were given
    encoded: Encoded
    pairs: Pairs | None
    stretches: Stretches

    @classmethod
    def of_sequences(cls, process: Process, data: Sequences) -> Self:
        encoded = process.encode(data)
        if process.hidden:
            problem = cls(process, data, encoded, None, whole_sequences(encoded))
        else:
            codes, moves = encoded.observations[0].codes, encoded.design.moves
            pairs = adjacent_pairs(codes, data.offsets, len(process.states), moves)
            problem = cls(process, data, encoded, pairs, bridges(encoded, bool(process.initial)))
        if problem._has_zeros():
            # Any values inside the prior's support have the same zeros.
            values = process.completed(problem.start(np.random.default_rng(0)), ())
            require_possible(process.tables(values, encoded), data)
        return problem

    @classmethod
    def of_counts(cls, process: Process, counts: np.ndarray) -> Self:
        origins, targets = counts.nonzero()
        for i, j in np.argwhere((counts > 0) & ~process.dynamics.support):
            raise ValueError(
                f"counts has {counts[i, j]:g} moves from {process.states[i]!r} to "
                f"{process.states[j]!r}, which allowed=, absorbing= or fixed= rules out. "
                "Correct the count, or allow that move."
            )
        no_steps = np.zeros(0, np.int32)
        seen = Observations(np.arange(len(counts)), no_steps)
        encoded = encode(Design(np.zeros((1, 0)), no_steps), (seen,), np.zeros(1, np.int64))
        pairs = Pairs(np.zeros_like(origins), origins, targets, counts[origins, targets])
        return cls(process, None, encoded, pairs, whole_sequences(encoded))

    def _has_zeros(self) -> bool:
        process, pairs = self.process, self.pairs
        if pairs is not None and not len(self.stretches.weights):
            return not process.dynamics.support[pairs.origins, pairs.targets].all()
        supports = [p.support for p in process.parameters if isinstance(p, Rows)]
        return not all(support.all() for support in [process.dynamics.support, *supports])

    @cached_property
    def counts(self) -> np.ndarray:
        """An observed chain's moves between neighbouring steps, (K, K)."""
        n = len(self.process.states)
        return np.zeros((n, n)) if self.pairs is None else self.pairs.table(n)

    @cached_property
    def conjugate(self) -> tuple[Rows, ...] | None:
        """The posterior of each unknown, if it is Dirichlet again."""
        process, stretches = self.process, self.stretches
        if (
            process.hidden
            or process.initial == "stationary"
            or not isinstance(process.dynamics, Homogeneous)
            or len(stretches.rows) > len(stretches.weights)
        ):
            return None
        firsts = np.bincount(stretches.rows, stretches.weights, len(process.states))
        counts = {"initial": firsts, "transition": self.counts}
        return tuple(p.updated(counts[p.name]) for p in process.unknowns if isinstance(p, Rows))

    @cached_property
    def symmetry(self) -> Symmetry:
        """The relabellings that leave the posterior as it is."""
        process = self.process
        identities = np.zeros(len(process.states))
        for channel, seen in zip(process.channels, self.encoded.observations, strict=True):
            named = channel.named_states(seen) if process.hidden else np.arange(len(identities))
            identities[named] = named + 1
        return Symmetry(identities, process.parameters)

    def start(self, rng: np.random.Generator) -> Values:
        """Random but plausible values of the unknowns."""
        process, n = self.process, len(self.process.states)
        guess = self.counts + rng.standard_gamma(2.0, (n, n))
        if process.hidden:
            guess += np.eye(n) * n * rng.choice([0.0, 4.0, 20.0], p=[0.2, 0.4, 0.4])
        values = {"initial": np.ones(n)} | process.dynamics.start(guess / guess.sum(1)[:, None])
        for channel, seen in zip(process.channels, self.encoded.observations, strict=True):
            values |= channel.start(rng, seen)
        return {p.name: p.nearest(values[p.name]) for p in process.unknowns}

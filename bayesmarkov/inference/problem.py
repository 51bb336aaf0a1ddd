"""A process together with the data that it is fitted to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..data import Sequences
from ..data.lazy import Counts
from ..data.pairs import Pairs
from ..emissions.channel import Observations
from ..priors.parameter import Parameter, Values
from ..priors.rows import Rows
from ..transitions.dynamics import Design
from .encoding import Encoded, Stretches, bridges, counted, encode, whole_sequences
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
    given_counts: Counts | None = None

    @classmethod
    def of_sequences(cls, process: Process, data: Sequences) -> Self:
        encoded, order = process.encode(data), process.dynamics.order
        if process.hidden:
            problem = cls(process, data, encoded, None, whole_sequences(encoded))
        else:
            pairs = counted(encoded, len(process.states), order)
            gaps = bridges(encoded, process.size, order, bool(process.initial))
            problem = cls(process, data, encoded, pairs, gaps)
        problem._require_possible(data)
        return problem

    @classmethod
    def of_counts(cls, process: Process, counts: Counts) -> Self:
        table, n = counts.table, len(counts.table)
        origins, targets, apart = counts.longer[:, :3].T.astype(int)
        barred = [(i, j) for i, j in np.argwhere((table > 0) & ~process.dynamics.support)]
        if len(apart):
            reached = process.structure.reachable()[origins, targets]
            barred += zip(origins[~reached], targets[~reached], strict=True)
        for i, j in barred:
            raise ValueError(
                f"counts has moves from {process.states[i]!r} to {process.states[j]!r}, which "
                "allowed=, absorbing= or fixed= rules out. Correct the count, or allow that move."
            )
        offsets = np.append(0, (apart + 1).cumsum())
        codes = np.full(offsets[-1], -1, np.int32)
        codes[offsets[:-1]], codes[offsets[1:] - 1] = origins, targets
        design = Design(np.zeros((1, 0)), np.zeros_like(codes))
        encoded = encode(design, (Observations(np.arange(n), codes),), offsets)
        weights = np.ascontiguousarray(counts.longer[:, 3])
        gaps = Stretches(design.moves, encoded.rows, offsets, weights, np.zeros(len(weights), bool))
        origins, targets = table.nonzero()
        pairs = Pairs(np.zeros_like(origins), origins, targets, table[origins, targets])
        return cls(process, None, encoded, pairs, gaps, counts)

    def _require_possible(self, data: Sequences) -> None:
        process, pairs, support = self.process, self.pairs, self.process.dynamics.support
        if pairs is not None and not len(self.stretches.weights):
            certain = support[pairs.origins, pairs.targets].all()
        else:
            rows = [p.support.all() for p in process.parameters if isinstance(p, Rows)]
            certain = support.all() and all(rows) and not process.constants
        if not certain:
            # Any values inside the prior's support have the same zeros.
            start = self.start(np.random.default_rng(0))
            values = process.completed({name: x[None] for name, x in start.items()}, (1,))
            require_possible(process.tables(values, self.encoded)[0], data)

    @cached_property
    def counts(self) -> np.ndarray:
        """An observed chain's moves between neighbouring steps, (K ** order, K)."""
        n, order = len(self.process.states), self.process.dynamics.order
        return np.zeros((n, n)) if self.pairs is None else self.pairs.table(n, order)

    @property
    def firsts(self) -> np.ndarray:
        """How many sequences of a conjugate chain start in each state."""
        return np.bincount(self.stretches.rows, self.stretches.weights, len(self.process.states))

    @cached_property
    def conjugate(self) -> tuple[Parameter, ...] | None:
        """The parameters under their posterior, if it has a closed form."""
        process, stretches = self.process, self.stretches
        if (
            self.pairs is None
            or len(stretches.rows) > len(stretches.weights)
            or (process.initial == "stationary" and len(stretches.rows))
        ):
            return None
        updated = process.dynamics.updated(self.encoded.design.inputs, self.pairs)
        if updated is None or not isinstance(process.initial, Rows):
            return updated
        return (process.initial.updated(self.firsts), *updated)

    @cached_property
    def symmetry(self) -> Symmetry:
        """The relabellings that leave the posterior as it is."""
        process = self.process
        if not process.hidden:
            return Symmetry(np.arange(len(process.states)))
        identities = np.zeros(len(process.states))
        for channel, seen in zip(process.channels, self.encoded.observations, strict=True):
            named = channel.named_states(seen)
            identities[named] = named + 1
        return Symmetry(identities, process.parameters)

    def start(self, rng: np.random.Generator) -> Values:
        """Random but plausible values of the unknowns."""
        process, n = self.process, len(self.process.states)
        guess = self.counts + rng.standard_gamma(2.0, self.counts.shape)
        channels = list(zip(process.channels, self.encoded.observations, strict=True))
        groups = None
        if process.hidden:
            guess += np.eye(n) * n * rng.choice([0.0, 4.0, 20.0], p=[0.2, 0.4, 0.4])
            lead, seen = channels[rng.integers(len(channels))]
            groups = lead.propose(rng, seen, n)
            if groups is None and len(channels) > 1:
                groups = channels[0][0].propose(rng, channels[0][1], n)
        else:  # the spread of the starts sets the search's scale, however many counts there are
            guess *= rng.lognormal(0.0, 0.3, guess.shape)
        values = {"initial": np.ones(n)} | process.dynamics.start(
            guess / guess.sum(1)[:, None], rng
        )
        for channel, seen in channels:
            values |= channel.start(rng, seen, groups)
        return {p.name: p.nearest(values[p.name]) for p in process.unknowns}

"""What the data says about a model's moves before any fit, for default priors."""

from functools import cached_property

import numpy as np

from ..data.columns import listing
from ..priors import concentration
from ..priors.dirichlet import Evidence
from .component import Binding

_OFTEN = 5  # entries into a state; fewer may just be where the sequences happened to stop


class Moves:
    """The moves of an observed chain, of which one across a gap counts as if it were direct."""

    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self.are_seen = binding.seen_states is not None or binding.counts is not None

    @cached_property
    def between_states(self) -> np.ndarray:
        """(K, K) counts. In a hidden chain, the steps are spread evenly."""
        data, n, given = self.binding.data, len(self.binding.states), self.binding.counts
        if given is not None:
            table = given.table.astype(float)
            np.add.at(table, tuple(given.longer[:, :2].T.astype(int)), given.longer[:, 3])
            return table
        if (codes := self.binding.seen_states) is None:
            return np.full((n, n), data.n_steps / n**2)
        return data.successions(codes, self.binding.states).table((n, n))

    @cached_property
    def by_origin(self) -> np.ndarray:
        """(origins, K) counts."""
        data, space, codes = self.binding.data, self.binding.space, self.binding.seen_states
        n, order = len(space.states), getattr(space, "order", 1)
        if codes is None or order == 1:
            return self.between_states
        if order == 0:
            return np.bincount(codes + 1, data.step_weights, n + 1)[None, 1:].astype(float)
        pairs = data.successions(codes, space.states, order)
        return pairs._replace(targets=space.shown[pairs.targets]).table((space.size, n))

    def refuse_dead_ends(self, leaves: np.ndarray, remedy: str) -> None:
        """Of the states that the prior lets leave, none may be a dead end in the data."""
        counts = self.between_states
        entries = counts.sum(0)
        dead = np.flatnonzero(leaves & (entries >= _OFTEN) & ~counts.any(1))
        if self.are_seen and len(dead):
            states = [self.binding.states[k] for k in dead]
            raise ValueError(
                f"[{listing(states)}] is entered {entries[dead].sum():,.0f} times, and nothing "
                "ever follows it, so a default prior would make up moves out of it. If it is never "
                f"left, say so: {remedy.format(f'absorbing={states!r}')}. If it can be left, "
                "state the prior, which is then all that is known of those moves."
            )

    def concentration(self, free: np.ndarray, remedy: str = "bm.Dirichlet({})") -> np.ndarray:
        """The default for the `free` entries (origins, K)."""
        space = self.binding.space
        if not self.are_seen:
            return concentration.for_hidden_moves(free)
        if len(free) < len(space.states):
            return concentration.for_tallies(self.by_origin, free)
        stays = np.eye(len(space.states), dtype=bool)[space.shown]
        self.refuse_dead_ends(np.bincount(space.shown, (free & ~stays).any(1)) > 0, remedy)
        counts, first = self.by_origin, self.between_states
        if not space.is_expanded:
            return concentration.for_moves(counts, free)
        shares = (first / np.maximum(first.sum(1, keepdims=True), 1))[space.shown]
        return concentration.for_counts(counts, free, counts.sum(1)[:, None] * shares, stays)

    @property
    def evidence(self) -> Evidence:
        return Evidence(lambda: self.by_origin, self.concentration)


def first_states(binding: Binding) -> Evidence:
    data, n, codes = binding.data, len(binding.states), binding.seen_states
    if codes is None:
        return Evidence(lambda: np.full(n, len(data.names) / n), concentration.for_hidden_start)
    counts = np.bincount(codes[data.offsets[:-1]] + 1, data.weights, n + 1)[1:].astype(float)
    return Evidence(lambda: counts, lambda free: concentration.for_tallies(counts, free))

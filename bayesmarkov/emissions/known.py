"""A column that shows the state itself, wherever it has no gap."""

from collections.abc import Hashable

import numpy as np

from ..components.component import Index, Inputs
from ..components.space import Contexts
from ..data import Sequences
from ..data.aligned import Labels
from ..data.pairs import contexts
from ..priors.parameter import Array, Namespace, Tensors, Values, lifted
from .channel import Channel, Groups


class KnownStates(Channel):
    """The recursions run over C contexts: the states themselves, unless a chain's order is higher.

    A code below C is a whole context, and C + k says only that the last state is k. If
    `conditioned`, steps up to each sequence's first whole context are taken as given.
    """

    labels: Labels

    def __init__(self, key: Hashable, space: Contexts, conditioned: bool = False) -> None:
        self.key, self.labels, self.shown = key, space.states, space.shown
        self.depth, self.conditioned = max(space.order, 1), conditioned

    def recorded(self, data: Sequences) -> np.ndarray:
        codes = data.labels(self.key, self.labels).codes
        return np.where(codes < 0, np.nan, codes)

    def index(self, data: Sequences) -> Index:
        n, n_contexts = len(self.labels), len(self.shown)
        states = data.labels(self.key, self.labels).codes
        codes = contexts(states, data.offsets, n, self.depth)
        given = data.until(codes >= 0) if self.conditioned else None
        if self.depth == 1:
            return Index({"y": np.arange(n)}, codes, given)
        partial = (codes < 0) & (states >= 0) & (True if given is None else ~given)
        codes[partial] = n_contexts + states[partial]
        return Index({"y": np.arange(n_contexts + n)}, codes, given)

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        n, codes = len(self.shown), inputs["y"][:, None]
        possible = (codes == np.arange(n)) | (codes - n == self.shown)
        return lifted(xp, "known_states", np.where(possible, 0.0, -np.inf))

    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        states = inputs["y"][:, None] % len(self.labels)
        return 1.0 * np.stack([self.shown < states, self.shown > states])

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        return self.shown[paths[:, at]]

    def propose(self, rng: np.random.Generator, seen: Index, n_states: int) -> Groups:
        return [np.flatnonzero(seen.codes == k)[:2000] for k in range(n_states)]

    def named_states(self, seen: Index) -> np.ndarray:
        return np.unique(seen.codes[seen.codes >= 0])

"""A column that shows the state itself, wherever it has no gap."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..data import Sequences
from ..data.aligned import Labels
from ..data.pairs import contexts
from ..priors.parameter import Values, lifted
from .channel import Channel, Observations


class KnownStates(Channel):
    """In a chain of higher `order`, the recursions run over the C contexts of that many states.

    Then a code below C is a whole context, and C + k says only that the last state is k. If
    `conditioned`, steps up to each sequence's first whole context are taken as given.
    """

    labels: Labels

    def __init__(
        self, key: Hashable, states: Labels, order: int = 1, conditioned: bool = False
    ) -> None:
        self.key, self.labels, self.order, self.conditioned = key, states, order, conditioned
        self.shown = np.arange(len(states) ** order) % len(states)

    def recorded(self, data: Sequences) -> np.ndarray:
        codes = data.labels(self.key, self.labels).codes
        return np.where(codes < 0, np.nan, codes)

    def observe(self, data: Sequences) -> Observations:
        n, n_contexts = len(self.labels), len(self.shown)
        states = data.labels(self.key, self.labels).codes
        codes = contexts(states, data.offsets, n, self.order)
        given = data.until(codes >= 0) if self.conditioned else None
        if self.order == 1:
            return Observations(np.arange(n), codes, given)
        partial = (codes < 0) & (states >= 0) & (True if given is None else ~given)
        codes[partial] = n_contexts + states[partial]
        return Observations(np.arange(n_contexts + n), codes, given)

    def build(self, tensors: dict[str, Any], distinct: np.ndarray) -> Any:
        import pytensor.tensor as pt

        return lifted(pt, "known_states", self.log_density({}, distinct))

    def log_density(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        n, codes = len(self.shown), distinct[:, None]
        return np.where((codes == np.arange(n)) | (codes - n == self.shown), 0.0, -np.inf)

    def tails(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        states = distinct[:, None] % len(self.labels)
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

    def propose(
        self, rng: np.random.Generator, seen: Observations, n_states: int
    ) -> list[np.ndarray] | None:
        return [np.flatnonzero(seen.codes == k)[:2000] for k in range(n_states)]

    def named_states(self, seen: Observations) -> np.ndarray:
        return np.unique(seen.codes[seen.codes >= 0])

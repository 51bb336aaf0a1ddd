"""The states that the recursions run over, and the states that users see."""

from collections import Counter
from itertools import product

import numpy as np

from ..data import MAX_LABELS
from ..data.aligned import Labels
from ..priors.parameter import Array, Namespace, lifted


class StateSpace:
    """The recursions' states have `labels`, and each stands for the one of `states` in `shown`.

    A transition has a row for each of `origins`, along `origin_dim`, and a column for each of
    `states`. Here all of these are the states themselves.
    """

    origin_dim = "from_state"

    def __init__(self, states: Labels) -> None:
        self.states = self.labels = self.origins = states
        self.shown = np.arange(len(states))

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def is_expanded(self) -> bool:
        """Whether the recursions have more states than users see."""
        return self.size > len(self.states)

    def matrices(self, xp: Namespace, rows: Array) -> Array:
        """Square matrices (..., size, size) from a transition's rows (..., origins, states)."""
        return rows

    def possible(self, support: np.ndarray) -> np.ndarray:
        """The origins that can occur, given the possible moves (origins, states)."""
        return np.ones(len(self.origins), bool)

    def summed(self, probabilities: np.ndarray) -> np.ndarray:
        """Probabilities (..., size) as those of the states that users see."""
        if not self.is_expanded:
            return probabilities
        return probabilities @ np.eye(len(self.states))[self.shown]


class Contexts(StateSpace):
    """The last `order` states of an observed chain, labelled oldest first: "sun > rain".

    A context's code has those states as its digits. Independent steps have one origin, "any".
    """

    def __init__(self, states: Labels, order: int) -> None:
        super().__init__(states)
        self.order, n = order, len(states)
        if order * np.log(max(n, 2)) > np.log(MAX_LABELS) + 1e-9:
            raise ValueError(
                f"order={order} on {n} states gives {n}^{order} contexts, past the limit of "
                f"{MAX_LABELS:,}. Lower the order, or merge states."
            )
        if order != 1:
            self.origin_dim, self.origins = "context", _context_labels(states, order)
        if order > 1:
            self.labels, self.shown = self.origins, np.arange(n**order) % n

    def possible(self, support: np.ndarray) -> np.ndarray:
        possible = super().possible(support)
        for _ in range(self.order - 1):
            possible = (support & possible[:, None]).reshape(len(self.states), -1).any(0)
        return possible

    def matrices(self, xp: Namespace, rows: Array) -> Array:
        n, codes = len(self.states), np.arange(self.size)
        if self.order < 2:
            return rows if self.order else rows + np.zeros((n, n))
        # A context leads to those that drop its oldest state and add a new one.
        follows = lifted(xp, "follows", codes[:, None] % (self.size // n) == codes // n)
        return rows[..., lifted(xp, "last_state", self.shown)] * follows


def _context_labels(states: Labels, order: int) -> tuple[str, ...]:
    """Contexts that would read alike, as with 1 and "1", have their states written by `repr`."""
    contexts = list(product(states, repeat=order))
    labels = [" > ".join(map(str, context)) or "any" for context in contexts]
    for _ in range(2):  # a quoted label can in turn read like one that holds quotes
        uses = Counter(labels)
        labels = [
            label if uses[label] == 1 else " > ".join(map(repr, context))
            for label, context in zip(labels, contexts, strict=True)
        ]
    return tuple(labels)

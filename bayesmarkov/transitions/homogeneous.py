"""The same Dirichlet rows at every step, one for each context of `order` states."""

from collections import Counter
from itertools import product
from typing import Any

import numpy as np

from ..data import MAX_LABELS
from ..data.aligned import Labels
from ..data.pairs import Pairs
from ..priors.dirichlet import Dirichlet, stated_rows
from ..priors.parameter import Parameter, Values, lifted
from ..priors.rows import Rows
from .dynamics import Dynamics


class Homogeneous(Dynamics):
    """A context is labelled by its states, oldest first: "sun > rain"."""

    def __init__(self, prior: Any, states: Labels, order: int = 1) -> None:
        self.order, self.n_states = order, len(states)
        if order * np.log(max(len(states), 2)) > np.log(MAX_LABELS) + 1e-9:
            raise ValueError(
                f"order={order} on {len(states)} states gives {len(states)}^{order} contexts, past "
                f"the limit of {MAX_LABELS:,}. Lower the order, or merge states."
            )
        self.contexts = _context_labels(states, order)
        by_state = {"from_state": states, "to_state": states}
        by_context = {"context": self.contexts, "to_state": states}
        if order > 1 and _concerns_last_state(prior, len(states), self.contexts):
            rows = stated_rows("transition", prior, by_state)
            last = np.arange(len(self.contexts)) % len(states)
            self.rows = Rows(rows.name, (*by_context,), rows.concentration[last], rows.fixed[last])
        else:
            self.rows = stated_rows("transition", prior, by_state if order == 1 else by_context)
        self.parameters, self.support = (self.rows,), self.rows.support

    @property
    def coords(self) -> dict[str, Labels]:
        return {} if self.order == 1 else {"context": self.contexts}

    def factors(self, xp: Any, values: dict[str, Any], inputs: np.ndarray) -> Any:
        return values["transition"][..., None, :, :]

    def matrices(self, xp: Any, values: dict[str, Any], inputs: np.ndarray) -> Any:
        factors, n = self.factors(xp, values, inputs), self.n_states
        if self.order < 2:
            return factors if self.order else factors + np.zeros((n, n))
        # A context leads to those that drop its oldest state and add a new one.
        codes = np.arange(len(self.contexts))
        follows = lifted(xp, "follows", codes[:, None] % (len(codes) // n) == codes // n)
        return factors[..., lifted(xp, "last_state", codes % n)] * follows

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        return {"transition": guess}

    def updated(self, inputs: np.ndarray, pairs: Pairs) -> tuple[Parameter, ...]:
        return (self.rows.updated(pairs.table(self.n_states, self.order)),)

    def log_evidence(self, inputs: np.ndarray, pairs: Pairs) -> float:
        return self.rows.log_evidence(pairs.table(self.n_states, self.order))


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


def _concerns_last_state(prior: Any, n_states: int, contexts: Labels) -> bool:
    """Whether a prior's rows are states, which then serve every context that ends in them."""
    if not isinstance(prior, Dirichlet):
        return len(prior) == n_states
    arrays = (x for x in (prior.concentration, prior.allowed) if np.ndim(x) == 2)
    named = any(isinstance(key, tuple) and key[0] in contexts for key in prior.fixed or {})
    return not named and all(len(x) == n_states for x in arrays)

"""The same Dirichlet rows at every step, one for each state or context."""

import numpy as np
import pandas as pd

from ..components.component import Binding, Inputs, binds
from ..components.evidence import Moves
from ..components.space import StateSpace
from ..data.pairs import Pairs
from ..priors.dirichlet import Dirichlet, stated_rows
from ..priors.parameter import Parameter
from .transition import SingleMatrix


@binds(Dirichlet, np.ndarray, pd.DataFrame)
class BoundDirichlet(SingleMatrix):
    def __init__(self, prior: Dirichlet | np.ndarray, binding: Binding) -> None:
        self.space = space = binding.space
        axes = {space.origin_dim: space.origins, "to_state": space.states}
        last = space.shown if space.is_expanded and _is_by_last_state(prior, space) else None
        evidence = Moves(binding).evidence
        self.prior = stated_rows("transition", prior, axes, binding.defaults, evidence, last)
        self.parameters, self.support = (self.prior,), self.prior.support
        self.has_long_run = not space.is_expanded

    def updated(self, inputs: Inputs, pairs: Pairs) -> tuple[Parameter, ...]:
        return (self.prior.updated(pairs.table(self.support.shape)),)

    def log_evidence(self, inputs: Inputs, pairs: Pairs) -> float:
        return self.prior.log_evidence(pairs.table(self.support.shape))


def _is_by_last_state(prior: Dirichlet | np.ndarray, space: StateSpace) -> bool:
    """Whether a prior's rows are states, which then serve every context that ends in them."""
    if not isinstance(prior, Dirichlet):
        return len(prior) == len(space.states)
    shapes = (np.shape(x) for x in (prior.concentration, prior.allowed))
    named = any(isinstance(key, tuple) and key[0] in space.origins for key in prior.fixed or {})
    return not named and all(x[0] == len(space.states) for x in shapes if len(x) == 2)

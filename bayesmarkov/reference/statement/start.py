"""How each sequence starts, and how many times it counts."""

import numpy as np

from ..stationary import stationary_by_solve
from ..target import Values
from . import priors
from . import specification as spec
from .data import Records, distinct
from .linear import Linear, log_shares, rows_on
from .specification import Setting, is_a
from .transitions import Transition


class Start:
    """Sequences whose first rows have the same `columns` of a formula are of one kind.

    `of_step` has the kind at each sequence's first step, and `weights` is by step too.
    """

    def __init__(
        self, given: object, setting: Setting, data: Records, transition: Transition
    ) -> None:
        firsts, self.weights, self.transition = data.offsets[:-1], data.weights(), transition
        self.is_modelled, columns = given is not None, np.zeros((len(firsts), 0))
        self.priors: dict[str, priors.Prior] = {}
        self.linear: list[Linear] = []
        if is_a(given, spec.Formula):
            own, self.priors = rows_on("initial", given, setting, data, firsts, [setting.states])
            self.linear, columns = [own], own.columns
        elif isinstance(given, str):
            columns = np.hstack([columns, *(x.columns_at(firsts) for x in transition.linear)])
        elif given is not None:
            self.priors = {"initial": priors.rows("initial", given, setting, [setting.states])}
        self.columns, self.of_step = distinct(columns, firsts, data.offsets[-1])

    def rows(self, values: Values) -> np.ndarray:
        """(B, kinds, K)."""
        if self.linear:
            return np.exp(log_shares(self.linear[0], values, self.columns)).mT
        if self.columns.size:
            return stationary_by_solve(self.transition.steady_at(values, self.columns))
        return values["initial"][:, None]

    def derived(self, values: Values) -> Values:
        if not self.linear:
            return {}
        return {"initial": np.exp(log_shares(self.linear[0], values, None))[..., 0]}

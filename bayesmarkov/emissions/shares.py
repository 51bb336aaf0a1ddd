"""What the channels whose parameter is a row of probabilities for each state share."""

from collections.abc import Callable

import numpy as np

from ..components.component import AtRows, Binding, Inputs
from ..components.formula import Formula
from ..components.regressed import log_shares, of_rows
from ..data import Sequences
from ..data.aligned import Labels
from ..priors.concentration import for_symbols
from ..priors.dirichlet import Evidence, stated_rows
from ..priors.named import Stated
from ..priors.parameter import Array, Namespace, Tensors, Values
from .channel import Channel, seen_steps
from .parametric import along_entries


class ShareChannel(Channel):
    """The rows `name` (state, `dim`) are fixed, Dirichlet, or a multinomial logit."""

    def bind_rows(
        self,
        name: str,
        given: Stated,
        binding: Binding,
        dim: str,
        columns: Labels,
        counts: Callable[[], np.ndarray],
    ) -> None:
        self.name, self._axes = name, {"state": binding.states, dim: columns}
        self.shape = len(binding.states), len(columns)
        if isinstance(given, Formula):
            steps = seen_steps(self.recorded(binding.data))
            self.predictors = (of_rows(name, given, self._axes, binding, steps, counts),)
            self.parameters = self.predictors[0].parameters
            self.derived_dims = {name: tuple(self._axes)}
        else:
            evidence = Evidence(
                lambda: counts() / len(binding.states), lambda free: for_symbols(counts(), free)
            )
            self.parameters = (stated_rows(name, given, self._axes, binding.defaults, evidence),)

    @property
    def coords(self) -> dict[str, Labels]:
        return super().coords | self._axes

    def logs(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        """The log probabilities (..., K, columns, entries or 1)."""
        if self.predictors:
            return log_shares(xp, self.predictors[0], values, inputs)
        if xp is np:
            with np.errstate(divide="ignore"):
                return np.log(values[self.name])[..., None]
        from ..tensor.likelihood import safe_log

        return safe_log(values[self.name])[..., None]

    def shares(self, values: Values, inputs: Inputs) -> np.ndarray:
        return (
            np.exp(self.logs(np, values, inputs))
            if self.predictors
            else values[self.name][..., None]
        )

    def shares_along(
        self, values: Values, states: np.ndarray, data: Sequences, at: np.ndarray
    ) -> np.ndarray:
        """(D, len(at), columns), in the `states` (D, len(at))."""
        return along_entries(self.shares(values, self.inputs_at(data, at)), states)

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        return {self.name: xp.exp(self.logs(xp, values, {}))[..., 0]} if self.predictors else {}

    def at(self, values: Values, rows: Sequences) -> AtRows:
        if not all(x.can_read(rows) for x in self.predictors):
            return {}
        inputs = self.inputs_at(rows, np.arange(rows.n_steps))
        return {self.name: (tuple(self._axes), self.shares(values, inputs))}

    def start_from(self, weights: np.ndarray, rng: np.random.Generator) -> Values:
        if self.predictors:
            return self.predictors[0].start_at(np.log(weights / weights[:, :1]), rng)
        return {self.name: weights / weights.sum(1, keepdims=True)}

    def location(self, values: Values) -> np.ndarray:
        return self.shares(values, {})[..., 0] @ np.arange(self.shape[1])

"""The channel of any `Family`."""

from collections.abc import Hashable
from functools import cache

import numpy as np
import pandas as pd

from ..components.component import Binding, Index, Inputs, binds, distinct, picked
from ..components.predictor import Predictor
from ..data import Sequences
from ..priors.defaults import Floored, Ties
from ..priors.mapped import Held, held
from ..priors.parameter import Array, Namespace, Tensor, Tensors, Values, lifted
from .channel import Groups
from .family import Family
from .parametric import ParametricChannel, along, pooled, require_observed
from .starts import members, random_groups

_SAMPLED = 1000  # if this many values all differ, looking for repeats does not pay


@binds(Family)
class BoundFamily(ParametricChannel):
    """Its inputs are `y` and any parameters that come with each step, such as trials."""

    model: Family

    def __init__(self, model: Family, binding: Binding, key: Hashable, prefix: str) -> None:
        super().__init__(model, binding, key, prefix)
        data, self.discrete = binding.data, model.support.whole
        columns = model.read(data, key)
        y, self._per_step = columns["y"], list(columns)[1:]
        defaults = cache(lambda: model.priors(require_observed(data, key, y[~np.isnan(y)])))
        own = {
            name: self.parameter(name, lambda name=name: defaults()[name])  # type: ignore[misc]
            for name in model.domains
        }
        priors = {name: self.defaults.priors.get(p.name) for name, p in own.items()}
        self._spreads = {name: x for name, x in priors.items() if isinstance(x, Floored)}
        for name, prior in self._spreads.items():
            own[name] = held(own[name], prior, self._at_ties)
        self.parameters = tuple(sorted(own.values(), key=lambda p: isinstance(p, Held)))
        self.predictors = {name: Predictor(p) for name, p in own.items()}

    def _at_ties(self, xp: Namespace, values: Tensors, ties: Ties) -> tuple[Array, Array]:
        own = self._arguments(xp, values, {})
        variance = sum(own[name] ** (2 / prior.power) for name, prior in self._spreads.items())
        return self.table(xp, values, {"y": ties["values"]}), xp.swapaxes(variance, -1, -2)

    def _arguments(self, xp: Namespace, values: Tensors, inputs: Tensors) -> Tensors:
        """Parameters that broadcast to (..., K, entries), the layout with longer inner loops."""
        own = {name: predictor(xp, values) for name, predictor in self.predictors.items()}
        return own | {name: inputs[name] for name in self._per_step}

    def _by_state(self, values: Values) -> Values:
        return {name: predictor(np, values)[..., 0] for name, predictor in self.predictors.items()}

    def _by_entry(self, table: np.ndarray) -> np.ndarray:
        shape = (*table.shape[:-2], self.n_states, table.shape[-1])
        return np.broadcast_to(table, shape).swapaxes(-1, -2)

    def recorded(self, data: Sequences) -> np.ndarray:
        return data.numbers(self.key)

    def index(self, data: Sequences) -> Index:
        inputs = self.model.read(data, self.key)
        y = inputs["y"]
        if self._per_step:
            seen = np.flatnonzero(~np.isnan(y))
            return distinct(picked(inputs, seen), seen, len(y), -1)
        if len(pd.unique(y[:_SAMPLED])) == _SAMPLED and not np.isnan(y).any():
            return Index(inputs, np.arange(len(y), dtype=np.int32))
        codes, values = pd.factorize(y)
        return Index({"y": values}, codes.astype(np.int32))

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        columns = {name: lifted(xp, f"{self.key}_{name}", x) for name, x in inputs.items()}
        y, arguments = columns["y"], self._arguments(xp, values, columns)
        if xp is not np:
            return (self._pymc_density(y, arguments) + np.zeros((self.n_states, 1))).T
        with np.errstate(all="ignore"):
            return self._by_entry(self.model.log_density(y, **arguments))

    def _pymc_density(self, y: Tensor, arguments: Tensors) -> Tensor:
        import pymc as pm
        from pymc.distributions.shape_utils import change_dist_size

        distribution = self.model.distribution(**arguments)
        if isinstance(distribution.owner.op, pm.SymbolicRandomVariable):
            # These fix their size when made, and their density does not broadcast past it.
            distribution = change_dist_size(distribution, (self.n_states, y.shape[0]))
        return pm.logp(distribution, y)

    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        twin, y = self.model.twin(**self._arguments(np, values, inputs)), inputs["y"]
        return self._by_entry(np.stack([twin.cdf(y - self.discrete), twin.sf(y)]))

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        arguments = {name: along(x, paths[:, at]) for name, x in self._by_state(values).items()}
        columns = self.model.read(data, self.key)
        for name in self._per_step:
            data.require_filled(getattr(self.model, name), np.isnan(columns[name]), at)
            arguments[name] = columns[name][at].astype(int)
        return self.model.twin(**arguments).rvs((len(paths), len(at)), random_state=rng)

    def _plain(self, inputs: Inputs) -> np.ndarray:
        """The observations, as shares of their number of trials if they come with one."""
        return inputs["y"] / (np.maximum(inputs[self._per_step[0]], 1) if self._per_step else 1)

    def propose(self, rng: np.random.Generator, seen: Index, n_states: int) -> Groups:
        return random_groups(rng, self._plain(seen.inputs)[:, None], seen.codes, n_states)

    def start(self, rng: np.random.Generator, seen: Index, groups: Groups) -> Values:
        y = self._plain(seen.inputs)
        if not len(y):
            return {p.name: p.draw(rng) for p in self.parameters}
        with np.errstate(all="ignore"):
            found = [
                self.model.estimate(y[codes])
                for codes in members(rng, seen.codes, groups, self.n_states)
            ]
        estimates = {
            self.prefix + name: np.array([each[name] for each in found], float)
            for name in self.predictors
        }
        return {p.name: pooled(estimates[p.name], p) for p in self.parameters}

    def location(self, values: Values) -> np.ndarray:
        inputs = dict.fromkeys(self._per_step, 1)
        return self.model.location(**self._by_state(values), **inputs) + np.zeros(self.n_states)

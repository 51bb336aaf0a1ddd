"""The channel of any `Family`."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from ..components.component import Binding, Index, Inputs, binds, distinct, picked
from ..components.formula import Formula
from ..components.links import link_for
from ..data import Sequences
from ..data.aligned import Labels
from ..priors.defaults import Floored, Ties
from ..priors.mapped import Held, held
from ..priors.parameter import Array, Namespace, Tensors, Values, lifted
from .channel import Groups, seen_steps
from .family import ByName, Family
from .parametric import ParametricChannel, require_observed
from .starts import members, random_groups
from .wrappers import Wrapper

_SAMPLED = 1000  # if this many values all differ, looking for repeats does not pay
_WINDOW, _MOST_PAIRS = 3, 200
_EXEMPT = -1e4  # a log density at which a tie holds nothing back


@binds(Family)
class BoundFamily(ParametricChannel):
    """Its inputs are `y`, any numbers that come with each step, such as trials, and terms."""

    model: Family

    def __init__(
        self, model: Family, binding: Binding, key: Hashable, prefix: str, **axes: Labels
    ) -> None:
        super().__init__(model, binding, key, prefix)
        self.discrete, self.has_masses = model.support.whole, isinstance(model, Wrapper)
        columns = self._read(data := binding.data)
        self._per_step = list(columns)[1:]
        steps = cache(lambda: seen_steps(columns["y"]))
        defaults = cache(lambda: self._priors(data, columns["y"]))
        for name in model.domains:
            self.named[name] = self.predictor(
                name,
                partial(lambda name: defaults()[name], name),
                binding,
                steps,
                partial(lambda name: self._information(name, picked(columns, steps())), name),
                **axes,
            )
        priors = {name: self.defaults.priors.get(prefix + name) for name in model.domains}
        self._spreads = {name: x for name, x in priors.items() if isinstance(x, Floored)}
        for name, prior in self._spreads.items():
            defaulted = np.array([*map(_is_default, self.by_state(name))])
            at_ties, own = partial(self._at_ties, _EXEMPT * ~defaulted), self.named[name]
            spread = held(own.parameters[0], prior, at_ties) if defaulted.any() else None
            if spread and own.terms:
                self.named[name] = replace(own, coefficients=spread)
            elif spread:
                self.named[name] = replace(own, baseline=spread)
        parameters = (p for x in self.named.values() for p in x.parameters)
        self.parameters = tuple(sorted(parameters, key=lambda p: isinstance(p, Held)))

    # What differs where an observation is several numbers

    def _read(self, data: Sequences) -> Inputs:
        return self.model.read(data, self.key)

    def _priors(self, data: Sequences, y: np.ndarray) -> ByName:
        return self.model.priors(require_observed(data, self.key, y[~np.isnan(y)]))

    def _estimate(self, y: np.ndarray) -> ByName:
        return self.model.estimate(y)

    def _of_ties(self, xp: Namespace, ties: Ties) -> Callable[[Array], Array]:
        """Takes from an argument (K, ..., 1) what applies to each tie."""
        return lambda x: x

    # Parameters

    def _information(self, name: str, inputs: Inputs) -> float | np.ndarray:
        """From how estimates differ between neighbouring runs of steps, mostly in one state."""
        y, link = self._plain(inputs), link_for(self.model.domains[name], name)
        firsts = np.arange(0, len(y) - 2 * _WINDOW, 2 * _WINDOW)
        if not len(firsts := firsts[:: len(firsts) // _MOST_PAIRS + 1]):
            return 1.0
        runs = y[firsts[:, None] + np.arange(2 * _WINDOW)].reshape(-1, _WINDOW, *y.shape[1:])
        with np.errstate(all="ignore"):
            found = link.of(np, np.array([self._estimate(run)[name] for run in runs], float))
            gaps = np.abs(found[::2] - found[1::2])
            gaps = np.where((gaps > 0) & (gaps < np.inf), gaps, np.nan)
            gaps[0] = np.where(np.isnan(gaps).all(0), np.inf, gaps[0])
            quartile = np.nanquantile(gaps, 0.25, axis=0, method="lower")
            precision = 0.2 / (_WINDOW * quartile**2)  # a quarter of normal gaps are under 0.45 sd
        return np.where(precision > 0, precision, 0.1)

    def _at_ties(
        self, exempt: np.ndarray, xp: Namespace, values: Tensors, ties: Ties
    ) -> tuple[Array, Array]:
        pick, y = self._of_ties(xp, ties), lifted(xp, f"{self.key}_ties", ties["values"])
        own = {name: pick(x) for name, x in self._arguments(xp, values, {}).items()}
        variance = sum(own[name] ** (2 / prior.power) for name, prior in self._spreads.items())
        log_density = self.model.logp(y, **own).T + lifted(xp, f"{self.key}_exempt", exempt)
        return log_density, xp.swapaxes(variance, -1, -2)

    def _arguments(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Tensors:
        """Parameters that broadcast to (..., K, entries), the layout with longer inner loops."""
        own = {name: predictor(xp, values, inputs) for name, predictor in self.named.items()}
        given = (name for name in self._per_step if name in inputs)
        return own | {name: lifted(xp, f"{self.key}_{name}", inputs[name]) for name in given}

    def _by_entry(self, table: np.ndarray) -> np.ndarray:
        shape = (*table.shape[:-2], self.n_states, table.shape[-1])
        return np.broadcast_to(table, shape).swapaxes(-1, -2)

    # Data

    def recorded(self, data: Sequences) -> np.ndarray:
        return self._read(data)["y"] if self.has_masses else data.numbers(self.key)

    def is_mass(self, data: Sequences) -> np.ndarray:
        if not isinstance(self.model, Wrapper):
            return super().is_mass(data)
        y, *given = self._read(data).values()
        return self.model.is_mass(y.T, **dict(zip(self._per_step, given, strict=True))).T

    def index(self, data: Sequences) -> Index:
        inputs = self._read(data)
        y = inputs["y"]
        if self._per_step or self.predictors or self.vector:
            seen = seen_steps(y)
            inputs = picked(inputs, seen) | self.inputs_at(data, seen)
            return distinct(inputs, seen, len(y), -1)
        if len(pd.unique(y[:_SAMPLED])) == _SAMPLED and not np.isnan(y).any():
            return Index(inputs, np.arange(len(y), dtype=np.int32))
        codes, values = pd.factorize(y)
        return Index({"y": values}, codes.astype(np.int32))

    def _log_densities(
        self, xp: Namespace, values: Tensors, inputs: Inputs, y: np.ndarray
    ) -> Array:
        arguments = self._arguments(xp, values, inputs)
        if xp is not np:
            return self.model.logp(lifted(xp, f"{self.key}_y", y), **arguments)
        with np.errstate(all="ignore"):
            return self.model.log_density(y, **arguments)

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        return self._as_table(xp, self._log_densities(xp, values, inputs, inputs["y"]))

    def _as_table(self, xp: Namespace, logs: Array) -> Array:
        return self._by_entry(logs) if xp is np else (logs + np.zeros((self.n_states, 1))).T

    def _tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        twin, y = self.model.twin(**self._arguments(np, values, inputs)), inputs["y"].T
        lower = twin.below(y) if self.has_masses else twin.cdf(y - self.discrete)
        return np.stack(np.broadcast_arrays(lower, twin.sf(y)))

    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        return self._by_entry(self._tails(values, inputs))

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        inputs, columns = self.inputs_at(data, at), self._read(data)
        arguments = {name: self.along(name, values, inputs, paths[:, at]) for name in self.named}
        y = columns["y"][at]
        for name in self._per_step:
            data.require_filled(getattr(self.model, name), np.isnan(columns[name]), at)
            given = columns[name][at].reshape(-1, *[1] * self.vector)
            arguments[name] = given.astype(int) if name == "n" else given
        drawn = self.model.twin(**arguments).rvs((len(paths), *y.shape), random_state=rng)
        return np.where(np.isnan(y), drawn, y)

    # The search

    def _plain(self, inputs: Inputs) -> np.ndarray:
        """The observations, as shares of their number of trials if they come with one."""
        return (inputs["y"].T / np.maximum(inputs.get("n", 1), 1)).T

    def propose(self, rng: np.random.Generator, seen: Index, n_states: int) -> Groups:
        return random_groups(rng, self._plain(seen.inputs)[:, None], seen.codes, n_states)

    def start(self, rng: np.random.Generator, seen: Index, groups: Groups) -> Values:
        y = self._plain(seen.inputs)
        values: Values = {}
        if not len(y):
            for parameter in self.parameters:
                values[parameter.name] = parameter.given(values).draw(rng)
            return values
        with np.errstate(all="ignore"):
            parts = members(rng, seen.codes, groups, self.n_states)
            found = [self._estimate(y[codes]) for codes in parts]
        for name in self.named:
            values |= self.start_of(name, np.array([each[name] for each in found], float), rng)
        return values

    def _locations(self, values: Values) -> np.ndarray:
        own = {name: x[..., 0] for name, x in self._arguments(np, values, {}).items()}
        return self.model.location(**own, **dict.fromkeys(self._per_step, 1))

    def location(self, values: Values) -> np.ndarray:
        return self._locations(values) + np.zeros(self.n_states)


def _is_default(given: object) -> bool:
    if isinstance(given, Formula):
        return given.coefficients is None
    return given is None or isinstance(given, str)

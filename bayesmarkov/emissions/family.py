"""The base of emission families for numbers."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..data import Sequences
from ..data.aligned import Labels
from ..priors.domains import BY_NAME, REAL
from ..priors.entries import stated_parameter
from ..priors.mapped import Floored
from ..priors.named import as_stated
from ..priors.parameter import Parameter, Values, lifted
from .channel import Channel, Emission, Observations
from .starts import members, random_groups

_SAMPLED = 1000  # if this many values all differ, looking for repeats does not pay


@dataclass(frozen=True, eq=False)
class Parametric(Emission):
    """An emission whose fields, listed in `domains`, are fixed, given priors or left out."""

    shared: Any = field(default=(), kw_only=True)
    domains: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        single = isinstance(self.shared, str) or not np.iterable(self.shared)
        shared = (self.shared,) if single else tuple(self.shared)
        if unknown := [name for name in shared if name not in self.domains]:
            raise ValueError(f"shared names {unknown[0]!r}, but can name {list(self.domains)}.")
        object.__setattr__(self, "shared", shared)
        for name in self.domains:
            object.__setattr__(self, name, as_stated(getattr(self, name), name))

    def axes(self, name: str, states: Labels) -> dict[str, Labels]:
        return {} if name in self.shared else {"state": states}

    def parameter(self, name: str, prefix: str, axes: dict[str, Labels], default: Any) -> Parameter:
        """The parameter as stated, or else under the prior that ``default()`` returns."""
        given = getattr(self, name)
        if given is None:
            given = default()
            if isinstance(given, Floored):
                return given.parameter(prefix + name, axes)
            given = as_stated(given, name)
        return stated_parameter(prefix + name, given, axes, self.domains[name])


@dataclass(frozen=True, eq=False)
class Family(Parametric):
    """The base class of a family with one number a step.

    A subclass is a frozen dataclass with one field for each parameter, None by default. In each,
    a number is fixed, a PyMC distribution is the prior, and None takes the default prior.

    Attributes
    ----------
    shared : names
        Parameters that all states have in common.
    domains : dict
        The range of each parameter: "real", "positive", "non-negative", "fraction" (between 0
        and 1), "probability" (0 and 1 too) or "count".
    support : str
        The range of the observations, in the same words.
    """

    support: ClassVar[Any] = REAL

    def __init_subclass__(cls) -> None:
        cls.domains = {name: BY_NAME.get(x, x) for name, x in cls.domains.items()}
        cls.support = BY_NAME.get(cls.support, cls.support)
        if "twin" in vars(cls) and "log_density" not in vars(cls):
            # A parent's shortcut would be the density of another distribution.
            cls.log_density = Family.log_density  # type: ignore[method-assign]

    def distribution(self, **parameters: Any) -> Any:
        """The PyMC distribution; by default the one named like the class, or like a parent."""
        import pymc as pm

        for kind in type(self).__mro__:
            if hasattr(getattr(pm, kind.__name__, None), "dist"):
                return getattr(pm, kind.__name__).dist(**parameters)
        raise ValueError(
            f"PyMC has no distribution {type(self).__name__}. Give the family a method "
            "distribution(self, **parameters) that returns one from .dist()."
        )

    @abstractmethod
    def twin(self, *args: Any, **parameters: Any) -> Any:
        """The same distribution, frozen, from `scipy.stats`."""

    @abstractmethod
    def priors(self, y: np.ndarray) -> dict[str, Any]:
        """The default prior of each parameter, given all observations."""

    @abstractmethod
    def estimate(self, y: np.ndarray) -> dict[str, Any]:
        """Rough values of the parameters for a state that emitted `y`."""

    def location(self, *args: Any, **parameters: Any) -> Any:
        """The key by which exchangeable states are ordered; by default the mean."""
        return self.twin(**parameters).mean()

    def log_density(self, y: np.ndarray, *args: Any, **parameters: Any) -> np.ndarray:
        twin = self.twin(**parameters)
        return twin.logpmf(y) if self.support.whole else twin.logpdf(y)

    def read(self, data: Sequences, key: Hashable) -> dict[str, np.ndarray]:
        """The checked observations as ``y``, and any parameters that come with each step."""
        y = data.numbers(key)
        require_support(data, key, self.support.holds(y) | np.isnan(y), y, self)
        return {"y": y}

    def bind(self, data: Sequences, key: Hashable, states: Labels, prefix: str) -> Channel:
        return FamilyChannel(self, data, key, states, prefix)


def require_support(
    data: Sequences, key: Hashable, valid: np.ndarray, y: np.ndarray, family: Family
) -> None:
    if not valid.all():
        at = int(valid.argmin())
        raise ValueError(
            f"{data.subject(key)} holds {y[at]:g} at {data.row(at)}, but a "
            f"{type(family).__name__} observation must be {family.support.description} "
            f"({(~valid).sum():,} of {len(y):,} are not). Correct it, replace it by NaN, or "
            "choose another family."
        )


def require_observed(data: Sequences, key: Hashable, y: np.ndarray) -> np.ndarray:
    if not len(y):
        raise ValueError(
            f"{data.subject(key)} has no observation to scale default priors by. Give every "
            "parameter of its emission a value or a prior."
        )
    return y


def per_state(value: Any, parameter: Parameter) -> Any:
    """`value` with an axis for states, of length 1 if it is shared."""
    rest: Iterable[slice] = (slice(None),) * len(parameter.dims)
    return value if "state" in parameter.dims else value[(..., None, *rest)]


def along(value: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Of `value` (D, K or 1, ...), the entries (D, n, ...) of `states` (D, n)."""
    return value[np.arange(len(value))[:, None], np.minimum(states, value.shape[1] - 1)]


class FamilyChannel(Channel):
    """Distinct observations are rows of y and the parameters that come with it."""

    def __init__(
        self, family: Family, data: Sequences, key: Hashable, states: Labels, prefix: str
    ) -> None:
        self.family, self.key, self.n_states = family, key, len(states)
        self.discrete = family.support.whole
        columns = family.read(data, key)
        y, self._inputs = columns["y"], list(columns)[1:]
        defaults = cache(lambda: family.priors(require_observed(data, key, y[~np.isnan(y)])))
        self._own = {
            name: family.parameter(
                name, prefix, family.axes(name, states), lambda name=name: defaults()[name]
            )
            for name in family.domains
        }
        self.parameters = tuple(self._own.values())

    def _by_state(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: per_state(values[p.name], p) for name, p in self._own.items()}

    def _arguments(self, values: dict[str, Any], columns: Any) -> dict[str, Any]:
        """Parameters that broadcast to (..., K, U), the layout with the longer inner loops."""
        own = {name: x[..., None] for name, x in self._by_state(values).items()}
        return own | {name: columns[1 + i] for i, name in enumerate(self._inputs)}

    def _by_step(self, table: np.ndarray) -> np.ndarray:
        shape = (*table.shape[:-2], self.n_states, table.shape[-1])
        return np.broadcast_to(table, shape).swapaxes(-1, -2)

    def recorded(self, data: Sequences) -> np.ndarray:
        return data.numbers(self.key)

    def observe(self, data: Sequences) -> Observations:
        y, *inputs = self.family.read(data, self.key).values()
        if not inputs and len(pd.unique(y[:_SAMPLED])) == _SAMPLED and not np.isnan(y).any():
            return Observations(y[:, None], np.arange(len(y), dtype=np.int32))
        if not inputs:
            codes, distinct = pd.factorize(y)
            return Observations(distinct[:, None], codes.astype(np.int32))
        codes, seen = np.full(len(y), -1, np.int32), ~np.isnan(y)
        rows = np.column_stack([y, *inputs])[seen]
        distinct, codes[seen] = np.unique(rows, axis=0, return_inverse=True)
        return Observations(distinct, codes)

    def build(self, tensors: dict[str, Any], distinct: np.ndarray) -> Any:
        import pymc as pm
        import pytensor.tensor as pt
        from pymc.distributions.shape_utils import change_dist_size

        columns = [lifted(pt, f"{self.key}_{i}", x) for i, x in enumerate(distinct.T)]
        distribution = self.family.distribution(**self._arguments(tensors, columns))
        if isinstance(distribution.owner.op, pm.SymbolicRandomVariable):
            # These fix their size when made, and their density does not broadcast past it.
            distribution = change_dist_size(distribution, (self.n_states, columns[0].shape[0]))
        return (pm.logp(distribution, columns[0]) + np.zeros((self.n_states, 1))).T

    def log_density(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        arguments = self._arguments(values, distinct.T)
        with np.errstate(all="ignore"):
            return self._by_step(self.family.log_density(distinct[:, 0], **arguments))

    def tails(self, values: Values, distinct: np.ndarray) -> np.ndarray:
        twin, y = self.family.twin(**self._arguments(values, distinct.T)), distinct[:, 0]
        return self._by_step(np.stack([twin.cdf(y - self.discrete), twin.sf(y)]))

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        arguments = {name: along(x, paths[:, at]) for name, x in self._by_state(values).items()}
        columns = self.family.read(data, self.key)
        for name in self._inputs:
            data.require_filled(getattr(self.family, name), np.isnan(columns[name]), at)
            arguments[name] = columns[name][at].astype(int)
        return self.family.twin(**arguments).rvs((len(paths), len(at)), random_state=rng)

    def _plain(self, distinct: np.ndarray) -> np.ndarray:
        """The observations, as shares of their number of trials if they come with one."""
        return distinct[:, 0] / np.maximum(distinct[:, 1], 1) if self._inputs else distinct[:, 0]

    def propose(
        self, rng: np.random.Generator, seen: Observations, n_states: int
    ) -> list[np.ndarray] | None:
        return random_groups(rng, self._plain(seen.distinct)[:, None], seen.codes, n_states)

    def start(
        self, rng: np.random.Generator, seen: Observations, groups: list[np.ndarray] | None
    ) -> Values:
        y = self._plain(seen.distinct)
        if not len(y):
            return {p.name: p.draw(rng) for p in self.parameters}
        with np.errstate(all="ignore"):
            found = [
                self.family.estimate(y[codes])
                for codes in members(rng, seen.codes, groups, self.n_states)
            ]
        return {
            p.name: pooled(np.array([each[name] for each in found], float), p)
            for name, p in self._own.items()
        }

    def location(self, values: Values) -> np.ndarray:
        inputs = dict.fromkeys(self._inputs, 1)
        return self.family.location(**self._by_state(values), **inputs) + np.zeros(self.n_states)


def pooled(estimates: np.ndarray, parameter: Parameter) -> np.ndarray:
    """Each state's estimate, or their mean for a shared parameter."""
    return estimates if "state" in parameter.dims else estimates.mean(0)

"""One family for each number of a vector, independently given the state."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from ..components.component import Binding, Index, Inputs, binds
from ..data import Sequences
from ..data.aligned import Labels
from ..priors.defaults import Ties
from ..priors.named import are_numbers, as_stated
from ..priors.parameter import Array, Namespace, Tensors, Values, lifted
from .channel import Emission, Groups
from .defaults import stacked
from .family import ByName, Family
from .parametric import require_observed
from .scalar import BoundFamily
from .starts import random_groups
from .vectors import dimensions_of, filled, vectors_in


@dataclass(frozen=True, eq=False)
class Independent(Emission):
    """Each number of a vector follows `family`, with parameters (state, dimension).

    Parameters
    ----------
    family : Family
        Its default priors follow each dimension's own scale.

    Examples
    --------
    >>> from bayesmarkov.emissions import Normal
    >>> diagonal = Independent(Normal())
    """

    family: Family

    def __post_init__(self) -> None:
        if not isinstance(self.family, Family):
            raise ValueError(f"Independent takes a family such as Poisson(), not {self.family!r}.")

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return self.family.columns


@binds(Independent)
class BoundIndependent(BoundFamily):
    """Arguments are (..., K, dimension, entries)."""

    vector = True
    location_name = "mean over the dimensions"

    def __init__(self, model: Independent, binding: Binding, key: Hashable, prefix: str) -> None:
        stated = (getattr(model.family, name) for name in model.family.domains)
        sizes = [np.shape(x)[-1] for x in stated if are_numbers(x) and np.ndim(x)]
        self.dimensions = dimensions_of(binding.data, key, max(sizes, default=1))
        self.event_dims = (f"{prefix}dimension",)
        super().__init__(
            model.family, binding, key, prefix, **{self.event_dims[0]: self.dimensions}
        )

    @property
    def coords(self) -> dict[str, Labels]:
        return super().coords | {self.event_dims[0]: self.dimensions}

    def _read(self, data: Sequences) -> Inputs:
        y, each = vectors_in(data, self.key, len(self.dimensions)), []
        for name, column in zip(self.dimensions, y.T, strict=True):
            columns, sources = data.columns | {self.key: column}, data.sources | {self.key: name}
            own = replace(data, columns=columns, sources=sources, checks_codes=False)
            each.append(self.model.read(own, self.key))
        return each[0] | {"y": np.column_stack([x["y"] for x in each])}

    def recorded(self, data: Sequences) -> np.ndarray:
        if self.has_masses:
            return super().recorded(data)
        return vectors_in(data, self.key, len(self.dimensions))

    def _priors(self, data: Sequences, y: np.ndarray) -> ByName:
        each = []
        for name, x in zip(self.dimensions, y.T, strict=True):
            try:
                each.append(self.model.priors(require_observed(data, self.key, x[~np.isnan(x)])))
            except ValueError as error:
                raise ValueError(f"In dimension {name!r}: {error}") from None
        return {name: stacked([as_stated(x[name], name) for x in each]) for name in each[0]}

    def _estimate(self, y: np.ndarray) -> ByName:
        columns = (x[~np.isnan(x)] for x in y.T)
        each = [self.model.estimate(x if len(x) else np.array([np.nan])) for x in columns]
        return {name: [x[name] for x in each] for name in each[0]}

    def _of_ties(self, xp: Namespace, ties: Ties) -> Callable[[Array], Array]:
        return lambda x: x[:, lifted(xp, f"{self.key}_tied", ties["columns"]), 0]

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        y = inputs["y"].T
        if not (gaps := np.isnan(y)).any():
            logs = self._log_densities(xp, values, inputs, np.ascontiguousarray(y))
        else:
            # A gap holds a value that every family of its kind allows, and then counts for nothing.
            logs = self._log_densities(
                xp, values, inputs, np.where(gaps, 0.5 * (not self.discrete), y)
            )
            logs = xp.where(lifted(xp, f"{self.key}_gaps", gaps), 0.0, logs)
        return self._as_table(xp, logs.sum(-2))

    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        """Of each dimension by itself, along an axis before the states."""
        return self._tails(values, inputs).swapaxes(-1, -3) + np.zeros(self.n_states)

    def propose(self, rng: np.random.Generator, seen: Index, n_states: int) -> Groups:
        return random_groups(rng, filled(self._plain(seen.inputs)), seen.codes, n_states)

    def location(self, values: Values) -> np.ndarray:
        return self._locations(values).mean(-1) + np.zeros(self.n_states)

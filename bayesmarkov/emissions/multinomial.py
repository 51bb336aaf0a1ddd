"""Emission of counts that divide a total among several columns."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
from scipy import stats
from scipy.special import gammaln

from ..components.component import Binding, Index, Inputs, binds, distinct
from ..components.formula import Formula
from ..components.varying import times
from ..data import Sequences
from ..data.limits import whole_number
from ..priors.dirichlet import Dirichlet
from ..priors.domains import COUNT
from ..priors.named import Stated
from ..priors.parameter import Array, Namespace, Tensors, Values, lifted
from .channel import Emission, Groups, seen_steps
from .shares import ShareChannel
from .starts import members, random_groups
from .vectors import dimensions_of, vectors_in

_IMPOSSIBLE = -1e200  # in place of log 0, so that a count of 0 cancels it


@dataclass(frozen=True, eq=False)
class Multinomial(Emission):
    """Each step's total falls into the columns of a vector with the probabilities `p`.

    Parameters
    ----------
    n : int or column name, optional
        The total. It is needed only to simulate or forecast steps whose totals differ.
    p : Dirichlet, a (state, dimension) matrix or a formula

    Examples
    --------
    >>> votes = Multinomial(p=Dirichlet(0.5))
    """

    n: int | str | None = None
    p: Stated = field(default_factory=Dirichlet)

    def __post_init__(self) -> None:
        p = Dirichlet() if self.p is None else deepcopy(self.p)
        object.__setattr__(self, "p", Formula(p) if isinstance(p, str) else p)
        if not isinstance(self.n, str | None):
            object.__setattr__(self, "n", whole_number(self.n, "n, unless it names a column,"))

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return (*super().columns, *[self.n] * isinstance(self.n, str))


@binds(Multinomial)
class BoundMultinomial(ShareChannel):
    vector = True
    location_name = "mean position of the column"

    def __init__(self, model: Multinomial, binding: Binding, key: Hashable, prefix: str) -> None:
        self.key, self.n, self.event_dims = key, model.n, (f"{prefix}dimension",)
        data = binding.data
        columns = dimensions_of(data, key, np.shape(model.p)[-1] if np.ndim(model.p) else 1)
        if (size := len(columns)) < 2:
            raise ValueError(
                "Multinomial needs a column of counts for each outcome. Name them all."
            )
        self.size, weights = size, 1.0 if data.weights is None else data.step_weights
        y = self.recorded(data)
        self._fitted = data.offsets, y.sum(1)
        counts = np.nansum(y.T * weights, 1)
        self.bind_rows(f"{prefix}p", model.p, binding, *self.event_dims, columns, lambda: counts)

    def recorded(self, data: Sequences) -> np.ndarray:
        y = vectors_in(data, self.key, self.size)
        valid = COUNT.holds(y).all(1) & ~(np.abs(y.sum(1) - self._stated(data)) > 0)
        if not (valid := valid | np.isnan(y).all(1)).all():
            raise ValueError(
                f"{data.subject(self.key)} holds {y[valid.argmin()].tolist()} at "
                f"{data.row(int(valid.argmin()))}, but a Multinomial observation must be whole "
                f"numbers of at least 0{' that sum to n' * (self.n is not None)}, or all gaps. "
                "Correct it, or use Independent(Poisson())."
            )
        return y

    def _stated(self, data: Sequences) -> np.ndarray:
        if isinstance(self.n, str):
            return data.numbers(self.n)
        return np.full(data.n_steps, np.nan if self.n is None else self.n)

    def index(self, data: Sequences) -> Index:
        y = self.recorded(data)
        seen = seen_steps(y)
        return distinct({"y": y[seen]} | self.inputs_at(data, seen), seen, len(y), -1)

    def table(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        y, logs = inputs["y"], xp.maximum(self.logs(xp, values, inputs), _IMPOSSIBLE)
        ways = lifted(xp, f"{self.key}_ways", gammaln(y.sum(1) + 1) - gammaln(y + 1).sum(1))
        counts = lifted(xp, f"{self.key}_y", y.T)
        total = (logs * counts).sum(-2) if self.predictors else times(xp, logs[..., 0], counts)
        return xp.swapaxes(xp.where(total < _IMPOSSIBLE / 2, -np.inf, total + ways), -1, -2)

    def _marginals(self, values: Values, inputs: Inputs) -> Stated:
        return stats.binom(inputs["y"].sum(1), self.shares(values, inputs).clip(0, 1))

    def tails(self, values: Values, inputs: Inputs) -> np.ndarray:
        """Of each dimension by itself, along an axis before the states."""
        marginals, y = self._marginals(values, inputs), inputs["y"].T
        return np.stack([marginals.cdf(y - 1), marginals.sf(y)]).swapaxes(-1, -3)

    def marginal_density(
        self, values: Values, grid: np.ndarray, inputs: Inputs, weights: np.ndarray
    ) -> np.ndarray:
        first = stats.binom(inputs["y"].sum(1), self.shares(values, inputs)[:, :, 0].clip(0, 1))
        return np.stack([(first.pmf(y) * weights.T).sum(-1) for y in grid], 1)

    def generate(
        self,
        values: Values,
        paths: np.ndarray,
        data: Sequences,
        at: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        totals, (offsets, fitted) = self._stated(data), self._fitted
        seen = fitted[~np.isnan(fitted)]
        if self.n is None and len(seen) and not np.ptp(seen):
            totals[:] = seen[0]
        elif self.n is None and len(seen) and np.array_equal(offsets, data.offsets):
            totals = np.where(np.isnan(fitted), np.median(seen) // 1, fitted)
        elif self.n is None:
            raise ValueError("New steps need their totals. Give Multinomial n=, such as a column.")
        data.require_filled(self.n, np.isnan(totals), at)
        shares = self.shares_along(values, paths[:, at], data, at)
        return rng.multinomial(totals[at].astype(int), shares / shares.sum(-1, keepdims=True))

    def propose(self, rng: np.random.Generator, seen: Index, n_states: int) -> Groups:
        y = seen.inputs["y"]
        return random_groups(rng, y / np.maximum(y.sum(1, keepdims=True), 1), seen.codes, n_states)

    def start(self, rng: np.random.Generator, seen: Index, groups: Groups) -> Values:
        weights = rng.standard_gamma(2.0, self.shape) / 2
        if len(y := seen.inputs["y"]):
            weights += [y[codes].sum(0) for codes in members(rng, seen.codes, groups, len(weights))]
        return self.start_from(weights, rng)

"""The maximum likelihood of a conjugate chain, in closed form from its counts."""

from typing import NamedTuple

import numpy as np
from scipy.special import kl_div, xlogy

from ..binding.counted import Counted
from ..binding.likelihood import Likelihood
from ..components.initial import InitialRow
from ..priors.parameter import Values
from ..priors.rows import Rows
from ..transitions.rates import BoundRates


class Tally(NamedTuple):
    """One parameter, whose `free` entries peak at ``counts / exposure``."""

    name: str
    counts: np.ndarray
    exposure: np.ndarray  # by row, with a last axis of length 1
    free: np.ndarray
    rows: Rows | None  # None for rates

    @property
    def freedom(self) -> np.ndarray:
        """Each row's number of parameters."""
        return np.maximum(self.free.sum(-1, keepdims=True) - (self.rows is not None), 0)

    @property
    def unseen(self) -> np.ndarray:
        """The entries that have no estimate, since their row has no data."""
        return self.free & (self.exposure == 0) & (self.freedom > 0)

    def estimate(self) -> np.ndarray:
        """With NaN where it is `unseen`."""
        with np.errstate(invalid="ignore", divide="ignore"):
            found = np.where(self.free, self.counts / self.exposure, 0.0)
        if self.rows is None:
            return found - np.diag(found.sum(1))
        return np.where(self.freedom > 0, found, self.rows.shared_mass) + self.rows.fixed

    def log_likelihood(self) -> float:
        estimate, seen = self.estimate(), self.counts > 0
        waiting = self.counts.sum() if self.rows is None else 0.0
        return float(xlogy(self.counts[seen], estimate[seen]).sum() - waiting)

    def posterior_mean(self, draws: Values) -> np.ndarray:
        if self.rows is None:
            return draws[self.name].mean(0)
        weights = self.rows.updated(self.counts).concentration
        return weights / (weights.sum(-1, keepdims=True) + 1e-300) * self.rows.shared_mass

    def deviances(self, mean: np.ndarray) -> tuple[float, np.ndarray]:
        """Twice the fall in log-likelihood from the maximum to `mean`: in all, and by entry."""
        counts, expected = self.counts * self.free, mean * self.free * self.exposure
        each = 2 * kl_div(counts, expected)
        total = float(each.sum())
        if self.rows is not None:  # an entry's count is binomial, against the rest of its row
            n = counts.sum(-1, keepdims=True)
            each += 2 * kl_div(np.maximum(n - counts, 0), np.maximum(n - expected, 1e-12 * n))
        return total, each


def tallies(likelihood: Likelihood) -> list[Tally] | None:
    """One for each parameter, fixed rows too, or None if there is no closed form."""
    if not isinstance(likelihood, Counted) or likelihood.conjugate is None:
        return None
    initial, transition = likelihood.model.initial, likelihood.model.transition
    n, pairs, found = len(likelihood.model.states), likelihood.pairs, []
    if isinstance(initial, InitialRow):
        firsts = np.bincount(likelihood.stretches.rows, likelihood.stretches.weights, n)
        found.append(_of_rows(initial.row, firsts))
    if isinstance(rows := transition.parameters[0], Rows):
        return [*found, _of_rows(rows, likelihood.counts)]
    assert isinstance(transition, BoundRates)
    lengths = likelihood.encoded.moves.inputs["length"][pairs.moves]
    exposure = np.bincount(pairs.origins, pairs.counts * lengths, n)[:, None]
    jumps = likelihood.counts * transition.allowed
    return [*found, Tally("rates", jumps, exposure, transition.allowed, None)]


def _of_rows(rows: Rows, counts: np.ndarray) -> Tally:
    shared = np.maximum(1 - rows.fixed.sum(-1, keepdims=True), 1e-300)
    exposure = (counts * rows.free).sum(-1, keepdims=True) / shared
    return Tally(rows.name, counts, exposure, rows.free, rows)

"""A likelihood on a part of long data, on which to search for modes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .encoding import Stretches, merged
from .likelihood import Likelihood, Marginalised

_FEWEST_STEPS, _STEPS_PER_PARAMETER = 5000, 150
_N_PIECES = 50


@dataclass(frozen=True, eq=False)
class Part(Marginalised):
    """Its sequences are pieces of longer ones. Those that are `inner` may start in any state."""

    inner: np.ndarray

    @cached_property
    def stretches(self) -> Stretches:
        offsets, starts = self.encoded.offsets, self.encoded.starts.codes
        starts, weights = np.where(self.inner, -1, starts), self.data.step_weights
        return merged(self.encoded, offsets[:-1], offsets[1:], starts, weights)


def part_of(likelihood: Likelihood, n_parameters: int) -> Part | None:
    """Evenly spread pieces of the data, if it is several times longer than a search needs."""
    wanted, data = max(_FEWEST_STEPS, _STEPS_PER_PARAMETER * n_parameters), likelihood.data
    if not isinstance(likelihood, Marginalised) or len(likelihood.stretches.rows) < 3 * wanted:
        return None
    if likelihood.model.initial.predictors:  # a piece's first row may lack those covariates
        return None
    length = wanted // _N_PIECES
    firsts = np.flatnonzero(data.positions % length == 0)
    stops, every = np.append(firsts[1:], data.n_steps), data.n_steps / wanted
    chosen = np.unique(np.arange(0, len(firsts), every).astype(int))
    firsts, stops = firsts[chosen], stops[chosen]
    return Part(likelihood.model, data.pieces(firsts, stops), data.positions[firsts] > 0)

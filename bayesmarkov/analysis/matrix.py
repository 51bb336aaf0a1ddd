"""A transition matrix with labels, known or drawn from a posterior."""

import numpy as np
import xarray as xr

from ..data.aligned import listing
from ..kernels import elimination
from .structure import closed_classes


class TransitionMatrix:
    def __init__(self, probabilities: xr.DataArray, support: np.ndarray) -> None:
        self.probabilities, self._support = probabilities, support

    @classmethod
    def from_draws(cls, draws: xr.DataArray, support: np.ndarray) -> "TransitionMatrix":
        return cls(draws, support)

    def stationary(self) -> xr.DataArray:
        """The distribution that a step leaves unchanged, (..., state)."""
        closed = closed_classes(self._support)
        template = self.probabilities.isel(to_state=0, drop=True).rename(from_state="state")
        if len(closed) > 1:
            classes = ", ".join(listing(template.state.values[c].tolist()) for c in closed)
            raise ValueError(
                f"The stationary distribution is not unique: closed classes {classes}."
            )
        matrices = self.probabilities.values.reshape(-1, *self._support.shape)
        laws = elimination.stationary(matrices, closed[0])
        return template.copy(data=laws.reshape(template.shape)).rename("stationary")

"""Chains in continuous time."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.aligned import numeric
from ..data.limits import require_room
from ..kernels.exponential import exponentials
from .matrix import TransitionMatrix
from .structure import Structure

_PAIR = ("from_state", "to_state")


def transition_matrices(rates: np.ndarray, owners: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`kernels.exponential.exponentials` for rates (..., G, K, M) with any leading axes."""
    *lead, n_kinds, n, m = rates.shape
    size = int(np.prod(lead))
    every = (owners + n_kinds * np.arange(size)[:, None]).ravel()
    flat = np.array(rates, float, order="C").reshape(-1, n, m)
    found = exponentials(flat, every, np.tile(times, size), np.empty((0, 0, 0)))
    return found.reshape(*lead, len(times), n, n)


def uniformised(xp: Any, rates: Any, identity: Any) -> tuple[Any, Any]:
    """The chain that steps at a constant speed and has these rates (..., K, K), and that speed."""
    speed = xp.maximum(2 * (-rates * identity).sum(-1).sum(-1), 1e-300)
    return identity + rates / speed[..., None, None], speed


class RateMatrix:
    """A posterior of rate matrices. Times are in the unit of the data; days for dates.

    Attributes
    ----------
    rates : DataArray, (..., from_state, to_state)
        Rows sum to 0.
    skeleton : TransitionMatrix
        A discrete chain with the same classes, stationary distributions and hitting and
        absorption probabilities. Its steps are not units of time.
    """

    def __init__(self, rates: xr.DataArray, allowed: np.ndarray) -> None:
        self.rates, identity = rates, np.eye(len(allowed))
        steps, speed = uniformised(np, rates.values, identity)
        self._allowed = allowed | (identity > 0)
        self._speed = rates.isel(dict.fromkeys(_PAIR, 0), drop=True).copy(data=speed)
        self.skeleton = TransitionMatrix.from_draws(rates.copy(data=steps), self._allowed)

    def transition(self, interval: Any) -> TransitionMatrix:
        """P(t) over one `interval`, or over several along a dimension of that name."""
        if pd.Index(np.ravel(interval)).dtype.kind == "m":
            raise ValueError("interval must be a number, in the unit of the data: days, for dates.")
        times = numeric(interval, "interval")
        if times.ndim > 1 or not times.size or not np.all((times >= 0) & (times < np.inf)):
            raise ValueError(f"interval must be a time of 0 or more, or a list, not {interval!r}.")
        require_room((times.size, *self.rates.shape), "P(t)", "Ask for fewer intervals.")
        owners = np.zeros(times.size, np.int64)
        found = transition_matrices(self.rates.values[..., None, :, :], owners, times.ravel())
        draws = self.rates.expand_dims(interval=times.ravel(), axis=-3).copy(data=found)
        allowed = Structure(self._allowed).reachable() if times.any() else np.eye(found.shape[-1])
        return TransitionMatrix.from_draws(
            draws if times.ndim else draws.isel(interval=0, drop=True), allowed
        )

    def sojourn_time(self) -> xr.DataArray:
        """The mean time (..., state) of one stay; infinite in an absorbing state."""
        outflow = np.abs(np.einsum("...ii->...i", self.rates.values))
        template = self.rates.isel(to_state=0, drop=True).rename(from_state="state")
        with np.errstate(divide="ignore"):
            return template.copy(data=1 / outflow).rename("sojourn_time")

    def stationary(self) -> xr.DataArray:
        """The long-run share of time (..., state)."""
        return self.skeleton.stationary()

    def mean_passage_time(self, target: Any = None) -> xr.DataArray:
        """As `TransitionMatrix.mean_passage_time`, in units of time."""
        return (self.skeleton.mean_passage_time(target) / self._speed).rename("mean_passage_time")

    def absorption_time(self) -> xr.DataArray:
        """The mean time (..., from_state) until a closed class is entered."""
        return (self.skeleton.absorption_time() / self._speed).rename("absorption_time")

    def absorption_probability(self) -> xr.DataArray:
        """The chance of ending in each closed class, (..., from_state, closed_class)."""
        return self.skeleton.absorption_probability()

    def __repr__(self) -> str:
        return f"<RateMatrix on {len(self._allowed)} states>"

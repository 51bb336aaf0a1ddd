"""Chains in continuous time."""

from collections.abc import Hashable, Iterable
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..data.aligned import Labels, numeric
from ..data.limits import require_room
from ..kernels.exponential import exponentials
from ..keywords import documented
from .labelling import Labelling, Selection
from .matrix import TransitionMatrix
from .reading import read_rates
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


def uniformised(xp: ModuleType, rates: Any, identity: Any) -> tuple[Any, Any]:
    """The chain that steps at a constant speed and has these rates (..., K, K), and that speed."""
    speed = xp.maximum(2 * (-rates * identity).sum(-1).sum(-1), 1e-300)
    return identity + rates / speed[..., None, None], speed


class RateMatrix:
    """A chain in continuous time: one known rate matrix, or every draw of a posterior.

    Times are in the unit of the rates. For a fit that is the unit of the data; days for dates.

    Parameters
    ----------
    rates : array, nested list, DataFrame, dict of dicts, DataArray or scipy.sparse
        Rows are origins. Leading axes are taken as draws. The diagonal makes each row sum to 0,
        or else is all 0 or left out.
    states : labels, optional
        By default the input's own, or 0 to K - 1.
    normalize : bool
        Set the diagonal from the other entries, as for rounded figures.

    Attributes
    ----------
    rates : DataArray, (..., from_state, to_state)
        Rows sum to 0.
    skeleton : TransitionMatrix
        A discrete chain with the same classes, stationary distributions and hitting and
        absorption probabilities. Its steps are not units of time.

    Examples
    --------
    >>> RateMatrix([[-1, 1], [2, -2]], states=["up", "down"]).sojourn_time().values
    array([1. , 0.5])
    """

    def __init__(
        self, rates: object, states: Iterable[Hashable] | None = None, *, normalize: bool = False
    ) -> None:
        if isinstance(rates, TransitionMatrix):
            raise ValueError("A TransitionMatrix holds probabilities. Pass rates per unit of time.")
        if isinstance(rates, RateMatrix):
            rates = rates._as_given(rates.rates)
        matrix, states, lead = read_rates(rates, states, normalize)
        coords = lead.assign(dict.fromkeys(_PAIR, Labelling(states, lead).labels))
        values = matrix.reshape(*lead.sizes.values(), *matrix.shape[1:])
        draws = xr.DataArray(values, coords, (*lead.sizes, *_PAIR), "rates")
        self._assemble(draws, matrix.any(0), is_labelled=not isinstance(states, range))

    @classmethod
    def from_draws(cls, draws: xr.DataArray, allowed: np.ndarray) -> Self:
        """A posterior whose possible moves are declared, and not inferred from its draws.

        Parameters
        ----------
        draws : DataArray, (..., from_state, to_state)
            Rows sum to 0.
        allowed : array of bool, (K, K)
            The possible moves, which count as possible even in a draw where they underflowed.

        Returns
        -------
        RateMatrix
        """
        return cls.__new__(cls)._assemble(draws, np.asarray(allowed, bool), is_labelled=True)

    def _assemble(self, rates: xr.DataArray, allowed: np.ndarray, is_labelled: bool) -> Self:
        self.rates, self._is_labelled, identity = rates, is_labelled, np.eye(len(allowed))
        rates.values.flags.writeable = False  # `skeleton` would not follow a later edit
        steps, speed = uniformised(np, rates.values, identity)
        self._allowed = allowed | (identity > 0)
        self._speed = rates.isel(dict.fromkeys(_PAIR, 0), drop=True).copy(data=speed)
        self.skeleton = TransitionMatrix.from_draws(
            self._as_given(rates.copy(data=steps)), self._allowed
        )
        return self

    def _as_given(self, matrices: xr.DataArray) -> xr.DataArray:
        """Drop the labels 0 to K - 1 unless the user gave them, so the result stays unlabelled."""
        return matrices if self._is_labelled else matrices.drop_vars(_PAIR)

    @property
    def states(self) -> Labels:
        """The labels of the states, in order."""
        return self.skeleton.states

    def to_pandas(self) -> pd.DataFrame:
        """One known matrix as a frame, with origins as its rows.

        Returns
        -------
        DataFrame
        """
        if self.rates.ndim > 2:
            raise ValueError("These are draws, not one rate matrix. Select one from .rates.")
        return pd.DataFrame(self.rates.to_pandas())

    def transition(self, interval: ArrayLike) -> TransitionMatrix:
        """The transition probabilities P(t), the matrix exponential of t times the rates.

        Parameters
        ----------
        interval : float or list of floats
            The time t that passes, 0 or more.

        Returns
        -------
        TransitionMatrix, (..., from_state, to_state)
            For several intervals, (..., interval, from_state, to_state).
        """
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
            self._as_given(draws if times.ndim else draws.isel(interval=0, drop=True)), allowed
        )

    def sojourn_time(self) -> xr.DataArray:
        """The mean time of one stay; infinite in an absorbing state.

        Returns
        -------
        DataArray, (..., state)
        """
        outflow = np.abs(np.einsum("...ii->...i", self.rates.values))
        template = self.rates.isel(to_state=0, drop=True).rename(from_state="state")
        with np.errstate(divide="ignore"):
            return template.copy(data=1 / outflow).rename("sojourn_time")

    def stationary(self) -> xr.DataArray:
        """The long-run share of time in each state.

        Returns
        -------
        DataArray, (..., state)
        """
        return self.skeleton.stationary()

    @documented(TransitionMatrix.mean_passage_time)
    def mean_passage_time(self, target: Selection = None) -> xr.DataArray:
        """The mean time to each state, or to `target`; infinite where arrival is not certain.

        Returns
        -------
        DataArray, (..., from_state, to_state)
            For a `target`, (..., from_state).
        """
        return (self.skeleton.mean_passage_time(target) / self._speed).rename("mean_passage_time")

    def absorption_time(self) -> xr.DataArray:
        """The mean time until a closed class is entered.

        Returns
        -------
        DataArray, (..., from_state)
        """
        return (self.skeleton.absorption_time() / self._speed).rename("absorption_time")

    def absorption_probability(self) -> xr.DataArray:
        """The chance of ending in each closed class, which goes by its first state.

        Returns
        -------
        DataArray, (..., from_state, closed_class)
        """
        return self.skeleton.absorption_probability()

    def __repr__(self) -> str:
        return f"<RateMatrix on {len(self._allowed)} states>"

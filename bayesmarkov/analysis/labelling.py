"""Between users' labels and the array core's positions."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..data.aligned import STATE_DIMS, Labels, aligned, coordinate, distribution, position

type States = Labels | range
"""The labels of a matrix's states, or a range if it has none."""

type Selection = Hashable | Iterable[Hashable]
"""One state, several, or booleans over all."""

type Start = Hashable | Iterable[float] | Mapping[Hashable, float] | xr.DataArray
"""A state, or probabilities over the states."""


class Labelling:
    """The states of a matrix, and the coordinates over its draws."""

    def __init__(self, states: States, lead: xr.Coordinates) -> None:
        self.states, self.lead = states, lead
        self.labels = np.arange(len(states)) if isinstance(states, range) else coordinate(states)
        self._templates: dict[tuple[str, tuple[str, ...]], xr.DataArray | None] = {}

    @cached_property
    def _places(self) -> range | dict[Hashable, int]:
        if isinstance(self.states, range):
            return self.states
        return {state: k for k, state in enumerate(self.states)}

    def is_state(self, label: object) -> bool:
        return isinstance(label, Hashable) and label in self._places

    def place(self, label: Hashable, argument: str) -> int:
        label = _plain(label)
        if isinstance(self._places, range) or not self.is_state(label):
            return position(label, self.states, argument)
        return self._places[label]

    def _is_one(self, given: object) -> bool:
        return isinstance(given, str) or not np.iterable(given) or self.is_state(given)

    def mask(self, given: Any, argument: str) -> np.ndarray:
        """One state, several, or booleans over all, as a mask."""
        mask = np.zeros(len(self.states), bool)
        if self._is_one(given):
            mask[self.place(given, argument)] = True
        elif self._is_mask(given):
            mask = aligned(given, (self.states,), argument) > 0
        else:
            mask[[self.place(label, argument) for label in given]] = True
        if not mask.any():
            raise ValueError(f"{argument} must name at least one state.")
        return mask

    def _is_mask(self, given: object) -> bool:
        # True equals 1, so booleans would otherwise be taken for the states 0 and 1.
        if isinstance(given, list | tuple):
            flags = bool(given) and all(isinstance(x, bool | np.bool_) for x in given)
            return flags and self.labels.dtype != bool
        return pd.api.types.is_bool_dtype(getattr(given, "dtype", None))

    def laws(self, start: Any, argument: str) -> np.ndarray:
        """A state, a distribution, or one for each draw, as (1 or D, K)."""
        if isinstance(start, xr.DataArray) and start.ndim > 1:
            sizes = {**self.lead.sizes, "state": len(self.states)}
            if start.sizes == sizes:
                arranged = start.reindex(state=self.labels).transpose(*sizes)
                laws = arranged.values.reshape(-1, len(self.states))
                if laws.min() >= 0 and np.abs(laws.sum(1) - 1).max() < 1e-8:
                    return laws
            raise ValueError(
                f"{argument} must hold probabilities that sum to 1 over this chain's states, "
                f"with sizes {sizes}."
            )
        if self._is_one(start):
            return np.eye(1, len(self.states), self.place(start, argument))
        if not isinstance(start, Mapping) and not np.ndim(start):
            raise ValueError(f"{argument} must be a state, or probabilities over the states.")
        return distribution(start, self.states, argument)[None]

    def named(self, places: np.ndarray) -> list[Hashable]:
        return self.labels[places].tolist()

    def wrap(self, name: str, values: np.ndarray, *dims: str, **coords: ArrayLike) -> xr.DataArray:
        """Label `values` (D, ...). Dimensions over states hold them all, unless in `coords`."""
        shaped = values.reshape((*self.lead.sizes.values(), *values.shape[1:]))
        # Building indexes costs more than a small solve, so the last of each kind is reused.
        template = self._templates.get((name, dims))
        if coords or template is None or template.shape != shaped.shape:
            axes = {dim: self.labels for dim in dims if dim in STATE_DIMS} | coords
            nothing = np.broadcast_to(0.0, shaped.shape)
            template = xr.DataArray(nothing, self.lead.assign(axes), (*self.lead.dims, *dims), name)
            self._templates[name, dims] = None if coords else template
        return template.copy(deep=False, data=shaped)


def _plain(label: Hashable) -> Hashable:
    """A label taken out of an array or a simulated path, as the Python value that it holds."""
    if isinstance(label, np.generic | np.ndarray | xr.DataArray) and not label.ndim:
        return label.item()
    return label


def quantiles(draws: xr.DataArray, levels: ArrayLike = (0.025, 0.5, 0.975)) -> pd.DataFrame:
    """Posterior quantiles of each entry, which exist even where the posterior mean is infinite.

    Parameters
    ----------
    draws : DataArray, (chain, draw, ...)
        Infinite values are allowed.
    levels : probabilities
        Which quantiles to give.

    Returns
    -------
    DataFrame
        A row for each entry, and a column for each level.

    Examples
    --------
    >>> quantiles(xr.DataArray([[1.0, 2.0, np.inf]], dims=("chain", "draw")), [0.5, 0.9])
    quantile  0.5  0.9
    0         2.0  inf
    """
    over = [dim for dim in ("chain", "draw") if dim in draws.dims]
    levels, entries = np.atleast_1d(levels), draws.isel(dict.fromkeys(over, 0), drop=True)
    values = draws.transpose(*over, ...).values.reshape(-1, entries.size) if entries.size else None
    found = None if values is None else np.quantile(values, levels, 0, method="inverted_cdf").T
    index = entries.coords.to_index() if entries.ndim else None
    return pd.DataFrame(found, index, pd.Index(levels, name="quantile"), dtype=float)

"""Undoing label switching.

Each draw takes the allowed permutation that brings its states closest to a pivot, and the pivot
is refitted to the result until nothing changes. Unlike sorting by one parameter, this separates
states that differ in any parameter.
"""

from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from ..data.aligned import STATE_DIMS
from ..priors.parameter import Values
from .model import BoundModel
from .symmetry import Symmetry, permuted

_MOST_ROUNDS = 50
_DRAWS_AT_ONCE = 256


def features(dims: dict[str, tuple[str, ...]], values: Values) -> np.ndarray:
    """What describes each state by itself in each draw, (D, K, F), given values (D, ...)."""
    columns = []
    for name, array in values.items():
        axes = [1 + i for i, dim in enumerate(dims[name]) if dim in STATE_DIMS]
        array = np.moveaxis(array, axes, range(1, 1 + len(axes)))
        if len(axes) == 2:
            own = np.einsum("dkk...->dk...", array)
            array = own if own.any() else array.sum(2)  # log odds against staying have no diagonal
        if axes and name != "initial":
            columns.append(array.reshape(*array.shape[:2], -1))
    return np.concatenate(columns, axis=2) if columns else values["initial"][..., None]


class Pivot(NamedTuple):
    """Each state's typical features and their spread, (K, F)."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, described: np.ndarray) -> Self:
        """The pivot of draws that are already aligned."""
        least = 1e-6 * described.std((0, 1)) + 1e-150
        return cls(described.mean(0), np.maximum(described.std(0), least))

    @classmethod
    def at(cls, described: np.ndarray, draw: int) -> Self:
        """One draw as the pivot, scaled by the spread over all draws and states."""
        return cls(described[draw], described.std((0, 1)) + 1e-150)

    def orders(self, described: np.ndarray, symmetry: Symmetry) -> np.ndarray:
        """The permutation (D, K) that aligns each draw."""
        orders = []
        for first in range(0, len(described), _DRAWS_AT_ONCE):
            part = described[first : first + _DRAWS_AT_ONCE, :, None]
            distances = (part - self.centre) / self.spread
            orders.append(symmetry.cheapest(np.einsum("djkf,djkf->dkj", distances, distances)))
        return np.concatenate(orders)


def aligning_orders(described: np.ndarray, symmetry: Symmetry, first_pivot: int) -> np.ndarray:
    """Permutations (D, K) that align all draws with each other."""
    orders = Pivot.at(described, first_pivot).orders(described, symmetry)
    for _ in range(_MOST_ROUNDS):
        pivot = Pivot.of(np.take_along_axis(described, orders[..., None], 1))
        previous, orders = orders, pivot.orders(described, symmetry)
        if np.array_equal(previous, orders):
            break
    return orders


def sorted_by(key: np.ndarray, orders: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """Aligning `orders`, changed so that the mean of `key` (D, K) rises as far as is allowed."""
    ranks = np.take_along_axis(key, orders, 1).mean(0).argsort().argsort()
    misplacement = (np.arange(len(ranks))[:, None] - ranks) ** 2.0
    return orders[:, symmetry.cheapest(misplacement[None])[0]]


def relabelled(model: BoundModel, symmetry: Symmetry, values: Values, logp: np.ndarray) -> Values:
    """Draws (D, ...) of the unknowns, aligned and in their fixed order."""
    if symmetry.size == 1:
        return values
    described = features(model.dims, values)
    orders = aligning_orders(described, symmetry, int(logp.argmax()))
    locations = (channel.location(model.constants | values) for channel in model.channels)
    # Where no location differs between states, another parameter of the emissions decides.
    emitted = [p.name for channel in model.channels for p in channel.parameters]
    others = (values[k] for k in emitted if k in values and model.dims[k] == ("state",))
    keys = chain(locations, others)
    telling = (x for x in keys if x is not None and x.ndim == 2 and np.ptp(x, axis=1).any())
    key = next(telling, described[..., 0])
    return permuted(values, model.dims, sorted_by(key, orders, symmetry))

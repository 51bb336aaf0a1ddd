"""Undoing label switching, and telling which mode a draw is in.

Each mode has a pivot. A draw takes the mode and the allowed permutation that bring it closest to
one, and the pivots are refitted to the result until nothing changes. Unlike sorting by one
parameter, this separates states that differ in any parameter, or only in where they lead.
"""

from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from ..priors.parameter import Values
from .model import BoundModel
from .pivot import Features, Pivot
from .symmetry import Symmetry, permuted

_MOST_ROUNDS, _ENOUGH_TO_FIT = 20, 1000
_SETTLED = 2e-3  # the share of draws that may still change places
_FEWEST_IN_MODE = 25  # draws that are enough for a pivot


class Placed(NamedTuple):
    """Each draw's mode (D,), and the permutation (D, K) that aligns it there."""

    modes: np.ndarray
    orders: np.ndarray


class Atlas(NamedTuple):
    """A pivot for each mode. It divides all values into a region for each mode and labelling."""

    pivots: list[Pivot]
    symmetry: Symmetry

    @classmethod
    def of(cls, aligned: Features, modes: np.ndarray, symmetry: Symmetry) -> Self:
        """The atlas of draws that are already placed, without modes that have only a few."""
        found, sizes = np.unique(modes, return_counts=True)
        kept, roots = found[sizes >= min(int(sizes.max()), 8)], Pivot.roots_of(aligned)
        return cls([Pivot.of(aligned.take(modes == m), roots) for m in kept], symmetry)

    def doubtful(self, draws: Features) -> np.ndarray:
        """Which draws lie at the border of two modes."""
        best, second = np.sort([x.nearest(draws, self.symmetry)[1] for x in self.pivots], 0)[:2]
        return second - best < 1

    def place(self, draws: Features) -> Placed:
        orders, costs = zip(*(x.nearest(draws, self.symmetry) for x in self.pivots), strict=True)
        modes = np.nan_to_num(costs, nan=np.inf).argmin(0)
        return Placed(modes, np.array(orders)[modes, np.arange(len(modes))])

    def settled(self, draws: Features) -> tuple[Self, Placed]:
        """The atlas after refitting it to the draws, and where it places them."""
        if (every := len(draws.own) // _ENOUGH_TO_FIT) > 1:
            atlas = self.settled(draws.take(slice(None, None, every)))[0]
            return atlas, atlas.place(draws)
        atlas, placed = self, self.place(draws)
        for _ in range(_MOST_ROUNDS):
            aligned, pivots = draws.permuted(placed.orders), list(atlas.pivots)
            for m in np.flatnonzero(
                np.bincount(placed.modes) >= min(_FEWEST_IN_MODE, len(draws[0]))
            ):
                pivots[m] = Pivot.of(aligned.take(placed.modes == m), pivots[m].roots)
            atlas = atlas._replace(pivots=pivots)
            before, placed = placed, atlas.place(draws)
            moved = (before.modes != placed.modes) | (before.orders != placed.orders).any(1)
            if moved.mean() <= _SETTLED:
                break
        return atlas, placed


def aligning_orders(draws: Features, symmetry: Symmetry, first_pivot: int) -> np.ndarray:
    """Permutations (D, K) that align all draws with each other."""
    return Atlas([Pivot.at(draws, first_pivot)], symmetry).settled(draws)[1].orders


def sorted_by(key: np.ndarray, orders: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """Aligning `orders`, changed so that the mean of `key` (D, K) rises as far as is allowed."""
    ranks = np.take_along_axis(key, orders, 1).mean(0).argsort().argsort()
    misplacement = (np.arange(len(ranks))[:, None] - ranks) ** 2.0
    return orders[:, symmetry.cheapest(misplacement[None])[0]]


def sort_key(model: BoundModel, values: Values) -> tuple[str, np.ndarray]:
    """What orders exchangeable states, in words and as draws (D, K)."""
    everything = model.constants | values
    locations = ((x.location_name, x.location(everything)) for x in model.channels)
    # Where no location differs between states, another parameter of the emissions decides.
    others = (pair for channel in model.channels for pair in channel.traits(everything))
    for name, key in chain(locations, others):
        if key is not None and key.ndim == 2 and np.ptp(key, axis=1).any():
            return name, key
    own = {p.name: model.features({p.name: values[p.name]}).own for p in model.unknowns}
    name = max(own, key=lambda k: (own[k].size > 0, k != "initial"))
    return name, own[name][..., 0] if own[name].size else np.zeros((len(own[name]), 1))


def relabelled(model: BoundModel, symmetry: Symmetry, values: Values, placed: Placed) -> Values:
    """Draws (D, ...) of the unknowns, aligned and in their fixed order.

    The states of each further mode take the labels of the most similar states of mode 0.
    """
    if symmetry.size == 1:
        return values
    orders, key = placed.orders.copy(), sort_key(model, values)[1]
    if np.ptp(placed.modes):
        names = [p.name for x in model.channels for p in x.parameters if p.name in values]
        emitted = model.features({name: values[name] for name in names} or values).own
        emitted = emitted if emitted.size else key[..., None]
        # The mean position of a symbol says little of what a state emits.
        traits = key[..., None] if model.channels[0].labels is None else emitted
        emitted, traits = (np.take_along_axis(x, orders[..., None], 1) for x in (emitted, traits))
        first, *others = (placed.modes == m for m in np.unique(placed.modes))
        for mine in others:
            costs = _unlikeness(emitted[first], emitted[mine], traits[first], traits[mine])
            orders[mine] = orders[mine][:, symmetry.cheapest(costs[None])[0]]
    return permuted(values, model.dims, sorted_by(key, orders, symmetry))


def _unlikeness(ours: np.ndarray, theirs: np.ndarray, *traits: np.ndarray) -> np.ndarray:
    """(K, K), from draws (D, K, F). States that emit alike are paired, the rest by `traits`."""
    gaps = np.abs(ours.mean(0)[:, None] - theirs.mean(0))
    differ = (gaps > 2 * (ours.std(0)[:, None] + theirs.std(0))).any(-1)
    distances = np.square(traits[0].mean(0)[:, None] - traits[1].mean(0)).sum(-1)
    return differ + distances / (distances.sum() + 1e-300)

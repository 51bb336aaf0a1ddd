"""The typical values of aligned draws, and the permutation that brings a draw closest to them."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ..data.aligned import STATE_DIMS
from ..priors.parameter import Values
from .symmetry import Symmetry

type Dims = dict[str, tuple[str, ...]]

_TRIED_ONE_BY_ONE = 24  # permutations
_ENTRIES_AT_ONCE = 2**18
_BEND = 3.0  # in spreads: past it a distance grows linearly, so that no rare value decides


class Features(NamedTuple):
    """Draws of all parameters, by how they move with the states."""

    common: np.ndarray  # (D, 1, F)
    own: np.ndarray  # (D, K, F), with the diagonals of matrices
    pairs: np.ndarray  # (D, K * K, F), with 0 on the diagonal

    @classmethod
    def of(cls, dims: Dims, values: Values) -> Self:
        columns: list[list[np.ndarray]] = [[], [], []]
        for name, array in values.items():
            axes = [1 + i for i, dim in enumerate(dims[name]) if dim in STATE_DIMS]
            array = np.moveaxis(array, axes, range(1, 1 + len(axes)))
            array = array.reshape(*array.shape[: 1 + len(axes)], -1)
            if len(axes) == 2:
                columns[1].append(np.einsum("dkkf->dkf", array))
                array = array * (1 - np.eye(array.shape[1]))[..., None]
            columns[len(axes)].append(array.reshape(len(array), -1, array.shape[-1]))
        n = columns[1][0].shape[1] if columns[1] else 1
        empty = (np.empty((len(array), n**power, 0)) for power in range(3))
        return cls(*(np.concatenate([x, *more], 2) for x, more in zip(empty, columns, strict=True)))

    def take(self, draws: np.ndarray | slice) -> Self:
        return type(self)(*(x[draws] for x in self))

    def permuted(self, orders: np.ndarray) -> Self:
        draws, n = np.arange(len(orders))[:, None], orders.shape[1]
        cells = (n * orders[:, :, None] + orders[:, None, :]).reshape(len(orders), -1)
        return self._replace(own=self.own[draws, orders], pairs=self.pairs[draws, cells])

    def rooted(self, which: tuple[np.ndarray, ...]) -> Self:
        """Square roots even out the noise of small and large probabilities, rates and spreads."""
        pairs = zip(self, which, strict=True)
        return type(self)(*(np.where(chosen, np.sqrt(x.clip(0)), x) for x, chosen in pairs))


def _distance(x: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Minus a log density, summed over the last axis, without its constant."""
    return _BEND * (np.sqrt(_BEND**2 + np.square((x - centre) / spread)) - _BEND).sum(-1)


def _floored(spread: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.maximum(spread, 1e-6 * x.std((0, 1)) + 1e-12 * np.abs(x).max((0, 1)) + 1e-100)


def _lumps(x: np.ndarray, draw: int) -> tuple[np.ndarray, np.ndarray]:
    """A centre and spread (N, F) for each entry of one draw, from draws (D, N, F) in any order.

    Sorted entries that run into each other form a lump, and what differs within it is noise.
    """
    ordered = np.sort(x, 1)
    gaps = np.diff(ordered, axis=1)
    starts = np.vstack([np.ones((1, x.shape[2]), bool), gaps.mean(0) > 3 * gaps.std(0)])
    lump = (starts.T.cumsum() - 1).reshape(starts.T.shape).T

    def average(entries: np.ndarray) -> np.ndarray:
        sums, sizes = np.bincount(lump.ravel(), entries.ravel()), np.bincount(lump.ravel())
        return (sums / sizes)[lump]

    centre = average(ordered.mean(0))
    spread = np.sqrt(average(np.square(ordered - centre).mean(0)))
    ranks = x[draw].argsort(0).argsort(0)
    centre, spread = (np.take_along_axis(y, ranks, 0) for y in (centre, spread))
    # A little of the draw is kept, since states may differ only within lumps.
    return centre + 0.3 * (x[draw] - centre), _floored(spread, x)


class Pivot(NamedTuple):
    """The centre and spread of each feature, after the square root of those that are `roots`."""

    centre: Features
    spread: Features
    roots: tuple[np.ndarray, ...]

    @staticmethod
    def roots_of(draws: Features) -> tuple[np.ndarray, ...]:
        return tuple((x >= 0).all((0, 1)) for x in draws)

    @classmethod
    def of(cls, draws: Features, roots: tuple[np.ndarray, ...] | None = None) -> Self:
        """The pivot of draws that are already aligned."""
        roots = roots or cls.roots_of(draws)
        draws = draws.rooted(roots)
        spreads = (_floored(x.std(0), x) for x in draws)
        return cls(Features(*(x.mean(0) for x in draws)), Features(*spreads), roots)

    @classmethod
    def at(cls, draws: Features, draw: int) -> Self:
        """A pivot in the labels of one draw, from draws that need not be aligned."""
        roots = cls.roots_of(draws)
        centres, spreads = zip(*(_lumps(x, draw) for x in draws.rooted(roots)), strict=True)
        return cls(Features(*centres), Features(*spreads), roots)

    @classmethod
    def on(cls, draws: Features, draw: int) -> Self:
        """One of a few points as the pivot, with each feature scaled by its whole range."""
        roots = cls.roots_of(draws)
        draws = draws.rooted(roots)
        spreads = (_floored(0 * x[draw] + x.std((0, 1)), x) for x in draws)
        return cls(draws.take(np.array(draw)), Features(*spreads), roots)

    def nearest(self, draws: Features, symmetry: Symmetry) -> tuple[np.ndarray, np.ndarray]:
        """The permutations (D, K) that align the draws, and minus their log density (D,) then.

        Neither depends on the labels that a draw came with.
        """
        n_draws, n = draws.own.shape[:2]
        width = n * max(self.centre.own.size, self.centre.pairs.size, 1)
        step = max(1, _ENTRIES_AT_ONCE // width)
        parts = (draws.take(slice(i, i + step)).rooted(self.roots) for i in range(0, n_draws, step))
        orders, costs = zip(*(self._nearest(part, symmetry) for part in parts), strict=True)
        constant = sum(np.log(x).sum() for x in self.spread)
        return np.concatenate(orders), np.concatenate(costs) + constant

    def _nearest(self, draws: Features, symmetry: Symmetry) -> tuple[np.ndarray, np.ndarray]:
        centre, spread = self.centre, self.spread
        own = _distance(draws.own[:, None], centre.own[:, None], spread.own[:, None])
        tried = np.stack([*self._candidates(own, draws.pairs, symmetry)])
        costs = own[np.arange(len(own))[:, None], np.arange(own.shape[1]), tried].sum(2)
        # Moves only add to a cost, so a labelling that is already worse need not be finished.
        best, moves = np.full(len(own), np.inf), draws._replace(own=draws.own[..., :0])
        for candidates in costs.argsort(0):
            at = np.flatnonzero(~(costs[candidates, np.arange(len(own))] >= best))
            if not len(at):
                break
            chosen = candidates[at], at
            pairs = moves.take(at).permuted(tried[chosen]).pairs
            costs[chosen] += _distance(pairs, centre.pairs, spread.pairs).sum(1)
            best[at] = np.fmin(best[at], costs[chosen])
        common = _distance(draws.common[:, 0], centre.common[0], spread.common[0])
        return tried[costs.argmin(0), np.arange(len(own))], costs.min(0) + common

    def _candidates(
        self, own: np.ndarray, pairs: np.ndarray, symmetry: Symmetry
    ) -> Iterator[np.ndarray]:
        n_draws, n = own.shape[:2]
        if symmetry.size <= _TRIED_ONE_BY_ONE:
            # With no parameter over states, the features have only one.
            yield from (np.tile(order[:n] % n, (n_draws, 1)) for order in symmetry)
            return
        yield symmetry.cheapest(own)
        if pairs.size:
            chosen = self._surest_first(np.where(symmetry.swappable, own, np.inf), pairs)
            yield symmetry.cheapest(1.0 * (chosen[..., None] != np.arange(n)))

    def _surest_first(self, costs: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Match one state at a time. Its moves to and from the others then tell those apart.

        ``costs[d, k, j]`` is that of giving the pivot's state k the draw's state j.
        """
        (n_draws, n), far = costs.shape[:2], 1e300
        pairs = pairs.reshape(n_draws, n, n, -1)
        centre, spread = (x.pairs.reshape(n, n, -1) for x in (self.centre, self.spread))
        d, orders, costs = np.arange(n_draws), np.full((n_draws, n), -1), costs.clip(max=far)
        for _ in range(n):
            # What a state costs in every place, such as its noise, says nothing of where it goes.
            least = costs.min(1, keepdims=True, where=orders[..., None] < 0, initial=far)
            costs -= np.where(least < far / 2, least, 0)
            best, second = np.moveaxis(np.partition(costs, 1)[..., :2], -1, 0)
            k = np.where(orders < 0, second - best, -1).argmax(1)
            orders[d, k] = j = costs[d, k].argmin(1)
            costs += _distance(pairs[d, None, j], centre[k, :, None], spread[k, :, None])
            costs += _distance(
                pairs[d, None, :, j],
                *(x[:, k].swapaxes(0, 1)[:, :, None] for x in (centre, spread)),
            )
            costs[d, :, j] = far
        return orders

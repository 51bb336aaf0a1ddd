"""Which relabellings of the states a model's priors and constraints cannot tell apart."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, permutations, product
from math import factorial, prod

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..data.aligned import STATE_DIMS
from ..priors.parameter import Parameter, Values

_MOST_PATTERNS = 720


class Symmetry:
    """A group of permutations; permutation p gives state k the old state ``p[k]``.

    States within a block can be swapped freely. Blocks may also map onto each other as a whole,
    as when a ring is turned or a ladder reversed; each way to do so is a pattern.
    """

    def __init__(self, identities: np.ndarray, parameters: Iterable[Parameter] = ()) -> None:
        n = len(identities)
        self._marks = [identities[:, None]]
        self._links = []
        for parameter in parameters:
            n_axes = sum(dim in STATE_DIMS for dim in parameter.dims)
            if n_axes == 1:
                self._marks.append(parameter.fingerprint().reshape(n, -1))
            elif n_axes == 2:
                self._links.append(parameter.fingerprint().reshape(n, n, -1))

        everyone = np.arange(n)
        self.blocks: list[list[int]] = []
        if len(set(identities)) == n:
            self.blocks = [[state] for state in range(n)]
            self.patterns = [self.blocks]
            return
        for state in range(n):
            for block in self.blocks:
                swapped = everyone.copy()
                swapped[[state, block[0]]] = block[0], state
                if self._alike(everyone, swapped):
                    block.append(state)
                    break
            else:
                self.blocks.append([state])
        self.patterns = list(islice(self._patterns([]), _MOST_PATTERNS))

    def _alike(self, these: Iterable[int], those: Iterable[int]) -> bool:
        a, b = list(these), list(those)
        return all(np.array_equal(x[a], x[b]) for x in self._marks) and all(
            np.array_equal(x[np.ix_(a, a)], x[np.ix_(b, b)]) for x in self._links
        )

    def _patterns(self, images: list[list[int]]) -> Iterator[list[list[int]]]:
        if len(images) == len(self.blocks):
            yield images
            return
        sources = self.blocks[: len(images) + 1]
        for block in self.blocks:
            fits = block not in images and len(block) == len(sources[-1])
            if fits and self._alike(np.concatenate(sources), np.concatenate([*images, block])):
                yield from self._patterns([*images, block])

    @property
    def size(self) -> int:
        return len(self.patterns) * prod(factorial(len(block)) for block in self.blocks)

    @cached_property
    def swappable(self) -> np.ndarray:
        """(K, K): whether some permutation gives state k the old state j."""
        return np.any([self._allowed(images) for images in self.patterns], 0)

    def _allowed(self, images: list[list[int]]) -> np.ndarray:
        allowed = np.zeros([sum(map(len, images))] * 2, bool)
        for block, image in zip(self.blocks, images, strict=True):
            allowed[np.ix_(block, image)] = True
        return allowed

    def __iter__(self) -> Iterator[np.ndarray]:
        """Every permutation, the identity first."""
        order = np.argsort(np.concatenate(self.blocks))
        for images in self.patterns:
            for shuffled in product(*map(permutations, images)):
                yield np.concatenate(shuffled)[order]

    def cheapest(self, costs: np.ndarray) -> np.ndarray:
        """The permutations p (D, K) that minimise the sum of ``costs[d, k, p[k]]``."""
        n_draws, n = costs.shape[:2]
        best, lowest = np.tile(np.arange(n), (n_draws, 1)), np.full(n_draws, np.inf)
        for images in self.patterns:
            allowed = np.where(self._allowed(images), costs, np.inf)
            chosen = allowed.argmin(2)
            for d in np.flatnonzero((np.sort(chosen) != np.arange(n)).any(1)):
                chosen[d] = linear_sum_assignment(allowed[d])[1]
            total = np.take_along_axis(costs, chosen[..., None], 2).sum((1, 2))
            best[total < lowest] = chosen[total < lowest]
            lowest = np.minimum(lowest, total)
        return best


def permuted(values: Values, dims: dict[str, tuple[str, ...]], orders: np.ndarray) -> Values:
    """`values` with every dimension over states reordered, by `orders` (K,) or (draws..., K)."""
    result = {}
    for name, array in values.items():
        for axis, dim in enumerate(dims[name], start=array.ndim - len(dims[name])):
            if dim in STATE_DIMS:
                shape = [*orders.shape[:-1], *[1] * (array.ndim - orders.ndim + 1)]
                shape[axis] = orders.shape[-1]
                array = np.take_along_axis(array, orders.reshape(shape), axis)
        result[name] = array
    return result

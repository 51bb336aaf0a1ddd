"""A chain over a given number of steps."""

import numpy as np
from scipy import sparse

from ..data.limits import require_room
from ..kernels.walk import walk
from .chain import Chain


def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """``first @ second`` with rows brought back to 1, as squaring would double their error."""
    result = first @ second
    return np.divide(result, result.sum(-1, keepdims=True), out=result)


def composed(first: Chain, second: Chain) -> Chain:
    """A step of `first`, then one of `second`."""
    if first.is_sparse and second.is_sparse:
        n_terms = np.diff(second.matrix.indptr)[first.matrix.indices].sum()
        way_out = "Use propagate(), which needs no such matrix."
        require_room((2, min(n_terms, first.size**2)), "The product", way_out)
        return Chain.of(first.matrix @ second.matrix)
    return Chain.of(product(first.dense(), second.dense()))


def power(chain: Chain, steps: int) -> Chain:
    if steps == 0:
        stay = np.arange(chain.size)
        return chain.rebuilt(stay, stay, np.ones((chain.n_draws, chain.size)))
    result = chain
    for bit in f"{steps:b}"[1:]:
        result = composed(result, result)
        result = composed(result, chain) if bit == "1" else result
    return result


def propagate(chain: Chain, laws: np.ndarray, steps: int) -> np.ndarray:
    """The distributions (D, K) that `laws` (D or 1, K) become."""
    # A step by itself costs about K^2 and a call; squaring, K^3 for each binary digit.
    stepwise = steps * (chain.n_draws * chain.structure.graph.nnz + 1e4)
    if stepwise > steps.bit_length() * (chain.n_draws * chain.size**3 / 4 + 1e6):
        return power(Chain(chain.dense(), chain.structure), steps).advance(laws)
    for _ in range(steps):
        laws = chain.advance(laws)
    return np.broadcast_to(laws, (chain.n_draws, chain.size)).copy()


def log_probability(chain: Chain, codes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Of each sequence (D, N), given its first seen state. Gaps, coded -1, are summed over."""
    seen = np.flatnonzero(codes >= 0)
    owners = np.searchsorted(offsets, seen, "right") - 1
    linked = owners[1:] == owners[:-1]
    cells = (np.diff(seen)[linked], codes[seen[:-1]][linked], codes[seen[1:]][linked])
    shape = (cells[0].max(initial=1) + 1, chain.size, chain.size)
    distinct, index = np.unique(np.ravel_multi_index(cells, shape), return_inverse=True)
    lags, origins, targets = np.unravel_index(distinct, shape)
    chances = chain.entries(origins, targets)
    for lag, origin in set(zip(lags[lags > 1].tolist(), origins[lags > 1].tolist(), strict=True)):
        these = (lags == lag) & (origins == origin)
        chances[:, these] = propagate(chain, np.eye(1, chain.size, origin), lag)[:, targets[these]]
    size = (chain.room_for(len(offsets) - 1)[1], len(distinct))
    counts = sparse.csr_array((np.ones(len(index)), (owners[1:][linked], index)), shape=size)
    with np.errstate(divide="ignore"):
        return (counts @ np.log(chances).T).T


def simulate(
    chain: Chain, laws: np.ndarray, n_paths: int, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """State codes (D, paths, steps) of paths whose first states are drawn from `laws`."""
    paths = rng.integers(2**63, size=chain.room_for(n_paths, steps))
    graph = chain.structure.graph
    indptr, targets = graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False)
    walk(indptr, targets, np.ascontiguousarray(chain.weights), np.array(laws, order="C"), paths)
    return paths

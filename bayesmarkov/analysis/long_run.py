"""How a chain settles, and how fast."""

from contextlib import nullcontext

import numpy as np
from scipy.special import xlog1py, xlogy
from threadpoolctl import threadpool_limits

from ..data.limits import require_room
from ..kernels.threads import over_draws
from .chain import Chain
from .evolution import product
from .passage import absorption_probability

_TINY_GAP = 1e-3
_NUMBERS_AT_ONCE = 2**20
_MOST_DOUBLINGS = 1023


def limit(chain: Chain) -> np.ndarray:
    """The time average (D, K, K) of the powers of P."""
    chain.room_for(chain.size, chain.size)
    ends = absorption_probability(chain)[..., chain.structure.closed_class_of]
    return ends * chain.class_laws[:, None]


def spectral_gap(chain: Chain) -> np.ndarray:
    """1 - |lambda| (D,), for the eigenvalue of largest modulus after the one that is 1."""
    if not chain.structure.converges or chain.size == 1:
        return np.full(chain.n_draws, float(chain.structure.converges))
    matrix, law = chain.dense(), chain.class_laws

    def largest(part: slice) -> np.ndarray:
        return np.abs(np.linalg.eigvals(matrix[part] - law[part, None])).max(1)

    # BLAS's own threads wait for each other, ten times over on a busy machine. Draws do not.
    with threadpool_limits(1, "blas") if chain.size > 64 else nullcontext():
        gaps = 1 - np.concatenate(over_draws(largest, chain.n_draws, 30 * chain.size**3))
    for d in np.flatnonzero(gaps < _TINY_GAP):
        # That difference has cancelled. But 1 - lambda is also the reciprocal of the largest
        # eigenvalue of the group inverse of I - P, which elimination gives accurately.
        others = np.delete(np.arange(chain.size), law[d].argmax())
        single = Chain(matrix[d : d + 1], chain.structure)
        visits = single.solve(others, np.eye(len(others))[None])[0]
        inverse = np.nan_to_num(visits - np.outer(visits.sum(1), law[d, others]))
        rates = 1 / max(np.linalg.eigvals(inverse), key=abs)
        refined = (2 * rates.real - abs(rates) ** 2) / (1 + abs(1 - rates))
        # The slowest mode may instead be a near-cycle, with lambda far from 1.
        gaps[d] = refined if refined < gaps[d] + 1e-13 else max(gaps[d], 0.0)
    return gaps


def mixing_time(chain: Chain, distance: float) -> np.ndarray:
    """The fewest steps (D,) after which every start is within `distance` of stationary."""
    if not chain.structure.converges:
        return np.full(chain.n_draws, np.inf)
    matrix, laws = chain.dense(), chain.class_laws[:, None]
    size = max(1, _NUMBERS_AT_ONCE // chain.size**2)
    parts = [slice(first, first + size) for first in range(0, chain.n_draws, size)]
    return np.concatenate([_bisect(matrix[part], laws[part], distance) for part in parts])


def _bisect(matrix: np.ndarray, laws: np.ndarray, distance: float) -> np.ndarray:
    def far(power: np.ndarray) -> np.ndarray:
        return np.abs(power - laws).sum(2).max(1) / 2 > distance

    squares = [matrix]
    while far(squares[-1]).any() and len(squares) < _MOST_DOUBLINGS:
        require_room((len(squares), *matrix.shape), "The search", "Use relaxation_time().")
        squares.append(product(squares[-1], squares[-1]))
    reached = np.broadcast_to(np.eye(matrix.shape[1]), matrix.shape)
    steps = 1.0 * far(reached)
    for digit in reversed(range(len(squares))):
        further = product(reached, squares[digit])
        still = far(further)
        reached = np.where(still[:, None, None], further, reached)
        steps += still * 2.0**digit
    return np.where(far(squares[-1]), np.inf, steps)


def entropy_rate(chain: Chain) -> np.ndarray:
    """Nats a step (D,), in the stationary chain."""
    weights, origins = chain.weights, chain.structure.edges[0]
    # The log of an entry near 1 is taken from the rest of its row, which has not been rounded off.
    large = weights > 0.6
    rest = chain.row_sums(weights * ~large)[:, origins]
    terms = np.where(large, xlog1py(weights, -rest * large), xlogy(weights, weights))
    return 0.0 - (chain.class_laws[:, origins] * terms).sum(1)

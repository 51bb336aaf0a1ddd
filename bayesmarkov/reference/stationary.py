"""The stationary distribution by three methods, and its mean under Dirichlet rows."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv, gammaln, softmax

from .blocks import SMALLEST, Rows
from .estimate import Estimate, sobol_points

REPLICATES = 32
# Past this many free entries, cheap pseudo-random draws beat costly gamma quantiles.
MAX_SOBOL_ENTRIES = 1024


def stationary_by_eigenvector(P: ArrayLike) -> np.ndarray:
    """Return the left eigenvector of eigenvalue 1; a ValueError if it is not unique.

    Parameters
    ----------
    P : (..., K, K) array

    Returns
    -------
    (..., K) array

    Examples
    --------
    >>> stationary_by_eigenvector([[0.9, 0.1], [0.3, 0.7]]).round(6).tolist()
    [0.75, 0.25]
    """
    P = _square(P)
    _require_unique(P)
    values, vectors = np.linalg.eig(_generator(P).mT)
    nearest = abs(values).argmin(axis=-1)[..., None, None]
    vector = abs(np.take_along_axis(vectors, nearest, axis=-1)[..., 0])
    return vector / vector.sum(axis=-1, keepdims=True)


def stationary_by_power(P: ArrayLike) -> np.ndarray:
    """Return the limit of the powers of ``(P + I) / 2``; a ValueError if it is not unique.

    That lazy chain has the same stationary distribution and no period. Repeated squaring never
    subtracts, so tiny entries keep their relative accuracy.

    Parameters
    ----------
    P : (..., K, K) array

    Returns
    -------
    (..., K) array

    Examples
    --------
    >>> stationary_by_power([[0, 1], [1, 0]]).tolist()
    [0.5, 0.5]
    """
    P = _square(P)
    _require_unique(P)
    return _limit(P.reshape(-1, *P.shape[-2:])).reshape(P.shape[:-1])


def stationary_by_solve(P: ArrayLike) -> np.ndarray:
    """Solve the balance equations; ill-conditioned matrices fall back on powers.

    Parameters
    ----------
    P : (..., K, K) array

    Returns
    -------
    (..., K) array
        NaN where the answer is not unique, so that one matrix cannot fail a batch.

    Examples
    --------
    >>> stationary_by_solve([[1, 1e-17], [3e-17, 1]]).round(6).tolist()
    [0.75, 0.25]
    """
    P = _square(P)
    K = P.shape[-1]
    flat = P.reshape(-1, K, K)
    system = _generator(flat).mT
    system[:, -1] = 1
    # The solution for a second, arbitrary right-hand side is large when accuracy is lost.
    sides = np.column_stack([np.eye(K)[-1], np.cos(1 + np.arange(K))])
    with np.errstate(all="ignore"):
        try:
            solution = np.linalg.solve(system, sides)
        except np.linalg.LinAlgError:
            regular = np.isfinite(np.linalg.slogdet(system).logabsdet)
            solution = np.full((len(flat), K, 2), np.nan)
            solution[regular] = np.linalg.solve(system[regular], sides)
    result = solution[..., 0].clip(0)
    poor = ~(abs(solution).max(axis=(1, 2)) < 1e6)
    result[poor] = _limit(flat[poor])
    return result.reshape(P.shape[:-1])


def stationary_mean(concentration: ArrayLike, fixed: ArrayLike | None = None) -> Estimate:
    """Integrate the stationary distribution over a matrix with Dirichlet rows.

    This is not the stationary distribution of the mean matrix. The error comes from 32
    independent scrambles of Sobol points; above 1,024 free entries, from as many batches of
    pseudo-random draws. All seeds are fixed.

    Parameters
    ----------
    concentration, fixed : (K, K) arrays
        As for `Rows`. For a posterior, add the counts to the free entries.

    Returns
    -------
    Estimate of (K,) arrays

    Examples
    --------
    >>> stationary_mean([[1, 2], [1, 1]]).mean.round(3).tolist()
    [0.409, 0.591]
    """
    rows = Rows(concentration, fixed)
    _require_unique(_square(rows.fixed + rows.mass * rows.free))
    alpha = rows.concentration[rows.free]
    if not rows.size:
        exact = stationary_by_power(rows.fixed + rows.mass * rows.free)
        return Estimate(exact, np.zeros_like(exact))
    n = 2 ** int(np.clip(np.log2(2**15 / rows.free.size), 5, 10))
    # A row with no free entry gets a placeholder, which its mask then discards.
    blank = np.where(rows.free.any(axis=1, keepdims=True), -np.inf, np.zeros(rows.shape))
    means = []
    for seed in range(REPLICATES):
        log_gamma = np.tile(blank, (n, 1, 1))
        log_gamma[:, rows.free] = _log_gamma(alpha, n, seed)
        share = softmax(log_gamma, axis=-1).clip(SMALLEST)
        P = np.where(rows.free, rows.mass * share, rows.fixed)
        means.append(stationary_by_solve(P).mean(axis=0))
    return Estimate(np.mean(means, axis=0), np.std(means, axis=0, ddof=1) / np.sqrt(REPLICATES))


def _log_gamma(alpha: np.ndarray, n: int, seed: int) -> np.ndarray:
    """Return (n, len(alpha)) logs of gamma variates, which themselves underflow for small alpha."""
    if len(alpha) > MAX_SOBOL_ENTRIES:
        rng, shape = np.random.default_rng(seed), (n, len(alpha))
        return np.log(rng.standard_gamma(alpha + 1, shape)) - rng.exponential(size=shape) / alpha
    u = sobol_points(n, len(alpha), seed)
    near_zero = (np.log(u) + gammaln(alpha + 1)) / alpha
    return np.where(near_zero < -40, near_zero, np.log(gammaincinv(alpha, u).clip(SMALLEST)))


def _square(P: ArrayLike) -> np.ndarray:
    P = np.asarray(P, dtype=float)
    if P.ndim < 2 or P.shape[-1] != P.shape[-2]:
        raise ValueError(f"a transition matrix must be square, not of shape {P.shape}")
    return P


def _generator(P: np.ndarray) -> np.ndarray:
    """Return P - I from the off-diagonal entries, as the diagonal may have rounded to 1."""
    identity = np.eye(P.shape[-1])
    moves = P * (1 - identity)
    return moves - identity * moves.sum(axis=-1, keepdims=True)


def is_unique(P: np.ndarray) -> np.ndarray:
    """There is one closed class exactly when some state can be reached from every state."""
    reach = (P > 0) + np.eye(P.shape[-1])
    for _ in range(P.shape[-1].bit_length()):
        reach = np.sign(reach @ reach)
    return reach.all(axis=-2).any(axis=-1)


def _require_unique(P: np.ndarray) -> None:
    if not is_unique(P).all():
        raise ValueError("the stationary distribution is not unique: several classes are closed")


def _limit(P: np.ndarray) -> np.ndarray:
    """Square (B, K, K) lazy chains until their rows agree; NaN for those that never do."""
    result = np.full(P.shape[:-1], np.nan)
    todo = np.flatnonzero(is_unique(P) & np.isfinite(P).all(axis=(1, 2)))
    power = (P[todo] + np.eye(P.shape[-1])) / 2
    for _ in range(1200):  # 2**1200 steps outlast the smallest float's waiting time
        if not todo.size:
            break
        power = power @ power
        power /= power.sum(axis=-1, keepdims=True)
        done = (np.ptp(power, axis=1) <= 1e-12 * power.max(axis=1) + SMALLEST).all(axis=1)
        result[todo[done]] = power[done].mean(axis=1)
        todo, power = todo[~done], power[~done]
    return result

"""Matrix exponentials for many rate matrices and intervals at once."""

import numpy as np

_MOST_ENTRIES = 2**21
_MOST_HALVINGS = 60


def exponentials(Q: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return ``expm(Q t)`` as (B, n, K, K), for Q (B, K, K) and positive `times` (n,).

    Entries off the diagonal are not negative, and rows sum to 0 or less. With q the fastest rate
    of leaving, exp(Qt) = exp(-qt) sum_m (Q + qI)^m t^m / m!. No term is negative, so tiny entries
    stay accurate, and all intervals share the powers. Large qt is halved first, and the result
    squared. Past qt of about 1e18 the answer is NaN.
    """
    (B, K, _), longest = Q.shape, times.max()
    # Further terms cost less than squarings if many intervals share them.
    reach = min(len(times), 16)
    n_terms = K + 15 + 3 * reach
    if (most := max(1, _MOST_ENTRIES // (n_terms * K * K))) < B:
        return np.concatenate([exponentials(Q[b : b + most], times) for b in range(0, B, most)])

    speed = -np.diagonal(Q, 0, 1, 2).min(axis=1)
    halvings = np.ceil(np.log2(np.maximum(speed * longest / reach, 1)))
    halvings[halvings > _MOST_HALVINGS] = np.nan
    span = longest / 2**halvings
    shifted = (Q + speed[:, None, None] * np.eye(K)) * span[:, None, None]
    terms = np.empty((B, n_terms, K, K))
    terms[:, 0] = power = np.eye(K)
    for m in range(1, n_terms):
        terms[:, m] = power = power @ shifted / m
    shares = times / longest
    result = np.vander(shares, n_terms, increasing=True) @ terms.reshape(B, n_terms, K * K)
    result *= np.exp(-np.outer(speed * span, shares))[..., None]
    result = result.reshape(B, len(times), K, K)
    for done in range(_MOST_HALVINGS):
        if not (todo := halvings > done).any():
            break
        half = result[todo]
        # Rounding must not lift a row's sum past 1, as squaring would compound it.
        half /= np.maximum(half @ np.ones((K, 1)), 1)
        result[todo] = half @ half
    return result

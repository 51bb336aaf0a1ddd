"""Matrix exponentials of rate matrices over many intervals, and their gradient.

With B = I + Q / speed, which has no negative entry, exp(Q t) is the Poisson(speed t) mixture of
the powers of B. Nothing cancels, no eigenvectors are needed, and the intervals share the powers.
A long interval is halved until the series is short, and the result squared back. Rows are brought
back to 1 after each squaring, or stiff rates would amplify their rounding.
"""

from functools import partial

import numpy as np

from .compiler import inner, kernel

_LONGEST_SERIES = 16.0  # in expected jumps
_NEGLIGIBLE = 1e-17
_MOST_SQUARINGS = 1100


@partial(inner, forceinline=True)
def _add_product(n: int, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    for i in range(n):
        for j in range(n):
            total = out[i, j]
            for k in range(n):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@partial(inner, forceinline=True)
def _dot(a: np.ndarray, b: np.ndarray, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@partial(inner, fastmath=False)  # or the division would join the chain of products
def _poisson(mean: float, n_states: int, weights: np.ndarray) -> int:
    """Fill `weights` until the rest is negligible even for the states that are farthest apart."""
    weight, bar = np.exp(-mean), -1.0
    for n in range(len(weights)):
        weights[n] = weight
        if n > mean and weight <= bar:
            return n
        if n == n_states - 1:
            bar = _NEGLIGIBLE * min(1.0, weight * 1e3)
        weight *= mean / (n + 1)
    return len(weights)


@kernel
def exponentials(
    rates: np.ndarray, owners: np.ndarray, times: np.ndarray, cotangents: np.ndarray
) -> np.ndarray:
    """``expm(Q[owners] * times)`` (V, K, K) or, if `cotangents` are given, their pullback.

    `rates` (G, K, M) holds each Q off its diagonal. Columns past K lead out for good. `owners`
    does not decrease.
    """
    n, m = rates.shape[1:]
    backward, most = len(cotangents) > 0, 80 + m
    result = np.zeros(rates.shape) if backward else np.empty((len(times), n, n))
    powers, d_powers = np.empty((most, m, m)), np.empty((most, m, m))
    flat, d_flat = powers.reshape(most, m * m), d_powers.reshape(most, m * m)
    weights, squares, d_square = np.empty(most), np.empty((64, m, m)), np.empty((2, m, m))
    base, d_base = np.empty((m, m)), d_square.reshape(2, m * m)[0]
    speed, known, by_entry = 1.0, 0, np.empty((m * m, most))
    for v in range(len(times)):
        g = owners[v]
        if v == 0 or g != owners[v - 1]:
            base[:], speed, known = 0.0, 1e-300, 1
            for i in range(n):
                for j in range(m):
                    if i != j:
                        base[i, j] = rates[g, i, j]
                        base[i, i] -= rates[g, i, j]
                speed = max(speed, -base[i, i])
            for i in range(m):
                for j in range(m):
                    powers[0, i, j], d_powers[0, i, j] = i == j, 0.0
                    by_entry[i * m + j, 0] = i == j
                    base[i, j] = max(base[i, j] / speed + (i == j), 0.0)

        mean, halvings = speed * times[v], 0
        while mean > _LONGEST_SERIES and halvings < _MOST_SQUARINGS:
            mean, halvings = mean / 2, halvings + 1
        terms = _poisson(mean, m, weights)
        while known < terms:
            for e in range(m * m):
                flat[known, e], d_flat[known, e] = 0.0, 0.0
            _add_product(m, powers[known - 1], base, powers[known])
            for e in range(m * m):
                by_entry[e, known] = flat[known, e]
            known += 1
        if halvings >= len(squares):
            squares = np.empty((_MOST_SQUARINGS + 1, m, m))
        if halvings or not backward:
            for i in range(m):
                for j in range(m):
                    squares[0, i, j] = _dot(weights, by_entry[i * m + j], terms)
        for s in range(1, halvings + 1):
            squares[s] = 0.0
            _add_product(m, squares[s - 1], squares[s - 1], squares[s])
            for i in range(m):
                total = squares[s, i].sum()
                for j in range(m):
                    squares[s, i, j] /= total
        if not backward:
            for i in range(n):
                for j in range(n):
                    result[v, i, j] = squares[halvings, i, j]
            continue

        for i in range(m):
            for j in range(m):
                d_square[0, i, j] = cotangents[v, i, j] if i < n and j < n else 0.0
        for s in range(halvings, 0, -1):
            for i in range(m):
                mean_pull = 0.0
                for j in range(m):
                    mean_pull += d_square[0, i, j] * squares[s, i, j]
                for j in range(m):
                    d_square[1, i, j], d_square[0, i, j] = d_square[0, i, j] - mean_pull, 0.0
            _add_product(m, d_square[1], squares[s - 1].T, d_square[0])
            _add_product(m, squares[s - 1].T, d_square[1], d_square[0])
        for term in range(terms):
            weight = weights[term]
            for e in range(m * m):
                d_flat[term, e] += weight * d_base[e]
        if v == len(times) - 1 or g != owners[v + 1]:
            d_square[0] = 0.0
            for term in range(known - 1, 0, -1):
                _add_product(m, powers[term - 1].T, d_powers[term], d_square[0])
                _add_product(m, d_powers[term], base.T, d_powers[term - 1])
            for i in range(n):
                for j in range(m):
                    result[g, i, j] = (d_square[0, i, j] - d_square[0, i, i]) / speed
    return result

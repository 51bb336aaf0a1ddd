"""Small linear systems, which give NaN or infinity where they have no solution, and no error."""

import numpy as np

from .compiler import inner


@inner
def solve(a: np.ndarray, b: np.ndarray) -> None:
    """Replace `b` (n, m) by the solution of ``a @ x = b``. This spoils `a`."""
    n, m = b.shape
    for k in range(n):
        pivot = k
        for i in range(k + 1, n):
            pivot = i if abs(a[i, k]) > abs(a[pivot, k]) else pivot
        for j in range(k, n):
            a[k, j], a[pivot, j] = a[pivot, j], a[k, j]
        for j in range(m):
            b[k, j], b[pivot, j] = b[pivot, j], b[k, j]
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            if factor != 0:
                for j in range(k + 1, n):
                    a[i, j] -= factor * a[k, j]
                for j in range(m):
                    b[i, j] -= factor * b[k, j]
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            for j in range(m):
                b[i, j] -= a[i, k] * b[k, j]
        for j in range(m):
            b[i, j] /= a[i, i]


@inner
def cholesky(a: np.ndarray) -> None:
    """Replace `a` by its lower factor, reading only its lower triangle."""
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= a[i, k] * a[j, k]
            a[j, i] = 0.0
            a[i, j] = rest / a[j, j] if j < i else np.sqrt(rest)

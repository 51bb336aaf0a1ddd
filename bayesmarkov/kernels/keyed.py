"""Random numbers that are a function of two keys, whatever else is drawn with them."""

import numpy as np
from numba import uint64

from .compiler import exact_kernel, inlined
from .elimination import FLOOR


@inlined
def _scrambled(bits: np.uint64) -> np.uint64:
    """The output function of the SplitMix64 generator."""
    bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return bits ^ bits >> uint64(31)


@inlined
def _uniform(state: np.ndarray) -> float:
    state[0] += uint64(0x9E3779B97F4A7C15)
    return ((_scrambled(state[0]) >> uint64(12)) + 0.5) * 2.0**-52


@inlined
def _normal(state: np.ndarray) -> float:
    return np.sqrt(-2 * np.log(_uniform(state))) * np.cos(2 * np.pi * _uniform(state))


@inlined
def _seed(draw_key: int, own_key: int) -> np.uint64:
    return _scrambled(uint64(draw_key) + _scrambled(uint64(own_key)))


@exact_kernel
def normals(draw_keys: np.ndarray, own_keys: np.ndarray, n: int) -> np.ndarray:
    """Standard normal numbers (D, S, n), given keys (D,) and (S,)."""
    result, state = np.empty((len(draw_keys), len(own_keys), n)), np.empty(1, np.uint64)
    for d, s in np.ndindex(result.shape[:2]):
        state[0] = _seed(draw_keys[d], own_keys[s])
        for i in range(n):
            result[d, s, i] = _normal(state)
    return result


@exact_kernel
def _log_gamma(shape: float, state: np.ndarray) -> float:
    """The log of a Gamma variable, by Marsaglia and Tsang's rejection method."""
    boost = np.log(_uniform(state)) / shape if shape < 1 else 0.0
    d = shape + (shape < 1) - 1 / 3
    while True:
        normal = _normal(state)
        step = normal / np.sqrt(9 * d)
        if step > -1:
            log_cube = 3 * np.log1p(step)
            if np.log(_uniform(state)) < normal**2 / 2 + d * (log_cube - np.expm1(log_cube)):
                return np.log(d) + log_cube + boost


@exact_kernel
def dirichlet_rows(shapes: np.ndarray, draw_keys: np.ndarray, own_keys: np.ndarray) -> np.ndarray:
    """Matrices (D, S, K, K) with Dirichlet rows of these `shapes`, given keys (D, S) and (S,)."""
    result, state = np.zeros(shapes.shape), np.empty(1, np.uint64)
    for d, s in np.ndindex(draw_keys.shape):
        state[0] = _seed(draw_keys[d, s], own_keys[s])
        for i in range(shapes.shape[2]):
            own, row, top, total = shapes[d, s, i], result[d, s, i], -np.inf, 0.0
            for j in range(len(row)):
                row[j] = _log_gamma(own[j], state) if own[j] > 0 else -np.inf
                top = max(top, row[j])
            for j in range(len(row)):
                row[j] = np.exp(row[j] - top)
                total += row[j]
            for j in range(len(row)):
                row[j] = max(row[j] / total, FLOOR * (own[j] > 0))
    return result

"""Elementary functions that the compiler can vectorise, which it cannot do with the C library's."""

from functools import partial
from math import factorial

import numpy as np

from .compiler import inner

_LOWEST, _HIGHEST = -708.0, 709.0  # beyond them a result would be subnormal, or near overflow
_LN2_HIGH = float(np.float32(np.log(2)))  # short enough for its multiples to be exact
_LN2_LOW = -1.904654299957768e-09
_PI_HIGH, _PI_LOW, _PI_LOWEST = float(np.float32(np.pi)), -8.742278012618954e-08, 1.2246468e-16
_EXP_SERIES = tuple(1 / factorial(n) for n in range(13, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(21, 0, -2))
_SIN_SERIES = tuple((-1) ** (n // 2) / factorial(n) for n in range(21, 0, -2))
_ROOT_OF_HALF = int(np.float64(np.sqrt(0.5)).view(np.int64))

# Reordering their sums would undo the splitting of the constants.
_in_order = partial(inner, fastmath={"contract"}, forceinline=True)


@_in_order
def exp(x: float) -> float:
    """Results under 1e-307 are 0, and those over 8e307 infinite."""
    within = x if x > _LOWEST else _LOWEST
    doublings = np.rint((within if within < _HIGHEST else _HIGHEST) * (1 / np.log(2)))
    rest, series = (x - doublings * _LN2_HIGH) - doublings * _LN2_LOW, 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    power = np.int64((np.int64(np.int32(doublings)) + 1023) << 52).view(np.float64)
    result = 0.0 if x < _LOWEST else series * power
    return np.inf if x > _HIGHEST else result


@_in_order
def log(x: float) -> float:
    tiny = x < 1e-300
    bits = np.float64(x * 2.0**100 if tiny else x).view(np.int64)
    doublings = (bits - _ROOT_OF_HALF) >> 52
    near_one = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio, series = (near_one - 1) / (near_one + 1), 0.0
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    n = np.int32(doublings) - (100.0 if tiny else 0.0)
    result = n * _LN2_HIGH + (n * _LN2_LOW + series * ratio)
    odd = -np.inf if x == 0 else (x if x > 0 else np.nan)
    return result if (x > 0) & (x < np.inf) else odd


@_in_order
def sine(x: float, shift: float) -> float:
    """sin(x + shift * pi), for angles of up to a million or so."""
    turns = np.rint(x * (1 / np.pi) + shift)
    n = turns - shift
    rest, series = ((x - n * _PI_HIGH) - n * _PI_LOW) - n * _PI_LOWEST, 0.0
    for coefficient in _SIN_SERIES:
        series = series * (rest * rest) + coefficient
    return series * rest * (1 - 2 * abs(turns - 2 * np.rint(turns / 2)))

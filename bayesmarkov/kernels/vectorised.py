"""An exponential that the compiler can vectorise, which it cannot do with the C library's."""

from functools import partial
from math import factorial

import numpy as np

from .compiler import kernel

_LOWEST = -708.0  # below it the result would be subnormal
_LN2_HIGH = float(np.float32(np.log(2)))  # short enough for its multiples to be exact
_LN2_LOW = -1.904654299957768e-09
_TAYLOR = tuple(1 / factorial(n) for n in range(13, -1, -1))


@partial(kernel, fastmath={"contract"})
def exponentiate(values: np.ndarray) -> None:
    """In place, for a flat array with no positive entry. Results under 1e-307 become 0."""
    for i in range(len(values)):
        x = values[i]
        doublings = np.rint((x if x > _LOWEST else _LOWEST) * (1 / np.log(2)))
        rest, series = (x - doublings * _LN2_HIGH) - doublings * _LN2_LOW, 0.0
        for coefficient in _TAYLOR:
            series = series * rest + coefficient
        power = np.int64((np.int64(np.int32(doublings)) + 1023) << 52).view(np.float64)
        values[i] = 0.0 if x < _LOWEST else series * power

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesmarkov.kernels.vectorised import exp, log, sine

EPSILON = np.finfo(float).eps


@numba.njit
def each(x):
    found = np.empty((4, len(x)))
    for i in range(len(x)):
        found[0, i], found[1, i] = exp(x[i]), log(x[i])
        found[2, i], found[3, i] = sine(x[i], 0.0), sine(x[i], 0.5)
    return found


def test_they_match_numpy_to_rounding(rng):
    x = np.concatenate([rng.uniform(-708, 708, 100_000), rng.normal(size=1000), [0, 1e-300]])
    assert_allclose(each(x)[0], np.exp(x), rtol=2 * EPSILON)
    assert_allclose(each(x)[2:], [np.sin(x), np.cos(x)], rtol=0, atol=3 * EPSILON)
    x = np.concatenate([np.exp(x), 1 + rng.normal(0, 1e-9, 1000), [5e-324, 1e-310, 1.7e308]])
    assert_allclose(each(x)[1], np.log(x), rtol=3 * EPSILON)


@pytest.mark.parametrize(
    ("which", "x", "expected"),
    [
        (0, [0, -709, -1e300, -np.inf, np.nan, 710, np.inf], [1, 0, 0, 0, np.nan, np.inf, np.inf]),
        (
            1,
            [1, 0, -0.0, -1, np.inf, -np.inf, np.nan],
            [0, -np.inf, -np.inf, np.nan, np.inf, np.nan, np.nan],
        ),
        (2, [0, np.inf, np.nan], [0, np.nan, np.nan]),
    ],
)
def test_the_ends_of_their_ranges(which, x, expected):
    assert_array_equal(each(np.tile(x, 20))[which], np.tile(expected, 20))

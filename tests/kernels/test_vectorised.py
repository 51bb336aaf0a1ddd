import numpy as np

from bayesmarkov.kernels.vectorised import exponentiate


def test_it_matches_numpy_to_rounding(rng):
    x = -np.concatenate([rng.uniform(0, 708, 100_000), rng.exponential(size=1000), [0, 1e-300]])
    expected = np.exp(x)
    exponentiate(x)
    np.testing.assert_allclose(x, expected, rtol=2 * np.finfo(float).eps)


def test_the_ends_of_its_range():
    x = np.tile([0, -709, -1e300, -np.inf, np.nan], 20)
    exponentiate(x)
    np.testing.assert_array_equal(x, np.tile([1, 0, 0, 0, np.nan], 20))

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayesmarkov import reference
from bayesmarkov.tensor.stationary import stationary_distribution


@pytest.fixture(scope="module", params=["NUMBA", "JAX", "FAST_COMPILE"])
def function(request):
    matrix, weights = pt.dmatrix(), pt.dvector()
    law = stationary_distribution(matrix)
    gradient = pytensor.grad((law * weights).sum(), matrix)
    return pytensor.function([matrix, weights], [law, gradient], mode=request.param)


def test_value_and_gradient(function, rng):
    matrix, weights = rng.dirichlet(np.ones(4), 4), rng.normal(size=4)
    direction = 1e-6 * (rng.dirichlet(np.ones(4), 4) - matrix)
    law, gradient = function(matrix, weights)
    np.testing.assert_allclose(law, reference.stationary_by_eigenvector(matrix), rtol=1e-12)
    up, down = reference.stationary_by_solve(np.array([matrix + direction, matrix - direction]))
    assert (gradient * direction).sum() == pytest.approx((up - down) @ weights / 2, rel=1e-7)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [([[1, 1e-17], [3e-17, 1]], [0.75, 0.25]), ([[1, 0], [0.5, 0.5]], [1, 0])],
)
def test_tiny_rates_and_transient_states(function, matrix, expected):
    law, gradient = function(np.array(matrix, float), np.array([1.0, 0.0]))
    np.testing.assert_allclose(law, expected, atol=1e-15)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("mode", ["NUMBA", "JAX", "FAST_COMPILE"])
def test_no_single_answer_is_nan(mode):
    matrix = pt.dmatrix()
    law = pytensor.function([matrix], stationary_distribution(matrix), mode=mode)
    two_classes = [[0.7, 0.3, 0, 0], [0.1, 0.9, 0, 0], [0, 0, 0.35, 0.65], [0, 0, 0.2, 0.8]]
    assert np.isnan(law(np.array(two_classes))).all()
    np.testing.assert_allclose(law(np.roll(np.eye(40), 1, 0)), 1 / 40)

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmarkov.reference import Rows, enumerate_posterior

HALF = Rows([0, 0], 0.5)
VISIBLE = Rows(np.zeros((2, 2)), np.eye(2))


def test_known_posterior():
    y = [0, 0, 0, 1, 0, 1, 1, 1, 1, 0, 1, 1]
    means = enumerate_posterior([y], HALF, Rows([[4, 1], [1, 4]]), Rows([[5, 1], [1, 5]]))
    assert_allclose(np.diag(means["transition"]), [0.730891, 0.855349], rtol=0, atol=5e-7)
    assert_allclose(np.diag(means["emission"]), [0.828739, 0.813903], rtol=0, atol=5e-7)


def test_visible_states_are_conjugate_across_chunks():
    y = [[0] * 6, [1] * 10 + [0, -1]]
    means = enumerate_posterior(y, Rows([1, 2]), Rows(np.ones((2, 2))), VISIBLE)
    assert_allclose(means["initial"], [2 / 5, 3 / 5])
    assert_allclose(means["transition"], [[6 / 7, 1 / 7], [2 / 12, 10 / 12]])


def test_refusals():
    with pytest.raises(ValueError, match="MAX_PATHS"):
        enumerate_posterior([[0] * 19], HALF, VISIBLE, VISIBLE)
    with pytest.raises(ValueError, match="impossible"):
        enumerate_posterior([[0, 1]], HALF, VISIBLE, VISIBLE)

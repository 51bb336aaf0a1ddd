import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmarkov.reference import baum_welch, categorical_log_likelihood

START = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]]


def test_visible_states_give_the_count_estimates():
    y = [[0, 0, 0, 1, 1, 0], [1, 0]]
    fit = baum_welch(y, *START[:2], np.eye(2))
    assert_allclose(fit.transition, [[2 / 3, 1 / 3], [2 / 3, 1 / 3]])
    fit = baum_welch(y, *START[:2], np.eye(2), {"transition": [[3, 2], [0, 0]]})
    assert_allclose(fit.transition, [[4 / 6, 2 / 6], [0.2, 0.8]])


def test_map_is_a_local_maximum():
    y = [[0, 0, 0, 1, 0, -1, 1, 1, 1, 0, 1, 1], [1, 1, 0]]
    fit = baum_welch(y, *START, priors={"initial": 2, "transition": 2, "emission": 2})
    rng = np.random.default_rng(0)
    nearby = []
    for value in fit[:3]:
        noise = 1e-3 * rng.normal(size=(100, *value.shape[:-1], 1)) * [1, -1]
        nearby.append(np.concatenate([value[None], value + noise]))
    likelihood = categorical_log_likelihood(*nearby, y)
    density = likelihood + sum(np.log(x).reshape(101, -1).sum(axis=1) for x in nearby)
    assert fit.converged
    assert density.argmax() == 0
    assert_allclose(fit.log_likelihood, likelihood[0])


def test_refusals():
    with pytest.raises(ValueError, match="at least 1"):
        baum_welch([[0]], *START, priors={"emission": 0.5})
    with pytest.raises(ValueError, match="'emissions'"):
        baum_welch([[0]], *START, priors={"emissions": 2})
    with pytest.raises(ValueError, match=r"sequences\[0\] is impossible"):
        baum_welch([[0, 1]], [1, 0], np.eye(2), np.eye(2))

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmarkov.reference import (
    stationary_by_eigenvector,
    stationary_by_power,
    stationary_by_solve,
    stationary_mean,
)

SOLVERS = [stationary_by_eigenvector, stationary_by_power, stationary_by_solve]
EHRENFEST = np.diag([4, 3, 2, 1], 1) / 4 + np.diag([1, 2, 3, 4], -1) / 4


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("P", "expected"),
    [
        ([[1]], [1]),
        ([[0.5, 0.25, 0.25], [0.5, 0, 0.5], [0.25, 0.25, 0.5]], [0.4, 0.2, 0.4]),
        (EHRENFEST, np.array([1, 4, 6, 4, 1]) / 16),
        ([[1, 1e-17], [3e-17, 1]], [0.75, 0.25]),
        ([[0, 1, 0], [0.5, 0, 0.5], [0, 0, 1]], [0, 0, 1]),
    ],
)
def test_known_chains(solver, P, expected):
    assert_allclose(solver(P), expected, atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
def test_batches_are_invariant(solver):
    P = np.random.default_rng(0).dirichlet(np.ones(4), (2, 3, 4))
    pi = solver(P)
    assert_allclose(np.einsum("...i,...ij->...j", pi, P), pi)
    assert_allclose(pi.sum(axis=-1), 1)


@pytest.mark.parametrize("solver", SOLVERS[1:])
def test_nearly_separate_blocks(solver):
    P = np.kron(np.eye(2), [[0.7, 0.3], [0.3, 0.7]])
    P[1, 2], P[2, 1] = 1e-40, 3e-40
    assert_allclose(solver(P), [0.375, 0.375, 0.125, 0.125])


def test_several_closed_classes():
    for solver in (*SOLVERS[:2], stationary_mean):
        with pytest.raises(ValueError, match="not unique"):
            solver(np.eye(2))
    assert_allclose(stationary_by_solve([np.eye(2), [[0, 1], [1, 0]]]), [[np.nan] * 2, [0.5] * 2])


def test_mean_is_not_that_of_the_mean_matrix():
    mean, error = stationary_mean([[1, 2], [1, 1]])
    assert error[0] < 1e-4
    assert abs(mean[0] - 0.409137) < 4 * error[0] + 5e-7


def test_mean_with_a_fixed_row():
    # E[1 / (1 + p)] for uniform p
    mean, error = stationary_mean([[1, 1], [0, 0]], [[0, 0], [1, 0]])
    assert abs(mean[0] - np.log(2)) < 4 * error[0]


@pytest.mark.parametrize(("K", "alpha"), [(3, 0.01), (3, 1e7), (40, 0.5)])
def test_exchangeable_states_have_equal_means(K, alpha):
    mean, error = stationary_mean(np.full((K, K), alpha))
    assert np.all(abs(mean - 1 / K) < 5 * error)
    assert np.all(error < 0.02 / K)

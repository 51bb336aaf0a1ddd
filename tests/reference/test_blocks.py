import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bayesmarkov.reference import Independent, Rows


def test_rows_round_trip_and_keep_fixed_entries():
    alpha = [[0.01, 0, 2, 1e7], [0, 1, 0, 0], [0, 0, 0, 0]]
    rows = Rows(alpha, [[0, 0.3, 0, 0], [0.1, 0, 0, 0], [0, 0, 0, 1]])
    z = 30 * np.random.default_rng(0).normal(size=(50, 2))
    values, _ = rows.constrain(z)
    assert rows.size == 2
    assert_allclose(values.sum(axis=-1), 1)
    assert_array_equal(values[:, 0, 1], 0.3)
    assert_array_equal(values[0, 1:], [[0.1, 0.9, 0, 0], [0, 0, 0, 1]])
    assert_allclose(rows.unconstrain(values), z, atol=1e-10)


def test_rows_density_is_dirichlet_times_jacobian():
    alpha = [0.5, 2, 7]
    values, log_prior = Rows(alpha).constrain(np.random.default_rng(0).normal(size=(5, 2)))
    assert_allclose(log_prior, stats.dirichlet(alpha).logpdf(values.T) + np.log(values).sum(1))


def test_corrupted_rows_have_finite_coordinates():
    assert np.isfinite(Rows(np.ones((2, 3))).unconstrain([[0, 0, 0], [np.nan, -1, 7]])).all()


@pytest.mark.parametrize(
    ("alpha", "fixed"), [([-1, 1], None), ([0, 0], None), ([0, 1], [2, 0]), ([0, 1], [-1, 0])]
)
def test_invalid_rows_are_refused(alpha, fixed):
    with pytest.raises(ValueError, match="non-negative"):
        Rows(alpha, fixed)


@pytest.mark.parametrize(
    "distribution",
    [
        stats.norm(1e6, 1e-2),
        stats.gamma(2, scale=1e-6),
        stats.beta(2, 3, loc=-1, scale=5),
        stats.truncnorm(-np.inf, 1),
    ],
)
def test_independent_is_normalised_and_invertible(distribution):
    block = Independent(distribution, ())
    z = np.linspace(-25, 25, 2001)[:, None]
    values, log_prior = block.constrain(z)
    assert np.trapezoid(np.exp(log_prior), z[:, 0]) == pytest.approx(1, abs=1e-7)
    assert_allclose(block.unconstrain(values)[800:1200], z[800:1200], atol=1e-7)

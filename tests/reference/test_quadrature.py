from functools import partial
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from bayesmarkov.reference import (
    MAX_PARAMETERS,
    Independent,
    Rows,
    categorical_log_likelihood,
    dirichlet_moments,
    enumerate_posterior,
    posterior_means,
    stationary_by_solve,
)

Y = [0, 0, 0, 1, 0, 1, 1, 1, 1, 0, 1, 1]
FLAT = {"initial": Rows([1, 1]), "transition": Rows(np.ones((2, 2)))}
FLAT["emission"] = FLAT["transition"]


def assert_close(result, name, exact, largest_error):
    """Within 4.5 stated errors (1 false alarm in 150,000 entries), and those usefully small."""
    assert result.problem is None
    mean, error = result.estimates[name]
    assert np.all(abs(mean - exact) <= 4.5 * error + 1e-12)
    assert np.all(error <= largest_error)


def hmm(sequences):
    return lambda values: categorical_log_likelihood(**values, sequences=sequences)


def multinomial(counts):
    return lambda values: (np.log(values["p"]) * counts).reshape(len(values["p"]), -1).sum(axis=1)


def relabel(order, values):
    return {
        "initial": values["initial"][:, order],
        "transition": values["transition"][:, order][:, :, order],
        "emission": values["emission"][:, order],
    }


SWAP = partial(relabel, [1, 0])


def invariants(values):
    P, E = values["transition"], values["emission"]
    return {"x": np.column_stack([P[:, 0, 0] + P[:, 1, 1], abs(E[:, 0, 0] - E[:, 1, 0])])}


@pytest.mark.parametrize("alpha", [0.01, 0.5, 1, 1e7])
def test_conjugate_rows_with_zero_counts_from_a_corrupt_start(alpha):
    counts = np.array([[900, 0, 0, 1], [0, 0, 0, 0], [3, 40, 0, 0], [0, 0, 2, 5000]])
    result = posterior_means(
        {"p": Rows(np.full((4, 4), alpha))}, multinomial(counts), [{"p": counts.T}]
    )
    mean, sd = dirichlet_moments(alpha + counts)
    assert_close(result, "p", mean, 0.05 * sd)


@pytest.mark.parametrize(
    ("sequences", "transition"),
    [
        ([Y], Rows([[4, 1], [1, 4]])),
        ([Y[:5], [1, -1, -1, 0, 1]], Rows([[0.5, 0.5], [0, 0]], [[0, 0], [0.3, 0.7]])),
    ],
)
def test_hmm_matches_enumeration(sequences, transition):
    blocks = {"initial": Rows([0, 0], 0.5), "transition": transition}
    blocks["emission"] = Rows([[5, 1], [1, 5]])
    result = posterior_means(blocks, hmm(sequences), [])
    for name, exact in enumerate_posterior(sequences, **blocks).items():
        assert_close(result, name, exact, 0.01)


@pytest.mark.parametrize("K", [2, 3])
def test_overlapping_copies_match_enumeration(K):
    y = [Y[: 12 if K == 2 else 8]]
    blocks = {"initial": Rows([1] * K), "transition": Rows(np.ones((K, K)))}
    blocks["emission"] = Rows(np.ones((K, 2)))

    def sums(values):
        stay = np.trace(values["transition"], axis1=-2, axis2=-1)
        return {"x": np.stack([stay, values["emission"][..., 0].sum(axis=-1)], axis=-1)}

    symmetries = [partial(relabel, list(p)) for p in permutations(range(K))][1:]
    result = posterior_means(blocks, hmm(y), [], sums, symmetries)
    assert_close(result, "x", sums(enumerate_posterior(y, **blocks))["x"], 0.02)


def test_weakly_identified_hmm_matches_weighted_prior_draws():
    y = [Y * 4]
    rng = np.random.default_rng(0)
    draws = {name: rng.dirichlet([1, 1], (200_000, *FLAT[name].shape[:-1])) for name in FLAT}
    weight = np.exp(hmm(y)(draws))
    weight /= weight.sum()
    x = invariants(draws)["x"]
    result = posterior_means(FLAT, hmm(y), [], invariants, [SWAP])
    mean, error = result.estimates["x"]
    assert result.problem is None
    assert np.all(
        abs(mean - weight @ x) < 4.5 * np.sqrt(error**2 + weight**2 @ (x - weight @ x) ** 2)
    )


def test_distant_copies_and_distinct_modes_are_weighted_by_mass():
    # Modes at (-5, 5) and (0, 9), and their mirror images, under a prior that is all but flat.
    def log_likelihood(values):
        x = np.sort(values["x"], axis=1)
        narrow = np.log(0.25) + stats.norm([-5, 5], 0.1).logpdf(x).sum(axis=1)
        return np.logaddexp(narrow, np.log(0.75) + stats.norm([0, 9], 0.5).logpdf(x).sum(axis=1))

    result = posterior_means(
        {"x": Independent(stats.norm(0, 1e4), (2,))},
        log_likelihood,
        [{"x": np.array(x)} for x in ([-5.0, 5.0], [5.0, -5.0], [9.0, 0.0])],
        lambda values: {"x": np.sort(values["x"], axis=1)},
        [lambda values: {"x": values["x"][:, ::-1]}],
    )
    assert_close(result, "x", [-1.25, 8], 0.05)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_units_do_not_matter(unit):
    blocks = {
        "mu": Independent(stats.norm(0, 1000 * unit), (2,)),
        "rate": Independent(stats.gamma(2, scale=unit), ()),
    }

    def log_likelihood(values):
        mu, rate = values["mu"] / unit, values["rate"] / unit
        return -50 * ((mu - [3, 4000]) ** 2).sum(axis=1) + 30 * np.log(rate) - 9 * rate

    result = posterior_means(blocks, log_likelihood, [{"mu": np.zeros(2), "rate": -1.0}])
    assert_close(result, "mu", np.array([3, 4000]) * unit / (1 + 1e-8), 0.005 * unit)
    assert_close(result, "rate", 3.2 * unit, 0.03 * unit)


def test_statistics_are_averaged_and_repeatable():
    def run():
        return posterior_means(
            {"p": Rows(np.ones((2, 2)))},
            multinomial([[0, 1], [0, 0]]),
            [],
            lambda values: {"pi": stationary_by_solve(values["p"])},
        )

    assert_close(run(), "pi", [0.409137, 0.590863], 0.005)
    assert_array_equal(run().estimates["pi"], run().estimates["pi"])


def test_a_fully_fixed_model_is_exact():
    result = posterior_means({"p": Rows([0, 0], [0.2, 0.8])}, multinomial([1, 1]), [])
    assert_close(result, "p", [0.2, 0.8], 0)


def test_too_many_parameters_are_refused_before_any_work():
    result = posterior_means({"p": Rows(np.ones(MAX_PARAMETERS + 2))}, pytest.fail, [])
    assert str(MAX_PARAMETERS) in result.problem
    assert result.estimates == {}


def test_impossible_data_are_a_problem():
    result = posterior_means({"p": Rows([1, 1])}, lambda v: np.full(len(v["p"]), np.nan), [])
    assert "impossible" in result.problem


def test_a_posterior_that_no_mixture_fits_is_a_problem():
    def rough(values):
        return 20 * np.sin(1e3 * values["x"]).sum(axis=1)

    result = posterior_means({"x": Independent(stats.norm(), (6,))}, rough, [])
    assert result.problem is not None

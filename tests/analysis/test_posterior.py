"""A posterior answers as each of its draws would alone."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import bayesmarkov as bm
from tests.oracles import assert_mean

STATES = list("abcde")
COUNTS = np.array([[9, 2, 0, 0, 0], [1, 7, 0, 1, 0], [0, 3, 5, 0, 0], [0] * 5, [0] * 5])
ANY_CHAIN = {
    "power": [5], "propagate": ["a", [0, 3, 10**6]], "log_probability": [["a", None, "b", "b"]],
    "stationary_by_class": [], "limit": [], "return_time": [], "hitting_probability": [],
    "committor": ["a", "d"], "mean_passage_time": [], "passage_time_distribution": ["d", 4],
    "fundamental_matrix": [], "absorption_probability": [], "absorption_time": [],
    "absorption_time_variance": [], "balance_violation": [], "relaxation_time": [],
    "spectral_gap": [], "mixing_time": [],
}  # fmt: skip
CALLS = [*ANY_CHAIN.items(), ("mean_passage_time", [["d", "e"]]), ("hitting_probability", ["d"])]


def posterior(concentration=1.0, draws=20, **zeros):
    chain = bm.MarkovChain(bm.Dirichlet(concentration, **zeros), states=STATES)
    return chain.fit_counts(COUNTS, draws=draws, chains=2, random_seed=1).transition


@pytest.mark.parametrize("concentration", [1.0, 0.001])
@pytest.mark.parametrize("absorbing", [[], ["d", "e"]])
def test_each_draw_is_the_known_answer(concentration, absorbing):
    allowed = np.ones((5, 5), bool)
    allowed[0, 2:] = False
    chain = posterior(concentration, allowed=allowed, absorbing=absorbing)
    assert (chain.absorbing_states, chain.is_irreducible) == (absorbing, not absorbing)
    assert_array_equal(chain.probabilities[..., 0, 2:], 0)
    knowns = {at: bm.TransitionMatrix(chain.probabilities[at]) for at in np.ndindex(2, 20)}
    for name, arguments in CALLS + [("stationary", []), ("entropy_rate", [])] * (not absorbing):
        found, compared = getattr(chain, name)(*arguments), 0
        assert found.dims[:2] == ("chain", "draw")
        assert not found.isnull().any(), name
        for at, known in knowns.items():
            try:
                expected = getattr(known, name)(*arguments)
            except ValueError as error:
                if concentration < 1 and "escapes rarer" in str(error):
                    continue
                raise
            compared += 1
            assert found.dims[2:] == expected.dims
            assert_allclose(found[at], expected, rtol=1e-12, atol=1e-290, err_msg=name)
        assert compared, name


@pytest.mark.parametrize("absorbing", [[], ["d", "e"]])
def test_underflow_leaves_probabilities_and_structure_intact(absorbing):
    chain = posterior(0.001, 1000, absorbing=absorbing)
    for derived in (chain, chain @ chain, chain.canonical_form(), bm.TransitionMatrix(chain)):
        assert derived.classes() == ([list("abc"), ["d"], ["e"]] if absorbing else [STATES])
    for laws in (chain.limit(), chain.absorption_probability(), chain.stationary_by_class()):
        assert_allclose(laws.values.sum(-1), 1, rtol=1e-12)
    hits = chain.hitting_probability()
    assert ((hits >= 0) & (hits <= 1)).all()
    assert_allclose(
        hits[..., [0, 2], 1], chain.hitting_probability("b")[..., [0, 2]], 1e-12, 1e-280
    )
    for times in (chain.mean_passage_time(), chain.absorption_time_variance()):
        assert (times >= 0).all()


def test_hitting_probabilities_survive_visits_that_overflow():
    slow = [[1, 1e-200, 0, 0], [1, 0, 1e-200, 1e-200], [0.5, 0, 0, 0.5], [0, 0, 0, 1]]
    plain = np.where(np.array(slow) > 0, 1.0, 0.0)
    hits = bm.TransitionMatrix([plain, slow], normalize=True).hitting_probability()
    assert_allclose(hits[1, :3, :3], [[1, 1, 0.5], [1, 1, 0.5], [0.5, 0.5, 0.25]], rtol=1e-12)


def test_a_product_keeps_moves_too_rare_to_represent():
    draws = xr.DataArray(np.tile(np.eye(3), (1, 2, 1, 1)), dims=("chain", "draw", "i", "j"))
    chain = bm.TransitionMatrix.from_draws(draws, np.eye(3) + np.eye(3, k=1))
    assert chain.absorbing_states == [2]
    assert_array_equal((chain @ chain).probabilities[0, 0] > 0, np.triu(np.ones((3, 3))))
    with pytest.raises(ValueError, match="allowed"):
        bm.TransitionMatrix.from_draws(draws, np.roll(np.eye(3), 1, 0))


def test_chains_derived_from_a_posterior():
    chain = posterior()
    known = bm.TransitionMatrix(chain.probabilities[1, 3])
    assert_allclose(chain.time_reversal().probabilities[1, 3], known.time_reversal(), rtol=1e-12)
    assert_allclose((known @ chain).probabilities[1, 3], known.power(2), rtol=1e-12)
    through = chain.propagate_through("a", [known, chain])
    assert_allclose(through[1, 3], known.propagate("a", range(3)), rtol=1e-12)
    law = chain.stationary()
    assert_allclose(chain.propagate(law.isel(state=slice(None, None, -1)).T, 2), law, rtol=1e-12)
    assert not chain.is_reversible
    assert "2 chains x 20 draws" in repr(chain)
    for call, message in [
        (chain.to_sparse, "not one matrix"),
        (lambda: chain @ posterior(draws=5), "same numbers"),
        (lambda: chain.propagate(2 * law), "start must"),
        (lambda: chain.propagate(law[:, :3]), "start must"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_each_draw_simulates_its_own_matrix():
    chain = bm.TransitionMatrix([np.eye(2), 1 - np.eye(2)])
    assert_array_equal(chain.simulate(3, 0, paths=2), [[[0, 0, 0]] * 2, [[0, 1, 0]] * 2])


def test_arviz_summarises_results():
    chain = posterior(draws=100)
    for result in (
        chain.stationary(),
        chain.power(2),
        chain.entropy_rate(),
        chain.absorption_time(),
    ):
        table = az.summary(result, kind="stats", round_to="none")
        assert_allclose(table["mean"], result.mean(("chain", "draw")).values.ravel())
    assert "stationary[a]" in az.summary(chain.stationary()).index


def test_functions_of_a_posterior():
    model = bm.MarkovChain(bm.Dirichlet(1.0), states=[0, 1])
    assert_mean(model.fit([0, 1], random_seed=1).transition.stationary()[..., 0], 0.409137, 1e-6)
    times = model.fit([0, 0, 0, 0], random_seed=1).transition.mean_passage_time(1)
    levels = np.array([0.025, 0.5, 0.975])
    reached = (1 - 1 / bm.quantiles(times).loc[0].to_numpy()) ** 4  # 1 / time is Beta(1, 4)
    assert_allclose((1 - 1 / np.array([1.660, 6.2852, 158.49])) ** 4, levels, atol=1e-4)
    assert (abs(reached - levels) < 4.2 * np.sqrt(levels * (1 - levels) / times[..., 0].size)).all()


def test_quantiles_keep_labels_in_order_and_allow_infinity():
    draws = bm.TransitionMatrix(posterior(absorbing=["d", "e"]).probabilities, STATES[::-1])
    times, levels = draws.mean_passage_time(), [0.9, 0.1]
    table = bm.quantiles(times, levels)
    assert table.index.equals(pd.MultiIndex.from_product([STATES[::-1]] * 2))
    expected = np.quantile(times.values.reshape(40, 25), levels, 0, method="inverted_cdf")
    assert_array_equal(table, expected.T)
    assert_array_equal(bm.quantiles(times[0, 0], 0.5)[0.5], times[0, 0].values.ravel())

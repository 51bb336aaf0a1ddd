"""Order, reversibility and subjects."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayesmarkov as bm
from bayesmarkov.queries.pointwise import pointwise
from bayesmarkov.transitions import Hierarchical, Reversible
from tests.oracles import (
    assert_frequency,
    assert_mean,
    graph_likelihood,
    one_draw,
    published,
    simulate_states,
    unsampled,
)

PANELS = [[0, 1, 0], [2, 1, 2]] * 20


def test_no_context_spans_two_sequences():
    fit = bm.MarkovChain(bm.Dirichlet(1.0), order=2).fit(PANELS, random_seed=1)
    rows = fit.idata.posterior["transition"]
    assert_mean(rows.sel(context=["0 > 1", "1 > 0"]), [[21 / 23, 1 / 23, 1 / 23], [1 / 3] * 3])
    assert fit.check().verdict == "agree"
    assert fit.transition.states[1] == "0 > 1"
    assert_frequency(fit.forecast(1, [2, 1], random_seed=1)["states"] == 2, 21 / 23)
    assert (fit.simulate(random_seed=1, draws=3)["states"][..., :2] == [0, 1]).all()


def test_orders_are_compared_on_the_same_steps():
    models = {n: bm.MarkovChain(bm.Dirichlet(1.0), order=n) for n in range(3)}
    table = bm.compare({n: model.fit(PANELS, random_seed=1) for n, model in models.items()})
    assert table.index[0] == 2
    assert (table["n_points"] == 40).all()
    one_row = stats.dirichlet_multinomial.logpmf([20, 0, 20], [1, 1, 1], 40) - np.log(
        stats.binom.pmf(20, 40, 0.5) * 2.0**40
    )
    np.testing.assert_allclose(
        table["log_marginal"][[0, 1, 2]], [one_row, one_row, 2 * np.log(2 / (21 * 22))]
    )


def test_independent_steps_are_conjugate_whatever_the_gaps():
    fit = bm.MarkovChain(order=0).fit(["a", None, "a", "b"], random_seed=1)
    assert_mean(fit.idata.posterior["transition"], [[0.6, 0.4]])
    assert fit.log_marginal_likelihood() == pytest.approx(np.log(1 / 12))


def by_enumeration(rows, order, sequence):
    """The likelihood after the first `order` states, with gaps summed over."""
    total = 0.0
    for path in product(*([0, 1] if x is None else [x] for x in sequence)):
        contexts = [
            int("0" + "".join(map(str, path[t - order : t])), 2) for t in range(order, len(path))
        ]
        total += rows[contexts, path[order:]].prod()
    return np.log(total)


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_likelihood_and_left_out_terms_match_enumeration(order):
    whole, broken = [0, 1, 1, 0, 1, 0, 0, 1], [1, 1, 0, None, 1, 0, 0, 1, None, 1]
    for sequence in (whole, broken):
        fit = unsampled(bm.MarkovChain(order=order), [sequence, [None, *whole]], 1)
        rows = fit.idata.posterior["transition"].values[0, 0]
        expected = [by_enumeration(rows, order, x) for x in (sequence, whole)]
        np.testing.assert_allclose(fit.score(), expected)
        assert graph_likelihood(fit) == pytest.approx(sum(expected))
        if sequence is whole or order < 2:
            scene = fit._posterior(sequence)
            terms = pointwise(scene, "observation", scene.encoded.scored)
            [(_, found)] = terms.parts
            steps = np.flatnonzero(scene.encoded.scored)
            rest = [
                by_enumeration(rows, order, [*sequence[:t], None, *sequence[t + 1 :]])
                for t in steps
            ]
            np.testing.assert_allclose(found[0, terms.points], expected[0] - np.array(rest))


def test_too_many_contexts_are_refused():
    with pytest.raises(ValueError, match="past the limit of 10,000"):
        bm.MarkovChain(order=10**9).fit([0, 1])


FLOWS = np.array([[30, 4, 1], [4, 20, 3], [1, 3, 10]])
BALANCED = FLOWS / FLOWS.sum(1, keepdims=True)


def test_a_reversible_chain(rng):
    states = simulate_states(rng, BALANCED, 3000)
    fit = bm.MarkovChain(Reversible()).fit(states, random_seed=1, progressbar=False)
    assert fit.transition.balance_violation().max() < 1e-14
    draws = fit.idata.posterior["transition"]
    assert (abs(draws.mean(("chain", "draw")) - BALANCED) < 4 * draws.std(("chain", "draw"))).all()
    assert fit.check().verdict == "agree"
    prior = fit.sample_prior_predictive(2000, random_seed=1).prior["transition"][0, :, 0, 1]
    assert stats.kstest(prior, stats.beta(1, 2).cdf).pvalue > 1e-5

    cycle = simulate_states(rng, np.roll(BALANCED, 1, axis=1), 500)
    fits = {
        name: bm.MarkovChain(prior).fit(cycle, random_seed=1)
        for name, prior in (("balanced", Reversible()), ("free", bm.Dirichlet()))
    }
    assert bm.compare(fits).index[0] == "free"
    with pytest.raises(ValueError, match="symmetric"):
        bm.MarkovChain(Reversible(allowed=np.tri(3))).fit(states)


@pytest.mark.slow
def test_the_reversible_posterior_matches_deeptime(rng):
    msm = pytest.importorskip("deeptime.markov.msm")
    states = simulate_states(rng, BALANCED, 200_000)
    ours = bm.MarkovChain(Reversible()).fit(states, random_seed=1).idata.posterior["transition"]
    counts = bm.reference.count_transitions([states], 3)
    peer = msm.BayesianMSM(4000, 10).fit(
        msm.MaximumLikelihoodMSM().fit_from_counts(counts).fetch_model()
    )
    theirs = np.array([x.transition_matrix for x in peer.fetch_model().samples])
    # The priors differ by about one count in each cell, which is under 0.03 sd here.
    assert_mean(ours, theirs.mean(0), (0.03 + 4 / np.sqrt(2000)) * theirs.std(0))
    np.testing.assert_allclose(ours.std(("chain", "draw")), theirs.std(0), rtol=4 / np.sqrt(2000))


def test_pooling():
    frame = pd.DataFrame({"id": ["a"] * 9 + ["b"], "y": [0] * 9 + [1]})
    model = bm.MarkovChain(Hierarchical("id", np.full((2, 2), 0.5), 10))
    fit = model.fit(frame, value="y", sequence="id", random_seed=1)
    stays = fit.transition_at({"id": ["a", "b", "new"]}).probabilities[..., 0, 0]
    assert_mean(stays, [13 / 18, 0.5, 0.5])
    assert stats.kstest(stays[..., 2].values.ravel(), stats.beta(5, 5).cdf).pvalue > 1e-5


@pytest.fixture(scope="module")
def twins():
    frame = pd.DataFrame({"id": np.repeat(["a", "b"], 9), "y": [0] * 9 + [0] * 8 + [1]})
    model = bm.MarkovChain(Hierarchical("id", np.full((2, 2), 0.5), 0.8))
    return model.fit(frame, value="y", sequence="id", random_seed=1)


def stays(fit, *ids):
    return fit.transition_at({"id": ids}).probabilities.values[..., 0, 0].reshape(-1, len(ids)).T


def test_a_subjects_draw_is_its_own_however_it_is_asked_for(twins):
    ids = ["a", "b", "new", "newer"]
    together = stays(twins, *ids)
    np.testing.assert_array_equal(together, [stays(twins, name)[0] for name in ids])
    np.testing.assert_array_equal(stays(one_draw(twins, 7), "b")[0], together[1, 7::1000])
    assert abs(stats.spearmanr(together.T)[0] - np.eye(4)).max() < 4.5 / np.sqrt(4000)
    for draws, shapes in zip(together, [(8.4, 0.4), (7.4, 1.4), (0.4, 0.4)], strict=False):
        assert stats.kstest(draws, stats.beta(*shapes).cdf).pvalue > 1e-5
    assert np.exp(twins.score({"id": ["b", "b"], "y": [0, 0]})) == pytest.approx(together[1].mean())


def test_simulated_subjects_differ_by_subject_and_by_seed(twins):
    def shares(seed):
        states = twins.simulate(200, sequences=2, draws=400, random_seed=seed)["states"]
        return states.values.reshape(400, 2, 200).mean(-1).T

    correlations = stats.spearmanr(np.vstack([shares(1), shares(2)]).T)[0]
    assert abs(correlations - np.eye(4)).max() < 4.5 / np.sqrt(400)


def subjects(rng, n=60, steps=25):
    rows = [
        [rng.dirichlet(8 * row) for row in np.array([[0.8, 0.2], [0.4, 0.6]])] for _ in range(n)
    ]
    states = np.concatenate([simulate_states(rng, np.array(own), steps) for own in rows])
    return pd.DataFrame({"id": np.repeat(np.arange(n), steps), "y": states})


POOLED = bm.MarkovChain(Hierarchical("id"))


def test_integrating_out_the_rows_matches_averaging_over_them(rng):
    fit = one_draw(unsampled(POOLED, subjects(rng, 2, 6), 1, value="y", sequence="id"))
    values, expected = fit.idata.posterior.isel(chain=0, draw=0), 0.0
    for counts in fit._likelihood.model.transition.counts:
        for row, shapes in zip(
            counts, (values["concentration"] * values["population"]).values, strict=True
        ):
            p = stats.beta(*shapes).ppf((np.arange(20_000) + 0.5) / 20_000)
            expected += logsumexp(row[0] * np.log(p) + row[1] * np.log1p(-p)) - np.log(20_000)
    assert graph_likelihood(fit) == pytest.approx(expected, abs=1e-3)


def test_the_population_is_recovered(rng):
    fit = POOLED.fit(subjects(rng), value="y", sequence="id", random_seed=1, progressbar=False)
    for name, truth in (("population", [[0.8, 0.2], [0.4, 0.6]]), ("concentration", 8)):
        low, high = fit.idata.posterior[name].quantile([0.001, 0.999], ("chain", "draw")).values
        assert ((low < truth) & (truth < high)).all()
    assert fit.check().verdict == "agree"


def test_a_huge_concentration_gives_the_pooled_likelihood(rng):
    frame = subjects(rng, 5)
    fit = unsampled(POOLED, frame, 1, value="y", sequence="id")
    fit.idata["posterior"]["concentration"].values[:] = 1e30
    pooled = fit._likelihood.counts * np.log(fit.idata["posterior"]["population"].values[0, 0])
    assert graph_likelihood(fit) == pytest.approx(pooled.sum(), abs=1e-3)  # 30 log gammas of 2e10


@pytest.mark.slow
def test_sampled_subject_rows_give_the_same_posterior(rng):
    frame, columns = subjects(rng, 25), {"value": "y", "sequence": "id", "random_seed": 1}
    integrated = POOLED.fit(frame, **columns)
    sampled = bm.HMM(2, np.eye(2), Hierarchical("id"), [0.5, 0.5]).fit(frame, **columns)
    integrated.idata = sampled.idata.copy()
    del integrated.idata["posterior"]["subject_transition"]
    assert integrated.check().verdict == "agree"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["holson", "mvad"])
def test_real_panels_fit_without_divergences(name):
    fit = POOLED.fit(published(name), value="state", sequence="id", time="t", random_seed=1)
    assert not fit.idata.sample_stats["diverging"].any()


def test_subjects_are_found_as_numbers_or_text(rng):
    frame = subjects(rng, 3)
    fit = unsampled(POOLED, frame, 2, value="y", sequence="id")
    np.testing.assert_array_equal(fit.score(frame.astype({"id": str})), fit.score())


def test_many_counts_do_not_narrow_the_search(rng):
    """Starts that hardly differ would make one wide mode look like dozens."""
    states = simulate_states(rng, np.array([[0.99, 0.01], [0.02, 0.98]]), 200_000)
    frame = pd.DataFrame({"id": np.arange(len(states)) // 50, "y": states})
    fit = POOLED.fit(frame, value="y", sequence="id", random_seed=1, progressbar=False)
    assert fit.idata.sample_stats.attrs["competitive_modes"] == 1


def test_contexts_that_cannot_occur_are_no_parameters():
    fit = bm.MarkovChain(bm.Dirichlet(absorbing="c"), order=2).fit([[*"aabbabac"], [*"bbaabcc"]])
    best = fit.maximum_likelihood()
    assert best.n_parameters == 4 * 2  # after aa, ab, ba and bb
    assert "bm.compare" in best.notes[-1]
    assert "No data" not in fit.diagnose()


def test_a_state_that_is_never_left_is_named():
    panel = [["open"] * 5 + ["closed"] * 15] * 10
    assert "absorbing=['closed']" in bm.MarkovChain().fit(panel).diagnose()
    assert "absorbing" not in bm.MarkovChain(bm.Dirichlet(absorbing="closed")).fit(panel).diagnose()

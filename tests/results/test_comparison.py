from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayesmarkov as bm
from bayesmarkov.emissions import Normal, Regression
from bayesmarkov.results import validation
from tests.oracles import INITIAL, TRANSITION, simulate_states, unsampled


@pytest.fixture(scope="module")
def states():
    return simulate_states(np.random.default_rng(0), TRANSITION, 400)


@pytest.mark.parametrize("kind", ["observation", "sequence", "one_step"])
def test_it_gives_what_arviz_gives(monkeypatch, states, kind):
    monkeypatch.setattr(validation, "_ENTRIES_AT_ONCE", 10_000)
    monkeypatch.setattr(validation, "_ENTRIES_IN_MEMORY", 10_000)
    fit = bm.MarkovChain().fit(states.reshape(20, 20), random_seed=1)
    ours = bm.compare({"chain": fit}, kind).loc["chain"]
    theirs = az.loo(fit.compute_log_likelihood(kind), reff=1)
    np.testing.assert_allclose(
        ours[["elpd", "se", "p"]].to_numpy(float), [theirs.elpd, theirs.se, theirs.p]
    )
    assert ours["kind"] == fit.idata.log_likelihood.attrs["kind"]


def test_leaving_out_a_sequence_matches_refitting(states):
    parts, chain = list(states.reshape(20, 20)), bm.MarkovChain()
    fit = chain.fit(parts, random_seed=1)
    rest = [
        chain.fit(parts[:n] + parts[n + 1 :], draws=1).log_marginal_likelihood() for n in range(20)
    ]
    exact = (fit.log_marginal_likelihood() - np.array(rest)).sum()
    # Each of 20 terms has a Monte Carlo error of about sqrt(p / 20 / 4000), and they can add up.
    assert bm.compare([fit], "sequence")["elpd"].item() == pytest.approx(exact, abs=4 * 20 * 0.005)


def test_absorbed_steps_do_not_break_arviz():
    fit = bm.MarkovChain(bm.Dirichlet(absorbing=[1])).fit(
        [[0] * n + [1] * 4 for n in range(1, 30)], random_seed=1
    )
    assert az.loo(fit.compute_log_likelihood()).elpd == pytest.approx(
        bm.compare([fit])["elpd"].item(), abs=0.1
    )


def test_all_fits_are_scored_on_the_same_steps(rng, states):
    y = rng.normal(size=(2, 30))
    models = {"plain": bm.HMM(2, Normal()), "lagged": bm.HMM(2, Regression(lags=2))}
    assert (
        bm.compare({k: unsampled(m, y, 100) for k, m in models.items()})["n_points"] == 56
    ).all()
    fits = {"seen": bm.MarkovChain().fit(states), "hidden": unsampled(bm.HMM(2), states, 100)}
    assert (bm.compare(fits)["n_points"] == 399).all()


@pytest.mark.parametrize(
    "change", [lambda x: x[:-1], lambda x: 1 - x, lambda x: x + 1, lambda x: x.reshape(2, -1)]
)
def test_different_data_is_refused(states, change):
    with pytest.raises(ValueError, match="different data"):
        bm.compare([bm.MarkovChain().fit(x, draws=10) for x in (states, change(states))])


def test_the_marginal_likelihood_multiplies_the_predictions():
    fit = bm.MarkovChain(initial=bm.Dirichlet()).fit([0, 0, 0, 1], draws=1)
    assert fit.log_marginal_likelihood() == pytest.approx(np.log(1 / 2 * 1 / 2 * 2 / 3 * 1 / 4))
    fixed = bm.Dirichlet(fixed={(0, 0): 0.5})
    fit = bm.MarkovChain(fixed).fit([[0, 0, 1], [0, 1], [0, 2]], draws=1)
    assert fit.log_marginal_likelihood() == pytest.approx(np.log(0.5**4 / 12))


def clear(n_states, seed, steps=400):
    rows = 0.8 * np.eye(n_states) + 0.2 / n_states
    known = bm.HiddenChain(rows, Normal(4.0 * np.arange(n_states), 1))
    return known.simulate(steps, random_seed=seed)["observations"].values


def test_one_call_chooses_the_number_of_states():
    table = bm.choose_states(
        bm.HMM(1, Normal()), clear(2, 0, 200), [1, 2], random_seed=1, progressbar=False
    )
    assert table["chosen"].to_dict() == {2: True, 1: False}
    assert table["fit"][2].states == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("n_states", [2, 3, 4])
def test_the_rule_picks_the_truth(n_states):
    model, sizes = bm.HMM(1, Normal()), range(n_states - 1, n_states + 2)
    tables = [
        bm.choose_states(model, clear(n_states, seed), sizes, random_seed=seed, progressbar=False)
        for seed in range(10)
    ]
    print(n_states, [table["chosen"].idxmax() for table in tables])
    assert sum(table["chosen"][n_states] for table in tables) >= 9


def test_groups_give_the_same_fits_on_any_executor(states):
    frame = pd.DataFrame({"city": np.repeat(["b", "a"], 200), "y": states})
    alone = bm.fit_groups(bm.MarkovChain(), frame, "city", value="y", random_seed=1)
    with ThreadPoolExecutor() as pool:
        pooled = bm.fit_groups(
            bm.MarkovChain(), frame, "city", executor=pool, value="y", random_seed=1
        )
    assert all(alone[city].idata.identical(pooled[city].idata) for city in "ab")
    assert (
        alone["b"].log_marginal_likelihood()
        == bm.MarkovChain().fit(states[:200]).log_marginal_likelihood()
    )


def test_prior_sensitivity(states):
    def diagnoses(prior):
        return set(
            bm.MarkovChain(bm.Dirichlet(prior))
            .fit(states, random_seed=1)
            .prior_sensitivity()["diagnosis"]
        )

    assert not any("potential" in text for text in diagnoses(0.5))
    assert "potential prior-data conflict" in diagnoses(100.0)
    y = bm.HiddenChain(TRANSITION, Normal([0, 4], 1), INITIAL).simulate(400, random_seed=1)[
        "observations"
    ]
    table = bm.HMM(2, Normal()).fit(y.values, random_seed=1, progressbar=False).prior_sensitivity()
    assert table.loc["mu[1]", "prior"] < 0.05 < table.loc["mu[1]", "likelihood"]


def test_names_may_be_tuples_and_densities_are_not_ranked_with_probabilities(states):
    fits = {(n, "order"): bm.MarkovChain(order=n).fit(states, random_seed=1) for n in (0, 1)}
    assert bm.compare(fits).index.tolist() == [(1, "order"), (0, "order")]
    with pytest.raises(ValueError, match="densities"):
        bm.compare([fits[1, "order"], unsampled(bm.HMM(2, Normal()), states)])


@pytest.mark.slow
def test_hidden_fits_in_threads_equal_those_one_by_one():
    arguments = bm.HMM(1, Normal()), clear(2, 0), [1, 2, 3]
    with ThreadPoolExecutor(3) as pool:
        pooled = bm.choose_states(*arguments, executor=pool, random_seed=1)
    alone = bm.choose_states(*arguments, random_seed=1)
    pd.testing.assert_series_equal(pooled["elpd"], alone["elpd"], check_exact=True)

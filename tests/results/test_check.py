import warnings

import numpy as np
import pytest
from scipy import stats

import bayesmarkov as bm
from tests.oracles import quietly, simulate_states, simulate_symbols

COUNTS = [[50, 30, 5], [10, 40, 20], [25, 5, 60]]


def chain(prior=1.0, **settings):
    return bm.MarkovChain(bm.Dirichlet(prior)).fit_counts(COUNTS, random_seed=1, **settings)


def test_the_table_has_both_errors_and_the_solver():
    check = chain().check()
    assert check.verdict == "agree"
    row = check.table.loc["transition[0, 1]"]
    assert row["reference"] == pytest.approx(31 / 88)
    assert (row["solver"], row["reference_error"]) == ("closed form", 0)
    assert row["mean_error"] == pytest.approx(stats.beta.std(31, 57) / np.sqrt(4000), rel=0.05)
    assert check.table.loc["stationary[0]", "reference_error"] > 0


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda x: x.swapaxes(2, 3),
        lambda x: chain(5.0).idata.posterior["transition"].values,
        lambda x: x + 0.5 * x[..., 0, 0].std() * np.outer([1, 0, 0], [1, -1, 0]),
        lambda x: x * np.nan,
        lambda x: x.mean((0, 1)) + (x - x.mean((0, 1))) / 10,
        lambda x: x.mean((0, 1)) + (x - x.mean((0, 1))) * 1.2,
    ],
)
def test_it_judges_the_draws_now_in_idata(corrupt):
    fit = chain()
    draws = fit.idata.posterior["transition"].values
    draws[...] = corrupt(draws.copy())
    assert fit.check().verdict == "disagree"


@pytest.mark.parametrize("draws", [5, 25])
def test_too_few_draws_confirm_nothing(draws):
    check = chain(draws=draws, chains=1).check()
    assert check.verdict == "inconclusive"
    assert "draws" in check.reason


def test_entries_beyond_the_solvers_are_listed(monkeypatch):
    fit = bm.MarkovChain().fit([0, None, 1], random_seed=1, progressbar=False)
    monkeypatch.setattr("bayesmarkov.reference.quadrature.MAX_PARAMETERS", 1)
    check = fit.check()
    assert check.verdict == "inconclusive"
    assert "2 free parameters" in check.reason
    assert "transition[0, 1]" in check.unchecked


def test_eight_exchangeable_states_are_checked(rng):
    states = simulate_states(rng, 0.6 * np.eye(8) + 0.05, 600)
    flat = bm.Dirichlet(1.0)
    fit = quietly(
        bm.HMM(8, bm.emissions.Poisson(), flat, flat), rng.poisson(10 * (states + 1) ** 2)
    )
    assert fit.check().verdict == "agree"
    mu = fit.idata.posterior["mu"].values[..., 5]
    mu[...] = mu.mean() + (mu - mu.mean()) / 2
    assert "sds differ from the reference. The worst is mu[5]" in fit.check().reason


def assert_rare(verdicts):
    """Fewer false alarms than 2%, by a one-sided test at the 5% level."""
    assert stats.binom.cdf(verdicts.count("disagree"), len(verdicts), 0.02) < 0.05
    assert verdicts.count("agree") > 0.9 * len(verdicts)


@pytest.mark.slow
def test_false_alarms_are_rare_for_chains(rng):
    verdicts = []
    for prior in [1.0, 0.1, 0.01, 0.001] * 150:
        counts = rng.multinomial(rng.choice([5, 50, 5000]), rng.dirichlet([0.3] * 3, 3))
        fit = bm.MarkovChain(bm.Dirichlet(prior)).fit_counts(counts, random_seed=rng)
        verdicts.append(fit.check().verdict)
    assert_rare(verdicts)


@pytest.mark.slow
def test_false_alarms_are_rare_for_hidden_models(rng):
    verdicts = []
    for length in [12, 60, 300] * 100:
        transition = rng.dirichlet([1, 1], 2) * 0.3 + 0.7 * np.eye(2)
        symbols = simulate_symbols(rng, transition, [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], length)
        with warnings.catch_warnings(action="ignore", category=bm.SamplingWarning):
            fit = bm.HMM(2).fit(symbols, random_seed=rng, progressbar=False)
        verdicts.append(fit.check().verdict)
    assert_rare(verdicts)

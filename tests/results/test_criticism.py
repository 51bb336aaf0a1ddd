import numpy as np
import pytest
from scipy import stats

import bayesmarkov as bm
from bayesmarkov.emissions import Normal
from tests.oracles import EMISSION, INITIAL, TRANSITION, quietly, simulate_states


def fixed_stays(rng):
    lengths = rng.integers(4, 8, size=200)
    return np.repeat(np.arange(200) % 2, lengths)


def second_order(rng):
    states = [0, 1]
    for flip in rng.random(1000) < 0.2:
        states.append(states[-2] ^ int(flip))
    return np.array(states)


def failures(fit):
    table = fit.fit_checks(random_seed=1, progressbar=False)
    return {check for check, _ in table.index[~table["passes"]]}


def test_wrong_chains_are_flagged(rng):
    assert "dwell times" in failures(bm.MarkovChain().fit(fixed_stays(rng)))
    states = second_order(rng)
    expected = {
        "transition counts",
        "Chapman-Kolmogorov",
        "autocorrelation",
        "residual autocorrelation",
    }
    assert expected <= failures(bm.MarkovChain().fit(states))
    assert not failures(bm.MarkovChain(order=2).fit(states, random_seed=1))


def test_right_chains_rarely_fail(rng):
    fits = [
        bm.MarkovChain().fit(simulate_states(rng, TRANSITION, 300), random_seed=rng)
        for _ in range(30)
    ]
    assert sum(len(failures(fit)) for fit in fits) <= stats.binom.isf(1e-4, 30 * 6, 0.01)


def test_hidden_models(rng):
    model = bm.HMM(2, Normal())
    right, wrong = simulate_states(rng, TRANSITION, 1000), fixed_stays(rng)
    assert not failures(quietly(model, 4 * right + rng.normal(size=len(right))))
    assert "dwell times" in failures(quietly(model, 4 * wrong + rng.normal(size=len(wrong))))
    skewed = 6 * right + rng.exponential(size=len(right))
    assert "residual distribution" in failures(quietly(model, skewed))


def test_residuals_use_only_earlier_steps_of_their_own_sequence():
    fit = bm.HMM(2, Normal([0, 2], 1), TRANSITION, INITIAL).fit([0.0, 1.0], draws=1, chains=1)
    z = fit.residuals([[9.0, 1.0], [0.5, None], [0.5]])["observations"].values
    assert z[2] == z[4] == pytest.approx(stats.norm.ppf(stats.norm.cdf(0.5, [0, 2]).mean()))
    assert np.isnan(z[3])


def test_discrete_residuals_are_randomised_within_their_step():
    fit = bm.HMM(2, EMISSION, TRANSITION, INITIAL).fit([[0]] * 500, draws=1, chains=1)
    u = stats.norm.cdf(fit.residuals(random_seed=1)["observations"])
    assert stats.kstest(u, stats.uniform(0, 0.55).cdf).pvalue > 1e-5

import mpmath
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import linalg, stats

import bayesmarkov as bm
from bayesmarkov.kernels.exponential import exponentials
from bayesmarkov.transitions import Rates
from tests.oracles import assert_mean, published

RATES = {
    "defective": [[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]],
    "stiff": [[0, 1e6, 0], [2e6, 0, 1e-4], [3e-5, 0, 0]],
    "dense": [[0, 0.3, 2], [1, 0, 0.1], [0.5, 4, 0]],
    "leaky": [[0, 0.3, 2], [1, 0, 0.1]],
}


def exact_matrix(rates, time, nudged=None):
    n, m = np.shape(rates)
    q = mpmath.matrix(np.vstack([rates, np.zeros((m - n, m))]).tolist())
    if nudged:
        q[nudged] *= 1 + mpmath.mpf(10) ** -25
    for i in range(m):
        q[i, i] = -sum(q[i, j] for j in range(m) if j != i)
    return np.array(mpmath.expm(q * time).tolist())[:n, :n]


@pytest.mark.parametrize("name", RATES)
def test_exponentials_and_gradients_match_high_precision(rng, name):
    rates, times = np.array(RATES[name], float), np.array([1e-9, 0.7, 30.0])
    owners, pull = np.zeros(3, np.int64), rng.normal(size=(3, len(rates), len(rates)))
    with mpmath.workdps(60):
        exact = np.array([exact_matrix(rates, time) for time in times])
        found = exponentials(rates[None], owners, times, np.empty((0, 0, 0)))
        np.testing.assert_allclose(found, exact.astype(float), rtol=1e-12, atol=1e-50)
        gradient = exponentials(rates[None], owners, times, pull)[0]
        for at in map(tuple, np.argwhere(rates).tolist()):
            moved = np.array([exact_matrix(rates, time, at) for time in times])
            expected = float(((moved - exact) * pull).sum() * mpmath.mpf(10) ** 25)
            # Per unit of log rate, rounding grows with the number of jumps.
            rounding = 1e-14 * max(1, rates[at] * times.max())
            assert gradient[at] * rates[at] == pytest.approx(expected, abs=rounding)


def test_a_known_rate_matrix():
    chain = bm.MarkovChain(Rates(rates=[[-1, 1], [2, -2]]))
    fit = chain.fit({"y": [0, 1, 1], "t": [0, 0.5, 2]}, value="y", time="t", draws=1, chains=1)
    found = fit.rates.transition([0.5, 2]).probabilities.sel(from_state=0, to_state=1)
    np.testing.assert_allclose(found.squeeze(), [0.258957, 0.332507], atol=5e-7)
    np.testing.assert_allclose(fit.rates.sojourn_time().squeeze(), [1, 0.5])
    np.testing.assert_allclose(fit.rates.stationary().squeeze(), [2 / 3, 1 / 3])
    np.testing.assert_allclose(fit.rates.mean_passage_time().squeeze(), [[0, 1], [0.5, 0]])
    ahead = fit.forecast(1, {"y": [0], "t": [3.0]}, future={"t": [5.0]})
    assert ahead["probability"].sel(state=1).item() == pytest.approx(0.332507, abs=5e-7)
    with pytest.raises(ValueError, match=r"rates\.transition\(interval\)"):
        _ = fit.transition
    with pytest.raises(ValueError, match="interval="):
        fit.forecast(1)


def test_whole_paths_are_conjugate():
    path = {
        "y": list("ababb"),
        "t": pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-04", "2020-01-09", "2020-01-12"]),
    }

    fit = bm.MarkovChain(Rates(rates=pm.Gamma.dist(2, 3), exact=["a", "b"])).fit(
        path, value="y", time="t", random_seed=1
    )
    assert fit.idata.posterior.attrs["method"] == "exact"
    assert_mean(fit.idata.posterior["rates"], [[-4 / 10, 4 / 10], [3 / 7, -3 / 7]])
    assert fit.check().verdict == "agree"
    at_one = stats.gamma.logpdf(1, [2, 2, 4, 3], 0, [1 / 3, 1 / 3, 1 / 10, 1 / 7]) @ [1, 1, -1, -1]
    assert fit.log_marginal_likelihood() == pytest.approx(at_one - 11)


def test_a_gap_before_an_exact_entry_changes_nothing():
    rates = Rates(rates=[[0, 0.3, 0.1], [0.2, 0, 0.5], [0, 0, 0]], exact=[2])
    known = bm.HiddenChain(rates, np.eye(3), [1, 0, 0])
    q = np.array([[-0.4, 0.3], [0.2, -0.7]])
    for data in ({"y": [0, 2], "t": [0, 3]}, {"y": [0, None, 2, None], "t": [0, 1, 3, 4]}):
        found = known.log_likelihood(data, value="y", time="t")
        assert np.exp(found) == pytest.approx(linalg.expm(3 * q)[0] @ [0.1, 0.5])


def test_an_exact_entry_does_not_pass_through_another_exact_state():
    rates = Rates(rates=[[0, 1, 2], [3, 0, 4], [5, 6, 0]], exact=range(3))
    known = bm.HiddenChain(rates, np.eye(3), [1, 0, 0])
    found = known.log_likelihood({"y": [0, 2], "t": [0, 0.5]}, value="y", time="t")
    assert found == pytest.approx(np.log(2) - 1.5)


CAV = {"value": "state", "sequence": "PTNUM", "time": "years"}
START = np.array([[0, 0.25, 0, 0.25], [0.166, 0, 0.166, 0.166], [0, 0.25, 0, 0.25], [0, 0, 0, 0]])


@pytest.mark.parametrize(("exact", "deviance"), [((), 4833.006406), ([4], 4908.816768)])
def test_cav(exact, deviance):
    fit = bm.MarkovChain(Rates(rates=START, exact=exact)).fit(
        published("cav"), draws=1, chains=1, **CAV
    )
    assert -2 * float(fit.log_likelihood()) == pytest.approx(deviance, abs=1e-6)


def test_cav_with_misclassification():
    rates = [[0, 0.148, 0, 0.0171], [0, 0, 0.202, 0.081], [0, 0, 0, 0.126], [0, 0, 0, 0]]
    errors = [[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.9, 0], [0, 0, 0, 1]]
    emission = bm.emissions.Categorical(errors, [1, 2, 3, 4])
    known = bm.HiddenChain(Rates(rates=rates, exact=[4]), emission, [1, 0, 0, 0], [1, 2, 3, 4])
    assert -2 * float(known.log_likelihood(published("cav"), **CAV)) == pytest.approx(
        4296.9155996, abs=1e-6
    )


@pytest.mark.slow
def test_cav_posterior_lies_at_the_published_estimate():
    fit = bm.MarkovChain(Rates(START > 0, exact=[4])).fit(published("cav"), random_seed=1, **CAV)
    draws = fit.idata.posterior["rates"].values[..., START > 0]
    estimate = [0.12787, 0.04250, 0.22512, 0.34261, 0.04021, 0.13062, 0.30648]
    assert (abs(np.median(draws, (0, 1)) - estimate) < 0.5 * draws.std((0, 1))).all()
    assert fit.check().verdict == "agree"


def test_rates_and_their_covariates_are_recovered(rng):
    effects = np.array([[0, 0.8], [-0.5, 0]])[..., None]
    known = bm.HiddenChain(
        Rates(rates=[[0, 0.4], [0.7, 0]], formula="x", coefficients=effects), np.eye(2), [0.5, 0.5]
    )
    frame = pd.DataFrame(
        {"t": rng.exponential(size=1500).cumsum(), "x": rng.integers(2, size=1500)}
    )
    frame["y"] = known.simulate(data=frame, time="t", value="y", random_seed=1)[
        "observations"
    ].values
    fit = bm.MarkovChain(Rates(formula="x")).fit(
        frame, value="y", time="t", random_seed=1, progressbar=False
    )
    rates = fit.rates_at({"x": [0, 1]}).rates.values[..., [0, 1], [1, 0]]
    truth = np.array([0.4, 0.7]) * np.exp([[0, 0], [0.8, -0.5]])
    assert (abs(rates.mean((0, 1)) - truth) < 4 * rates.std((0, 1))).all()
    assert fit.check().verdict == "agree"


def test_times_keep_their_unit_and_kind():
    def fitted(times):
        chain = bm.MarkovChain(Rates(rates=[[0, 1], [2, 0]]))
        return chain.fit({"y": [1, 0], "t": times}, value="y", time="t", draws=1, chains=1)

    zoned = fitted(["2020-01-01T00:00Z", "2020-01-02T00:00Z"])
    for ahead in (
        fitted(["2020Q1", "2020Q3"]).forecast(1, interval=0.5),
        zoned.forecast(1, future={"t": ["2020-01-02T14:00+02:00"]}),
    ):
        assert ahead["probability"].sel(state=1).item() == pytest.approx(0.258957, abs=5e-7)
    assert zoned.plot.states().has_data()
    for call in (
        lambda: zoned.forecast(1, future={"t": ["2020-02-01"]}),
        lambda: zoned.score({"y": [0, 1], "t": [1, 2]}),
        lambda: zoned.rates.transition(np.timedelta64(24, "h")),
    ):
        with pytest.raises(ValueError, match="dates"):
            call()

"""`fit.maximum_likelihood()`, and what `diagnose()` learns from it about the priors."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import betaln, expit, xlogy

import bayesmarkov as bm
from bayesmarkov.emissions import Bernoulli, MvNormal, Normal, Poisson, Regression, VonMises
from bayesmarkov.reference import baum_welch
from bayesmarkov.transitions import Hierarchical, Logit, Rates, Reversible
from tests.oracles import published

OVERRULED = "A prior is overruling the data"


def fitted(model, data, **keywords):
    short = {"draws": 100, "tune": 150, "chains": 1, "random_seed": 1, "progressbar": False}
    return model.fit_quietly(data, **(short | keywords))[0]


def walk(rng, matrix, n):
    totals, path = np.cumsum(matrix, 1), [0]
    for u in rng.random(n - 1):
        path.append(int(totals[path[-1]].searchsorted(u)))
    return np.array(path)


def cycle(rng, n_states, n):
    return (rng.random(n) < 0.1).cumsum() % n_states


def counts_of(path):
    return pd.crosstab(path[:-1], path[1:]).to_numpy()


# Closed forms


def test_counts_give_the_maximum_whatever_the_prior():
    fit = bm.MarkovChain(bm.Dirichlet(50.0)).fit([list("aaab"), list("bbab"), ["b"]])
    best = fit.maximum_likelihood()
    assert best.values["transition"].sel(from_state="a", to_state="b") == 0.5
    assert best.values["transition"].dims == ("from_state", "to_state")
    assert best.log_likelihood == pytest.approx(6 * np.log(0.5))
    assert (best.n_parameters, best.n_observations) == (2, 6)
    assert best.aic == pytest.approx(12 * np.log(2) + 4)
    assert best.bic == pytest.approx(12 * np.log(2) + 2 * np.log(6))
    assert fit.maximum_likelihood() is best


def test_fixed_and_forbidden_entries_stay_and_an_initial_row_counts():
    allowed = [[1, 1, 1], [1, 0, 0], [1, 0, 1]]
    prior = bm.Dirichlet(1.0, allowed=allowed, fixed={(0, 0): 0.5})
    data = [[0, 0, 1, 0, 1, 0, 1, 0, 2, 0], [1, 0], [0]]
    best = bm.MarkovChain(prior, initial=bm.Dirichlet()).fit(data).maximum_likelihood()
    expected = [[0.5, 0.375, 0.125], [1, 0, 0], [1, 0, 0]]
    np.testing.assert_allclose(best.values["transition"], expected)
    np.testing.assert_allclose(best.values["initial"], [2 / 3, 1 / 3, 0])
    np.testing.assert_allclose(best.values["stationary"], [2 / 3, 1 / 4, 1 / 12])
    assert best.log_likelihood == pytest.approx(np.log(0.5 * 0.375**3 * 0.125 * 4 / 27))
    assert (best.n_parameters, best.n_observations) == (4, 13)


def test_a_row_without_data_has_no_estimate():
    best = bm.MarkovChain().fit("aabac").maximum_likelihood()
    assert np.isnan(best.values["transition"][2]).all()
    assert best.log_likelihood == pytest.approx(3 * np.log(1 / 3))
    assert "transition[c]" in repr(best)


@pytest.mark.parametrize("order", [0, 2])
def test_other_orders(rng, order):
    path = rng.integers(2, size=300)
    contexts = 2 * path[:-2] + path[1:-1] if order else 0 * path
    counts = pd.crosstab(contexts, path[order:]).to_numpy()
    best = bm.MarkovChain(order=order).fit(path).maximum_likelihood()
    assert best.log_likelihood == pytest.approx(
        xlogy(counts, counts / counts.sum(1)[:, None]).sum()
    )
    assert (best.n_parameters, best.n_observations) == (2**order, 300 - order)


def test_whole_paths_give_jumps_over_exposure():
    frame = {"y": [0, 1, 0, 1, 1], "t": [0, 1, 3, 6, 10]}
    fit = bm.MarkovChain(Rates(exact=[0, 1])).fit(frame, value="y", time="t")
    best = fit.maximum_likelihood()
    np.testing.assert_allclose(best.values["rates"], [[-1 / 2, 1 / 2], [1 / 6, -1 / 6]])
    assert best.log_likelihood == pytest.approx(np.log(1 / 24) - 3)


def test_a_model_with_nothing_to_learn():
    model = bm.HMM(2, [[0.8, 0.2], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]], [0.5, 0.5])
    best = fitted(model, [0, 1, 1]).maximum_likelihood()
    assert (best.log_likelihood, best.n_parameters) == (pytest.approx(np.log(0.0867)), 0)


def test_a_conjugate_chain_needs_no_pymc():
    code = (
        "import sys, bayesmarkov as bm; bm.MarkovChain().fit_counts([[3, 1], [2, 2]])"
        ".maximum_likelihood(); assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


# Climbs


def test_gaps_and_a_maximum_on_the_boundary():
    # 0 is never followed by 0, and each gap then has one way to be filled.
    fit = fitted(bm.MarkovChain(bm.Dirichlet(1.0)), [0, 1, 1, 0, 1, 0, None, 0, 1, 1, 1, 0, 1] * 3)
    best = fit.maximum_likelihood()
    np.testing.assert_allclose(best.values["transition"], [[0, 1], [14 / 23, 9 / 23]], atol=1e-6)
    assert best.log_likelihood == pytest.approx(14 * np.log(14 / 23) + 9 * np.log(9 / 23), 1e-9)


def test_a_reversible_chain_reaches_its_fixed_point(rng):
    path = walk(rng, [[0.5, 0.4, 0.1], [0.1, 0.5, 0.4], [0.4, 0.1, 0.5]], 300)
    counts, flows = counts_of(path), np.ones((3, 3))
    for _ in range(2000):
        ratios = counts.sum(1) / flows.sum(1)
        flows = (counts + counts.T) / (ratios[:, None] + ratios)
    best = fitted(bm.MarkovChain(Reversible()), path).maximum_likelihood()
    np.testing.assert_allclose(best.values["transition"], flows / flows.sum(1)[:, None], atol=1e-6)
    assert best.n_parameters == 5


def test_a_categorical_hmm_agrees_with_baum_welch_also_when_loaded(rng, tmp_path):
    y = walk(rng, [[0.95, 0.05], [0.1, 0.9]], 400) + (rng.random(400) < 0.3)
    fit = fitted(bm.HMM(2), y)
    best = fit.maximum_likelihood()
    assert best.n_parameters == 7
    names, mean = ("initial", "transition", "emission"), fit.idata.posterior.mean(["chain", "draw"])
    other = baum_welch([y], *(mean[k] for k in names), tolerance=1e-12, max_iterations=20_000)
    assert best.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-6)
    for name in names:
        np.testing.assert_allclose(best.values[name], getattr(other, name), atol=1e-5)
    fit.save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").maximum_likelihood().values.equals(best.values)


def two_levels(rng, sigma=(1.0, 1.0)):
    states = walk(rng, [[0.9, 0.1], [0.1, 0.9]], 200)
    return states, rng.normal(50.0 * states, np.take(sigma, states))


def test_no_prior_limits_the_maximum_and_states_keep_their_order(rng):
    states, y = two_levels(rng, (0.01, 1.0))
    emission = Normal(pm.Normal.dist([50, 0], 1), pm.Uniform.dist(2, 5))
    fit = fitted(bm.HMM(2, emission), y)
    best, groups = fit.maximum_likelihood(), [y[states == 1], y[states == 0]]
    np.testing.assert_allclose(best.values["mu"], [x.mean() for x in groups], atol=1e-5)
    np.testing.assert_allclose(best.values["sigma"], [x.std() for x in groups], 1e-5)
    assert "local maximum" in repr(best)
    assert f"puts sigma[1] at {groups[1].std():.3g}, but the posterior at 2" in fit.diagnose()


def test_ties_leave_no_bound_unless_the_spread_is_shared(rng):
    states, y = two_levels(rng, (0.0, 1.0))
    fit = fitted(bm.HMM(2, Normal()), y)
    with pytest.raises(ValueError, match=r"no bound.*sigma.*shared="):
        fit.maximum_likelihood()
    assert OVERRULED not in fit.diagnose()
    best = fitted(bm.HMM(2, Normal(shared="sigma")), y).maximum_likelihood()
    assert best.values["sigma"] == pytest.approx(y[states == 1].std() * states.mean() ** 0.5, 1e-5)
    assert (best.n_parameters, best.notes) == (6, ())


def test_a_covariance(rng):
    y = rng.multivariate_normal([1, 2], [[1, 0.8], [0.8, 4]], 60)
    best = fitted(bm.HMM(1, MvNormal()), y).maximum_likelihood()
    np.testing.assert_allclose(best.values["cov"][0], np.cov(y.T, bias=True), 1e-5)
    assert (best.n_parameters, best.notes) == (5, ())


def test_an_angle(rng):
    y = rng.vonmises(3.1, 4.0, 100)
    fit, (kappa, mu, _) = fitted(bm.HMM(1, VonMises()), y), stats.vonmises.fit(y, fscale=1)
    best = fit.maximum_likelihood()
    assert best.log_likelihood == pytest.approx(stats.vonmises(kappa, mu).logpdf(y).sum(), 1e-9)
    assert abs(best.values["mu"] - fit.idata.posterior["mu"].mean()) < 0.1


def driven(rng, leaves):
    x, y = rng.normal(size=300), [0]
    for t in range(299):
        y.append(y[-1] ^ int(leaves(y[-1], x[t])))
    return pd.DataFrame({"x": x, "y": y})


def test_logit_is_logistic_regression_and_a_firm_prior_is_noticed(rng):
    frame = driven(rng, lambda _, x: rng.random() < expit(2 * x - 0.5))
    x, y = frame["x"].to_numpy()[:-1], frame["y"].to_numpy()
    fit = fitted(bm.MarkovChain(Logit("x", pm.Normal.dist(0, 0.05))), frame, value="y")
    best = fit.maximum_likelihood()
    for k in range(2):
        own, signs = y[:-1] == k, np.where(np.diff(y), 1, -1)
        found = minimize(
            lambda b, s=signs[own], x=x[own]: np.logaddexp(0, -s * (b[0] + b[1] * x)).sum(), [0, 0]
        )
        np.testing.assert_allclose(best.values["transition_coefficients"][k, 1 - k], found.x, 1e-4)
    assert (best.n_parameters, best.notes) == (4, ())
    assert OVERRULED in fit.diagnose()
    assert ", x] at" in fit.diagnose()


def test_separation_has_a_supremum_at_infinity(rng):
    frame = driven(rng, lambda y, x: rng.random() < 0.5 if y else x > 0)
    fit = fitted(bm.MarkovChain(Logit("x")), frame, value="y")
    best, (x, y) = fit.maximum_likelihood(), frame.to_numpy().T
    own, signs = y[:-1] == 1, np.where(np.diff(y), 1, -1)
    rest = minimize(lambda b: np.logaddexp(0, -signs * (b[0] + b[1] * x[:-1]))[own].sum(), [0, 0])
    assert best.log_likelihood == pytest.approx(-rest.fun, abs=1e-4)
    [note] = best.notes
    assert "infinite" in note
    assert "transition_coefficients[0, 1, x]" in note
    assert "transition_coefficients[1" not in note


def test_hierarchical_maximises_the_marginal_likelihood_if_it_has_one(rng):
    paths = [walk(rng, rng.dirichlet([2, 2], 2), 40) for _ in range(20)]
    frame = pd.DataFrame({"id": np.repeat(range(20), 40), "y": np.concatenate(paths)})
    model, columns = bm.MarkovChain(Hierarchical("id")), {"value": "y", "sequence": "id"}
    counts = np.array([np.bincount(2 * x[:-1] + x[1:], minlength=4) for x in paths])

    def loss(logs, own):
        return -(betaln(*(np.exp(logs) + own).T) - betaln(*np.exp(logs))).sum()

    total = sum(minimize(loss, [0, 0], (own,)).fun for own in np.hsplit(counts, 2))
    best = fitted(model, frame, **columns).maximum_likelihood()
    assert (best.log_likelihood, best.n_parameters) == (pytest.approx(-total, abs=1e-6), 4)

    alike = frame.assign(y=np.tile(paths[0], 20))
    best, pooled = fitted(model, alike, **columns).maximum_likelihood(), counts_of(paths[0])
    limit = 20 * xlogy(pooled, pooled / pooled.sum(1)[:, None]).sum()
    assert best.log_likelihood == pytest.approx(limit, abs=1e-3)
    assert "'concentration[0]', 'concentration[1]' are infinite" in repr(best)

    gapped = fitted(model, frame.assign(y=frame["y"].mask(frame.index == 5)), draws=10, **columns)
    with pytest.raises(ValueError, match="cannot be integrated out"):
        gapped.maximum_likelihood()
    assert OVERRULED not in gapped.diagnose()


# Published maxima


def test_alofi_and_preproglucacon():
    best = bm.MarkovChain().fit(published("alofi_rain").iloc[:, -1]).maximum_likelihood()
    expected = [0.6605839, 0.2299270, 0.1094891, 0.4625850, 0.3061224, 0.2312925]
    np.testing.assert_allclose(best.values["transition"][:2].values.ravel(), expected, atol=5e-8)
    np.testing.assert_allclose(best.values["stationary"], [0.5008871, 0.2693656, 0.2297473], 2e-7)
    best = bm.MarkovChain().fit(published("preproglucacon").iloc[:, -1]).maximum_likelihood()
    expected = [0.3585271, 0.1434109, 0.1666667, 0.3313953]
    np.testing.assert_allclose(best.values["transition"][0], expected, atol=5e-8)


def test_earthquakes():
    fit = fitted(bm.HMM(3, Poisson(), initial="stationary"), published("earthquakes")["count"])
    best = fit.maximum_likelihood()
    assert (round(best.log_likelihood, 4), best.n_parameters, best.notes) == (-329.4603, 9, ())
    np.testing.assert_allclose(best.values["mu"], [13.14573, 19.72101, 29.71437], 1e-5)
    np.testing.assert_allclose(best.values["transition"][2], [0, 0.196642, 0.803358], atol=1e-5)
    assert OVERRULED not in fit.diagnose()


def test_sp500():
    model = bm.HMM(2, Regression(lags=1), initial="stationary")
    best = fitted(model, published("sp500_abs_returns")["areturns"]).maximum_likelihood()
    assert round(best.log_likelihood, 4) == -745.7977
    np.testing.assert_allclose(best.values["intercept"], [0.7641424, 1.972771], 1e-5)
    np.testing.assert_allclose(best.values["sigma"], [0.5895792, 1.605333], 1e-5)


def test_speed():
    frame = published("speed").assign(correct=lambda x: x["corr"] == "cor")
    model = bm.HMM(2, {"rt": Normal(), "correct": Bernoulli()}, Logit("Pacc"))
    best = fitted(model, frame, sequence="series").maximum_likelihood()
    assert best.log_likelihood == pytest.approx(-248.972219, abs=2e-5)  # its EM stops near 1e-5
    assert best.n_parameters == 11


def test_cav():
    allowed = np.array([[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]]) > 0
    columns = {"value": "state", "sequence": "PTNUM", "time": "years"}
    fit = fitted(bm.MarkovChain(Rates(allowed, exact=[4])), published("cav"), **columns)
    best = fit.maximum_likelihood()
    assert (round(-2 * best.log_likelihood, 3), best.n_parameters) == (3968.798, 7)
    expected = [0.12787, 0.04250, 0.22512, 0.34261, 0.04021, 0.13062, 0.30648]
    np.testing.assert_allclose(best.values["rates"].values[allowed], expected, atol=1e-4)
    assert OVERRULED not in fit.diagnose()


@pytest.mark.slow
def test_biofam():
    fit = fitted(bm.HMM(5), published("biofam"), value="state", sequence="id", time="age")
    assert fit.maximum_likelihood().log_likelihood > -16781.99


# Priors that overrule the data


@pytest.mark.parametrize(("n_states", "n"), [(20, 2000), (50, 2000), (300, 20_000)])
def test_a_flat_prior_overrules_a_sparse_chain_and_the_default_does_not(rng, n_states, n):
    path = cycle(rng, n_states, n)
    assert OVERRULED in fitted(bm.MarkovChain(bm.Dirichlet(1.0)), path, draws=20).diagnose()
    assert OVERRULED not in fitted(bm.MarkovChain(), path, draws=20).diagnose()


def test_the_entry_is_named_with_both_values_also_in_the_report(tmp_path):
    fit = bm.MarkovChain(bm.Dirichlet([[1, 1], [100, 100]])).fit("a" * 30 + "b" * 100 + "a")
    either = r"a\] at 0.01, but the posterior at 0.3|b\] at 0.99, but the posterior at 0.6"
    assert re.search(rf"puts transition\[b, ({either})", fit.diagnose())
    assert "went well" not in fit.diagnose()
    fit.report(tmp_path / "fit.html")
    assert "but a prior is overruling the data" in (tmp_path / "fit.html").read_text()


@pytest.mark.parametrize(("n_states", "n"), [(2, 5), (3, 30), (20, 100), (20, 5000)])
def test_truths_from_the_prior_raise_no_alarm(rng, n_states, n):
    model = bm.MarkovChain(bm.Dirichlet(1.0), states=range(n_states))
    for _ in range(20):
        path = walk(rng, rng.dirichlet(np.ones(n_states), n_states), n)
        assert OVERRULED not in fitted(model, path, draws=10).diagnose()

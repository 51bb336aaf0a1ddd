from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov.priors.named import _KINDS, as_stated
from bayesmarkov.results.solvers import statement_of
from tests.oracles import (
    INITIAL,
    TRANSITION,
    assert_mean,
    graph_likelihood,
    one_draw,
    published,
    quietly,
    unsampled,
    values_of,
)


@dataclass(frozen=True)
class Laplace(e.Family):
    mu: Any = None
    b: Any = None
    domains: ClassVar = {"mu": "real", "b": "positive"}

    def twin(self, mu, b):
        return stats.laplace(mu, b)

    def priors(self, y):
        return {
            "mu": pm.Normal.dist(y.mean(), 2 * y.std()),
            "b": pm.LogNormal.dist(np.log(y.std()), 1),
        }

    def estimate(self, y):
        return {"mu": np.median(y), "b": y.std()}


COVS = [[[1, 0.6, 0], [0.6, 1, 0.2], [0, 0.2, 1]], np.diag([0.5, 1, 2])]
FAMILIES = [
    e.Normal([0, 4], [1, 2]),
    e.StudentT([4, 9], [0, 6], [1, 1.5]),
    e.MvNormal([[0, 0, 0], [3, 1, -1]], COVS),
    e.LogNormal([0, 2], [0.3, 0.6]),
    e.Gamma([3, 9], [3, 1]),
    e.Exponential([5, 0.2]),
    e.Beta([2, 12], [8, 3]),
    e.VonMises([0, 3], [5, 3]),
    e.Poisson([2, 9]),
    e.NegativeBinomial([2, 20], [5, 8]),
    e.Binomial(10, [0.2, 0.7]),
    e.Bernoulli([0.05, 0.9]),
    e.Regression(None, 1, [0, 4], [[0.5], [0.1]], [1, 0.6]),
    Laplace([0, 5], [1, 1]),
]
each_family = pytest.mark.parametrize("truth", FAMILIES, ids=lambda x: type(x).__name__)


def unknown(truth, **changes):
    return replace(truth, **dict.fromkeys(truth.domains) | changes)


def simulated(truth, steps=120):
    return (
        bm.HiddenChain(TRANSITION, truth, INITIAL)
        .simulate(steps, random_seed=1)["observations"]
        .values
    )


def with_gaps(y):
    y = y.astype(float)
    y[5], y.flat[40] = np.nan, np.nan
    return y


@each_family
def test_pymc_and_scipy_give_the_same_likelihood(truth):
    last = list(truth.domains)[-1]
    for shared in ((), (last,)):
        fit = unsampled(bm.HMM(2, unknown(truth, shared=shared)), with_gaps(simulated(truth)), 2)
        assert ("state" in fit.idata.posterior[last].dims) != bool(shared)
        assert graph_likelihood(fit) == pytest.approx(
            float(one_draw(fit).log_likelihood()), rel=1e-9
        )


@each_family
def test_simulated_data_has_normal_residuals(truth):
    fit = bm.HMM(2, truth, TRANSITION, INITIAL).fit(simulated(truth, 3000), draws=1, chains=1)
    z = fit.residuals(random_seed=1)["observations"].dropna("step")
    z = z if z.ndim == 1 else z[:, -1]
    assert stats.kstest(z, "norm").pvalue > 1e-5


@each_family
def test_every_question_is_answered(truth):
    y = with_gaps(simulated(truth))
    fit = unsampled(bm.HMM(2, unknown(truth)), y, 6)
    filled = fit.impute(random_seed=1)["observations"]
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled.values[0, 3][~np.isnan(y)], y[~np.isnan(y)])
    assert np.isfinite(fit.forecast(3)["observations"]).all()
    assert fit.simulate(7, draws=2)["observations"].shape[:3] == (1, 2, 7)
    assert np.isfinite(fit.score(y[:30])).all()
    fit.sample_posterior_predictive()
    idata = fit.sample_prior_predictive(5, random_seed=1)
    assert idata.prior_predictive["observations"].shape == (1, 5, *y.shape)
    assert set(idata.prior) == set(idata.posterior)


def log_posterior(fit):
    values = {name: x[0] for name, x in values_of(fit).items()}
    blocks = statement_of(fit._likelihood).blocks
    prior = sum(block.constrain(block.unconstrain(values[k]))[1] for k, block in blocks.items())
    return prior + [float(one_draw(fit, d).log_likelihood()) for d in range(len(prior))]


@pytest.mark.parametrize(
    ("index", "change"),
    [
        *((i, lambda y: 1e6 * y - 3e8) for i in (0, 1, 2, 12)),
        *((i, lambda y: 1e-6 * y) for i in (3, 4, 5)),
        (7, lambda y: y + 2.5),
    ],
)
def test_default_priors_follow_the_units(index, change):
    # The same values in other units have the same posterior density, up to a constant.
    truth = FAMILIES[index]
    y, model = simulated(truth), bm.HMM(2, unknown(truth))
    first, second = unsampled(model, y, 4), unsampled(model, change(y), 4)
    if index == 7:  # the starts group angles by their values
        second.idata = first.idata.copy(deep=True)
        second.idata.posterior["mu"].values += 2.5
        mu = second._likelihood.model.parameters[2]
        second.idata.posterior["mu"].values = mu.nearest(second.idata.posterior["mu"].values)
    assert np.ptp(log_posterior(first) - log_posterior(second)) < 1e-6


def test_partly_missing_vectors_are_marginalised_and_imputed():
    known = bm.HiddenChain([[1.0]], e.MvNormal([1, 2, 3], COVS[0]))
    y = np.array([[0.5, np.nan, 2.0]])
    assert known.log_likelihood(y) == pytest.approx(stats.norm.logpdf([0.5, 2], [1, 3]).sum())
    filled = known.impute(y, draws=4000, random_seed=1)["observations"][:, 0, 1]
    assert stats.kstest(filled, stats.norm(2 - 0.3 - 0.2, 0.6**0.5).cdf).pvalue > 1e-5


def test_default_correlations_are_lkj():
    fit = unsampled(
        bm.HMM(1, e.MvNormal(sigma=1, eta=1.5)), np.random.default_rng(0).normal(size=(9, 4)), 1
    )
    cov = fit.sample_prior_predictive(4000, random_seed=1).prior["cov"].values[0, :, 0]
    for i, j in [(0, 1), (1, 3), (2, 3)]:
        assert stats.kstest(cov[:, i, j], stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-5


@pytest.mark.parametrize("name", _KINDS)
def test_named_priors_match_pymc(name):
    keywords = dict(zip(_KINDS[name].keywords, [1.5, 2.5, 0.2, 4.0], strict=False))
    prior = getattr(pm, name).dist(**keywords)
    twin = as_stated(prior, "x").scipy()
    x = twin.ppf([0.2, 0.7])
    np.testing.assert_allclose(twin.logpdf(x), pm.logp(prior, x).eval(mode="FAST_COMPILE"), 1e-6)


@pytest.mark.parametrize(
    ("mu", "alike"),
    [
        (pm.Normal.dist(0, 5), True),
        (pm.Normal.dist([0, 4], 1), False),
        ([0, 4], False),
        (pm.Gumbel.dist(0, 3), True),
        (pm.Gumbel.dist([0, 4], 3), False),
    ],
)
def test_only_states_with_equal_priors_are_exchangeable(mu, alike):
    fit = unsampled(bm.HMM(2, e.Normal(mu)), simulated(FAMILIES[0]), 1)
    assert fit._likelihood.symmetry.size == 1 + alike
    assert graph_likelihood(fit) == pytest.approx(float(fit.log_likelihood()))


@pytest.mark.parametrize(
    ("family", "values", "message"),
    [
        (e.Gamma(), [1, 2, 0], r"holds 0 at row 2 .*above 0"),
        (e.Poisson(), [1, 2.5, 3], "holds 2.5 at row 1"),
        (e.Beta(), [0.2, 1, 0.5], "row 1"),
        (e.Bernoulli(), [0, 1, 2], "row 2.*0 or 1"),
        (e.Binomial(3), [0, 4, 2], "row 1"),
        (e.VonMises(), [10, 90, 270], "radians"),
        (e.Normal(), [1, 1, 1], "all equal"),
        (e.Normal(sigma=pm.Cauchy.dist(0, 1)), [1, 2, 3], "sigma must be a number above 0"),
        (e.MvNormal(cov=[[-1]]), [1, 2, 3], "positive definite"),
        (e.Regression("x"), [1, 2, 3], "column 'x', which data lacks"),
    ],
)
def test_bad_values_are_named(family, values, message):
    with pytest.raises(ValueError, match=message):
        bm.HMM(2, family).fit({"y": values, "t": [2, 1, 0]}, value="y", time="t")


def test_bad_specifications():
    with pytest.raises(ValueError, match="shared names 'sd'"):
        e.Normal(shared="sd")
    with pytest.raises(ValueError, match=r"bm\.HiddenMarkov"):
        e.Normal(mu=pm.Normal.dist(pm.Normal.dist()))
    assert [field.name for field in fields(e.Normal)] == ["shared", "mu", "sigma"]


def test_trials_may_be_a_column():
    known = bm.HiddenChain([[1.0]], e.Binomial("n", 0.3))
    found = known.log_likelihood({"y": [1, None, 7], "n": [2, None, 9]}, value="y")
    assert found == pytest.approx(stats.binom.logpmf([1, 7], [2, 9], 0.3).sum())


NORMAL = bm.HMM(2, e.Normal())


def assert_recovered(fit, truth):
    for name in truth.domains:
        draws = fit.idata.posterior[name]
        error = draws.mean(("chain", "draw")).values - np.array(getattr(truth, name))
        error = (
            np.angle(np.exp(1j * error))
            if isinstance(truth, e.VonMises) and name == "mu"
            else error
        )
        assert (abs(error) < 4.5 * draws.std(("chain", "draw"))).all(), name


def test_a_normal_fit_is_confirmed_in_any_units():
    y = simulated(FAMILIES[0], 400)
    fit, moved = (NORMAL.fit(x, random_seed=1, progressbar=False) for x in (y, 1e6 * y + 1e9))
    assert_recovered(fit, FAMILIES[0])
    check = fit.check()
    assert (check.verdict, check.unchecked) == ("agree", ())
    moved.idata.posterior["mu"].values = (moved.idata.posterior["mu"].values - 1e9) / 1e6
    moved.idata.posterior["sigma"].values /= 1e6
    fit.idata = moved.idata
    assert fit.check().verdict == "agree"


def test_no_state_collapses_onto_a_repeated_value(rng):
    y = np.where(rng.random(300) < 0.2, 1.0, simulated(FAMILIES[0], 300))
    assert quietly(NORMAL, y).idata.posterior["sigma"].min() > 0.01 * y.std()


def test_known_states_fix_the_labels():
    drawn = bm.HiddenChain(TRANSITION, FAMILIES[0], INITIAL).simulate(200, random_seed=1)
    names = np.array(["low", "high"], object)[drawn["states"]]
    names[30:] = None
    fit = bm.HMM(["high", "low"], e.Normal()).fit(
        drawn["observations"].values, known_state=names, random_seed=1
    )
    assert (fit.idata.posterior["mu"].diff("state") < 0).all()
    assert fit.viterbi().values[:30].tolist() == names[:30].tolist()
    assert fit.smooth([0.0, 0.1]).sel(state="low").min() > 0.5


@pytest.mark.slow
@each_family
def test_fits_recover_the_truth_and_are_confirmed(truth):
    fit = bm.HMM(2, unknown(truth)).fit(with_gaps(simulated(truth, 600)), random_seed=1)
    if isinstance(truth, e.VonMises) and np.cos(fit.idata.posterior["mu"][..., 0].mean()) < 0:
        truth = e.VonMises(truth.mu[::-1], truth.kappa[::-1])
    assert_recovered(fit, truth)
    assert fit.check().verdict == "agree"


@pytest.mark.slow
def test_posteriordb_example():
    model = bm.HMM(2, e.Normal(pm.Normal.dist([3, 10], 1), 1), initial=[0.5, 0.5])
    posterior = model.fit(published("pdb_hmm_example")["y"], random_seed=1).idata.posterior
    # The published means come from 10,000 draws, so their error is a hundredth of the sd.
    assert_mean(posterior["mu"], [3.02152, 8.82728], 4 * np.array([0.00224, 0.00111]))
    assert_mean(
        posterior["transition"][..., 0], [0.66665, 1 - 0.92687], 4 * np.array([0.00101, 0.00028])
    )


def elk():
    frame = published("elk")
    return frame.assign(step=frame["step"].replace(0, np.nan))


REAL = {
    "geyser": (lambda: published("geyser"), 2, {"waiting": e.Normal(), "duration": e.Normal()}, {}),
    "earthquakes 2": (lambda: published("earthquakes")["count"], 2, e.Poisson(), {}),
    "earthquakes 3": (lambda: published("earthquakes")["count"], 3, e.Poisson(), {}),
    "speed": (
        lambda: published("speed"),
        2,
        {"rt": e.Normal(), "corr": e.Categorical()},
        {"sequence": "series"},
    ),
    "elk": (elk, 2, {"step": e.Gamma(), "angle": e.VonMises()}, {"sequence": "ID"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_data_gives_the_same_states_for_any_seed(name):
    load, n_states, emission, columns = REAL[name]
    model = bm.HMM(n_states, emission)
    runs = [
        model.fit_quietly(load(), random_seed=seed, progressbar=False, **columns)
        for seed in range(20)
    ]
    quiet = pd.DataFrame(
        [fit.summary(round_to="none")["mean"] for fit, problems in runs if not problems]
    )
    spread = runs[0][0].summary(round_to="none")["sd"]
    print(name, len(quiet), "of 20 without a warning")
    for fit, problems in runs:
        unmixed = fit.summary(round_to="none")["r_hat"].max() > 1.01
        assert unmixed == any("R-hat" in x for x in problems)
    # Elk has two nearby modes, between which chains move slowly, and some of its fits say so.
    assert len(quiet) >= 19 or name == "elk"
    assert ((quiet.max() - quiet.min()) < 0.5 * spread).all()


@pytest.mark.parametrize("shared", [(), "cov"])
def test_vectors_with_gaps_compile_without_falling_back_to_python(rng, shared):
    y = np.where(rng.random((20, 3)) < 0.1, np.nan, rng.normal(size=(20, 3)))
    function = bm.HMM(2, e.MvNormal(shared=shared)).build(y).logp_dlogp_function(ravel_inputs=True)
    kinds = {type(node.op).__name__ for node in function._pytensor_function.maker.fgraph.toposort()}
    assert "FusedLikelihood" in kinds
    assert "Blockwise" not in kinds


@pytest.mark.parametrize("prior", [pm.Flat.dist(), pm.DiscreteUniform.dist(2, 9)])
def test_priors_must_be_proper_and_continuous(prior):
    with pytest.raises(ValueError, match="proper and continuous"):
        e.Normal(mu=prior)


@pytest.mark.slow
@pytest.mark.parametrize("prior", [pm.VonMises.dist(0, 0.1), pm.Uniform.dist(-np.pi, np.pi)])
def test_angles_under_a_stated_prior_do_not_wrap(rng, prior):
    angles = rng.vonmises(np.pi * np.repeat([0, 1, 0, 1], 20), 5)
    mu = bm.HMM(2, e.VonMises(prior)).fit(angles, random_seed=1).idata.posterior["mu"]
    assert (mu.std(("chain", "draw")) < 2 / np.sqrt(5 * 40)).all()

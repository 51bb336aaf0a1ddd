"""Every kind of formula, family and wrapper, through all that a fit can do."""

import pickle

import numpy as np
import pymc as pm
import pytest
from pytensor.compile.mode import Mode
from scipy import stats

import bayesmarkov as bm
from bayesmarkov.components import terms, varying
from bayesmarkov.priors import deviations
from bayesmarkov.queries.pointwise import weighted
from bayesmarkov.results.solvers import statement_of
from bayesmarkov.sampling.density import Density
from bayesmarkov.sampling.graph import build_model
from tests.oracles import graph_likelihood, likelihood_of, quietly, unsampled

from .models import FRAME, MODELS

FUTURE = FRAME[FRAME["id"] == 1].head(3).drop(columns=["id", "t"])


def stand_in(name, draws=3):
    model, columns = MODELS[name]
    return unsampled(model, FRAME, draws, sequence="id", **columns)


def fitted(name, **keywords):
    model, columns = MODELS[name]
    return quietly(model, FRAME, sequence="id", **columns, **keywords)


@pytest.mark.parametrize("name", MODELS)
def test_numpy_pymc_and_the_reference_give_one_likelihood(name):
    posterior = (fit := stand_in(name))._posterior()
    statement = statement_of(posterior.likelihood)
    drawn = {k: posterior.values[k] for k in (*statement.blocks, *statement.effects)}
    ours = np.concatenate([x.sum(1) for _, x in weighted(posterior)])
    np.testing.assert_allclose(ours, statement.log_likelihood(drawn), 1e-9)
    assert graph_likelihood(fit) == pytest.approx(ours[0], 1e-9)
    for key, value in statement.completed(drawn).items():
        np.testing.assert_allclose(posterior.values[key], value, 1e-8, 1e-10, err_msg=key)


@pytest.mark.parametrize("name", MODELS)
def test_the_samplers_gradient_is_that_of_the_pymc_model(name):
    likelihood, rng = stand_in(name, 1)._likelihood, np.random.default_rng(1)
    density = Density(model := build_model(likelihood), likelihood.model, likelihood.start(rng))
    x, way = density.position(likelihood.start(rng)), rng.normal(size=density.size)
    parts = zip(model.value_vars, np.split(x, density._edges[1:-1]), density._shapes, strict=True)
    point = {variable: part.reshape(shape) for variable, part, shape in parts}
    height, gradient = density(x)
    assert model.logp().eval(point, mode=Mode("py", None)) == pytest.approx(height, 1e-9)
    slope = (density(x + 1e-6 * way)[0] - density(x - 1e-6 * way)[0]) / 2e-6
    assert gradient @ way == pytest.approx(slope, abs=1e-5 * np.abs(gradient * way).sum())


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_is_kept_whole_and_predicts(name, tmp_path):
    fit, interval = stand_in(name), {"interval": 1.0} if "time" in MODELS[name][1] else {}
    fit.save(tmp_path / "fit.nc")
    newcomers = FRAME.assign(id=FRAME["id"] + 100)
    for copy in (bm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert copy.priors.equals(fit.priors)
        assert copy.score(newcomers).identical(fit.score(newcomers))
    assert fit.rename_states({0: "a", 1: "b"}).log_likelihood() == fit.log_likelihood()
    assert fit.forecast(3, future=FUTURE, **interval)["observations"].notnull().all()
    assert fit.sample_prior_predictive(2, 1)["prior_predictive"]["observations"].notnull().all()


@pytest.mark.parametrize("name", [k for k, (x, _) in MODELS.items() if isinstance(x, bm.HMM)])
def test_residuals_of_simulated_data_are_normal(name):
    """Drawing, the density and the tails must all be of one distribution."""
    fit, (_, columns) = stand_in(name, 1), MODELS[name]
    frame = FRAME.iloc[np.tile(np.arange(len(FRAME)), 3)]
    frame = frame.assign(id=np.arange(len(frame)) // 30)
    drawn = fit.simulate(data=frame, random_seed=1)["observations"].values[0, 0]
    frame[columns["value"]] = drawn
    if "group" in name or "Regression" in name:  # a simulation's new members are drawn afresh
        frame = frame[frame["id"] < 12]
    z = fit.residuals(frame, random_seed=2)["observations"].values.reshape(len(frame), -1)[:, 0]
    assert stats.kstest(z[np.isfinite(z)], "norm").pvalue > 1e-4


QUICK = ["mean and sd", "state by state", "a spread beside ties", "Logit by move", "initial"]
QUICK += ["an intercept by group", "a smooth", "Hurdle", "Censored", "Independent"]


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in MODELS]
)
def test_the_reference_agrees_with_the_posterior(name):
    assert fitted(name).check(False).verdict == "agree"


def doubled(function):
    return lambda *args: 2 * function(*args)


@pytest.mark.parametrize(
    ("name", "owner", "attribute"),
    [
        ("an intercept by group", deviations.Deviations, "root"),
        ("a smooth", varying.Varying, "__call__"),
        ("an offset", terms.Terms, "at"),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, name, owner, attribute):
    monkeypatch.setattr(owner, attribute, doubled(getattr(owner, attribute)))
    assert fitted(name).check(False).verdict == "disagree"


@pytest.mark.parametrize(("shift", "width"), [(0.6, 1.0), (0.0, 0.6)])
def test_gradients_find_draws_that_are_shifted_or_too_narrow(shift, width):
    fit = fitted("an intercept by group")
    sigma = fit.idata["posterior"]["sigma"]
    mean, sd = sigma.mean(("chain", "draw")), sigma.std(("chain", "draw"))
    fit.idata["posterior"]["sigma"] = (sigma - mean) * width + mean + shift * sd
    check = fit.check(False)
    assert check.verdict == "disagree"
    assert "sigma" in check.reason


def test_the_report_and_comparison_take_groups_and_wrappers(tmp_path):
    plain = quietly(bm.HMM(2, bm.emissions.Normal()), FRAME, value="y", sequence="id", draws=200)
    grouped = fitted("an intercept by group", draws=200)
    assert bm.compare({"plain": plain, "grouped": grouped}).index[0] == "grouped"
    grouped.report(tmp_path / "fit.html")
    assert "Normal, on x + (1|id)" in (tmp_path / "fit.html").read_text()
    with pytest.raises(ValueError, match="cannot be integrated out"):
        grouped.maximum_likelihood()
    steps = unsampled(bm.HMM(2, bm.emissions.Normal()), FRAME, value="step", sequence="id")
    with pytest.raises(ValueError, match="likewise Hurdle"):
        bm.compare([steps, stand_in("Hurdle", 40)])


@pytest.mark.parametrize(
    "name", ["mean and sd", "state by state", "MvNormal", "Independent", "Hurdle", "initial"]
)
def test_the_maximum_is_one_of_the_reference_too(name):
    fit = fitted(name, draws=100, tune=200, chains=1)
    best, statement = fit.maximum_likelihood(), statement_of(fit._likelihood)
    values = {k: best.values[k].values[None] for k in statement.blocks}
    assert statement.log_likelihood(values) == pytest.approx(best.log_likelihood)
    drawn = statement.log_likelihood({k: fit._posterior().values[k] for k in values})
    assert best.log_likelihood > drawn.max()


def test_labels_hold_beside_an_uncentred_covariate(rng):
    k = np.arange(300)
    frame = {"y": rng.normal(5 * (k // 20 % 2) + 0.05 * (k % 30)), "year": 1990 + k % 30}
    mu = quietly(bm.HMM(2, bm.emissions.Normal("year")), frame, value="y").idata.posterior["mu"]
    assert (mu.diff("state") > 3).all()


@pytest.mark.parametrize("sigma", [None, "x"])
def test_states_with_one_mean_go_by_their_spreads(rng, sigma):
    y = rng.normal(0, np.where(np.arange(200) // 20 % 2, 0.3, 3), (2, 200))
    model = bm.HMM(["calm", "wild"], bm.emissions.Independent(bm.emissions.Normal(0, sigma)))
    frame = {"a": y[0], "b": y[1], "x": rng.normal(size=200)}
    fit = quietly(model, frame, value=["a", "b"], draws=100)
    assert "increasing sigma" in repr(fit)
    assert (fit.idata.posterior["sigma"].diff("state") > 0).all()


@pytest.mark.parametrize("total", [1e12, 1e15, 4.6e18])
def test_a_beta_binomial_at_huge_shapes_is_binomial(total):
    """Rounding in log gamma made false peaks there. A total of 1e8 is within n ** 2 / 1e8."""
    y, wide = np.array([0.0, 2, 5]), pm.LogNormal.dist(0, 100)
    likelihood = likelihood_of(bm.HMM(1, bm.emissions.BetaBinomial(200, wide, wide)), y)
    shapes = {"alpha": np.array([total / 100]), "beta": np.array([total * 0.99])}
    density = Density(build_model(likelihood), likelihood.model, shapes)
    expected = stats.binom(200, 0.01).logpmf(y).sum()
    expected += stats.norm(0, 100).logpdf(np.log([*shapes.values()])).sum()
    assert density(density.position(shapes))[0] == pytest.approx(expected, abs=3 * 200**2 / 1e8)

"""What formulas, wrappers and weights mean, against sums written out by hand."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import trapezoid
from scipy.special import expit

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov import transitions as t
from bayesmarkov.data.formula import Smooth, parse
from bayesmarkov.data.splines import learned_spline, spline_basis
from tests.oracles import published, quietly, unsampled

from .models import FRAME, MOVES

ONE = [[1.0]]
X = np.array([0.5, -1.0, 2.0])
POISSON, GAMMA, NORMAL = stats.poisson(2), stats.gamma(9, scale=1 / 3), stats.norm(1, 2)


@pytest.mark.parametrize(
    ("family", "y", "each"),
    [
        (e.Gamma(mu=3, sigma=1), [1, 2, 5], GAMMA.pdf([1, 2, 5])),
        (e.Weibull(2, 3), [1, 2, 5], [2 * y / 9 * np.exp(-((y / 3) ** 2)) for y in (1, 2, 5)]),
        (e.WrappedCauchy(1, 0.6), X, stats.wrapcauchy(0.6).pdf((X - 1) % (2 * np.pi))),
        (e.BetaBinomial(2, 1, 1), [0, 1, 2], [1 / 3] * 3),
        (e.Hurdle(e.Gamma(9, 3), 0.8), [0, 2, 0], [0.2, 0.8 * GAMMA.pdf(2), 0.2]),
        (e.Hurdle(e.Poisson(2), 0.8), [0, 1, 0], [0.2, 0.8 * 2 / np.expm1(2), 0.2]),
        (e.ZeroInflated(e.Poisson(2), 0.8), [0, 1, 3], 0.8 * POISSON.pmf([0, 1, 3]) + [0.2, 0, 0]),
        (
            e.Censored(e.Normal(1, 2), 0, 2),
            [-3, 1, 2],
            [NORMAL.cdf(0), NORMAL.pdf(1), NORMAL.sf(2)],
        ),
        (e.Censored(e.Poisson(2), upper=2), [0, 2, 7], [np.exp(-2), *[1 - 3 * np.exp(-2)] * 2]),
        (
            e.Normal(bm.Formula("x", [1, 2]), bm.Formula("x", [0, 0.5])),
            [0, 1, 2],
            stats.norm(1 + 2 * X, np.exp(X / 2)).pdf([0, 1, 2]),
        ),
        (
            e.Poisson(bm.Formula("x + offset(log(x + 2))", [0.1, 0.3])),
            [0, 1, 2],
            stats.poisson((X + 2) * np.exp(0.1 + 0.3 * X)).pmf([0, 1, 2]),
        ),
        (e.Bernoulli(bm.Formula("x", [1, -1])), [1, 1, 0], expit((1 - X) * [1, 1, -1])),
    ],
)
def test_densities(family, y, each):
    found = bm.HiddenChain(ONE, family).log_likelihood({"y": y, "x": X}, value="y")
    assert found == pytest.approx(np.log(each).sum(), 1e-12)


def test_densities_of_vectors():
    y = np.array([[1, 0, 2], [0, 4, 1], [2, 2, 2], [0, 0, 0]])
    known = bm.HiddenChain(ONE, e.Multinomial(p=[[0.2, 0.3, 0.5]]))
    expected = sum(stats.multinomial(sum(x), [0.2, 0.3, 0.5]).logpmf(x) for x in y)
    assert known.log_likelihood(y) == pytest.approx(expected)
    gappy = np.where(y == 4, np.nan, y)
    known = bm.HiddenChain(ONE, e.Independent(e.Poisson([[1, 2, 3]])))
    expected = stats.poisson([1, 2, 3]).logpmf(y)[y != 4].sum()
    assert known.log_likelihood(gappy) == pytest.approx(expected)


def test_sequences_that_differ_only_in_their_first_covariates_stay_apart():
    frame = pd.DataFrame({"id": [0, 0, 1, 1], "y": [0, 1] * 2, "x": [0.0, 9, 1, 9]})
    emission, columns = [[0.9, 0.1], [0.3, 0.7]], {"value": "y", "sequence": "id"}
    logit = t.Logit("x", [[[0, 0], [-1, 2]], [[0.5, 0], [0, 0]]])
    for initial in (bm.Formula("x", [[0, 0], [0.2, 1.5]]), "stationary"):
        expected = 0.0
        for x in (0.0, 1.0):
            a, b = expit(2 * x - 1), expit(0.5)
            p = a / (a + b) if initial == "stationary" else expit(0.2 + 1.5 * x)
            forward = np.array([1 - p, p]) * [0.9, 0.3] @ [[1 - a, a], [b, 1 - b]]
            expected += np.log(forward @ [0.1, 0.7])
        best = bm.HMM(2, emission, logit, initial).fit(frame, draws=2, **columns)
        assert best.log_likelihood() == pytest.approx(expected)
        assert len(best._likelihood.stretches.weights) == 2


def test_terms_go_to_their_own_moves():
    model = bm.MarkovChain(t.Rates(formula=MOVES, shared={"x": [(0, 1), (1, 2)]}))
    fit = unsampled(model, FRAME, value="state", sequence="id", time="t")
    weights = fit.idata["posterior"]["transition_coefficients"].isel(chain=0, draw=0)
    assert weights["transition_term"].values.tolist() == ["x", "w", "offset(w / 5)"]
    assert np.argwhere(weights.values).tolist() == [
        [0, 1, 0],
        [1, 2, 0],
        [1, 2, 1],
        [2, 0, 1],
        [2, 0, 2],
    ]
    assert (weights[0, 1, 0], weights[2, 0, 2]) == (weights[1, 2, 0], 1)
    assert fit.effects().index.get_level_values("of").tolist() == [
        "0 to 1; 1 to 2",
        "1 to 2",
        "2 to 0",
    ]


@pytest.mark.parametrize(
    "formula", [bm.Formula("x * w", shared="x:w"), "x + (1 + x|id)", "s(x)", "x + I(x**2)"]
)
def test_the_default_prior_ignores_a_covariates_origin_and_units(formula):
    found = []
    for frame in (FRAME, FRAME.assign(x=2000 + 30 * FRAME["x"])):
        fit = unsampled(bm.HMM(2, e.Normal(formula)), frame, value="y", sequence="id")
        fit.idata["posterior"] = fit.sample_prior_predictive(5, 1)["prior"]
        found.append(fit.parameters_at(frame.head(20))["mu"].values)
    np.testing.assert_allclose(*found, 1e-5, 1e-5)


def test_new_members_come_from_the_population_and_keep_their_effects():
    model = bm.HMM(1, e.Normal("w + (1 + w|id)"))
    fit = unsampled(model, FRAME, 1, value="y", sequence="id")
    draw, w = fit.idata["posterior"].isel(chain=0, draw=0, state=0), FRAME["w"].mean()
    frame = {"id": np.repeat(np.arange(100, 4100), 2), "w": np.tile([w, w + 1], 4000)}
    mu = fit.parameters_at(frame)["mu"].values.reshape(-1, 2)
    mu = mu - fit.parameters_at({"w": [w, w + 1]})["mu"].values.ravel()
    effects = np.column_stack([mu[:, 0], mu[:, 1] - mu[:, 0]]) / draw["mu_id_sd"].values
    np.testing.assert_allclose(
        np.cov(effects.T), draw["mu_id_correlation"], atol=4 * (2 / 4000) ** 0.5
    )
    alone = fit.parameters_at({"id": [107], "w": [w]})
    assert alone["mu"].item() == fit.parameters_at(frame)["mu"].values.ravel()[14]
    assert alone["id"].values.tolist() == [107]


@pytest.mark.parametrize("period", [0.0, 24.0])
def test_a_splines_penalty_is_its_curvature(rng, period):
    x = rng.uniform(0, 24, 300) if period else rng.lognormal(size=300)
    spline = learned_spline(Smooth(parse("x"), 8, period), x, "s(x)")
    at_data = spline_basis(spline, x, period)
    assert np.square(at_data).sum(1).mean() == pytest.approx(1)
    np.testing.assert_allclose(np.vander(x, 1 if period else 2).T @ at_data, 0, atol=1e-8)
    grid = np.linspace(0, 24, 20_001) if period else np.linspace(x.min(), x.max(), 20_001)
    bends = np.diff(spline_basis(spline, grid, period), 2, 0)
    penalty = trapezoid(bends[:, None] * bends[..., None], axis=0)
    np.testing.assert_allclose(penalty / penalty[0, 0], np.eye(len(penalty)), atol=0.01)
    beyond = spline_basis(spline, np.array([30.0, 54, 78]), period)
    np.testing.assert_allclose(np.diff(beyond, 1 if period else 2, 0), 0, atol=1e-8)


def test_the_periodic_law_is_that_of_the_whole_cycle():
    model = bm.MarkovChain(t.Logit("s(hour, period=6)"))
    fit, day = unsampled(model, FRAME, 2, value="state", sequence="id"), {"hour": np.arange(6)}
    matrices, law = fit.transition_at(day).probabilities.values[0, 1], np.eye(3)[0]
    for step in range(6 * 200 + 2):
        law = law @ matrices[step % 6]
    np.testing.assert_allclose(fit.periodic_stationary(day).isel(chain=0, draw=1, row=2), law)
    line = fit.plot.stationary(covariate="hour").lines[0]
    middle = fit.periodic_stationary(day).median(("chain", "draw"))[:, 0]
    np.testing.assert_allclose(line.get_xydata(), np.column_stack([day["hour"], middle]))


def test_a_parameter_is_plotted_against_its_covariate():
    fit = unsampled(bm.HMM(2, e.Poisson("w + (1|id)")), FRAME, value="count", sequence="id")
    w, drawn = fit.plot.parameter("mu", "w").lines[1].get_xydata().T
    weights = fit.idata["posterior"]["mu_coefficients"].values[0, :, 1]
    np.testing.assert_allclose(drawn, np.median(np.exp(weights @ [0 * w + 1, w]), 0))


@pytest.mark.parametrize(
    ("model", "value"),
    [
        (bm.MarkovChain(initial=bm.Dirichlet()), "state"),
        (bm.MarkovChain(order=2), "state"),
        (bm.MarkovChain(t.Hierarchical("sex")), "state"),
        (bm.HMM(2), "symbol"),
    ],
)
def test_counts_as_weights_are_the_repeated_sequences(model, value):
    copies = [
        FRAME[FRAME["copies"] > n].assign(id=lambda x, n=n: x["id"] + 50 * n) for n in range(3)
    ]
    fit = unsampled(model, FRAME, value=value, sequence="id", weights="copies")
    whole = unsampled(model, pd.concat(copies), value=value, sequence="id")
    whole.idata = fit.idata
    assert fit.priors.equals(whole.priors)
    assert fit.log_likelihood() == pytest.approx(whole.log_likelihood().item())
    tables = [bm.compare([x, x])[["elpd", "se", "n_points"]] for x in (fit, whole)]
    np.testing.assert_allclose(*tables)
    assert len(fit.fit_checks(random_seed=1)) == len(whole.fit_checks(random_seed=1))


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (lambda: bm.HMM(2, e.Gamma()), {"value": "step"}, r"use Hurdle\(Gamma\(\)\)"),
        (lambda: bm.HMM(2, e.Normal("gappy")), {}, r"dropna\(subset=\['gappy'\]\)"),
        (lambda: bm.HMM(2, e.Normal("s(x):w")), {}, "crosses a smooth"),
        (lambda: bm.HMM(2, e.Normal("(1|id/hour)")), {}, "one column must follow"),
        (lambda: bm.HMM(2, e.Normal("s(copies)")), {}, "at least 4 different"),
        (lambda: bm.HMM(2, e.Normal([0, None, 1])), {}, "one for each of the states"),
        (lambda: bm.HMM(2, e.Normal(bm.Formula("x", shared="w"))), {}, "shared names 'w'"),
        (lambda: bm.HMM(2, e.Normal(), t.Logit({(0, 0): "x"})), {}, "baseline"),
        (lambda: bm.HMM(2, e.ZeroInflated(e.Gamma())), {}, "use Hurdle"),
        (lambda: bm.HMM(2, e.Gamma(2, mu=1)), {}, "not both"),
        (lambda: bm.HMM(2, e.Normal()), {"weights": "trials"}, "change within a sequence"),
        (lambda: bm.HMM(2, e.Normal()), {"weights": "id"}, "sequence 0 is 0"),
    ],
)
def test_errors_name_the_cause(model, keywords, message):
    with pytest.raises(ValueError, match=message):
        model().fit(FRAME, **{"value": "y", "sequence": "id"} | keywords)


def test_psor_matches_msm():
    shared = {"hieffusn": "all", "ollwsdrt": [(1, 2), (2, 3)]}
    model = bm.MarkovChain(t.Rates(np.eye(4, k=1), formula="hieffusn + ollwsdrt", shared=shared))
    frame = published("psor").dropna(subset=["ollwsdrt"])
    fit = quietly(model, frame, value="state", sequence="ptnum", time="months")
    assert -2 * fit.maximum_likelihood().log_likelihood == pytest.approx(1114.899461, abs=1e-5)
    ratio = fit.effects().loc["transition", "all", "hieffusn"][["median", "lower", "upper"]]
    # Within a third of the standard error of the log ratio, which is 0.18.
    np.testing.assert_allclose(np.log(ratio.to_numpy(float) / [1.646, 1.148, 2.359]), 0, atol=0.06)


def test_speed_matches_depmixs4():
    """The maxima are those of depmixS4 1.5-1."""
    frame = published("speed").assign(block=lambda x: 100 * x["series"] + (x["t"] - 1) // 10)
    model = bm.HMM(2, {"rt": e.Normal(), "corr": e.Categorical("Pacc")})
    fit = quietly(model, frame, sequence="series", draws=100)
    assert fit.maximum_likelihood().log_likelihood == pytest.approx(-294.3840056, abs=1e-4)
    model = bm.HMM(2, e.Normal(), initial=bm.Formula("Pacc"))
    fit = quietly(model, frame, value="rt", sequence="block", draws=100)
    assert fit.maximum_likelihood().log_likelihood == pytest.approx(-84.0306784, abs=1e-4)


def test_elk_matches_movehmm():
    """There a row's covariate drives the move into it."""
    frame = published("elk").assign(water=lambda x: x.groupby("ID")["dist_water"].shift(-1))
    channels = {"step": e.Hurdle(e.Gamma(mu=None)), "angle": e.VonMises()}
    fit = quietly(bm.HMM(2, channels, t.Logit("water")), frame, sequence="ID", draws=200)
    for name, theirs in {"step_mu": [0.355, 3.364], "angle_kappa": [0.600, 0.228]}.items():
        sd = fit.idata["posterior"][name].std(("chain", "draw"))
        assert (abs(fit.maximum_likelihood().values[name] - theirs) < sd / 5).all()


def test_any_mix_of_terms_binds_or_gives_a_value_error(rng):
    pieces = ["x", "w", "sex", "id", "1", "0", "s(x)", "s(hour, period=6)", "s(x, k=3)", "s(1)"]
    pieces += ["s(sex)", "s(x * w, 5)", "offset(w)", "offset(sex)", "(1|id)", "(x|id)", "(0|id)"]
    pieces += ["(0 + sex|hour)", "(s(x)|id)", "((1|id)|sex)", "(1|x)", "(1|", "s(", "s", "(|id)"]
    n_bound = 0
    for _ in range(300):
        first, *others = rng.choice(pieces, rng.integers(1, 4))
        text = first + "".join(rng.choice(list("+++-*:|")) + x for x in others)
        with suppress(ValueError):
            fit = unsampled(bm.HMM(2, e.Normal(text)), FRAME[:90], 1, value="y", sequence="id")
            assert np.isfinite(fit.log_likelihood()), text
            n_bound += 1
    assert n_bound > 30

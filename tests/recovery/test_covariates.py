"""With all defaults, effects of awkward covariates sit on an independent maximum likelihood."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax
from scipy.stats import norm

import bayesmarkov as bm
from bayesmarkov.emissions import Normal, Regression
from bayesmarkov.transitions import Logit
from tests.oracles import likelihood_of

N, COEFFICIENTS = 2000, "transition_coefficients"
# In standard errors. Four Monte Carlo errors of a mean of 1,000 effective draws are 0.13, and a
# skewed likelihood has its mean about 1 / sqrt(events) from its maximum: 0.18 for 30 events.
NEAR = 0.3


def years(rng):
    year, treat = rng.integers(2010, 2021, N), 1.0 * (rng.random(N) < 0.6)
    effect = 0.3 * (year - 2015) * treat - 0.5
    return "year*treat", {"year": year, "treat": treat}, [year, treat, year * treat], effect


def parabola(rng):
    x = rng.normal(50, 5, N)
    return "x + I(x**2)", {"x": x}, [x, x**2], 0.03 * (x - 50) ** 2 - 1


def skewed(rng):
    x = rng.lognormal(0, 2.5, N)
    return "x", {"x": x}, [x], x - 2


def outlier(rng):
    x = np.append(1e5, rng.normal(size=N - 1))
    return "x", {"x": x}, [x], x


def rare_level(rng):
    x, rare = rng.normal(size=N), np.arange(N) < 60
    return "x + g", {"x": x, "g": np.where(rare, "b", "a")}, [x, rare], x + 3 * rare - 3


SCENARIOS = [years, parabola, skewed, outlier, rare_level]


def fitted(model, data, **columns):
    return model.fit(data, value="y", random_seed=1, progressbar=False, **columns)


def draws_of(fit, name):
    values = fit.idata.posterior[name].values
    return values.reshape(-1, *values.shape[2:])


def single_moves(columns, moved):
    """A sequence of two steps from state 0 for each row."""
    frame = pd.DataFrame(columns).assign(id=range(len(moved)))
    return pd.concat([frame.assign(y=0), frame.assign(y=1 * moved)]).sort_index(kind="stable")


def logistic_regression(terms, y):
    """The estimate and its standard errors, by Newton's method."""
    q, r = np.linalg.qr(np.column_stack([np.ones(len(y)), *terms]))
    b, back = np.zeros(len(r)), np.linalg.inv(r)
    for _ in range(100):
        p = expit(q @ b)
        covariance = np.linalg.inv(q.T * p * (1 - p) @ q)
        b += covariance @ q.T @ (y - p)
    return back @ b, np.sqrt(np.diag(back @ covariance @ back.T))


def least_squares(terms, y):
    q, r = np.linalg.qr(np.column_stack([np.ones(len(y)), *terms]))
    back = np.linalg.inv(r)
    return back @ q.T @ y, np.linalg.norm(back, axis=1) * np.std(y - q @ (q.T @ y))


def assert_on(fit, draws, estimate, error):
    assert not fit.idata.sample_stats["diverging"].any()
    assert (abs(draws.mean(0) - estimate) < NEAR * error).all()
    # Four Monte Carlo errors of an sd are 4 / sqrt(2 * 1,000) of it.
    np.testing.assert_allclose(draws.std(0), error, rtol=0.09)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_logit_sits_on_the_maximum(rng, scenario):
    formula, columns, terms, effect = scenario(rng)
    moved = rng.random(N) < expit(effect)
    model = bm.MarkovChain(Logit(formula, absorbing=1))
    fit = fitted(model, single_moves(columns, moved), sequence="id")
    assert_on(fit, draws_of(fit, COEFFICIENTS)[:, 0, 1], *logistic_regression(terms, moved))
    assert fit.check(False).verdict == "agree"


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_regression_sits_on_the_maximum(rng, scenario):
    formula, columns, terms, effect = scenario(rng)
    y = effect + rng.normal(size=N)
    fit = fitted(bm.HMM(1, Regression(formula)), columns | {"y": y})
    draws = np.column_stack([draws_of(fit, "intercept"), draws_of(fit, "coefficients")[:, 0]])
    assert_on(fit, draws, *least_squares(terms, y))


def prior_of_effects(kind, formula, columns, y, terms):
    """Draws, by a fixed seed, of the default prior's effect on each row against the first."""
    model = bm.MarkovChain(Logit(formula)) if kind is Logit else bm.HMM(1, Regression(formula))
    parameters = likelihood_of(model, columns | {"y": y}, value="y").model.parameters
    [weights] = (p for p in parameters if p.name.endswith("coefficients"))
    draws, x = weights.draw(np.random.default_rng(0), (5,)), np.column_stack(terms(**columns))
    return (
        draws @ np.column_stack([np.ones(len(x)), x]).T if kind is Logit else draws @ (x - x[0]).T
    )


@pytest.mark.parametrize("kind", [Logit, Regression])
@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("x*z", lambda x, z: [x, z, x * z]),
        ("x + I(x**2) + I(x**3)", lambda x, z: [x, x**2, x**3]),
        ("z + x + I(x**2) + x:z", lambda x, z: [z, x, x**2, x * z]),
    ],
)
def test_the_prior_does_not_depend_on_origin_or_units(rng, kind, formula, terms):
    x, z = np.append(300, 3 * rng.normal(size=79)), 1.0 * (rng.random(80) < 0.7)
    y = rng.integers(2, size=80)
    first, second = (
        prior_of_effects(kind, formula, columns, y, terms)[..., 1:]
        for columns in ({"x": x, "z": z}, {"x": 12 * (x + 200), "z": 5 * z + 2})
    )
    np.testing.assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("x + I(2*x + 1)", lambda x, z: [x, 2 * x + 1]),
        ("x*z", lambda x, z: [x, z, x * z]),  # z is 1 only where x is extreme
    ],
)
def test_collinear_terms_keep_a_prior_of_ordinary_width(rng, formula, terms):
    columns = {"x": np.append(1e5, rng.normal(size=79)), "z": np.append(1.0, np.zeros(79))}
    effects = prior_of_effects(Logit, formula, columns, rng.integers(2, size=80), terms)
    assert 1 < abs(effects[..., 1:]).max() < 100


@pytest.mark.filterwarnings("ignore:.*diverged")
def test_separation_gives_a_proper_posterior(rng):
    x = rng.normal(size=60)
    model = bm.MarkovChain(Logit("x", absorbing=1))
    fit = fitted(model, single_moves({"x": x}, x > 0), sequence="id")
    low, high = np.quantile(draws_of(fit, COEFFICIENTS)[:, 0, 1, 1], [0.025, 0.975])
    assert 2 < low < high < 100
    assert fit.check(False).verdict == "agree"


@pytest.mark.parametrize(("y", "expected"), [([0, 1], 0.0), ([0, 0], -1e5)])
def test_the_likelihood_is_exact_at_an_extreme_covariate(y, expected):
    weights = np.array([[[0, 0], [0, 1.0]], [[0, 1.0], [0, 0]]])
    model = bm.MarkovChain(Logit("x", weights), initial=[1, 0], states=[0, 1])
    likelihood = likelihood_of(model, {"y": y, "x": [1e5, 0]}, value="y")
    found = likelihood.model.transition.pair_likelihood(
        np, {COEFFICIENTS: weights}, {"x": np.array([[1, 1e5]])}, likelihood.pairs
    )
    assert found == expected


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("second", [0, 1])
def test_an_extreme_covariate_rules_no_move_out(rng, sign, second):
    data = {"y": [0, second, 0, None, 1, 2], "x": np.append(sign * 1e5, rng.normal(size=5))}
    likelihood_of(bm.MarkovChain(Logit("x", absorbing=2)), data, value="y", missing=())


def test_a_dead_end_is_refused_unless_it_is_absorbing(rng):
    data = single_moves({"x": rng.normal(size=40)}, np.arange(40) < 20)
    with pytest.raises(ValueError, match=r"Logit\(formula, absorbing=\[1\]\)"):
        fitted(bm.MarkovChain(Logit("x")), data, sequence="id")
    with pytest.raises(ValueError, match="absorbing"):
        fitted(bm.MarkovChain(Logit("x", absorbing="dead")), data, sequence="id")
    fit = fitted(bm.MarkovChain(Logit("x", absorbing=1)), data, sequence="id")
    assert not draws_of(fit, COEFFICIENTS)[:, 1].any()


@pytest.mark.slow
def test_moves_that_never_happen_take_about_one_observation_of_a_row(rng):
    n, x = 10, rng.integers(3, size=1000)
    y = (rng.random(len(x)) < 0.1).cumsum() % n
    weights = draws_of(fitted(bm.MarkovChain(Logit("x")), {"y": y, "x": x}), COEFFICIENTS)
    rows = softmax(weights[..., :1] + weights[..., 1:] * np.arange(3), axis=2).mean((0, 3))
    never = np.eye(n) + np.roll(np.eye(n), 1, axis=1) == 0
    assert ((rows * never).sum(1) * np.bincount(y)).mean() < 1


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [years, skewed, outlier])
def test_a_hidden_logit_sits_on_the_maximum(rng, scenario):
    formula, columns, terms, effect = scenario(rng)
    y = 4 * (np.append(0, rng.random(N - 1) < expit(effect[:-1])).cumsum() % 2) + rng.normal(size=N)
    fit = fitted(bm.HMM(2, Normal(), Logit(formula)), columns | {"y": y})
    draws = draws_of(fit, COEFFICIENTS)[:, [0, 1], [1, 0]].reshape(-1, 2 * len(terms) + 2)
    x, root = np.column_stack([np.ones(N), *terms]), np.linalg.cholesky(np.cov(draws.T))

    def deviance(free):  # the draws supply only a start and a scale
        log_odds = x @ (draws.mean(0) + root @ free[4:]).reshape(2, -1).T
        leaves, stays = np.exp(log_expit(log_odds)), np.exp(log_expit(-log_odds))
        densities = norm.pdf(y[:, None], [0, 4] + free[:2] / 30, np.exp(free[2:4] / 40))
        p, total = np.full(2, 0.5), 0.0
        for t in range(N):
            p = p * densities[t]
            total -= np.log(p.sum())
            p = (p * stays[t] + (p * leaves[t])[::-1]) / p.sum()
        return total

    best = minimize(deviance, np.zeros(4 + len(root)), method="L-BFGS-B", options={"eps": 1e-5})
    assert not fit.idata.sample_stats["diverging"].any()
    assert (abs(root @ best.x[4:]) < NEAR * draws.std(0)).all()

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import bayesmarkov as bm
from bayesmarkov.transitions import Logit
from tests.oracles import EMISSION, INITIAL, published, unsampled

# At x = 0 the matrix is [[.9, .1], [.2, .8]], and at x = 1 the states swap.
WEIGHTS = np.array([[[0, 0], [np.log(1 / 9), 60]], [[np.log(1 / 4), 60], [0, 0]]])
KNOWN = bm.HiddenChain(Logit("x", WEIGHTS), EMISSION, INITIAL)


@pytest.mark.parametrize(("x", "likelihood"), [([0, 1, None], 0.077), ([1, 0, 0], 0.1755)])
def test_a_rows_covariates_drive_the_move_out_of_it(x, likelihood):
    assert np.exp(KNOWN.log_likelihood({"y": [0, 1, 1], "x": x})) == pytest.approx(likelihood)


def test_a_forecast_asks_for_future_covariates():
    data = {"y": [0, 1, 1], "x": [0, 0, 0]}
    with pytest.raises(ValueError, match=r"'x' is missing at sequence 0, step 3.*future="):
        KNOWN.forecast(2, data)
    first, second = KNOWN.forecast(2, data, future={"x": [1]})["probability"].values
    np.testing.assert_allclose(second, first[::-1])


def test_missing_covariates_and_unseen_levels_are_named():
    frame = pd.DataFrame({"y": [0, 1, 1, 0], "ward": list("abab"), "age": ["1,5", "2", "3", "4"]})
    model = bm.MarkovChain(Logit("ward + log(age)"))
    fit = unsampled(model, frame, 2, value="y")
    assert fit.idata.posterior["transition_term"].values.tolist() == [
        "Intercept",
        "ward[T.b]",
        "log(age)",
    ]
    with pytest.raises(ValueError, match=r"did not have.*'c'"):
        fit.transition_at({"ward": ["c"], "age": [1]})
    with pytest.raises(ValueError, match=r"log\(age\) is -inf at row 0"):
        fit.transition_at({"ward": ["a"], "age": [0]})
    with pytest.raises(ValueError, match="'ward' is missing at row 1"):
        model.fit(frame.assign(ward=["a", " ", "b", "b"]), value="y")
    with pytest.raises(ValueError, match="transition_at"):
        _ = fit.transition


def test_coefficients_are_recovered_in_the_users_units(rng):
    truth = np.array([[[0, 0], [-42, 0.02]], [[19, -0.01], [0, 0]]])
    frame = pd.DataFrame({"year": rng.normal(2000, 50, 1500)})
    known = bm.HiddenChain(Logit("year", truth), bm.emissions.Normal([0, 4], 1), INITIAL)
    frame["y"] = known.simulate(data=frame, value="y", random_seed=1)["observations"].values
    fit = bm.HMM(2, bm.emissions.Normal(), Logit("year")).fit(
        frame, value="y", random_seed=1, progressbar=False
    )
    draws = fit.idata.posterior["transition_coefficients"]
    assert (abs(draws.mean(("chain", "draw")) - truth) <= 4 * draws.std(("chain", "draw"))).all()
    assert fit.transition_at(frame[:3]).stationary().dims == ("chain", "draw", "row", "state")
    assert fit.check().verdict == "agree"


@pytest.mark.slow
def test_the_published_maximum_of_speed():
    frame = published("speed")

    def deviance(x):
        weights = np.array([[[0, 0], x[:2]], [x[2:4], [0, 0]]])
        emission = {
            "rt": bm.emissions.Normal(x[4:6], x[6:8]),
            "correct": bm.emissions.Bernoulli(x[8:10]),
        }
        known = bm.HiddenChain(Logit("Pacc", weights), emission, [0, 1])
        return -float(
            known.log_likelihood(frame.assign(correct=frame["corr"] == "cor"), sequence="series")
        )

    start = [-4, 9, 3, -15, 5.5, 6.4, 0.2, 0.24, 0.5, 0.9]
    bounds = [(None, None)] * 6 + [(0.01, 0.99)] * 4
    best = minimize(deviance, start, bounds=bounds, method="SLSQP", options={"ftol": 1e-10})
    assert best.fun == pytest.approx(248.972219, abs=2e-5)  # the published EM stops near 1e-5


def test_known_coefficients_keep_their_meaning():
    known = bm.HiddenChain(Logit("g", WEIGHTS), EMISSION, INITIAL)
    declared = {"y": [0, 1, 1], "g": pd.Categorical(list("fff"), ["f", "m"])}
    assert np.exp(known.log_likelihood(declared)) == pytest.approx(0.0867)
    with pytest.raises(ValueError, match="have stood for"):
        known.score({"y": [0, 1, 1], "g": list("mxm")})
    with pytest.raises(ValueError, match=r"scale\(\) depends on the data"):
        bm.HiddenChain(Logit("scale(x)", WEIGHTS), EMISSION, INITIAL)
    with pytest.raises(ValueError, match="against staying"):
        bm.HiddenChain(Logit("g", WEIGHTS + 1), EMISSION, INITIAL).score(declared)


@pytest.mark.parametrize(
    ("formula", "x", "terms"),
    [
        ("C(x)", ["1", "2", "3+", "1"], ["C(x)[T.2]", "C(x)[T.3+]"]),
        ("C(x)", [1.0, 2.0, 1.0, None], ["C(x)[T.2]"]),
        ("x", ["a", "b", "a", "only in the last row"], ["x[T.b]"]),
    ],
)
def test_levels(formula, x, terms):
    fit = unsampled(bm.MarkovChain(Logit(formula)), {"y": [0, 1, 1, 0], "x": x}, 1)
    assert fit.idata.posterior["transition_term"].values.tolist() == ["Intercept", *terms]


@pytest.mark.parametrize(
    ("x", "kind", "message"),
    [
        (pd.date_range("2020", periods=60), ValueError, "holds times"),
        ([f"note {i}" for i in range(60)], ValueError, "hardly any occurs twice"),
        ([-999, *range(59)], ValueError, "missing=-999"),
    ],
)
def test_covariates_that_would_be_misread(x, kind, message):
    with pytest.raises(kind, match=message):
        bm.MarkovChain(Logit("x")).fit({"y": [0, 1] * 30, "x": x})


def test_a_forecasts_times_must_be_the_next_steps():
    data = {"y": [0, 1], "x": [0, 0], "t": [8, 9]}
    ahead = KNOWN.forecast(2, data, time="t", future={"x": [1], "t": [10]})
    assert ahead["time"].values.tolist() == [10, 11]
    with pytest.raises(ValueError, match="time 20 where the next one is 10"):
        KNOWN.forecast(2, data, time="t", future={"x": [1], "t": [20]})
    with pytest.raises(ValueError, match="continuous time"):
        KNOWN.forecast(1, data, time="t", interval=5)

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesmarkov as bm
from bayesmarkov.data import Sequences
from bayesmarkov.emissions import Categorical, Normal, Poisson, Regression
from bayesmarkov.queries.pointwise import both_messages, pointwise
from bayesmarkov.queries.stream import Stream
from tests.oracles import (
    EMISSION,
    INITIAL,
    TRANSITION,
    assert_frequency,
    enumerated,
    paths_of,
    published,
    random_tables,
)

M = bm.HiddenChain(TRANSITION, EMISSION, INITIAL)
Y = [0, 1, 1]
FAR = bm.HiddenChain(np.eye(2), Normal([0, 100], 1), [1, 0])


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=5e-7)


@pytest.mark.parametrize(
    ("data", "keywords", "likelihood"),
    [
        (Y, {}, 0.0867),
        ([0, None, 1], {}, 0.1935),
        ([[0, 1], [1]], {}, 0.0855),
        (Y, {"known_state": [None, 0, None]}, 0.0195),
        ({"y": Y, "s": [None, 0, None]}, {"value": "y", "known_state": "s"}, 0.0195),
    ],
)
def test_likelihoods(data, keywords, likelihood):
    close(np.exp(M.log_likelihood(data, **keywords)), likelihood)
    close(np.exp(M.score(data, **keywords).sum()), likelihood)


def test_states_of_the_small_model():
    close(np.exp(M.log_joint([1, 1, 1], Y)), 0.04704)
    close(M.path_probability(M.viterbi(Y), Y), 0.542561)
    close(M.filter(Y).sel(state=0), [0.727273, 0.410526, 0.213610])
    close(M.smooth(Y).sel(state=0), [0.401384, 0.224913, 0.213610])
    paths = M.sample_paths(Y, draws=20_000, random_seed=1)
    assert paths.dims == ("draw", "step")
    assert_frequency((paths == 0).all("step"), 0.149481)


def test_pointwise_terms():
    scene = M._posterior(Y)
    for kind, expected in (
        ("one_step", [0.55, 0.345455, 0.456316]),
        ("observation", [0.400462, 0.448062, 0.456316]),
    ):
        [(_, terms)] = pointwise(scene, kind, scene.encoded.scored).parts
        close(np.exp(terms[0]), expected)


def test_forecast_and_imputation():
    ahead = M.forecast(2, [Y, [0]], draws=20_000, random_seed=1)
    assert ahead["time"].values.tolist() == [3, 4, 1, 2]
    close(ahead["probability"].values[:2] @ EMISSION[:, 1], [0.525236, 0.477666])
    assert_frequency(ahead["observations"][:, 1], 0.477666)
    filled = M.impute([0, None, 1], draws=20_000, random_seed=1)["observations"]
    assert (filled[:, [0, 2]] == [0, 1]).all()
    assert_frequency(filled[:, 1], 0.448062)


@pytest.mark.parametrize(
    ("times", "step", "following"),
    [
        (["2024-01-15", "2024-02-15"], None, "2024-03-15"),
        (["2024-01-31", "2024-02-29"], None, "2024-03-31"),
        (["2024-01-04", "2024-01-05"], "B", "2024-01-08"),
    ],
)
def test_a_forecast_continues_the_calendar(times, step, following):
    ahead = M.forecast(1, {"y": [0, 1], "t": times}, value="y", time="t", step=step)
    assert ahead["time"].values[0] == pd.Timestamp(following)


def test_simulation():
    drawn = M.simulate(2, sequences=20_000, random_seed=1)
    first, second = drawn["observations"].values.reshape(-1, 2).T
    assert_frequency((first == 0) & (second == 1), 0.19)
    assert drawn.equals(M.simulate(2, sequences=20_000, random_seed=1))
    assert (M.simulate(1, sequences=50, start=1)["states"] == 1).all()


def test_two_channels_have_their_own_gaps():
    both = bm.HiddenChain(TRANSITION, {"a": EMISSION, "b": Normal([0, 2], 1)}, INITIAL)
    close(np.exp(both.log_likelihood({"a": [0], "b": [0.0]})), 0.167676)
    close(np.exp(both.log_likelihood({"a": [0], "b": [None]})), 0.55)
    assert set(both.simulate(3)) == {"states", "a", "b"}


def test_zeros_and_underflow():
    close(FAR.log_likelihood([0, 100]), -5001.837877)
    for found in (FAR.smooth([0, 100]), FAR.filter([0, 100])):
        np.testing.assert_array_equal(found, [[1, 0], [1, 0]])
    assert not FAR.viterbi([0, 100]).any()
    assert not FAR.sample_paths([0, 100]).any()


@pytest.mark.parametrize("method", ["filter", "smooth", "viterbi", "sample_paths", "impute"])
def test_impossible_data_is_named(method):
    stuck = bm.HiddenChain(np.eye(2), np.eye(2), [1, 0])
    assert stuck.log_likelihood([0, 1]) == -np.inf
    with pytest.raises(ValueError, match="sequence 0, step 1"):
        getattr(stuck, method)([0, 1])


@pytest.mark.parametrize(("n_states", "spread"), [(2, 1), (3, 1), (3, 400), (9, 1)])
def test_decoding_matches_enumeration(rng, n_states, spread):
    checked = 0
    while checked < 8:
        tables = random_tables(rng, n_states, longest=3, spread=spread)
        if not np.isfinite(enumerated(tables)).all():
            continue
        checked += 1
        data = Sequences(tables.offsets, np.arange(3), None, None, {})
        stream = Stream(
            lambda part, t=tables: [t] * (part.stop - part.start), 1, n_states, 1, data, False
        )
        smoothed, best, drawn = (
            stream.smoothed(),
            stream.best_path(),
            stream.paths(slice(0, 400), rng),
        )
        before, after = both_messages(tables)
        np.testing.assert_allclose(
            softmax(before + after + tables.log_emission[tables.rows], 1), smoothed, atol=1e-11
        )
        np.testing.assert_allclose(
            softmax(before + tables.log_emission[tables.rows], 1), stream.filtered(), atol=1e-11
        )
        for n in range(3):
            (paths, joint), own = paths_of(tables, n), slice(*tables.offsets[n : n + 2])
            chances = np.exp(joint - logsumexp(joint))
            expected = np.einsum("p,ptk->tk", chances, np.eye(n_states)[paths])
            np.testing.assert_allclose(smoothed[own], expected, atol=1e-11)
            assert stream.log_joints(slice(0, 1), best)[0, n] == pytest.approx(joint.max())
            assert_frequency((drawn[:, own] == paths[joint.argmax()]).all(1), min(chances.max(), 1))


def test_labels_are_the_users_own():
    P = bm.TransitionMatrix(TRANSITION, states=["sun", "rain"])
    B = pd.DataFrame(EMISSION[::-1], ["rain", "sun"], ["run", "shop"])
    known = bm.HiddenChain(P, B, {"sun": 0.5, "rain": 0.5})
    close(known.smooth(["run", "shop", "shop"]).sel(state="sun"), [0.401384, 0.224913, 0.213610])
    assert set(known.simulate(200, random_seed=1)["observations"].values) == {"run", "shop"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.HiddenChain(TRANSITION, Normal(mu=[0, 1])), "sigma|every parameter"),
        (lambda: bm.HiddenChain(TRANSITION, [[0.5, 0.4], [0.5, 0.5]]), "emission row 0"),
        (lambda: bm.HiddenChain(TRANSITION, Normal([0, 1, 2], 1)), r"mu has shape \(3,\)"),
        (lambda: bm.HiddenChain(TRANSITION, Normal([0, 1], -1)), "sigma holds -1"),
        (lambda: M.smooth(), "holds no data"),
        (lambda: M.log_joint([0, 1], Y), "each of the data's 3 steps"),
        (lambda: M.forecast(10**10, Y), "past the limit"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_casino():
    data = published("durbin_casino")
    emission = pd.DataFrame([[1 / 6] * 6, [0.1] * 5 + [0.5]], ["F", "L"], range(1, 7))
    casino = bm.HiddenChain([[0.95, 0.05], [0.1, 0.9]], emission, [0.99, 0.01], states=["F", "L"])
    path = casino.viterbi(data["roll"])
    assert path.values.tolist() == data["viterbi"].tolist()
    assert round(float(casino.log_likelihood(data["roll"])), 2) == -516.45
    assert round(float(casino.log_joint(path, data["roll"])), 2) == -538.81


def test_earthquakes():
    P = [
        [0.9546243, 0.0244426, 0.0209331],
        [0.0497668, 0.8993673, 0.0508659],
        [0, 0.1966420, 0.8033580],
    ]
    known = bm.HiddenChain(P, Poisson([13.14573, 19.72101, 29.71437]))
    assert round(float(known.log_likelihood(published("earthquakes")["count"])), 4) == -329.4603


def test_speed():
    emission = {
        "rt": Normal([5.52, 6.39], [0.202, 0.24]),
        "corr": Categorical([[0.528, 0.472], [0.902, 0.098]], ["cor", "inc"]),
    }
    known = bm.HiddenChain([[0.899, 0.101], [0.084, 0.916]], emission, [0, 1])
    found = known.log_likelihood(published("speed"), sequence="series", time="t")
    assert round(float(found), 9) == -296.115107102


def test_sp500():
    switching = Regression(
        None, 1, [0.7641424, 1.972771], [0.0790744, 0.527953], [0.5895792, 1.605333]
    )
    known = bm.HiddenChain([[0.7530865, 0.2469135], [0.6825357, 0.3174643]], switching)
    found = known.log_likelihood(published("sp500_abs_returns")["areturns"])
    assert round(float(found), 4) == -745.7977


AR = bm.HiddenChain([[1.0]], Regression(lags=2, intercept=1, coefficients=[0.5, -0.3], sigma=2))


def test_an_autoregression_forecasts_and_imputes_from_its_gaussian_conditional():
    # Given y0 and y1, the later values are (I - lags)^-1 (inputs + noise).
    inverse = np.linalg.inv(np.eye(5) - 0.5 * np.eye(5, k=-1) + 0.3 * np.eye(5, k=-2))
    mean, cov = inverse @ [1 + 0.5 * 3 - 0.3 * 2, 1 - 0.3 * 3, 1, 1, 1], 4 * inverse @ inverse.T
    ahead = AR.forecast(5, [2.0, 3.0], draws=4000, random_seed=1)["observations"].values
    gain = cov[:, 2] / cov[2, 2]
    filled = AR.impute([2, 3, None, None, 9, None, None], draws=4000, random_seed=1)["observations"]
    given = mean + gain * (9 - mean[2]), np.sqrt(cov.diagonal() - gain * cov[2])
    for t in range(5):
        assert stats.kstest(ahead[:, t], stats.norm(mean[t], cov[t, t] ** 0.5).cdf).pvalue > 1e-5
        if t != 2:
            law = stats.norm(given[0][t], given[1][t])
            assert stats.kstest(filled[:, t + 2], law.cdf).pvalue > 1e-5


def test_leaving_out_a_value_covers_its_use_as_a_lag(rng):
    emission = {
        "y": Regression("x", 2, [0, 1], [[1, 0.5, -0.3], [0, -0.8, 0.2]], [1, 0.5]),
        "c": EMISSION,
    }
    known = bm.HiddenChain(TRANSITION, emission, INITIAL)
    frame = pd.DataFrame(
        {"y": rng.normal(size=7), "x": rng.normal(size=7), "c": rng.integers(2, size=7)}
    )
    scene, grid = known._posterior(frame), np.linspace(-12, 12, 241)
    [(_, terms)] = pointwise(scene, "observation", scene.encoded.scored).parts
    for t, term in zip(range(2, 7), terms[0], strict=True):
        copies = pd.concat(
            [frame.astype(float)] * len(grid), keys=range(len(grid)), names=["id", "t"]
        )
        copies.loc[(slice(None), t), ["y", "c"]] = np.column_stack(
            [grid, np.full(len(grid), np.nan)]
        )
        integral = logsumexp(known.score(copies, sequence="id")) + np.log(0.1)
        assert term == pytest.approx(float(known.log_likelihood(frame)) - integral, abs=1e-9)


def test_observations_in_the_future_frame_do_not_reach_the_forecast():
    known = bm.HiddenChain(TRANSITION, {"y": bm.emissions.Normal([0, 3], 1)})
    past, seeded = {"y": [0.0, 0.1]}, {"random_seed": 1}
    found = known.forecast(2, past, future={"y": [9.0, 9.0]}, **seeded)
    assert found.identical(known.forecast(2, past, **seeded))


def test_simulated_sequences_stay_apart_when_passed_back():
    known = bm.HiddenChain(TRANSITION, EMISSION, INITIAL)
    drawn = known.simulate(4, sequences=3, random_seed=0)
    expected = known.score(drawn["observations"].values.reshape(3, 4))
    assert known.score(drawn["observations"]).identical(expected)
    assert known.score(drawn, value="observations", time="time").identical(expected)
    with pytest.raises(ValueError, match="seed= does not apply"):
        known.simulate(4, seed=1)


def test_known_regressions_keep_declared_levels():
    known = bm.HiddenChain(TRANSITION, bm.emissions.Regression("g", 0, 0, [[5], [5]], 1))
    data = {"g": pd.Categorical(["b", "b"], ["a", "b"]), "y": [5.0, 5.0]}
    assert known.log_likelihood(data) == pytest.approx(-np.log(2 * np.pi))
    with pytest.raises(ValueError, match="one level"):
        known.score(data | {"g": ["b", "b"]})

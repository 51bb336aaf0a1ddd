import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesmarkov as bm
from tests.oracles import assert_mean

Walk = bm.RandomWalkClassifier


def few_labels(y, per_class, rng):
    partial = np.full(len(y), -1)
    for label in np.unique(y):
        partial[rng.choice(np.flatnonzero(y == label), per_class, replace=False)] = label
    return partial


@parametrize_with_checks(
    [Walk(), Walk(bandwidth=2.0, n_neighbors=None, balance=False)],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 means unlabelled"},
)
@pytest.mark.filterwarnings("ignore:.*can reach no labelled point")
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_plain_formula_is_a_direct_solve(rng):
    X, y = rng.normal(size=(40, 3)), np.append([0, 1, 2, 0], np.full(36, -1))
    weights = np.exp(-((X[:, None] - X) ** 2).sum(2) / 1.7)
    P = weights / weights.sum(1, keepdims=True)
    expected = np.linalg.solve(np.eye(36) - P[4:, 4:], P[4:, :4] @ np.eye(3)[y[:4]])
    model = Walk(bandwidth=1.7, n_neighbors=None, balance=False).fit(X, y)
    np.testing.assert_allclose(model.label_distributions_[4:], expected, rtol=1e-11)
    np.testing.assert_allclose(model.predict_proba(X[4:]), expected, rtol=1e-11)
    np.testing.assert_allclose(model.walk_.probabilities[4:], P[4:], rtol=1e-12)
    assert model.walk_.absorbing_states == [0, 1, 2, 3]
    balanced = model.label_distributions_ / model.label_distributions_.mean(0)
    found = model.set_params(balance="equal").fit(X, y).label_distributions_
    np.testing.assert_allclose(found, balanced / balanced.sum(1, keepdims=True), rtol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_a_precomputed_path_is_solved_and_not_iterated(form):
    weights, y = np.eye(101, k=1) + np.eye(101, k=-1), [0, *[-1] * 99, 1]
    model = Walk(kernel="precomputed", balance=False).fit(form(weights), y)
    np.testing.assert_allclose(model.label_distributions_[:, 1], np.arange(101) / 100, rtol=1e-12)
    np.testing.assert_allclose(model.predict_proba(form(weights[[25]])), [[0.75, 0.25]])


def test_a_walk_that_may_get_lost_gives_that_share_to_the_prior():
    weights = [[0, 0, 0, 0], [0, 0, 0, 0], [3, 0, 0, 1], [0, 0, 0, 1]]
    with pytest.warns(UserWarning, match="1 of 4 points"):
        model = Walk(kernel="precomputed", balance=False).fit(weights, [0, 1, -1, -1])
    np.testing.assert_allclose(model.label_distributions_[2], [0.875, 0.125])


@pytest.mark.parametrize("n_neighbors", [None, "auto"])
def test_cut_off_points_are_flagged_and_get_the_prior(n_neighbors):
    with pytest.warns(UserWarning, match="2 of 5 points can reach no label"):
        model = Walk(0.5, n_neighbors).fit([[0], [1], [1.1], [100], [100.1]], [0, 1, 1, -1, -1])
    assert model.unreachable_.tolist() == [False] * 3 + [True] * 2
    np.testing.assert_allclose(model.label_distributions_[3:], [[1 / 3, 2 / 3]] * 2)
    with pytest.warns(UserWarning, match="2 of 3 points"):
        np.testing.assert_allclose(model.predict_proba([[0], [100], [1e9]])[1:, 0], 1 / 3)


def test_faint_links_give_the_exact_answer():
    # The pair's only links have weights e^-400 and e^-401, far below the rounding of its rows.
    X = [[-20.0], [np.sqrt(401)], [0.0], [0.0]]
    model = Walk(1.0, None, balance=False).fit(X, [0, 1, -1, -1])
    np.testing.assert_allclose(model.label_distributions_[2:, 0], 1 / (1 + np.exp(-1)), rtol=1e-12)


@pytest.mark.parametrize(
    "y",
    [
        ["a", None, None, None, None, "b"],
        ["a", np.nan, np.nan, np.nan, np.nan, "b"],
        ["a", -1, -1, -1, -1, "b"],
        np.array(["a", -1, -1, -1, -1, "b"]),
        pd.Series(["a", None, None, None, None, "b"]),
        pd.Series(["a", None, None, None, None, "b"], dtype="category"),
        pd.Series([3, None, None, None, None, 7], dtype="Int64"),
        np.array([3, np.nan, -1, np.nan, np.nan, 7]),
        [False, None, None, None, None, True],
    ],
)
def test_ways_to_say_unlabelled(y):
    model = Walk().fit([[0], [0.1], [0.2], [0.9], [1], [1.1]], y)
    first, last = list(y)[0], list(y)[-1]  # noqa: RUF015
    assert model.classes_.tolist() == [first, last]
    assert model.transduction_.tolist() == [first] * 3 + [last] * 3


def test_digits_with_one_label_a_class(rng):
    X, y = load_digits(return_X_y=True)
    scores = [(Walk().fit(X, few_labels(y, 1, rng)).transduction_ == y).mean() for _ in range(10)]
    assert np.mean(scores) > 0.87  # Poisson learning's score


@pytest.mark.parametrize("load", [load_digits, load_wine])
def test_defaults_ignore_units(rng, load):
    X, y = load(return_X_y=True)
    partial, units = few_labels(y, 2, rng), 10.0 ** rng.integers(-6, 7, X.shape[1])
    plain, rescaled = (Walk().fit(x, partial).label_distributions_ for x in (X, (X + 50) * units))
    np.testing.assert_allclose(rescaled, plain, atol=1e-7)  # features are rounded to 2^-32


def test_duplicates_and_far_outliers_spoil_nothing(rng):
    X, y = make_moons(400, noise=0.07, random_state=0)
    partial = few_labels(y, 3, rng)
    copies = np.repeat(np.flatnonzero(partial < 0)[:3], 50)
    messy = np.vstack([X, X[copies], [[1e12, 0], [0, -1e200]]])
    model = Walk().fit(messy, np.append(partial, np.full(152, -1)))
    np.testing.assert_allclose(model.label_distributions_.sum(1), 1, rtol=1e-14)
    np.testing.assert_array_equal(model.transduction_[:-2], np.append(y, y[copies]))


def test_a_single_class_and_identical_points():
    assert Walk().fit([[0], [1], [2]], [4, -1, -1]).label_distributions_.tolist() == [[1]] * 3
    same = Walk().fit(np.zeros((30, 2)), [0, 1, *[-1] * 28]).label_distributions_
    np.testing.assert_allclose(same[2:], 0.5)


def test_new_points_in_a_pipeline(rng):
    X, y = make_moons(600, noise=0.07, random_state=0)
    pipeline = make_pipeline(StandardScaler(), Walk()).fit(X[:400], few_labels(y[:400], 2, rng))
    assert pipeline.score(X[400:], y[400:]) == 1


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_draws_come_from_dirichlet_rows(form):
    weights = form([[0, 0, 0], [0, 0, 0], [3.0, 1, 0]])
    model = Walk(kernel="precomputed", balance=False).fit(weights, ["a", "b", None])
    idata = model.sample(300, concentration=8, random_seed=1)
    draws = idata.posterior["probability"].sel({"point": 2, "class": "a"})
    assert stats.kstest(draws.values.ravel(), stats.beta(6, 2).cdf).pvalue > 1e-4
    assert_mean(draws, 0.75)
    assert "probability[2, a]" in az.summary(idata, kind="stats").index


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (Walk(), [[0], [np.nan]], [0, -1], "NaN"),
        (Walk(), [[0], [1]], [-1, -1], "no labels"),
        (Walk(bandwidth=0), [[0], [1]], [0, -1], "bandwidth must be"),
        (Walk(n_neighbors=0), [[0], [1]], [0, -1], "n_neighbors must be"),
        (Walk(balance="even"), [[0], [1]], [0, -1], "balance must be"),
        (Walk(kernel="knn"), [[0], [1]], [0, -1], "kernel must be"),
        (Walk(kernel="precomputed"), [[0], [1]], [0, -1], "square"),
        (Walk(kernel="precomputed"), [[0, -1], [1, 0]], [0, -1], "Negative"),
        (Walk(1.0, None), np.zeros((30_000, 1)), np.zeros(30_000), "GiB.*n_neighbors"),
    ],
)
def test_bad_input(model, X, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("y", [[-1, -1, 1, 1], np.array([-1.0, np.nan, 1, 1]), ["-1", "1"] * 2])
def test_minus_one_and_one_are_not_two_classes(y):
    with pytest.raises(ValueError, match=r"-1 means unlabelled.* recode"):
        Walk().fit([[0], [1], [5], [6]], y)


@pytest.mark.parametrize("form", [list, pl.Series, lambda y: pd.Series(y, dtype="Int64")])
def test_large_classes_stay_apart(form):
    a, b = 2**60 + 1, 2**60 + 2
    found = Walk().fit([[0], [1], [5], [6]], form([a, None, None, b])).transduction_
    assert found.tolist() == [a, a, b, b]

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_wine

import bayesmarkov as bm

Walk = bm.RandomWalkClassifier


def clusters(sizes, dimensions, distance, rng):
    """Unit Gaussians whose centres are all `distance` apart."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    centres = np.eye(len(sizes), dimensions) * distance / np.sqrt(2)
    return centres[y] + rng.normal(size=(len(y), dimensions)), y


def some_labels(y, counts, rng):
    partial = np.full(len(y), -1)
    for label, count in enumerate(counts):
        partial[rng.choice(np.flatnonzero(y == label), count, replace=False)] = label
    return partial


def test_equal_numbers_of_labels_divide_each_column_by_its_mean(rng):
    X, y = load_wine(return_X_y=True)
    partial = some_labels(y, [3, 3, 3], rng)
    default, equal, raw = (
        Walk(balance=balance).fit(X, partial).label_distributions_
        for balance in (True, "equal", False)
    )
    np.testing.assert_array_equal(default, equal)
    raw /= raw.mean(0)
    np.testing.assert_allclose(default, raw / raw.sum(1, keepdims=True), rtol=1e-12)


def test_a_rare_class_stays_rare_in_every_output(rng):
    X, y = clusters([975, 25], 8, 5, rng)
    new, _ = clusters([975, 25], 8, 5, rng)
    partial = some_labels(y, [195, 5], rng)
    model = Walk().fit(X, partial)
    draws = model.sample(3, random_seed=1).posterior["probability"].values[0]
    shares = [
        model.transduction_.mean(),
        model.label_distributions_[:, 1].mean(),
        model.predict(new).mean(),
        model.predict_proba(new)[:, 1].mean(),
        draws[..., 1].mean(),
        draws.argmax(-1).mean(),
    ]
    # Three standard errors of a share of 2.5% among 1,000 points.
    np.testing.assert_allclose(shares, 0.025, atol=3 * np.sqrt(0.025 * 0.975 / 1000))
    np.testing.assert_array_equal(model.label_distributions_[partial >= 0, 1], y[partial >= 0])


@pytest.mark.parametrize(
    ("sizes", "counts"),
    [([900, 100], [9, 1]), ([700, 200, 100], [14, 4, 2]), ([500, 500], [3, 2])],
)
def test_few_unequal_labels_lose_no_class(rng, sizes, counts):
    # The walks are long here, so multiplying by the labels' shares would give one class all.
    X, y = clusters(sizes, 10, 6, rng)
    found = Walk().fit(X, some_labels(y, counts, rng)).transduction_
    for label, size in enumerate(sizes):
        assert (found[y == label] == label).sum() > stats.binom(size, 0.5).isf(1e-4)


def test_a_fully_labelled_set_keeps_its_labels():
    model = Walk().fit([[0], [1], [2], [3]], [0, 0, 0, 1])
    np.testing.assert_array_equal(model.label_distributions_, np.eye(2)[[0, 0, 0, 1]])


def test_a_point_equally_near_every_label_gets_the_commoner_class():
    model = Walk(kernel="precomputed").fit(np.ones((500, 500)), [0, 0, 0, 1, *[-1] * 496])
    assert (model.transduction_[4:] == 0).all()
    assert (model.label_distributions_[4:, 1] < 1 / 3).all()

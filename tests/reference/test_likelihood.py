from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesmarkov.reference import (
    categorical_log_likelihood,
    forward_backward,
    likelihood,
    log_likelihood,
)

INITIAL = np.array([0.5, 0.5])
P = np.array([[0.9, 0.1], [0.2, 0.8]])
E = np.array([[0.8, 0.2], [0.3, 0.7]])


def test_forward_backward_matches_enumeration():
    rng = np.random.default_rng(0)
    initial, moves = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), (3, 3))
    moves[1, 0, 2] = 0
    rows, t = rng.normal(size=(4, 3)), np.arange(4)
    total, smoothed, counts = 0, np.zeros((4, 3)), np.zeros((3, 3))
    for path in map(np.array, product(range(3), repeat=4)):
        p = initial[path[0]] * moves[t[:-1], path[:-1], path[1:]].prod()
        p *= np.exp(rows[t, path].sum())
        total += p
        smoothed[t, path] += p
        np.add.at(counts, (path[:-1], path[1:]), p)
    result = forward_backward(initial, moves, rows)
    assert_allclose(result.log_likelihood, np.log(total))
    assert_allclose(result.smoothed, smoothed / total)
    assert_allclose(result.transition_counts, counts / total)


def test_filter_does_not_look_ahead():
    filtered = forward_backward(INITIAL, P, np.log(E.T[[0, 1, 1]])).filtered
    assert_allclose(filtered[:, 0], [0.727273, 0.410526, 0.213610], rtol=0, atol=5e-7)


@pytest.mark.parametrize(
    ("sequences", "expected"),
    [
        ([[0, 1, 1]], 0.0867),
        ([[0, -1, 1]], 0.1935),
        ([[0, 1, -1]], 0.19),
        ([[0, 1], [1]], 0.0855),
        ([[0, 1], [], [1], [0, 1]], 0.0855 * 0.19),
        ([], 1),
    ],
)
def test_categorical_known_values(sequences, expected):
    assert_allclose(np.exp(categorical_log_likelihood([INITIAL], [P], [E], sequences)), [expected])


@pytest.mark.parametrize(("y", "misses"), [([0, 100], 1), ([100, 0, 100, 100, 0], 3)])
def test_zeros_and_underflow(y, misses):
    rows = stats.norm([0, 100]).logpdf(np.array(y)[:, None])
    expected = len(y) * stats.norm.logpdf(0) - 5000 * misses
    result = forward_backward([1, 0], np.eye(2), rows)
    assert_allclose(result.log_likelihood, expected)
    assert_allclose(result.smoothed[:, 0], 1)
    assert_allclose(
        log_likelihood([[1, 0]], [np.eye(2)], lambda s: rows[None, s], [len(y)]), expected
    )


def test_a_state_that_underflows_slowly_can_come_back():
    y = np.repeat([0, 1], [500, 1000])
    emission = [[0.9, 0.1], [0.1, 0.9]]
    expected = np.log(0.5) + 500 * np.log(0.1) + 1000 * np.log(0.9)
    assert_allclose(categorical_log_likelihood([INITIAL], [np.eye(2)], [emission], [y]), expected)


def test_impossible_data_spoil_only_their_own_point():
    eye, y = np.eye(2), [0, 1, 1]
    result = categorical_log_likelihood(
        [[1, 0], INITIAL, INITIAL], [eye, P, P], [eye, E, [[1, 0], [1, 0]]], [y]
    )
    assert_allclose(result, [-np.inf, np.log(0.0867), -np.inf])
    assert categorical_log_likelihood([INITIAL], [P], [[[1, 0], [1, 0]]], [y]) == -np.inf
    assert forward_backward([1, 0], eye, [[0, -np.inf], [-np.inf, 0]]).log_likelihood == -np.inf


@pytest.mark.parametrize("entries", [40, 2**19])
@pytest.mark.parametrize("spread", [1, 1000])
@pytest.mark.parametrize("zeros", [0, 0.3])
def test_ragged_weighted_time_varying_data(monkeypatch, entries, spread, zeros):
    monkeypatch.setattr(likelihood, "SPAN_ENTRIES", 5 * entries)
    monkeypatch.setattr(likelihood, "STEP_ENTRIES", entries)
    rng = np.random.default_rng(0)
    lengths, weights = np.array([5, 1, 30, 5, 2, 17]), rng.random(6)
    ends = np.cumsum(lengths)
    initial, moves = rng.dirichlet(np.ones(3), 4), rng.dirichlet(np.ones(3), (4, 60, 3))
    moves *= (rng.random(moves.shape) >= zeros) | np.eye(3, dtype=bool)
    moves[:, ends - 1] = np.nan
    rows = spread * rng.normal(size=(4, 60, 3))
    expected = [
        [
            forward_backward(initial[b], moves[b, i : j - 1], rows[b, i:j]).log_likelihood
            for i, j in zip(ends - lengths, ends, strict=True)
        ]
        for b in range(4)
    ]
    result = log_likelihood(initial, lambda s: moves[:, s], lambda s: rows[:, s], lengths, weights)
    assert_allclose(result, expected @ weights, rtol=1e-12)

import numba
import numpy as np
import pytest
from scipy import stats

from bayesmarkov import reference
from bayesmarkov.kernels.compiler import unroll
from bayesmarkov.kernels.likelihood import value_and_gradient
from bayesmarkov.kernels.scaled import forward_pass, room_for, workspace
from bayesmarkov.kernels.support import first_impossible_step
from bayesmarkov.kernels.words import plan
from tests.oracles import TRANSITION, differenced, enumerated, random_tables, tables_of


def run(tables, weights=None):
    weights = np.ones(len(tables.offsets) - 1) if weights is None else weights
    return value_and_gradient(unroll(tables.matrices.shape[1]), tables, weights)


def stays_scaled(tables):
    return not np.isnan(scaled((), tables))


@numba.njit
def scaled(size, tables):
    return forward_pass(size, tables, workspace(size, tables, np.empty(room_for(tables))), 0, False)


@numba.njit
def planned(tables):
    return plan(tables)


@pytest.mark.parametrize(
    ("tables", "likelihood"),
    [
        (tables_of([[0, 1, 1]]), 0.0867),
        (tables_of([[0, None, 1]]), 0.1935),
        (tables_of([[0, 1, None]]), 0.19),
        (tables_of([[0, 1], [1]]), 0.0855),
        (tables_of([[0, 1, 1]], matrices=[TRANSITION, [[0, 1], [1, 0]]], moves=[0, 1, 0]), 0.077),
        (tables_of([[0, 1, 1]], matrices=[TRANSITION, [[0, 1], [1, 0]]], moves=[1, 0, 0]), 0.1755),
    ],
)
def test_hand_computed_likelihoods(tables, likelihood):
    assert np.exp(run(tables)[0].sum()) == pytest.approx(likelihood, rel=1e-13)


@pytest.mark.parametrize(("n_states", "longest"), [(2, 6), (3, 4), (9, 2)])
@pytest.mark.parametrize("spread", [1, 600])
def test_random_models_match_enumeration_and_differences(rng, n_states, longest, spread):
    for _ in range(12 if n_states < 9 else 1):
        tables, weights = random_tables(rng, n_states, longest, spread=spread), rng.normal(size=3)
        values, *gradients = run(tables, weights)
        np.testing.assert_allclose(values, enumerated(tables), rtol=1e-13, atol=1e-13)
        for field, gradient in zip(("initial", "matrices", "log_emission"), gradients, strict=True):
            # Differences lose eps * |log L| / step, and (step / entry)^2 by curvature.
            expected = differenced(tables, weights, field)
            np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-9 * spread)


def test_a_state_that_underflows_is_not_lost():
    densities = stats.norm.logpdf(np.array([[0], [100]]), [0, 100])
    values, _, _, smoothed = run(tables_of([[0, 1]], [1, 0], np.eye(2), densities))
    assert values[0] == pytest.approx(-5001.837877, abs=5e-7)
    np.testing.assert_array_equal(smoothed[:2], [[1, 0], [1, 0]])


@pytest.mark.parametrize("leak", [0.0, 1e-320, 1e-200, 1e-45])
@pytest.mark.parametrize("phases", [(800, 2000, 0), (800, 3000, 800), (600, 601, 0), (40, 30, 20)])
def test_slow_underflow_and_recovery(leak, phases):
    """State 0 falls behind by a factor e a step, catches up, then falls behind again."""
    rows = np.repeat([0, 1, 0], phases)
    table, matrix = np.array([[-1.0, 0], [0, -1]]), np.array([[1, leak], [leak, 1]])
    values, _, _, occupancy = run(tables_of([rows], matrices=matrix, log_emission=table))
    expected = reference.forward_backward([0.5, 0.5], matrix, table[rows])
    assert values[0] == pytest.approx(expected.log_likelihood, rel=1e-12)
    np.testing.assert_allclose(occupancy.sum(0), expected.smoothed.sum(0), rtol=1e-9, atol=1e-9)


def test_harmless_underflow_keeps_the_fast_pass():
    one_way = [[0.99, 0.01], [0, 1]]
    rows, table = np.repeat([0, 1], [100, 5000]), [[0, -3.0], [-3.0, 0]]
    assert stays_scaled(tables_of([rows], [1, 0], one_way, table))
    assert stays_scaled(tables_of([rows], log_emission=[[0, -5000.0], [-5000.0, 0]]))
    assert not stays_scaled(tables_of([rows[::-1]], [1, 0], np.eye(2), np.multiply(table, 100)))


def test_impossible_data():
    tables = tables_of([[0], [0, 1]], [1, 0], np.eye(2), [[0, -np.inf], [-np.inf, 0]])
    values, *gradients = run(tables)
    assert values.tolist() == [0, -np.inf]
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    assert first_impossible_step(tables) == 2


@pytest.mark.parametrize("row", [[np.nan, 0], [0, np.nan], [np.nan, np.nan]])
def test_nan_is_never_turned_into_a_number(row):
    assert np.isnan(run(tables_of([[0, 1, 0]], log_emission=[[0, -1], row]))[0][0])


@pytest.mark.parametrize("n_states", [2, 3, 9])
@pytest.mark.parametrize(("zeros", "spread"), [(0, 1), (0.2, 1), (0.2, 15), (0, 400)])
def test_skipping_steps_changes_nothing(rng, n_states, zeros, spread):
    skipped = 0
    for _ in range(10):
        model = random_tables(rng, n_states, zeros=zeros, spread=spread)
        lengths = [1, 2, 3, 4, 5, 6, 7, *rng.integers(8, 1500, 3)]
        sequences = [rng.choice([0, 1, 2, None], n, p=[0.6, 0.2, 0.1, 0.1]) for n in lengths]
        # With a second matrix in the table, every step is taken by itself.
        whole = tables_of(sequences, model.initial[0], model.matrices, model.log_emission[:3])
        short, weights = whole._replace(matrices=whole.matrices[:1]), rng.uniform(size=10)
        skipped += planned(short)[0] > 0
        for found, expected in zip(run(short, weights), run(whole, weights), strict=True):
            # Rounding grows with the 1,500 steps; the second matrix has no gradient.
            np.testing.assert_allclose(found, expected[: len(found)], rtol=1e-10, atol=1e-100)
    assert skipped == 0 if spread == 400 else skipped >= 5

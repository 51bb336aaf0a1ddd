import numpy as np
import pytest
from scipy import sparse

import bayesmarkov as bm
from bayesmarkov.analysis import sparse_solver


def chain_of(weights, absorbing=()):
    weights = sparse.lil_array(weights, copy=True)
    for state in absorbing:
        weights[state] = 0
        weights[state, state] = 1
    return bm.TransitionMatrix(weights, normalize=True)


def birth_death(up, down):
    """`up[i]` leads from i to i + 1, and `down[i]` back."""
    stay = 1 - np.append(up, 0) - np.append(0, down)
    return sparse.diags_array([down, stay, up], offsets=[-1, 0, 1], format="csr")


def pattern(rng, kind, n=400):
    path = sparse.eye_array(n, k=1)
    if kind == "grid":
        side = sparse.eye_array(20, k=1)
        edges = sparse.kronsum(side, side)
    elif kind == "tree":
        edges = sparse.coo_array((np.ones(n - 1), (np.arange(1, n), np.arange(n - 1) // 2)), (n, n))
    elif kind == "hub":
        edges = path + sparse.coo_array((np.ones(n), (np.arange(n), np.zeros(n, int))), (n, n))
    elif kind == "one-way":
        return sparse.csr_array(
            path
            + sparse.eye_array(n, k=1 - n)
            + sparse.random_array((n, n), density=0.004, rng=rng)
        )
    else:
        edges = path
    return sparse.csr_array(edges + edges.T)


@pytest.mark.parametrize("kind", ["path", "grid", "tree", "hub", "one-way"])
def test_sparse_elimination_matches_dense_in_every_entry(rng, kind):
    weights = pattern(rng, kind)
    weights.data = rng.random(weights.nnz) * np.where(rng.random(weights.nnz) < 0.02, 1e-17, 1)
    whole, ending = chain_of(weights), chain_of(weights, absorbing=[3, 250, 399])
    for chain, method in [
        (whole, "stationary"),
        (ending, "absorption_probability"),
        (ending, "absorption_time"),
    ]:
        expected = getattr(bm.TransitionMatrix(chain.probabilities), method)()
        np.testing.assert_allclose(getattr(chain, method)(), expected, rtol=1e-12)


@pytest.mark.parametrize("dense", [False, True])
def test_two_wells_are_weighed_across_a_barrier_that_underflows(dense):
    up = np.repeat([1e-17, 0.5], 40)
    down = up[::-1].copy()
    down[-1] *= 3
    matrix = birth_death(up, down)
    law = bm.TransitionMatrix(matrix.toarray() if dense else matrix).stationary().values
    np.testing.assert_allclose(law[[0, -1, 1]], [0.75, 0.25, 1.5e-17], rtol=1e-12)


def test_an_escape_too_rare_to_weigh_is_refused():
    up = np.repeat([0.5, 1e-17], 40)
    with pytest.raises(ValueError, match="rarer than"):
        chain_of(birth_death(up, up[::-1]), absorbing=[0, 80]).absorption_probability()


def test_a_long_birth_death_chain_has_its_closed_forms():
    n = 50_000
    drifting = bm.TransitionMatrix(birth_death(np.full(n - 1, 0.25), np.full(n - 1, 0.5)))
    law = drifting.stationary().values
    np.testing.assert_allclose(law[:900], 0.5 ** np.arange(1, 901), rtol=1e-12)
    assert not law[1100:].any()
    fair = chain_of(birth_death(*np.full((2, n - 1), 0.5)), absorbing=[0, n - 1])
    states, rounding = np.arange(n), n * np.finfo(float).eps
    np.testing.assert_allclose(fair.absorption_probability()[:, 1], states / (n - 1), rtol=rounding)
    np.testing.assert_allclose(fair.absorption_time(), states * (n - 1 - states), rtol=rounding)
    assert fair.periods().values[[0, 1]].tolist() == [1, 2]


def test_a_drifting_grid_has_its_product_form():
    side = birth_death(np.full(199, 1e-3), np.full(199, 0.5))
    line = bm.TransitionMatrix(side).stationary().values
    law = bm.TransitionMatrix(sparse.kronsum(side, side) / 2).stationary()
    np.testing.assert_allclose(law, np.outer(line, line).ravel(), rtol=1e-11, atol=1e-250)


@pytest.mark.parametrize("link", [1.0, 1e-17])
def test_iteration_is_used_only_where_it_is_certified(rng, monkeypatch, link):
    blocks = [sparse.random_array((300, 300), density=0.04, rng=rng) for _ in range(2)]
    weights = sparse.block_diag(blocks).tolil()
    weights[range(300), range(300, 600)] = link * rng.random(300)
    weights[range(300, 600), range(300)] = link * rng.random(300)
    chains = chain_of(weights), chain_of(weights, absorbing=[0, 1])
    exact = chains[0].stationary(), chains[1].absorption_probability()

    monkeypatch.setattr(sparse_solver, "_CHEAP", 0)
    monkeypatch.setattr(sparse_solver, "_ITERATION_COST", 1e-9)
    if link == 1:
        monkeypatch.delattr(sparse_solver.SparseSystem, "_arranged")
    iterated = chain_of(weights).stationary(), chains[1].absorption_probability()
    for found, expected in zip(iterated, exact, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-7 * float(expected.max()))

    if link < 1:
        monkeypatch.setattr(sparse_solver, "MAX_RESULT_BYTES", 1000)
        with pytest.raises(ValueError, match="too densely connected"):
            chain_of(weights).stationary()

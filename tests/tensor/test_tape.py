"""A tape gives what PyTensor's own Python backend gives."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import bayesmarkov as bm
from bayesmarkov.sampling.density import Density
from bayesmarkov.sampling.graph import build_model
from bayesmarkov.tensor.lowering import lowered
from tests.calibration.kinds import KINDS
from tests.oracles import likelihood_of

PYTHON = pytensor.Mode("py", None)


def assert_same(outputs, given, sums=False):
    """With `sums`, which are taken in another order, to 100 times what rounding the input does."""
    function = pytensor.function([*given], outputs, PYTHON, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        expected, nudged = (
            np.hstack([np.ravel(y) for y in function(*(x * factor for x in given.values()))])
            for factor in (1, 1 + 2.0**-51)
        )
    program = lowered(outputs, {x: value.shape for x, value in given.items()}, {})
    found, x = np.empty(len(expected) - 1), np.hstack([x.ravel() for x in given.values()])
    with program.runner() as run:
        run(x + 1, found)  # nothing may be left over from an earlier run
        first = run(x, found)
    tolerance = 100 * np.abs(nudged - expected).max() if sums else 0
    assert_allclose(np.append(first, found), expected, rtol=1e-12, atol=tolerance + 1e-300)


ONE = [
    "exp",
    "log",
    "log1p",
    "expm1",
    "sqrt",
    "abs",
    "sign",
    "square",
    "reciprocal",
    "neg",
    "sigmoid",
    "softplus",
    "sinh",
    "cosh",
    "tanh",
    "arcsinh",
    "isnan",
    "isinf",
    "gammaln",
    "psi",
    "erf",
    "erfc",
    "erfcx",
    "arctan",
    "floor",
    "log1mexp",
]


@pytest.mark.parametrize("name", ONE)
def test_functions_of_one_number(rng, name):
    x, odd = pt.dvector(), [0, 1e-20, -1e-20, -1, 1, 40, -40, 600, -600, np.inf, -np.inf, np.nan]
    values = np.concatenate([rng.normal(0, 3, 300), odd[: 9 if name == "sign" else None]])
    assert_same([getattr(pt, name)(x)], {x: values})


def test_functions_of_more(rng):
    x, y = pt.dmatrices("xy")
    both = [x**n for n in (2, 3, -1, -2.0, 0.5, 1.7, y)] + [pt.maximum(x, y), pt.minimum(x, y)]
    both += [x > y, x <= y, pt.neq(x, y), ~(x > 0) | (y > 0), (x > 0) & (y > 0), pt.clip(x, -1, 1)]
    both += [pt.switch(x > 0, y, -np.inf), x / y, (3 * x).astype("int64"), pt.arctan2(x, y)]
    assert_same(both, {x: rng.normal(size=(3, 5)), y: rng.normal(size=(3, 5))})


STEPS = [
    lambda x, rng: x.T,
    lambda x, rng: x[::-1] * x,
    lambda x, rng: x - x.sum(int(rng.integers(x.ndim)), keepdims=True) / 100,
    lambda x, rng: x + x.max(int(rng.integers(x.ndim)), keepdims=True),
    lambda x, rng: pt.cumsum(x, int(rng.integers(x.ndim))) / 50,
    lambda x, rng: pt.concatenate([x, pt.ones_like(x[..., :1])], -1),
    lambda x, rng: x[rng.integers(-2, 2, 7)],
    lambda x, rng: x[:, np.array([0, 0, 1])].inc(pt.sin(x[:, :1].repeat(3, 1))),
    lambda x, rng: x[1:].set(x[:-1] ** 2),
    lambda x, rng: pt.tanh(x) / (2 + pt.cos(x.mean(0))),
    lambda x, rng: x * x.shape[0] / 9,
    lambda x, rng: pt.softplus(x) * np.float64(rng.normal()),
]


@pytest.mark.parametrize("shape", [(3, 4), (2, 700), (600, 3), (130, 2, 3), (100, 110)], ids=str)
def test_random_graphs_and_their_gradients(rng, shape):
    for _ in range(6):
        y = x = pt.tensor(shape=[None] * len(shape))
        for i in rng.integers(len(STEPS), size=6):
            y = STEPS[i](y, rng)
        total = pt.sin(y).sum()
        assert_same([total, y, pytensor.grad(total, x)], {x: rng.normal(size=shape)}, sums=True)


def test_linear_algebra(rng):
    x, y = pt.dtensor3(), pt.dmatrix()
    root = pt.linalg.cholesky(x @ x.mT + np.eye(4))
    outputs = [root, pt.linalg.solve(x, y), pt.linalg.solve(x[0], y[:, 0]), pt.linalg.det(x[0])]
    outputs += [pt.linalg.solve_triangular(x, y, lower=lower) for lower in (True, False)]
    assert_same(outputs, {x: rng.normal(size=(3, 4, 4)), y: rng.normal(size=(4, 2))}, sums=True)


@pytest.mark.parametrize("name", [k for k in KINDS if "exact" not in k and "whole" not in k])
def test_every_kind_of_model(rng, name):
    kind = KINDS[name]
    likelihood = likelihood_of(kind.model, kind.frame, **kind.columns)
    density = Density(build_model(likelihood), likelihood.model, start := likelihood.start(rng))
    inputs = [*density._unconstrained(start), *density._data]
    function = pytensor.function(
        density.graph.inputs, density.graph.outputs, PYTHON, on_unused_input="ignore"
    )
    expected, position = np.hstack([x.ravel() for x in function(*inputs)]), density.position(start)
    assert_allclose(np.hstack(density(position)), expected, rtol=1e-10, atol=1e-10)
    assert density.heights(position[None])[0] == pytest.approx(expected[0], 1e-12)


def test_a_long_series_has_the_density_of_the_pymc_model(rng):
    likelihood = likelihood_of(bm.HMM(2, bm.emissions.StudentT()), rng.normal(size=700))
    model = build_model(likelihood)
    density = Density(model, likelihood.model, start := likelihood.start(rng))
    scan = pytensor.function(model.value_vars, model.logp(), PYTHON)
    expected = scan(*density._unconstrained(start))
    assert density(density.position(start))[0] == pytest.approx(float(expected), 1e-12)

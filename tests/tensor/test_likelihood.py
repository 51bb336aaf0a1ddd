import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import applys_between
from pytensor.scan.op import Scan
from scipy import stats

from bayesmarkov.tensor.fused import FusedLikelihood
from bayesmarkov.tensor.likelihood import ScanLikelihood, log_likelihood
from tests.oracles import differenced, enumerated, random_tables, tables_of

FIELDS = ("initial", "matrices", "log_emission")


@pytest.fixture(scope="module", params=["NUMBA", "JAX", "python"])
def backend(request):
    mode = Mode("py", "fast_compile") if request.param == "python" else request.param
    tables = [pt.tensor(dtype=x.dtype, shape=(None,) * x.ndim) for x in tables_of([[0]])]
    values, weights = log_likelihood(*tables), pt.dvector()
    gradient = pytensor.grad((values * weights).sum(), [tables[i] for i in (0, 1, 3)])
    return request.param, pytensor.function([*tables, weights], [values, *gradient], mode=mode)


def runs_scan(function):
    def within(graph):
        ops = [node.op for node in applys_between(graph.inputs, graph.outputs)]
        return any(
            isinstance(op, Scan) or (hasattr(op, "fgraph") and within(op.fgraph)) for op in ops
        )

    return within(function.maker.fgraph)


def test_numba_runs_one_kernel_and_the_others_run_the_scan(backend):
    name, function = backend
    ops = [type(node.op) for node in function.maker.fgraph.apply_nodes]
    assert ops.count(FusedLikelihood) == (name == "NUMBA")
    assert runs_scan(function) == (ScanLikelihood in ops) == (name != "NUMBA")


@pytest.mark.parametrize("spread", [1, 600])
def test_matches_enumeration_and_differences(backend, rng, spread):
    for _ in range(3 if backend[0] == "JAX" else 10):
        tables, weights = random_tables(rng, 3, spread=spread), rng.normal(size=3)
        values, *gradients = backend[1](*tables, weights)
        np.testing.assert_allclose(values, enumerated(tables), rtol=1e-13, atol=1e-13)
        for field, gradient in zip(FIELDS, gradients, strict=True):
            expected = differenced(tables, weights, field)
            np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-9 * spread)


def test_zeros_with_underflow(backend):
    densities = stats.norm.logpdf(np.array([[0], [100]]), [0, 100])
    values, *gradients = backend[1](*tables_of([[0, 1]], [1, 0], np.eye(2), densities), [1.0])
    assert values[0] == pytest.approx(-5001.837877, abs=5e-7)
    for gradient, expected in zip(
        gradients, ([1, 0], [1, 0, 0, 0], [1, 0, 1, 0, 0, 0]), strict=True
    ):
        np.testing.assert_allclose(np.ravel(gradient), expected, atol=1e-12)


def test_a_final_gap_changes_no_gradient_within_the_simplex(backend):
    with_gap = backend[1](*tables_of([[0, 1, None]]), [1.0])[2]
    without = backend[1](*tables_of([[0, 1]]), [1.0])[2]
    np.testing.assert_allclose(np.diff(with_gap), np.diff(without), rtol=1e-12)


def test_sizes_that_disagree_are_refused():
    with pytest.raises(ValueError, match="number of states"):
        log_likelihood(*tables_of([[0]])._replace(initial=np.ones((1, 3))))

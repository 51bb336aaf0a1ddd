"""The marginalised likelihood, defined as a scan over the arrays of `kernels.tables.Tables`."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.compile.builders import SymbolicOp
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.tensor import TensorType, TensorVariable

from .dispatch import Shapes, TensorLike, Variables
from .fused import FusedLikelihood, register_fusion

# A finite stand-in for log 0 inside the scan, where -inf would make the gradient NaN.
_IMPOSSIBLE = -1e300


def safe_log(probability: TensorVariable, at_zero: float = -np.inf) -> TensorVariable:
    """The logarithm, with gradient 0 instead of NaN at 0."""
    zero = pt.eq(probability, 0)
    return pt.switch(zero, at_zero, pt.log(pt.switch(zero, 1.0, probability)))


def _log_sum(terms: TensorVariable, axis: int) -> TensorVariable:
    top = pytensor.gradient.disconnected_grad(terms.max(axis, keepdims=True))
    return pt.log(pt.exp(terms - top).sum(axis)) + top.squeeze(axis)


def _forward_scan(*tables: TensorVariable) -> TensorVariable:
    initial, matrices, moves, log_emission, rows, offsets = tables
    log_initial, log_matrices = safe_log(initial, _IMPOSSIBLE), safe_log(matrices, _IMPOSSIBLE)
    log_emission = pt.switch(pt.lt(log_emission, _IMPOSSIBLE), _IMPOSSIBLE, log_emission)
    opens = pt.zeros_like(rows)[offsets[:-1]].set(1)
    initial_rows = pt.minimum(opens.cumsum() - 1, initial.shape[0] - 1)

    def step(
        opening: TensorVariable,
        first: TensorVariable,
        move: TensorVariable,
        emitted: TensorVariable,
        previous: TensorVariable,
        logs: TensorVariable,
    ) -> TensorVariable:
        moved = _log_sum(previous[:, None] + logs[move], axis=0)
        return pt.maximum(pt.switch(opening, first, moved) + emitted, _IMPOSSIBLE)

    log_forward = pytensor.scan(
        step,
        sequences=[opens, log_initial[initial_rows], pt.roll(moves, 1), log_emission[rows]],
        outputs_info=[pt.zeros_like(log_initial[0])],
        non_sequences=[log_matrices],
        return_updates=False,
    )
    values = _log_sum(log_forward[offsets[1:] - 1], axis=1)
    return pt.switch(pt.lt(values, _IMPOSSIBLE / 2), -np.inf, values)


class ScanLikelihood(SymbolicOp):
    """Tables to the log-likelihood of each sequence."""

    def build_inner_graph(self, *tables: TensorVariable) -> list[TensorVariable]:
        return [_forward_scan(*tables)]

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [(shapes[5][0] - 1,)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[variable.dtype == "float64"] for variable in node.inputs]

    def pullback(
        self, inputs: Variables, outputs: Variables, cotangents: Variables
    ) -> list[TensorVariable]:
        operation = _operation(ScanGradient, inputs[1].type.shape[-1])
        d_initial, d_matrices, d_emission = operation.make_node(*inputs, *cotangents).outputs
        none = disconnected_type
        return [d_initial, d_matrices, none(), d_emission, none(), none()]


class ScanGradient(SymbolicOp):
    """Tables and a weight per sequence to the gradient of the weighted log-likelihood."""

    def build_inner_graph(self, *inputs: TensorVariable) -> list[TensorVariable]:
        *tables, weights = inputs
        parameters = [table for table in tables if table.dtype == "float64"]
        return pytensor.grad(None, parameters, known_grads={_forward_scan(*tables): weights})

    infer_shape = FusedLikelihood.gradient_shapes


register_fusion(ScanLikelihood, ScanGradient)


@cache
def _jax_scan(shapes: tuple[tuple[int, ...], ...]) -> Callable:
    types = _operation(ScanLikelihood, None).input_types
    tables = [kind.clone(shape=shape)() for kind, shape in zip(types, shapes, strict=True)]
    return pytensor.function(tables, _forward_scan(*tables), mode="JAX").vm.jit_fn


@graph_rewriter
def _register_with_jax(graph: FunctionGraph) -> None:
    """JAX needs the scan built for static shapes, and differentiates it by itself.

    As a rewrite, this imports JAX only when a graph is compiled for it.
    """
    import jax
    from pytensor.link.jax.dispatch import jax_funcify

    def value(*tables: jax.Array) -> jax.Array:
        return _jax_scan(tuple(table.shape for table in tables))(*tables)[0]

    def gradient(*inputs: jax.Array) -> list[jax.Array]:
        cotangents = jax.vjp(value, *inputs[:-1])[1](inputs[-1])
        return [cotangents[i] for i in (0, 1, 3)]

    jax_funcify.register(ScanLikelihood, lambda op, **_: value)
    jax_funcify.register(ScanGradient, lambda op, **_: gradient)


optdb.register("bayesmarkov_jax_scan", _register_with_jax, "jax", position=2.5)


@cache
def _operation(kind: type[SymbolicOp], n_states: int | None) -> SymbolicOp:
    indices = TensorType("int32", (None,))
    rows = TensorType("float64", (None, n_states))
    matrices = TensorType("float64", (None, n_states, n_states))
    types = [rows, matrices, indices, rows, indices, TensorType("int64", (None,))]
    if kind is ScanGradient:
        types.append(TensorType("float64", (None,)))
    return kind(input_types=types)


def log_likelihood(*tables: TensorLike) -> TensorVariable:
    """Log-likelihood of each sequence (N,), given the fields of `Tables` as tensors."""
    tensors = [pt.as_tensor(table) for table in tables]
    sizes = {tensors[i].type.shape[-1] for i in (0, 1, 3)} - {None}
    if len(sizes) > 1:
        raise ValueError(
            f"initial, transition and emission disagree on the number of states: {sorted(sizes)}. "
            "States belong on the last axis of each."
        )
    operation = _operation(ScanLikelihood, sizes.pop() if sizes else None)
    typed = [x.astype(kind.dtype) for x, kind in zip(tensors, operation.input_types, strict=True)]
    return operation.make_node(*typed).outputs[0]

"""On the numba backend, one kernel call replaces the scan and its gradient."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Op
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ..kernels.compiler import unroll
from ..kernels.likelihood import value_and_gradient
from ..kernels.tables import Tables
from .dispatch import Shapes, Storage, runs_on_numba


class FusedLikelihood(Op):
    """Tables and weights to the log-likelihoods and the gradient of their weighted sum."""

    __props__ = ("n_states",)

    def __init__(self, n_states: int | None) -> None:
        self.n_states = n_states

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [pt.dvector(), *(inputs[i].type() for i in (0, 1, 3))])

    def gradient_shapes(self, node: Apply, shapes: Shapes) -> Shapes:
        return [shapes[i] for i in (0, 1, 3)]

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [shapes[6], *self.gradient_shapes(node, shapes)]

    def perform(self, node: Apply, inputs: list[np.ndarray], storage: Storage) -> None:
        for cell, value in zip(storage, _call_kernel(self)(*inputs), strict=True):
            cell[0] = value


def _call_kernel(op: FusedLikelihood) -> Callable:
    size = unroll(op.n_states or 0)

    def likelihood(
        initial: np.ndarray,
        matrices: np.ndarray,
        moves: np.ndarray,
        emission: np.ndarray,
        rows: np.ndarray,
        offsets: np.ndarray,
        weight: np.ndarray,
    ) -> tuple[np.ndarray, ...]:
        # The kernel checks no bounds, and a user's model can pass any shapes.
        n, n_sequences = matrices.shape[1], len(offsets) - 1
        if matrices.shape[2] != n or initial.shape[1] != n or emission.shape[1] != n:
            raise ValueError("initial, transition and emission disagree on the number of states")
        if len(initial) != 1 and len(initial) != n_sequences:
            raise ValueError("initial needs one row, or one for each sequence")
        if offsets[-1] != len(rows) or len(moves) != len(rows):
            raise ValueError("lengths must add up to the number of steps")
        # Copying gives the kernel one signature, whatever the inputs' layout or mutability.
        tables = Tables(
            initial.copy(),
            matrices.copy(),
            moves.copy(),
            np.ascontiguousarray(emission),
            rows.copy(),
            offsets.copy(),
        )
        return value_and_gradient(size, tables, weight.copy())

    return likelihood


runs_on_numba(FusedLikelihood)(_call_kernel)


def register_fusion(value_type: type, gradient_type: type) -> None:
    """Have numba graphs replace nodes of the two scan Ops by `FusedLikelihood`."""

    @graph_rewriter
    def fuse(graph: FunctionGraph) -> None:
        def nodes(kind: type) -> list[Apply]:
            return [node for node in graph.toposort() if isinstance(node.op, kind)]

        def fused(tables: list[TensorVariable], weights: TensorVariable) -> list[TensorVariable]:
            return FusedLikelihood(tables[1].type.shape[-1])(*tables, weights)

        for node in nodes(gradient_type):
            *tables, weights = node.inputs
            values, *gradient = fused(tables, weights)
            graph.replace_all(zip(node.outputs, gradient, strict=True), reason="fuse")
            for twin in nodes(value_type):
                # One call can give both value and gradient, unless the gradient's weights are
                # computed from that value.
                if twin.inputs == tables and twin.outputs[0] not in ancestors([weights]):
                    graph.replace(twin.outputs[0], values, reason="fuse")
        for node in nodes(value_type):
            values = fused(node.inputs, pt.zeros(node.inputs[5].shape[0] - 1))[0]
            graph.replace(node.outputs[0], values, reason="fuse")

    # After shapes are lifted and equal inputs merged, before inner graphs are rewritten.
    optdb.register("bayesmarkov_fuse_likelihood", fuse, "numba", position=2.5)

"""Transition matrices of rate matrices, as a differentiable tensor."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import SymbolicOp
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable

from ..kernels.exponential import exponentials
from .dispatch import Shapes, Storage, Variables, runs_on_numba


class ExponentialsPullback(Op):
    """The inputs of `kernels.exponential.exponentials`, to its result."""

    __props__ = ()

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [pt.dtensor3()])

    def perform(self, node: Apply, inputs: list[np.ndarray], storage: Storage) -> None:
        storage[0][0] = _call_kernel(self)(*inputs)

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [shapes[0]]


class Exponentials(SymbolicOp):
    """The kernel where it can run; the inner graph under JAX."""

    def build_inner_graph(
        self, rates: TensorVariable, owners: TensorVariable, times: TensorVariable
    ) -> list[TensorVariable]:
        n, m = rates.shape[1:]
        moving = pt.zeros((rates.shape[0], m, m))[:, :n].set(rates) * (1 - pt.eye(m))
        generators = moving - pt.eye(m) * moving.sum(-1, keepdims=True)
        return [pt.linalg.expm(generators[owners] * times[:, None, None])[:, :n, :n]]

    def perform(self, node: Apply, inputs: list[np.ndarray], storage: Storage) -> None:
        storage[0][0] = _call_forward(self)(*inputs)

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [(shapes[2][0], shapes[0][1], shapes[0][1])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False], [False]]

    def pullback(
        self, inputs: Variables, outputs: Variables, cotangents: Variables
    ) -> list[TensorVariable]:
        return [
            ExponentialsPullback()(*inputs, *cotangents),
            disconnected_type(),
            disconnected_type(),
        ]


def _call_kernel(op: Op) -> Callable:
    def pullback(
        rates: np.ndarray, owners: np.ndarray, times: np.ndarray, cotangents: np.ndarray
    ) -> np.ndarray:
        return exponentials(rates.copy(), owners.copy(), times.copy(), cotangents.copy())

    return pullback


def _call_forward(op: Op) -> Callable:
    def forward(rates: np.ndarray, owners: np.ndarray, times: np.ndarray) -> np.ndarray:
        return exponentials(rates.copy(), owners.copy(), times.copy(), np.empty((0, 0, 0)))

    return forward


runs_on_numba(ExponentialsPullback)(_call_kernel)
runs_on_numba(Exponentials)(_call_forward)

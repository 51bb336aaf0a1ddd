"""The stationary distribution as a differentiable tensor."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import SymbolicOp
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from ..kernels.dense import sole_stationary
from .dispatch import Shapes, Storage, TensorLike, Variables, runs_on_numba
from .marginal import float_tensor

_MOST_STATES = 2**15  # where their number is not known in advance


def _laplacian(matrix: TensorVariable) -> TensorVariable:
    """I - P from the off-diagonal entries, and their scale."""
    identity = pt.eye(matrix.shape[0])
    moving = matrix * (1 - identity)
    outflow = moving.sum(axis=1)
    return identity * outflow - moving, pt.maximum(outflow.max(), 1e-300)


class Stationary(SymbolicOp):
    """Elimination where kernels can run; the inner graph's linear solve under JAX."""

    gufunc_signature = "(k,k)->(k)"

    def build_inner_graph(self, matrix: TensorVariable) -> list[TensorVariable]:
        laplacian, scale = _laplacian(matrix)
        law = pt.linalg.solve(laplacian.T / scale + 1, pt.ones_like(matrix[0]))
        # There is one closed class if some state can be reached from all.
        reaches = pt.neq(laplacian, 0) + pt.eye(matrix.shape[0])
        for _ in range((matrix.type.shape[0] or _MOST_STATES).bit_length()):
            reaches = pt.minimum(reaches @ reaches, 1.0)
        return [pt.switch(reaches.min(0).max() > 0, law, np.nan)]

    def perform(self, node: Apply, inputs: list[np.ndarray], storage: Storage) -> None:
        storage[0][0] = _call_kernel(self)(*inputs)

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [shapes[0][:1]]

    def pullback(
        self, inputs: Variables, outputs: Variables, cotangents: Variables
    ) -> list[TensorVariable]:
        law = outputs[0]
        laplacian, scale = _laplacian(inputs[0])
        potential = pt.linalg.solve(laplacian / scale + law, cotangents[0]) / scale
        return [law[:, None] * (potential - potential[:, None])]


def _call_kernel(op: Stationary) -> Callable:
    def stationary(matrix: np.ndarray) -> np.ndarray:
        return sole_stationary(matrix.copy())

    return stationary


runs_on_numba(Stationary)(_call_kernel)


def stationary_distribution(transition: TensorLike) -> TensorVariable:
    """The stationary distribution of a transition matrix, for use inside a PyMC model.

    Parameters
    ----------
    transition : tensor_like, (..., K, K)
        Rows are origins. Only off-diagonal entries are read.

    Returns
    -------
    TensorVariable, (..., K)
        NaN where the matrix has several closed classes, and so no single answer.

    Examples
    --------
    >>> stationary_distribution([[0.9, 0.1], [0.3, 0.7]]).eval(mode="FAST_COMPILE")
    array([0.75, 0.25])
    """
    matrix = float_tensor(transition, "transition")
    if matrix.ndim < 2 or len(set(matrix.type.shape[-2:]) - {None}) > 1:
        raise ValueError(f"transition must be square, but its shape is {matrix.type.shape}.")
    return pt.vectorize(Stationary(), signature=Stationary.gufunc_signature)(matrix)

"""Handing a gradient back through a buffer, since numba calls Python code to return an array."""

from collections.abc import Callable

import numpy as np
import pytensor.scalar
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable

from .dispatch import Storage, runs_on_numba


class WriteGradient(Op):
    """Copies a gradient into a buffer, and gives the value as a plain number."""

    __props__ = ()

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [pytensor.scalar.float64()])

    def perform(self, node: Apply, inputs: list[np.ndarray], storage: Storage) -> None:
        storage[0][0] = _implement(self)(*inputs)


def _implement(op: WriteGradient) -> Callable:
    def write(value: np.ndarray, gradient: np.ndarray, buffer: np.ndarray) -> float:
        for i in range(len(buffer)):
            buffer[i] = gradient[i]
        return value.item()

    return write


runs_on_numba(WriteGradient)(_implement)

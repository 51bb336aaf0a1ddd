"""Handing a gradient back through a buffer, since numba calls Python code to return an array."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.scalar
from pytensor.graph import Apply, Op

from .dispatch import runs_on_numba


class WriteGradient(Op):
    """Copies a gradient into a buffer, and gives the value as a plain number."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pytensor.scalar.float64()])

    def perform(self, node: Any, inputs: Any, storage: Any) -> None:
        storage[0][0] = _implement(self)(*inputs)


def _implement(op: WriteGradient) -> Callable:
    def write(value: np.ndarray, gradient: np.ndarray, buffer: np.ndarray) -> float:
        for i in range(len(buffer)):
            buffer[i] = gradient[i]
        return value.item()

    return write


runs_on_numba(WriteGradient)(_implement)

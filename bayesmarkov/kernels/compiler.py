"""How kernels are compiled: shared options, and loops unrolled for few states."""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

UNROLLED_STATES = 8

# The flags leave out "nnan" and "ninf": impossible events are minus infinity here.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}

kernel = numba.njit(cache=True, **_OPTIONS)
inlined = numba.njit(inline="always", **_OPTIONS)
exact_kernel = numba.njit(cache=True, **(_OPTIONS | {"fastmath": False}))

type Unroll = tuple[int, ...]


def unroll(n_states: int) -> Unroll:
    """A tuple whose length, being part of its type, tells the compiler the number of states.

    It is empty above `UNROLLED_STATES`, where one vectorised version serves every size.
    """
    return (0,) * n_states if n_states <= UNROLLED_STATES else ()


@intrinsic
def _stack_memory(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = context.get_data_type(numba.float64)
        return cgutils.alloca_once(builder, double, size=UNROLLED_STATES)

    return numba.types.CPointer(numba.float64)(), generate


@inlined
def state_vector(size: Unroll, heap: np.ndarray) -> np.ndarray:
    """Room for one value per state: on the stack, and so in registers, if unrolled."""
    return numba.carray(_stack_memory(), len(size)) if len(size) else heap

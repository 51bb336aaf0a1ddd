"""How kernels are compiled: shared options, and loops unrolled for few states."""

import inspect
import re
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

UNROLLED_STATES = 8

# The flags leave out "nnan" and "ninf": impossible events are minus infinity here.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
}

type Unroll = tuple[int, ...]


@cache
def source_digest(path: Path) -> str:
    """A hash of a module's source and of all that it imports from this package."""
    source = path.read_text(encoding="utf-8")
    for dots, module in re.findall(r"^from (\.+)([\w.]+) import", source, re.MULTILINE):
        source += source_digest(path.parents[len(dots) - 1] / f"{module.replace('.', '/')}.py")
    return sha256(source.encode()).hexdigest()[:12]


def _cached(compiler: Callable, function: Callable) -> Any:
    """Keep the compiled function on disk, if there is a place for it."""
    # numba names its cache after the function, and would miss a change in another file.
    function.__qualname__ += f"_{source_digest(Path(inspect.getfile(function)))}"
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        return compiler()(function)


def kernel(function: Callable, **options: Any) -> Any:
    """Compile on first use."""
    return _cached(
        partial(numba.njit, **(_OPTIONS | options | {"no_cfunc_wrapper": True})), function
    )


def c_kernel(function: Callable, signature: Any) -> Any:
    """Compile now, as a C function."""
    return _cached(partial(numba.cfunc, signature, error_model="numpy"), function)


exact_kernel = partial(kernel, fastmath=False)
# Only kernels can call these. A way in from Python would take as long to compile as they do.
inner = partial(kernel, no_cpython_wrapper=True)
exact_inner = partial(inner, fastmath=False)
inlined = numba.njit(inline="always", **_OPTIONS)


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

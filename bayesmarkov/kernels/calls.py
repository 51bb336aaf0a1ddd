"""Kernels as C functions of a tape's memory, its indices and a list of addresses and sizes.

The tape calls them by address, so each is compiled only when a model needs it.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba import carray
from numba.extending import intrinsic

from . import linear
from .compiler import Unroll, c_kernel, inner
from .dense import sole_stationary
from .exponential import exponentials
from .likelihood import by_steps, by_words
from .tables import Tables

type Pointer = Any

SIGNATURE = numba.void(*map(numba.types.CPointer, (numba.float64, numba.int32, numba.int64)))


@intrinsic
def _at(typing_context: Any, pointer: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, numba.int64), generate


@cache
def address_of(function: Callable) -> int:
    _compiled.append(c_kernel(function, SIGNATURE))
    return int(_compiled[-1].address)


_compiled: list[Any] = []  # an address is good for as long as its function lives


@inner
def _tables(m: Pointer, indices: Pointer, x: Pointer, first: int) -> Tables:
    """`x` has the sizes, the moves and rows, two triples of tables, three more arrays, offsets."""
    n, n_steps = x[0], x[4]
    wanted = int(x[first] > 0)
    return Tables(
        carray(_at(m, x[first]), (wanted * x[1], n)),
        carray(_at(m, x[first + 1]), (wanted * x[2], n, n)),
        carray(_at(indices, x[7]), n_steps),
        carray(_at(m, x[first + 2]), (wanted * x[3], n)),
        carray(_at(indices, x[8]), n_steps),
        carray(_at(x, 18), x[5] + 1),
    )


@cache
def likelihood(size: Unroll, in_words: bool) -> Callable:
    def steps(m: Pointer, indices: Pointer, x: Pointer) -> None:
        tables, gradient = _tables(m, indices, x, 9), _tables(m, indices, x, 12)
        weights, values = carray(_at(m, x[15]), x[5]), carray(_at(m, x[16]), x[5])
        by_steps(size, tables, weights, values, gradient, carray(_at(m, x[17]), x[6]))

    def words(m: Pointer, indices: Pointer, x: Pointer) -> None:
        tables, gradient = _tables(m, indices, x, 9), _tables(m, indices, x, 12)
        weights, values = carray(_at(m, x[15]), x[5]), carray(_at(m, x[16]), x[5])
        by_words(size, tables, weights, values, gradient, carray(_at(m, x[17]), x[6]))

    # Symbols from the disk cache would clash if functions of one signature shared a name.
    chosen = words if in_words else steps
    chosen.__qualname__ += f"_{len(size)}"
    return chosen


def exponential(m: Pointer, indices: Pointer, x: Pointer) -> None:
    """`x` has the sizes G, K, M, V and that of the cotangents, four addresses, and the owners."""
    n, rates = x[1], carray(_at(m, x[5]), (x[0], x[1], x[2]))
    times, cotangents = carray(_at(m, x[6]), x[3]), carray(_at(m, x[7]), (x[4], n, n))
    found = exponentials(rates, carray(_at(x, 9), x[3]), times, cotangents).ravel()
    for i in range(len(found)):
        m[x[8] + i] = found[i]


def stationary(m: Pointer, indices: Pointer, x: Pointer) -> None:
    law = sole_stationary(carray(_at(m, x[1]), (x[0], x[0])))
    for k in range(x[0]):
        m[x[2] + k] = law[k]


def solve(m: Pointer, indices: Pointer, x: Pointer) -> None:
    """In place, for `x[0]` systems of the shape (`x[1]`, `x[2]`)."""
    n, width = x[1], x[2]
    for i in range(x[0]):
        a = carray(_at(m, x[3] + i * n * n), (n, n))
        linear.solve(a, carray(_at(m, x[4] + i * n * width), (n, width)))


def cholesky(m: Pointer, indices: Pointer, x: Pointer) -> None:
    for i in range(x[0]):
        linear.cholesky(carray(_at(m, x[2] + i * x[1] * x[1]), (x[1], x[1])))

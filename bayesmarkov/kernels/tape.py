"""A machine that runs a list of array instructions on one block of memory.

It is compiled once, so a new model costs only the writing of its list. The instructions of a loop
take turns on one short tile of their arrays, and pass results on in registers, which stay in the
processor's fastest cache.
"""

from enum import IntEnum, auto
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import uint64
from numba.extending import intrinsic

from .compiler import inner, kernel
from .vectorised import exp, log, sine

TILE = 256
REGISTER = TILE + 8  # addresses a power of two apart would share the cache's lines
N_REGISTERS = 64
FIRST_CELL = N_REGISTERS * REGISTER
WIDTH = 5  # of an instruction: what to do, the result, and three arguments


class Do(IntEnum):
    """An argument is a register, or an array that advances from tile to tile, unless stated."""

    LOOP = auto()  # the next `a` instructions, over `out` elements
    CALL = auto()  # the C function `out`, on the arguments that start at code[a]
    CHAIN = auto()  # for each of `out` pairs of indices from `a` on, add the second to the first
    # `b` is a step between addresses, or where their list starts in the indices.
    STRIDED = auto()
    GATHER = auto()
    SCATTER = auto()
    SCATTER_ADD = auto()
    TOTAL = auto()  # into the one cell `out`
    ACCUMULATE = auto()
    FILL = auto()  # from the one cell `a`
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    MAXIMUM = auto()
    WHERE = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    SINE = auto()  # of a + pi b
    SPECIAL = auto()  # the C function `c` of one or two numbers
    POWER = auto()
    SINH = auto()
    ARCSINH = auto()
    TANH = auto()


@intrinsic
def _call(typing_context: Any, address: Any, memory: Any, indices: Any, arguments: Any) -> Any:
    """``function(memory, indices, arguments)``, given the addresses of all four."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer] * 3).as_pointer()
        builder.call(
            builder.inttoptr(given[0], kind), [builder.inttoptr(x, pointer) for x in given[1:]]
        )
        return context.get_dummy_value()

    return numba.void(*[numba.int64] * 4), generate


@intrinsic
def _special(typing_context: Any, address: Any, x: Any, y: Any) -> Any:
    """A function of SciPy's C interface. One that takes a single number ignores `y`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        double, flag = ir.DoubleType(), ir.IntType(32)
        kind = ir.FunctionType(double, [double, double, flag]).as_pointer()
        return builder.call(builder.inttoptr(given[0], kind), [*given[1:], flag(0)])

    return numba.float64(numba.int64, numba.float64, numba.float64), generate


@inner
def _total(m: np.ndarray, a: int, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += m[a + i]
    return total


def _run(
    code: np.ndarray, indices: np.ndarray, m: np.ndarray, x: np.ndarray, y: np.ndarray
) -> float:
    """Run `code` on the input `x`, fill `y`, and return the number that is stored before `y`.

    `code` starts with the addresses of `x` and of that number, and with where it ends.
    """
    for i in range(len(x)):
        m[code[0] + i] = x[i]
    at = 3
    while at < code[2]:
        size, length = code[at + 1], code[at + 2]
        if code[at] == Do.CALL:
            _call(size, m.ctypes.data, indices.ctypes.data, code.ctypes.data + 8 * length)
            size = length = 0
        elif code[at] == Do.CHAIN:
            for i in range(length, length + 2 * size, 2):
                m[indices[i]] += m[indices[i + 1]]
            size = length = 0
        at += WIDTH
        for tile in range(0, size, TILE):
            # Unsigned indices spare the test for wrapping around.
            n = uint64(min(TILE, size - tile))
            for line in range(length):
                p = uint64(at + WIDTH * line)
                do, first, second = code[p], code[p + uint64(1)], code[p + uint64(2)]
                third, fourth = code[p + uint64(3)], code[p + uint64(4)]
                out = uint64(first + tile * (first >= FIRST_CELL))
                a = uint64(second + tile * (second >= FIRST_CELL))
                b = uint64(third + tile * (third >= FIRST_CELL))
                if do == Do.MULTIPLY:
                    for j in range(n):
                        m[out + j] = m[a + j] * m[b + j]
                elif do == Do.ADD:
                    for j in range(n):
                        m[out + j] = m[a + j] + m[b + j]
                elif do == Do.SUBTRACT:
                    for j in range(n):
                        m[out + j] = m[a + j] - m[b + j]
                elif do == Do.DIVIDE:
                    for j in range(n):
                        m[out + j] = m[a + j] / m[b + j]
                elif do == Do.WHERE:
                    c = uint64(fourth + tile * (fourth >= FIRST_CELL))
                    for j in range(n):
                        yes, no = m[b + j], m[c + j]
                        m[out + j] = yes if m[a + j] != 0 else no
                elif do == Do.FILL:
                    value = m[uint64(second)]
                    for j in range(n):
                        m[out + j] = value
                elif do == Do.STRIDED:
                    start, step = uint64(second + tile * third), uint64(third)
                    for j in range(n):
                        m[out + j] = m[start + j * step]
                elif do == Do.GATHER:
                    start = uint64(third + tile)
                    for j in range(n):
                        m[out + j] = m[uint64(indices[start + j])]
                elif do == Do.SCATTER:
                    start = uint64(third + tile)
                    for j in range(n):
                        m[uint64(indices[start + j])] = m[a + j]
                elif do == Do.SCATTER_ADD:
                    start = uint64(third + tile)
                    for j in range(n):
                        m[uint64(indices[start + j])] += m[a + j]
                elif do == Do.TOTAL:
                    m[uint64(first)] += _total(m, a, n)
                elif do == Do.ACCUMULATE:
                    for j in range(n):
                        m[out + j] += m[a + j]
                elif do == Do.LESS:
                    for j in range(n):
                        m[out + j] = m[a + j] < m[b + j]
                elif do == Do.AT_MOST:
                    for j in range(n):
                        m[out + j] = m[a + j] <= m[b + j]
                elif do == Do.EQUAL:
                    for j in range(n):
                        m[out + j] = m[a + j] == m[b + j]
                elif do == Do.MAXIMUM:
                    for j in range(n):
                        u, v = m[a + j], m[b + j]
                        m[out + j] = u if (u > v) | (u != u) else v
                elif do == Do.SQRT:
                    for j in range(n):
                        m[out + j] = np.sqrt(m[a + j])
                elif do == Do.EXP:
                    for j in range(n):
                        m[out + j] = exp(m[a + j])
                elif do == Do.LOG:
                    for j in range(n):
                        m[out + j] = log(m[a + j])
                elif do == Do.SINE:
                    for j in range(n):
                        m[out + j] = sine(m[a + j], m[b + j])
                else:
                    for j in range(n):
                        u = m[a + j]
                        if do == Do.SPECIAL:
                            u = _special(fourth, u, m[b + j])
                        elif do == Do.POWER:
                            u = u ** m[b + j]
                        elif do == Do.SINH:
                            u = np.sinh(u)
                        else:
                            u = np.tanh(u) if do == Do.TANH else np.arcsinh(u)
                        m[out + j] = u
        at += WIDTH * length
    for i in range(len(y)):
        y[i] = m[code[1] + 1 + i]
    return m[code[1]]


run = kernel(_run, fastmath={"contract"})

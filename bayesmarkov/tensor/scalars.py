"""PyTensor's functions of numbers, in the instructions of a tape."""

from collections.abc import Callable
from functools import cache, partial, reduce
from math import prod

import numpy as np
from numba.extending import get_cython_function_address
from pytensor.link.numba.dispatch.cython_support import wrap_cython_function
from pytensor.scalar import ScalarOp
from scipy.special import cython_special

from ..kernels.tape import Do
from .tape import LONG, Cells, Operand, Tape, is_constant, shape_of


def _is(x: Operand, number: float) -> bool:
    return is_constant(x) and bool(np.all(np.equal(x, number)))


def _size(x: Operand) -> int:
    return prod(shape_of(x))


class Scalars:
    """Each method has the name of a scalar Op. Truth is 1, and falsehood 0."""

    def __init__(self, tape: Tape) -> None:
        self._tape, self._do, self._shared = tape, tape.apply, tape.cells

    def of(self, op: ScalarOp) -> Callable[..., Operand] | None:
        name = type(op).__name__
        if name == "Cast" and op.o_type.dtype != "float64":
            return None
        if name in _PLAIN:
            return partial(self._do, _PLAIN[name])
        if hasattr(self, name):
            return getattr(self, name)
        module, _, function = (getattr(op, "nfunc_spec", None) or [""])[0].rpartition(".")
        if module == "scipy.special" and op.nin <= 2 and (address := _special(function, op.nin)):
            return lambda *x: self._do(Do.SPECIAL, *x, function=address)
        return None

    def _folded(self, do: Do, numpy: np.ufunc, terms: tuple[Operand, ...]) -> Operand:
        """Small terms come first, so that they are combined once and not for every entry."""
        constant = reduce(numpy, filter(is_constant, terms), float(numpy.identity))
        others = [x for x in terms if not is_constant(x)] + [constant] * (
            not _is(constant, numpy.identity)
        )
        return reduce(partial(self._do, do), sorted(others, key=_size) or [constant])

    def Add(self, *terms: Operand) -> Operand:
        return self._folded(Do.ADD, np.add, terms)

    def Mul(self, *factors: Operand) -> Operand:
        return self._folded(Do.MULTIPLY, np.multiply, factors)

    def TrueDiv(self, x: Operand, y: Operand) -> Operand:
        if is_constant(y) and np.all(np.abs(y) > 1e-300):
            return self.Mul(x, np.reciprocal(np.asarray(y, float)))
        if _size(x) >= LONG * _size(y):
            return self.Mul(x, self.Reciprocal(y))
        return self._do(Do.DIVIDE, x, y)

    def Reciprocal(self, x: Operand) -> Operand:
        return self._do(Do.DIVIDE, 1.0, x)

    def Neg(self, x: Operand) -> Operand:
        return self.Mul(x, -1.0)

    def Identity(self, x: Operand) -> Operand:
        return x

    Cast = Identity

    def Second(self, _: Operand, x: Operand) -> Operand:
        return x

    def Sqr(self, x: Operand) -> Operand:
        return self._do(Do.MULTIPLY, x := x if getattr(x, "nodes", 1) < 10 else self._shared(x), x)

    def Pow(self, x: Operand, power: Operand) -> Operand:
        for n in (1, 2, 3, 4):
            if _is(power, n):
                return self.Sqr(x) if n == 2 else self.Mul(*[self._shared(x)] * n)
            if _is(power, -n):
                return self.Reciprocal(self.Pow(x, float(n)))
        return self._do(Do.SQRT, x) if _is(power, 0.5) else self._do(Do.POWER, x, power)

    def Switch(self, condition: Operand, yes: Operand, no: Operand) -> Operand:
        if is_constant(condition) and (np.all(condition) or not np.any(condition)):
            return yes if np.all(condition) else no
        return self._do(Do.WHERE, condition, yes, no)

    def GT(self, x: Operand, y: Operand) -> Operand:
        return self._do(Do.LESS, y, x)

    def GE(self, x: Operand, y: Operand) -> Operand:
        return self._do(Do.AT_MOST, y, x)

    def NEQ(self, x: Operand, y: Operand) -> Operand:
        return self.Invert(self._do(Do.EQUAL, x, y))

    def Invert(self, x: Operand) -> Operand:
        return self._do(Do.EQUAL, x, 0.0)

    AND = Mul

    def OR(self, x: Operand, y: Operand) -> Operand:
        return y if _is(x, 0) else x if _is(y, 0) else self._do(Do.MAXIMUM, x, y)

    def IsNan(self, x: Operand) -> Operand:
        return self.NEQ(x := self._shared(x), x)

    def IsInf(self, x: Operand) -> Operand:
        return self._do(Do.EQUAL, self.Abs(x), np.inf)

    def Minimum(self, x: Operand, y: Operand) -> Operand:
        return self.Neg(self._do(Do.MAXIMUM, self.Neg(x), self.Neg(y)))

    def Clip(self, x: Operand, low: Operand, high: Operand) -> Operand:
        return self.Minimum(self._do(Do.MAXIMUM, x, low), high)

    def Abs(self, x: Operand) -> Operand:
        return self._do(Do.MAXIMUM, x := self._shared(x), self.Neg(x))

    def Sign(self, x: Operand) -> Operand:
        return self._do(Do.SUBTRACT, self.GT(x := self._shared(x), 0.0), self.GT(0.0, x))

    def Log1p(self, x: Operand) -> Operand:
        """The log of the rounded sum, corrected by what the rounding lost."""
        total = self._do(Do.ADD, x := self._shared(x), 1.0)
        lost = self._do(Do.SUBTRACT, x, self._do(Do.SUBTRACT, total, 1.0))
        return self._do(Do.ADD, self._do(Do.LOG, total), self._small(lost, total, x))

    def _small(self, lost: Operand, total: Operand, x: Cells) -> Operand:
        near = self._do(Do.LESS, self._do(Do.MULTIPLY, x, x), 0.25)
        return self._do(Do.WHERE, near, self._do(Do.DIVIDE, lost, total), 0.0)

    def Softplus(self, x: Operand) -> Operand:
        rest = self.Log1p(self._do(Do.EXP, self.Neg(self.Abs(x := self._shared(x)))))
        return self._do(Do.ADD, self._do(Do.MAXIMUM, x, 0.0), rest)

    def Sigmoid(self, x: Operand) -> Operand:
        return self.Reciprocal(self.Add(self._do(Do.EXP, self.Neg(x)), 1.0))

    def Expm1(self, x: Operand) -> Operand:
        return self._do(Do.SPECIAL, x, function=_special("expm1", 1))

    def Log1mexp(self, x: Operand) -> Operand:
        far = self.Log1p(self.Neg(self._do(Do.EXP, x := self._shared(x))))
        return self.Switch(self.GT(x, -0.7), self._do(Do.LOG, self.Neg(self.Expm1(x))), far)

    def Sin(self, x: Operand) -> Operand:
        return self._do(Do.SINE, x, 0.0)

    def Cos(self, x: Operand) -> Operand:
        return self._do(Do.SINE, x, 0.5)

    def Cosh(self, x: Operand) -> Operand:
        rising = self._shared(self._do(Do.EXP, self.Abs(x)))
        return self.Mul(self.Add(rising, self.Reciprocal(rising)), 0.5)


_PLAIN = {
    "Sub": Do.SUBTRACT,
    "LT": Do.LESS,
    "LE": Do.AT_MOST,
    "EQ": Do.EQUAL,
    "Maximum": Do.MAXIMUM,
    "Sqrt": Do.SQRT,
    "Exp": Do.EXP,
    "Log": Do.LOG,
    "Sinh": Do.SINH,
    "ArcSinh": Do.ARCSINH,
    "Tanh": Do.TANH,
}


@cache
def _special(name: str, n_arguments: int) -> int:
    """The address of one of SciPy's special functions of doubles, or 0."""
    try:
        found = wrap_cython_function(
            getattr(cython_special, name), "float64", ["float64"] * n_arguments
        )
    except AttributeError, NotImplementedError:
        return 0
    return get_cython_function_address(found.module_name, found.capi_name)

"""A PyTensor graph, with all but its position given, as a tape.

Whatever depends only on the data is computed here, once. An Op that has no rule runs its own
Python code whenever the tape reaches it.
"""

import ctypes
from collections import Counter
from collections.abc import Callable, Sequence
from functools import singledispatchmethod
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.general import Solve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from ..kernels import calls
from ..kernels.compiler import unroll
from ..kernels.scaled import room_for
from ..kernels.tables import Tables
from ..kernels.words import may_pay
from .exponential import Exponentials, ExponentialsPullback
from .fused import FusedLikelihood
from .scalars import Scalars
from .stationary import Stationary
from .tape import LONG, Cells, Operand, Pending, Program, Tape, is_constant, shape_of

type Results = Sequence[Any] | None
"""The outputs of a node, or None where its rule does not apply."""

_MOVES = (
    DimShuffle,
    subtensor.Subtensor,
    subtensor.AdvancedSubtensor,
    Reshape,
    SpecifyShape,
    basic.Split,
    basic.ExtractDiag,
)
_FEW_TERMS = 12  # of a sum that is written out, and so needs no pass for each
_SHAPES = Shape, Shape_i
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double), *[ctypes.c_void_p] * 2)


def lowered(
    outputs: Sequence[Variable],
    unknowns: dict[Variable, tuple[int, ...]],
    data: dict[Variable, Any],
) -> Program:
    """The `outputs` as a function of the `unknowns`, which have these shapes, laid end to end."""
    tape = Tape()
    position = tape.empty((sum(map(prod, unknowns.values())),))
    parts = np.split(position.addresses, np.cumsum([*map(prod, unknowns.values())])[:-1])
    known = {x: Cells(part.reshape(unknowns[x])) for x, part in zip(unknowns, parts, strict=True)}
    with np.errstate(all="ignore"):
        return tape.program(position, _Lowering(tape).graph(outputs, data | known))


def _performed(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


def _repeats(
    inputs: Sequence[Any], shape: tuple[int, ...]
) -> tuple[int, np.ndarray, np.ndarray] | None:
    """A long axis, the distinct entries of `inputs` along it if they are few, and each place's.

    A parameter that follows a formula has only as many values as its covariates.
    """
    if (n := max(shape, default=0)) < LONG:
        return None
    axis = shape.index(n)
    long = [x for x in inputs if shape_of(x)[axis] > 1]
    if not all(isinstance(x, Cells) and x.addresses.size for x in long):
        return None
    lines = [np.moveaxis(x.addresses, axis, -1) for x in long]
    if any(len(np.unique(x[(0,) * (x.ndim - 1)][: 20 * LONG])) > 15 * LONG for x in lines):
        return None
    rows = np.vstack([x.reshape(-1, n) for x in lines])
    _, firsts, places = np.unique(rows[0], return_index=True, return_inverse=True)
    same = 4 * len(firsts) <= n and np.array_equal(rows[:, firsts[places]], rows)
    return (axis, firsts, places) if same else None


class _Lowering:
    def __init__(self, tape: Tape) -> None:
        self.tape, self.scalars, self.uses = tape, Scalars(tape), Counter[Variable]()

    def graph(self, outputs: Sequence[Variable], known: dict[Variable, Any]) -> list[Operand]:
        nodes = list(toposort(outputs, blockers=known))
        self.uses.update(
            x for node in nodes if not isinstance(node.op, _SHAPES) for x in node.inputs
        )
        self.uses.update(outputs)
        for node in nodes:
            inputs = [x.data if isinstance(x, Constant) else known[x] for x in node.inputs]
            for x, value in zip(node.outputs, self.node(node, inputs), strict=True):
                shared = self.uses[x] > 1 and isinstance(value, Pending)
                known[x] = self.tape.cells(value) if shared else value
        return [x.data if isinstance(x, Constant) else known[x] for x in outputs]

    def node(self, node: Apply, inputs: list[Any]) -> Sequence[Any]:
        op = node.op
        if isinstance(op, _SHAPES):
            return _performed(node, [np.broadcast_to(0, shape_of(inputs[0]))])
        if all(map(is_constant, inputs)) and not isinstance(op, OpFromGraph | Blockwise):
            return _performed(node, inputs)
        if isinstance(op, _MOVES) and all(map(is_constant, inputs[1:])):
            moved = _performed(node, [self.addresses(inputs[0]), *inputs[1:]])
            return [Cells(np.asarray(x)) for x in moved]
        return self.rule(op, node, *inputs) or self.in_python(node, inputs)

    def addresses(self, x: Operand) -> np.ndarray:
        return self.tape.cells(x).addresses

    def stretched(self, x: Operand, to: Sequence[int]) -> Operand:
        if shape_of(x) == tuple(to):
            return x
        return (
            np.broadcast_to(x, to)
            if is_constant(x)
            else Cells(np.broadcast_to(self.addresses(x), to))
        )

    def summed(self, x: Operand, axes: Sequence[int]) -> Cells:
        kept = [1 if axis in axes else n for axis, n in enumerate(shape_of(x))]
        if prod(kept) == prod(shape_of(x)):
            return Cells(self.addresses(x).squeeze(tuple(axes)))
        total = self.tape.write(0.0, self.tape.empty(tuple(kept))).addresses
        self.tape.write(x, Cells(np.broadcast_to(total, shape_of(x))), add=True)
        return Cells(total.squeeze(tuple(axes)))

    def in_python(self, node: Apply, inputs: list[Any]) -> list[Operand]:
        """The outputs' shapes must not depend on the position."""
        spans = [None if is_constant(x) else (self.tape.start(x), shape_of(x)) for x in inputs]

        def computed(read: Callable[[int, tuple[int, ...]], np.ndarray]) -> list[np.ndarray]:
            given = (
                x if span is None else read(*span).astype(variable.dtype)
                for x, span, variable in zip(inputs, spans, node.inputs, strict=True)
            )
            with np.errstate(all="ignore"):
                return _performed(node, [*given])

        examples = computed(lambda _, size: np.full(size, 0.5))
        results = [self.tape.empty(np.shape(x), in_order=True) for x in examples]
        targets, end = [(self.tape.start(x), prod(x.shape)) for x in results], self.tape.size

        def callback(pointer: Any, *_: object) -> None:
            memory = np.ctypeslib.as_array(pointer, (end,))
            try:
                found = computed(lambda at, size: memory[at : at + prod(size)].reshape(size))
            except ValueError, ArithmeticError, IndexError:  # as where the sampler strays
                found = [np.array(np.nan)] * len(targets)
            for (start, size), x in zip(targets, found, strict=True):
                memory[start : start + size] = np.ravel(x)

        self.tape.kept.append(function := _CALLBACK(callback))
        self.tape.call(ctypes.cast(function, ctypes.c_void_p).value or 0, 0)
        return [*results]

    @singledispatchmethod
    def rule(self, op: Op, node: Apply, *inputs: Any) -> Results:
        return None

    # Moving entries

    @rule.register(TypeCastingOp)
    @rule.register(basic.TensorFromScalar)
    @rule.register(basic.ScalarFromTensor)
    def _same(self, op: Op, node: Apply, x: Operand) -> Results:
        return [x]

    @rule.register(CheckAndRaise)
    def _checked(self, op: Op, node: Apply, x: Operand, *conditions: Operand) -> Results:
        return [x] if all(is_constant(c) and np.all(c) for c in conditions) else None

    @rule.register(basic.Alloc)
    def _alloc(self, op: Op, node: Apply, x: Operand, *sizes: Any) -> Results:
        return [self.stretched(x, [*map(int, sizes)])]

    @rule.register(basic.Join)
    def _join(self, op: Op, node: Apply, *inputs: Any) -> Results:
        return [Cells(np.concatenate([*map(self.addresses, inputs)], op.axis))]

    @rule.register(basic.MakeVector)
    def _vector(self, op: Op, node: Apply, *inputs: Operand) -> Results:
        return [Cells(np.stack([*map(self.addresses, inputs)]))]

    @rule.register(subtensor.IncSubtensor)
    @rule.register(subtensor.AdvancedIncSubtensor)
    def _increment(self, op: Op, node: Apply, x: Operand, y: Operand, *indices: Any) -> Results:
        if not all(map(is_constant, indices)) or getattr(op, "ignore_duplicates", False):
            return None
        at = tuple(subtensor.unflatten_index_variables(indices, op.idx_list))
        zeros = is_constant(x) and not np.any(x) and isinstance(op, subtensor.IncSubtensor)
        if op.set_instead_of_inc or zeros:
            addresses = self.addresses(x).copy()
            addresses[at] = self.addresses(y)
            return [Cells(addresses)]
        result = self.tape.write(x, self.tape.empty(shape_of(x)))
        self.tape.write(y, Cells(np.asarray(result.addresses[at])), add=True)
        return [result]

    # Arithmetic

    @rule.register(Elemwise)
    def _elementwise(self, op: Op, node: Apply, *inputs: Operand) -> Results:
        bitwise = type(op.scalar_op).__name__ in ("AND", "OR", "Invert")
        function = self.scalars.of(op.scalar_op)
        if function is None or (bitwise and node.outputs[0].dtype != "bool"):
            return None
        shape = np.broadcast_shapes(*map(shape_of, inputs))
        if repeats := _repeats(inputs, shape):
            axis, firsts, places = repeats
            few = (
                x if shape_of(x)[axis] == 1 else Cells(self.addresses(x).take(firsts, axis))
                for x in inputs
            )
            value = self.stretched(function(*few), (*shape[:axis], len(firsts), *shape[axis + 1 :]))
            return [Cells(self.addresses(value).take(places, axis))]
        return [self.stretched(function(*inputs), shape)]

    @rule.register(CAReduce)
    def _reduce(self, op: Op, node: Apply, x: Operand) -> Results:
        axes = range(len(shape_of(x))) if op.axis is None else op.axis
        if type(op.scalar_op).__name__ == "Add":
            return [self.summed(x, axes)]
        if (function := self.scalars.of(op.scalar_op)) is None or not prod(shape_of(x)):
            return None
        if node.outputs[0].dtype == "bool" != node.inputs[0].dtype:
            x = self.scalars.NEQ(x, 0.0)
        left = np.moveaxis(self.addresses(x), axes, range(len(axes)))
        left = left.reshape(-1, *left.shape[len(axes) :])
        while half := len(left) // 2:
            paired = self.addresses(function(Cells(left[:half]), Cells(left[half : 2 * half])))
            left = np.concatenate([paired, left[2 * half :]])
        return [Cells(left[0, ...])]

    @rule.register(CumOp)
    def _running(self, op: Op, node: Apply, x: Operand) -> Results:
        if op.mode != "add":
            return None
        result = self.tape.write(x, self.tape.empty(shape_of(x)))
        rows = np.moveaxis(result.addresses, op.axis, 0)
        self.tape.chain(rows[1:], rows[:-1])
        return [result]

    @rule.register(Dot)
    def _dot(self, op: Op, node: Apply, x: Operand, y: Operand) -> Results:
        left, right = self.addresses(x)[..., None], self.addresses(y)[..., None, :, :]
        if 0 < left.shape[-2] <= _FEW_TERMS and max(left.shape[-3], right.shape[-1]) >= LONG:
            pairs = zip(np.moveaxis(left, -2, 0), np.moveaxis(right, -2, 0), strict=True)
            return [self.scalars.Add(*(self.scalars.Mul(Cells(a), Cells(b)) for a, b in pairs))]
        terms = self.scalars.Mul(Cells(left), Cells(right))
        return [self.summed(terms, [len(shape_of(terms)) - 2])]

    @rule.register(Cholesky)
    def _cholesky(self, op: Op, node: Apply, x: Operand) -> Results:
        flip = (lambda a: a) if op.lower else np.matrix_transpose
        root = self.tape.copy(Cells(flip(self.addresses(x))))
        sizes = prod(root.shape[:-2]), root.shape[-1]
        self.tape.call(calls.address_of(calls.cholesky), *sizes, self.tape.start(root))
        return [Cells(flip(root.addresses))]

    @rule.register(Solve)
    @rule.register(SolveTriangular)
    def _solve(self, op: Op, node: Apply, a: Operand, b: Operand) -> Results:
        left, right = self.addresses(a), self.addresses(b)
        right, n = right[..., None] if op.b_ndim == 1 else right, left.shape[-1]
        if isinstance(op, SolveTriangular):
            read = np.tri(n, k=-op.unit_diagonal, dtype=bool)
            left = np.where(read if op.lower else read.T, left, self.addresses(np.eye(n)))
        elif op.assume_a != "gen":
            return None
        lead = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        copies = [self.tape.copy(Cells(x), lead + x.shape[-2:]) for x in (left, right)]
        sizes = prod(lead), *right.shape[-2:]
        self.tape.call(calls.address_of(calls.solve), *sizes, *map(self.tape.start, copies))
        return [Cells(copies[1].addresses[..., 0]) if op.b_ndim == 1 else copies[1]]

    # Graphs within graphs

    @rule.register(OpFromGraph)
    def _inline(self, op: Op, node: Apply, *inputs: Operand) -> Results:
        ready = (self.tape.cells(x) if isinstance(x, Pending) else x for x in inputs)
        given = dict(zip(op.inner_inputs, ready, strict=True))
        return _Lowering(self.tape).graph(op.inner_outputs, given)

    @rule.register(Blockwise)
    def _blocks(self, op: Op, node: Apply, *inputs: Any) -> Results:
        if isinstance(op.core_op, Dot | Cholesky | Solve | SolveTriangular):
            return self.rule(op.core_op, node, *inputs)
        n = op.batch_ndim(node)
        lead = np.broadcast_shapes(*(shape_of(x)[:n] for x in inputs))
        core = op.core_op.make_node(
            *(pt.tensor(dtype=x.dtype, shape=x.type.shape[n:]) for x in node.inputs)
        )
        whole = [
            np.broadcast_to(x if is_constant(x) else self.addresses(x), lead + shape_of(x)[n:])
            for x in inputs
        ]
        blocks = []
        for at in np.ndindex(lead):
            parts = zip(inputs, (x[*at, ...] for x in whole), strict=True)
            blocks.append(self.node(core, [x if is_constant(y) else Cells(x) for y, x in parts]))

        def joined(parts: tuple[Any, ...]) -> Operand:
            to = lead + shape_of(parts[0])
            if all(map(is_constant, parts)):
                return np.reshape(parts, to)
            return Cells(np.reshape([*map(self.addresses, parts)], to))

        return [*map(joined, zip(*blocks, strict=True))]

    # The package's kernels

    @rule.register(Stationary)
    def _stationary(self, op: Op, node: Apply, matrix: Operand) -> Results:
        law, start = self.tape.empty(shape_of(matrix)[:1]), self.tape.start
        self.tape.call(calls.address_of(calls.stationary), *law.shape, start(matrix), start(law))
        return [law]

    @rule.register(Exponentials)
    @rule.register(ExponentialsPullback)
    def _exponentials(
        self, op: Op, node: Apply, rates: Operand, owners: Any, *rest: Any
    ) -> Results:
        (times, *cotangents), sizes = rest, shape_of(rates)
        to = sizes if cotangents else (len(owners), sizes[1], sizes[1])
        result = self.tape.empty(to, in_order=True)
        starts = map(self.tape.start, (rates, times, *(cotangents or [0.0]), result))
        self.tape.work += 100 * len(owners) * sizes[2] ** 2
        sizes += len(owners), len(owners) * len(cotangents)
        self.tape.call(calls.address_of(calls.exponential), *sizes, *starts, owners)
        return [result]

    @rule.register(FusedLikelihood)
    def _likelihood(self, op: Op, node: Apply, *inputs: Any) -> Results:
        tape, (*fields, weights) = self.tape, inputs
        given = Tables(*fields)
        floats = given.initial, given.matrices, given.log_emission
        sized = given._replace(
            **{
                name: np.broadcast_to(0.0, shape_of(getattr(given, name)))
                for name in ("initial", "matrices", "log_emission")
            }
        )
        n, room = sized.matrices.shape[1], room_for.py_func(sized)
        values, in_words = tape.empty(shape_of(weights)), bool(may_pay.py_func(sized))
        tape.work += len(given.rows) * n * (n + 10) // (3 if in_words else 1)
        wanted = any(self.uses[x] for x in node.outputs[1:])
        gradient = [tape.copy(0.0, shape_of(x)) if wanted else None for x in floats]
        tape.call(
            calls.address_of(calls.likelihood(unroll(n), in_words)),
            *(n, *(shape_of(x)[0] for x in floats), len(given.rows), values.shape[0], room),
            *map(tape.indices, (given.moves, given.rows)),
            *map(tape.start, floats),
            *(0 if x is None else tape.start(x) for x in gradient),
            *(tape.start(weights), tape.start(values), tape.reserve(room), given.offsets),
        )
        return [values, *gradient]

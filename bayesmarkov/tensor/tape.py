"""Writing a tape for `kernels.tape`, from arithmetic on arrays whose shapes are known.

An array on the tape is the array of its entries' addresses, so indexing, transposing, joining and
broadcasting cost no instruction. Arithmetic is put off until it is needed, and then shares a loop.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import TypeGuard

import numpy as np

from ..kernels.tape import FIRST_CELL, N_REGISTERS, REGISTER, TILE, WIDTH, Do, run

LONG = 96  # entries along an axis that is worth a loop of its own
_MOST_LOOPS = 1024  # for one array
_MOST_NODES = (N_REGISTERS - 2) // 3  # of one argument of a `Pending`
_STRAY = -(2**62)  # the step between addresses that follow no rule


@dataclass(frozen=True, eq=False)
class Cells:
    addresses: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.addresses.shape


@dataclass(frozen=True, eq=False)
class Pending:
    """Arithmetic, entry by entry, that is not on the tape yet."""

    do: Do
    arguments: tuple[Cells | Pending, ...]
    shape: tuple[int, ...]
    nodes: int
    function: int = 0  # for Do.SPECIAL


type Operand = np.ndarray | float | Cells | Pending
"""A constant, or something that the tape computes."""


def shape_of(x: Operand) -> tuple[int, ...]:
    return x.shape if isinstance(x, Cells | Pending) else np.shape(x)


def is_constant(x: object) -> TypeGuard[np.ndarray]:
    return not isinstance(x, Cells | Pending)


def _long_axis_last(shape: tuple[int, ...]) -> list[int]:
    long = max(reversed(range(len(shape))), key=shape.__getitem__, default=0)
    return sorted(range(len(shape)), key=lambda axis: axis == long and shape[axis] >= LONG)


def _step(addresses: np.ndarray) -> int:
    if len(addresses) < 2:
        return 1
    step = int(addresses[1] - addresses[0])
    regular = addresses[-1] - addresses[0] == step * (len(addresses) - 1) and step >= 0
    if regular and addresses.strides[0] and len(addresses) > 2:
        regular = (addresses[1:] - addresses[:-1] == step).all()
    return step if regular else _STRAY


class Tape:
    def __init__(self) -> None:
        self.size, self.work = FIRST_CELL, 0
        self._code: list[int] = []
        self._calls: list[tuple[int, np.ndarray]] = []
        self._indices: list[np.ndarray] = [np.zeros(0, np.int32)]
        self._n_indices = 0
        self._constants: list[tuple[np.ndarray, np.ndarray]] = []
        self._numbers: dict[bytes, np.ndarray] = {}
        self.kept: list[object] = []  # whatever must live as long as the tape

    # Memory

    def reserve(self, size: int) -> int:
        start = -(-self.size // 8) * 8 if size >= LONG else self.size
        self.size = start + size
        if self.size >= 2**31:
            raise ValueError("One gradient needs over 16 GiB. Use fewer states, or less data.")
        return start

    def empty(self, shape: tuple[int, ...], in_order: bool = False) -> Cells:
        """New cells. Unless they are `in_order`, a long axis lies in a row, wherever it stands."""
        order = range(len(shape)) if in_order else _long_axis_last(shape)
        start = self.reserve(size := prod(shape))
        block = np.arange(start, start + size, dtype=np.int32)
        return Cells(block.reshape([shape[i] for i in order]).transpose(np.argsort(order)))

    def indices(self, array: np.ndarray) -> int:
        """Where `array` starts among the indices."""
        self._indices.append(np.ravel(array).astype(np.int32, copy=False))
        self._n_indices += array.size
        return self._n_indices - array.size

    def cells(self, x: Operand) -> Cells:
        """`x` in memory, wherever it lies."""
        if isinstance(x, Cells):
            return x
        if isinstance(x, Pending):
            return self.write(x, self.empty(x.shape))
        x = np.asarray(x)
        if x.size and (x.size == 1 or (x == x.flat[0]).all()):
            if (key := np.float64(x.flat[0]).tobytes()) not in self._numbers:
                self._numbers[key] = self.empty(()).addresses
                self._constants.append((self._numbers[key], x.flat[0]))
            return Cells(np.broadcast_to(self._numbers[key], x.shape))
        distinct = x[tuple(slice(None) if step else slice(1) for step in x.strides)]
        self._constants.append((addresses := self.empty(distinct.shape).addresses, distinct))
        return Cells(np.broadcast_to(addresses, x.shape))

    def copy(self, x: Operand, shape: tuple[int, ...] | None = None) -> Cells:
        """`x` in new cells that lie in order."""
        return self.write(x, self.empty(shape_of(x) if shape is None else shape, in_order=True))

    def start(self, x: Operand) -> int:
        """The address from which the entries of `x` lie in order, as a kernel needs them."""
        if is_constant(x):
            cells = self.empty(np.shape(x), in_order=True)
            self._constants.append((cells.addresses, np.asarray(x)))
        elif not isinstance(x, Cells) or _step(x.addresses.ravel()) != 1:
            cells = self.copy(x)
        else:
            cells = x
        return int(cells.addresses.flat[0]) if cells.addresses.size else FIRST_CELL

    # Instructions

    def apply(self, do: Do, *arguments: Operand, function: int = 0) -> Pending:
        shape = np.broadcast_shapes(*map(shape_of, arguments))
        # What is repeated by broadcasting is computed once, beforehand.
        ready = tuple(
            x
            if isinstance(x, Pending) and x.shape == shape and x.nodes <= _MOST_NODES
            else self.cells(x)
            for x in arguments
        )
        return Pending(do, ready, shape, 1 + sum(getattr(x, "nodes", 1) for x in ready), function)

    def call(self, function: int, *arguments: int | np.ndarray) -> None:
        self._calls.append((len(self._code) + 2, np.hstack(arguments, dtype=np.int64)))
        self._code += [Do.CALL, function, 0, 0, 0]

    def chain(self, targets: np.ndarray, sources: np.ndarray) -> None:
        """Add each of `sources` to its target, one after another."""
        pairs = np.stack([targets.ravel(), sources.ravel()], 1)
        self._code += [Do.CHAIN, len(pairs), self.indices(pairs), 0, 0]

    def write(self, x: Operand, target: Cells, add: bool = False) -> Cells:
        """Store `x` in `target`, or `add` it to that, whose addresses may then repeat."""
        shape = target.shape
        if not prod(shape):
            return target
        value = x if isinstance(x, Pending) and x.shape == shape else self.cells(x)
        order, leaves = _long_axis_last(shape), [*dict.fromkeys(_leaves(value)), target]
        views = [
            x.addresses if x.shape == shape else np.broadcast_to(x.addresses, shape) for x in leaves
        ]
        views = [x.transpose(order) for x in views]
        rows: Iterable[tuple[int, ...]] = [()]
        is_long = shape and LONG <= max(shape) >= prod(shape) / _MOST_LOOPS
        if isinstance(value, Cells) and not add and target.addresses.flags.c_contiguous:
            views = [x.transpose(np.argsort(order)) for x in views]  # a copy is written in order
        elif is_long and not all(x.flags.c_contiguous or not any(x.strides) for x in views):
            rows = np.ndindex(views[0].shape[:-1])
        for row in rows:
            *sources, places = (x[row].reshape(-1) for x in views)
            self._loop(value, dict(zip(leaves, sources, strict=False)), places, add)
        return target

    def _loop(
        self,
        value: Cells | Pending,
        sources: dict[Cells, np.ndarray],
        places: np.ndarray,
        add: bool,
    ) -> None:
        registers, n = iter(range(0, FIRST_CELL, REGISTER)), len(places)
        fills: list[int] = []
        body: list[int] = []
        loaded: dict[Cells | Pending, int] = {}

        def load(x: Cells | Pending, out: int | None = None) -> int:
            """Where the loop finds `x`: at `out`, if that is given."""
            if x in loaded:
                return loaded[x]
            if isinstance(x, Pending):
                a, b, c = [*map(load, x.arguments), 0, 0][:3]
                line = [x.do, out or next(registers), a, b, x.function or c]
            elif (step := _step(sources[x])) == 1 and not out:
                return int(sources[x][0])
            elif step == _STRAY:
                line = [Do.GATHER, out or next(registers), 0, self.indices(sources[x]), 0]
            else:
                do = Do.STRIDED if step else Do.FILL
                line = [do, out or next(registers), int(sources[x][0]), step, 0]
            (fills if line[0] == Do.FILL and n > TILE and not out else body).extend(line)
            loaded[x] = line[1]
            return line[1]

        step, first = _step(places), int(places[0])
        if step == 1 and not add:
            load(value, first)
        elif add and step in (0, 1):
            result = load(value)
            body += [Do.ACCUMULATE if step else Do.TOTAL, first, result, 0, 0]
        else:
            result = load(value)
            body += [Do.SCATTER_ADD if add else Do.SCATTER, 0, result, self.indices(places), 0]
        self.work += n * len(body) // WIDTH
        for size, lines in ((TILE, fills), (n, body)):
            self._code += [Do.LOOP, size, len(lines) // WIDTH, 0, 0, *lines] if lines else []

    def program(self, given: Cells, results: Iterable[Operand]) -> Program:
        """The function of `given` that returns the first of `results`, and fills in the others."""
        parts = [self.cells(x).addresses.ravel() for x in results]
        output = self.start(Cells(np.concatenate(parts)))
        code = [np.array([self.start(given), output, 3 + len(self._code), *self._code], np.int64)]
        end = len(code[0])
        for place, arguments in self._calls:
            code[0][3 + place], end = end, end + len(arguments)
            code.append(arguments)
        constants = []
        for addresses, values in (x for x in self._constants if x[0].size):
            constants.append((start := int(addresses.min()), np.empty(addresses.size)))
            constants[-1][1][addresses - start] = values
        indices = np.concatenate(self._indices)
        return Program(np.concatenate(code), indices, self.size, constants, self.kept, self.work)


def _leaves(x: Cells | Pending) -> Iterator[Cells]:
    if isinstance(x, Cells):
        yield x
    else:
        for argument in x.arguments:
            yield from _leaves(argument)


type Runner = Callable[[np.ndarray, np.ndarray], float]
"""Takes the input, and a buffer for the other results. It releases the GIL."""


@dataclass(frozen=True, eq=False)
class Program:
    code: np.ndarray
    indices: np.ndarray
    size: int
    constants: list[tuple[int, np.ndarray]]
    kept: list[object]
    work: int  # about the number of operations in one run
    _idle: list[Runner] = field(default_factory=list)

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        """Lend a runner, with a memory that no other thread is using."""
        try:
            lent = self._idle.pop()
        except IndexError:
            memory = np.zeros(self.size + 8)
            memory = memory[-memory.ctypes.data // 8 % 8 :]  # on a line of the cache
            for start, values in self.constants:
                memory[start : start + len(values)] = values
            lent = partial(run, self.code, self.indices, memory)
        try:
            yield lent
        finally:
            self._idle.append(lent)

"""The likelihood of hidden models, of observed chains and of tables of counts.

Each maps completed values to (B,) logs, and has `steps`: how many steps of recursion that takes.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..likelihood import categorical_log_likelihood, log_likelihood
from ..target import Values
from .data import Tallies, departures, lagged
from .emissions import Categorical, Emission, Shown
from .start import Start
from .transitions import Hierarchical, Pooled, Transition

_MOST_IN_TABLE = 2**21


class Runs:
    """The stretches ``starts[n]:stops[n]`` that need the forward recursion, equal ones merged."""

    def __init__(
        self,
        starts: np.ndarray,
        stops: np.ndarray,
        transition: Transition,
        emissions: Sequence[Emission],
        start: Start,
    ) -> None:
        self.emissions, self.kinds = emissions, transition.kinds
        columns = [emission.observed.of_step for emission in emissions]
        found: dict[tuple[bytes, ...], list[float]] = {}
        for first, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            moves = self.kinds.of_step[first : stop - 1].tobytes() if self.kinds else b""
            key = moves, start.of_step[first], *(x[first:stop].tobytes() for x in columns)
            found.setdefault(key, [first, stop - first, 0])[2] += start.weights[first]
        *places, self.weights = np.array([*found.values()], float).reshape(-1, 3).T
        starts, self.lengths = np.array(places, int)
        self.start_kinds = start.of_step[starts]
        earlier = np.cumsum(self.lengths) - self.lengths
        self.steps = np.arange(self.lengths.sum()) + np.repeat(starts - earlier, self.lengths)

    def log_likelihood(
        self, values: Values, initial: np.ndarray, matrices: np.ndarray
    ) -> np.ndarray:
        """Sum over the runs, given `initial` (B, kinds or 1, C) and `matrices` (B, kinds, C, C)."""
        B, n_kinds, C = initial.shape
        firsts = np.full(self.steps.shape, -1)
        firsts[np.cumsum(self.lengths) - self.lengths] = self.start_kinds
        densities = [_by_step(emission, values, B * C) for emission in self.emissions]

        def log_emission(at: np.ndarray) -> np.ndarray:
            first, *others = (density(self.steps[at]) for density in densities)
            if n_kinds > 1:  # each run's own initial row joins its first emission
                others.append(np.where(firsts[at, None] >= 0, np.log(by_kind[:, firsts[at]]), 0.0))
            return np.broadcast_to(sum(others, first), (C, len(at), B)).T

        by_kind, initial = initial.T, initial[:, 0] if n_kinds == 1 else np.ones((B, C))
        if (kinds := self.kinds) is None:
            return log_likelihood(initial, matrices[:, 0], log_emission, self.lengths, self.weights)
        table = np.ascontiguousarray(matrices.transpose(2, 3, 1, 0))  # the recursion's own layout

        def moves(at: np.ndarray) -> np.ndarray:
            return table.take(kinds.of_step[self.steps[at]], axis=2).transpose(3, 2, 0, 1)

        return log_likelihood(initial, moves, log_emission, self.lengths, self.weights)


def _by_step(emission: Emission, values: Values, width: int) -> Callable[[np.ndarray], np.ndarray]:
    """Log densities at steps, 0 at gaps: from one table of all distinct rows, if that is small."""
    rows, of_step = emission.observed
    if not len(rows):
        return lambda steps: np.zeros((1, len(steps), 1))
    table = emission.log_density(values, rows) if len(rows) * width <= _MOST_IN_TABLE else None

    def at(steps: np.ndarray) -> np.ndarray:
        index = of_step[steps]
        found = emission.log_density(values, rows[index]) if table is None else table.take(index, 1)
        found[:, index < 0] = 0.0
        return found

    return at


class Hidden:
    """The sum over hidden paths. Gaps after a sequence's last observation have probability 1."""

    def __init__(
        self,
        offsets: np.ndarray,
        seen: np.ndarray,
        transition: Transition,
        emissions: Sequence[Emission],
        start: Start,
    ) -> None:
        self.transition, self.start, self.symbols = transition, start, None
        stops = np.maximum.reduceat(np.where(seen, np.arange(len(seen)) + 1, 0), offsets[:-1])
        self.runs = Runs(offsets[:-1][stops > 0], stops[stops > 0], transition, emissions, start)
        self.steps = len(self.runs.steps)
        only, *others = emissions
        plain = not (others or only.linear or start.columns.size or (start.weights != 1).any())
        if isinstance(only, Categorical) and plain and transition.kinds is None:
            self.symbols = only.name, np.split(only.codes, offsets[1:-1])

    def __call__(self, values: Values) -> np.ndarray:
        initial, matrices = self.start.rows(values), self.transition.matrices(values)
        if self.symbols is None:
            return self.runs.log_likelihood(values, initial, matrices)
        name, sequences = self.symbols
        return categorical_log_likelihood(initial[:, 0], matrices[:, 0], values[name], sequences)


class Observed:
    """A product over the moves that are seen whole, and a sum over the states in each gap.

    Without an initial distribution, each sequence is taken as given up to its first whole context.
    """

    def __init__(
        self,
        offsets: np.ndarray,
        codes: np.ndarray,
        transition: Transition,
        K: int,
        order: int,
        start: Start,
    ) -> None:
        kinds = transition.kinds
        self.transition, self.shape, self.start = transition, (K**order, K), start
        before = _contexts(codes, offsets, K, range(order, 0, -1))
        ends = np.flatnonzero((before >= 0) & (codes >= 0))
        size = (max(len(kinds.rows), 1) if kinds else 1, *self.shape)
        cells = kinds.of_step[ends - 1] if kinds else 0, before[ends], codes[ends]
        found, which = np.unique(np.ravel_multi_index(cells, size), return_inverse=True)
        self.cells = np.unravel_index(found, size)
        self.counts = np.bincount(which, start.weights[ends], len(found))
        firsts, self.firsts = (
            offsets[:-1][codes[offsets[:-1]] >= 0],
            np.zeros((len(start.columns), K)),
        )
        np.add.at(self.firsts, (start.of_step[firsts], codes[firsts]), start.weights[firsts])

        self.bridges, self.openings = _gaps(offsets, codes, transition, K, order, start)
        self.steps = sum(len(runs.steps) for runs in (self.bridges, self.openings) if runs)
        self.pooled = None
        if isinstance(transition, Hierarchical) and not self.steps:
            counts = np.zeros(size)
            counts[self.cells] = self.counts
            self.pooled = Pooled(counts)

    @property
    def table(self) -> np.ndarray:
        """The counts (contexts, K) of whole moves."""
        table = np.zeros(self.shape)
        np.add.at(table, self.cells[1:], self.counts)
        return table

    def __call__(self, values: Values) -> np.ndarray:
        if self.pooled:
            total = self.pooled.log_likelihood(values)
        else:
            matrices, (kind, origin, target) = self.transition.matrices(values), self.cells
            total = np.log(matrices[:, kind, origin, target]) @ self.counts
        if self.start.is_modelled:
            initial, used = self.start.rows(values), self.firsts > 0
            total += np.log(initial[:, used]) @ self.firsts[used]
        if self.openings:
            total += self.openings.log_likelihood(values, initial, matrices)
        if self.bridges:
            # A context leads to those that drop its oldest state and add the new one.
            (C, K), origins = self.shape, np.arange(self.shape[0])[:, None]
            square = np.zeros((*matrices.shape[:2], C, C))
            square[:, :, origins, (origins * K + np.arange(K)) % C] = matrices
            total += self.bridges.log_likelihood(values, np.ones((len(square), 1, C)), square)
        return total


def _contexts(codes: np.ndarray, offsets: np.ndarray, K: int, lags: range) -> np.ndarray:
    """The states at `lags` before each step as the digits of a number; -1 unless all are seen."""
    context = np.zeros(len(codes), np.int64)
    for lag in lags:
        digit = lagged(codes, offsets, lag, -1)
        context = np.where((context < 0) | (digit < 0), -1, context * K + digit)
    return context


def _gaps(
    offsets: np.ndarray,
    codes: np.ndarray,
    transition: Transition,
    K: int,
    order: int,
    start: Start,
) -> tuple[Runs | None, Runs | None]:
    """The runs from a whole context across a gap, and from a sequence's start to its first state.

    A run stops at the next whole context, or else at its sequence's last seen state.
    """
    if not order or codes.min() >= 0:
        return None, None
    context = _contexts(codes, offsets, K, range(order - 1, -1, -1))
    partly = np.where(codes < 0, -1, K**order + codes)
    shown = Shown(np.where(context < 0, partly, context), K, K**order)
    wholes = np.append(np.flatnonzero(context >= 0), len(codes))
    lasts = np.maximum.reduceat(np.where(codes < 0, -1, np.arange(len(codes))), offsets[:-1])

    def runs(starts: np.ndarray) -> Runs | None:
        sequence = np.searchsorted(offsets, starts, "right") - 1
        ends = np.minimum(wholes[np.searchsorted(wholes, starts, "right")], lasts[sequence])
        kept = ends > starts
        return (
            Runs(starts[kept], ends[kept] + 1, transition, [shown], start) if kept.any() else None
        )

    steps, starts = departures(offsets), offsets[:-1]
    bridges = runs(steps[(context[steps] >= 0) & (codes[steps + 1] < 0)])
    return bridges, runs(starts[codes[starts] < 0]) if start.is_modelled else None


class Tallied:
    """Counts of moves. Two states n steps apart have an entry of the matrix's n-th power."""

    def __init__(self, tallies: Tallies) -> None:
        self.table, longer = tallies
        self.longer = {int(n): longer[longer[:, 2] == n] for n in np.unique(longer[:, 2])}
        self.steps = sum(apart.bit_length() for apart in self.longer)

    def __call__(self, values: Values) -> np.ndarray:
        P, used = values["transition"], self.table > 0
        total = np.log(P[:, used]) @ self.table[used]
        for apart, rows in self.longer.items():
            origins, targets = rows[:, :2].T.astype(int)
            total += np.log(np.linalg.matrix_power(P, apart)[:, origins, targets]) @ rows[:, 3]
        return total

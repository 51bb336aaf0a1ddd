"""The recursions over many draws, a few at a time, so that memory does not grow with them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..binding.model import require_possible
from ..data import Sequences
from ..kernels.compiler import Unroll, unroll
from ..kernels.decoding import run_forward, viterbi
from ..kernels.likelihood import accumulate
from ..kernels.tables import Tables
from ..kernels.threads import streamed
from ..progress import progress

_ENTRIES_AT_ONCE = 2**19
_NO_STATES, _NO_UNIFORMS, _NO_PATH = np.empty((0, 0)), np.empty(0), np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Stream:
    """`tables` gives those of a slice of the draws, each of which has about `entries` numbers."""

    tables: Callable[[slice], list[Tables]]
    n_draws: int
    n_states: int
    entries: int
    data: Sequences
    progressbar: bool

    @cached_property
    def _size(self) -> Unroll:
        return unroll(self.n_states)

    def over[T](
        self, function: Callable[[slice], T], description: str
    ) -> Iterator[tuple[slice, T]]:
        """Slices that cover the draws, in order, each with its result."""
        width = int(np.clip(_ENTRIES_AT_ONCE // self.entries, 1, 500))
        parts = [slice(i, min(i + width, self.n_draws)) for i in range(0, self.n_draws, width)]
        results = streamed(function, parts) if len(parts) > 1 else map(function, parts)
        with progress(description, self.n_draws, self.progressbar and len(parts) > 1) as bar:
            for part, result in zip(parts, results, strict=True):
                yield part, result
                bar.update(part.stop - part.start)

    def require_possible(self, tables: Tables, log_likelihoods: np.ndarray) -> None:
        if not np.isfinite(log_likelihoods).all():
            require_possible(tables, self.data)
            raise ValueError("The likelihood is not a number. Check the parameters' values.")

    def log_likelihoods(self, part: slice) -> np.ndarray:
        """(draws, N)."""
        nothing = _NO_STATES, _NO_UNIFORMS, _NO_PATH
        return np.array([run_forward(self._size, t, *nothing) for t in self.tables(part)])

    def log_joints(self, part: slice, path: np.ndarray) -> np.ndarray:
        """Of `path` (T,) and the data, (draws, N)."""
        starts, steps = self.data.offsets[:-1], self.data.departures
        owners, found = np.arange(len(starts)), []
        for initial, matrices, moves, emission, rows, _ in self.tables(part):
            moved = np.empty(len(path))
            moved[starts] = initial[np.minimum(owners, len(initial) - 1), path[starts]]
            moved[steps + 1] = matrices[moves[steps], path[steps], path[steps + 1]]
            with np.errstate(divide="ignore"):
                found.append(np.add.reduceat(np.log(moved) + emission[rows, path], starts))
        return np.array(found)

    def _mean(
        self, add: Callable[[Tables, np.ndarray], np.ndarray], description: str
    ) -> np.ndarray:
        def total(part: slice) -> np.ndarray:
            sums = np.zeros((self.data.n_steps, self.n_states))
            for tables in self.tables(part):
                self.require_possible(tables, add(tables, sums))
            return sums

        sums = (each for _, each in self.over(total, description))
        result = next(sums)
        for each in sums:
            result += each
        return np.multiply(result, 1 / self.n_draws, out=result)

    def filtered(self) -> np.ndarray:
        """p(state | data so far), averaged over the draws, (T, K)."""

        def add(tables: Tables, sums: np.ndarray) -> np.ndarray:
            return run_forward(self._size, tables, sums, _NO_UNIFORMS, _NO_PATH)

        return self._mean(add, "Filtering")

    def smoothed(self) -> np.ndarray:
        """p(state | all data), averaged over the draws, (T, K)."""
        return self._mean(self.add_smoothed, "Smoothing")

    def add_smoothed(self, tables: Tables, sums: np.ndarray) -> np.ndarray:
        """One draw's are the gradient with respect to each step's log emission."""
        steps = np.arange(self.data.n_steps, dtype=np.int32)
        gradient = Tables(
            0 * tables.initial, np.empty((0, 0, 0)), tables.moves, sums, steps, tables.offsets
        )
        return accumulate(self._size, tables, np.ones(len(self.data.names)), gradient)

    def best_path(self) -> np.ndarray:
        """The path (T,) of highest log joint probability, on average over the draws."""

        def total(part: slice) -> Tables:
            first, *others = every = self.tables(part)
            with np.errstate(divide="ignore"):
                initial, matrices = (np.log([t[i] for t in every]).sum(0) for i in (0, 1))
            emission = first.log_emission.copy() if others else first.log_emission
            for tables in others:
                emission += tables.log_emission
            return first._replace(initial=initial, matrices=matrices, log_emission=emission)

        parts = (each for _, each in self.over(total, "Decoding"))
        logs = next(parts)
        for each in parts:
            for i in (0, 1, 3):
                logs[i][...] += each[i]
        path = np.empty(self.data.n_steps, np.int32)
        if not np.isfinite(scores := viterbi(self._size, logs, path)).all():
            self.require_possible(self.tables(slice(0, 1))[0], scores)
        return path

    def paths(
        self, part: slice, rng: np.random.Generator, filtered: np.ndarray = _NO_STATES
    ) -> np.ndarray:
        """One joint draw of the states (draws, T) each. Filtered probabilities are added up too."""
        paths = np.empty((part.stop - part.start, self.data.n_steps), np.int32)
        for tables, path in zip(self.tables(part), paths, strict=True):
            found = run_forward(self._size, tables, filtered, rng.random(len(path)), path)
            self.require_possible(tables, found)
        return paths

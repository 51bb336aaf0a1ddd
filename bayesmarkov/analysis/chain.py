"""The array core under `TransitionMatrix`: D dense matrices, or one sparse one."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..data.limits import require_room
from ..kernels import dense
from ..kernels.threads import over_draws
from .sparse_solver import SparseSystem
from .structure import Structure

LONGEST_WAIT = 1e280
"""While fewer steps than this are expected, flows that underflow cannot change an answer."""


class Chain:
    """Results have a leading axis over draws, of length 1 for a known matrix."""

    def __init__(self, matrix: Any, structure: Structure, drawn: bool = False) -> None:
        self.matrix, self.structure = matrix, structure
        self.is_sparse = sparse.issparse(matrix)
        self.n_draws, self.size = 1 if self.is_sparse else len(matrix), structure.size
        # Only a known matrix is refused when an answer depends on probabilities that underflow.
        # In a posterior's draws they were already raised to an arbitrary floor.
        self.known = self.n_draws == 1 and not drawn

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """The chain whose possible moves are those that any draw has."""
        if sparse.issparse(matrix):
            matrix.eliminate_zeros()
            matrix.sort_indices()
        return cls(matrix, Structure(matrix if sparse.issparse(matrix) else matrix.any(0)))

    def room_for(self, *shape: int) -> tuple[int, ...]:
        """The shape of a result with `shape` for each draw, if it is within the limit."""
        way_out = "Ask about one state or set of states, or use fewer draws or steps."
        require_room((self.n_draws, *shape), "The result", way_out)
        return (self.n_draws, *shape)

    def dense(self) -> np.ndarray:
        if not self.is_sparse:
            return self.matrix
        return self.matrix.toarray(out=np.empty(self.room_for(self.size, self.size))[0])[None]

    def entries(self, origins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if self.is_sparse and len(origins):
            return self.matrix[origins, targets][None]
        return np.empty((1, 0)) if self.is_sparse else self.matrix[:, origins, targets]

    @property
    def weights(self) -> np.ndarray:
        """The probability (D, moves) of each of the structure's edges."""
        return self.matrix.data[None] if self.is_sparse else self.entries(*self.structure.edges)

    def row_sums(self, per_edge: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_edge, self.structure.graph.indptr[:-1], axis=1)

    def rebuilt(self, origins: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Chain:
        """A chain of the same size and storage, with other moves."""
        if self.is_sparse:
            return Chain.of(sparse.csr_array((weights[0], (origins, targets)), self.matrix.shape))
        matrix = np.zeros(self.matrix.shape)
        matrix[:, origins, targets] = weights
        return Chain.of(matrix)

    def expect(self, columns: np.ndarray) -> np.ndarray:
        """``P @ columns``, for columns (D or 1, K, c)."""
        return (self.matrix @ columns[0])[None] if self.is_sparse else self.matrix @ columns

    def advance(self, laws: np.ndarray) -> np.ndarray:
        """``laws @ P``, for laws (D or 1, K)."""
        return laws @ self.matrix if self.is_sparse else (laws[:, None] @ self.matrix)[:, 0]

    def solve(self, inside: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """``(I - A)^-1 sides`` for the block A on states `inside`, and sides (D or 1, m, c)."""
        if not len(inside):
            return np.empty((self.n_draws, *sides.shape[1:]))
        if self.is_sparse:
            return SparseSystem(self.matrix, inside).solve(sides[0])[None]
        return solve_dense(self.matrix, inside, sides)

    def stationary_on(self, members: np.ndarray, laws: np.ndarray) -> None:
        """Write the stationary distribution of the closed class `members` into `laws` (D, K)."""
        if len(members) == 1:
            laws[:, members], pivot = 1.0, 1.0
        elif self.is_sparse:
            laws[0, members], pivot = SparseSystem(self.matrix, members).stationary()
        else:
            pivots = over_draws(
                lambda part: dense.stationary(self.matrix[part], members, laws[part]),
                self.n_draws,
                len(members) ** 3 / 3,
            )
            pivot = min(pivots)
        if self.known and pivot < 1 / LONGEST_WAIT:
            others = np.delete(members, laws[0, members].argmax())
            require_resolved(self.solve(others, np.ones((1, len(others), 1))))

    @cached_property
    def class_laws(self) -> np.ndarray:
        """Each recurrent state's stationary probability within its closed class, (D, K)."""
        laws = np.zeros((self.n_draws, self.size))
        for members in self.structure.closed:
            self.stationary_on(members, laws)
        return laws


def solve_dense(matrices: np.ndarray, inside: np.ndarray, sides: np.ndarray) -> np.ndarray:
    m, c = sides.shape[1:]
    solution = np.broadcast_to(sides, (len(matrices), m, c)).astype(float, order="C")
    outside = np.delete(np.arange(matrices.shape[1]), inside)
    over_draws(
        lambda part: dense.solve(matrices[part], inside, outside, solution[part]),
        len(matrices),
        m**2 * (m / 3 + c),
    )
    return solution


def require_resolved(waits: np.ndarray) -> None:
    if not np.all(waits < LONGEST_WAIT):
        raise ValueError(
            f"The answer depends on escapes rarer than one in {LONGEST_WAIT:g} steps, which "
            "floating point cannot weigh against each other. Treat those regions as closed classes."
        )

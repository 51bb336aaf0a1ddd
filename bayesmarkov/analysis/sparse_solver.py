"""Linear systems of a sparse chain: by elimination, or by iteration where that would fill in."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab

from ..data.limits import MAX_RESULT_BYTES
from ..kernels import frontal
from ..kernels.dissection import dissect
from ..kernels.threads import in_threads

_CHEAP = 4e9  # operations up to which elimination is used without question
_ITERATION_COST = 20  # in those operations, for each possible move and right-hand side
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 300, 2000
_CERTIFIED = 1e-7


class SparseSystem:
    """The moves among some states of a chain, and their total flow to all the others."""

    def __init__(self, matrix: sparse.csr_array, inside: np.ndarray) -> None:
        outside = np.ones(matrix.shape[0])
        outside[inside] = 0.0
        rows = matrix[inside]
        self.exits, self.moves = rows @ outside, rows[:, inside]
        self.moves = self.moves - sparse.diags_array(self.moves.diagonal(), format="csr")

        pattern = self.moves.astype(bool)
        pattern = pattern + pattern.T
        self.order, cuts = dissect(*_pattern(pattern))
        pattern = _pattern(_reordered(pattern, self.order))
        self.fronts = frontal.plan(*pattern, cuts, MAX_RESULT_BYTES // 8)
        self.fits = len(self.fronts.starts) > 0
        own, size = np.diff(cuts).astype(float), np.diff(self.fronts.starts).astype(float)
        self.work = (size**3 - (size - own) ** 3).sum() / 3 if self.fits else np.inf

    def _iterations(self, n_sides: int) -> int:
        """As many as cost what elimination would, or 0 if that leaves too few to be worth it."""
        cost = _ITERATION_COST * (self.moves.nnz + 1) * (n_sides + 1)
        affordable = min(self.work / cost, _MOST_ITERATIONS)
        return int(affordable) if self.work > _CHEAP and affordable >= _FEWEST_ITERATIONS else 0

    def solve(self, sides: np.ndarray) -> np.ndarray:
        """``(I - A)^-1 sides``, for sides (m, c) that are not negative."""
        most = self._iterations(sides.shape[1])
        if most and (found := _iterate(self.moves, self.exits, sides, most)) is not None:
            return found
        extra = np.ascontiguousarray(np.column_stack([self.exits, sides])[self.order])
        return frontal.solve(*self._arranged(), extra)[self.order.argsort()]

    def stationary(self) -> tuple[np.ndarray, float]:
        """The stationary distribution of a closed class, and the smallest pivot."""
        most = self._iterations(1)
        if most and (found := _iterate_stationary(self.moves, most)) is not None:
            return found, 1.0
        law, pivot = frontal.stationary(*self._arranged())
        return law[self.order.argsort()], pivot

    def _arranged(self) -> tuple[frontal.Fronts, frontal.Moves, frontal.Moves]:
        if not self.fits:
            raise ValueError(
                f"These {len(self.order):,} states are too densely connected to eliminate within "
                f"{MAX_RESULT_BYTES / 2**30:.0f} GiB, and mix too slowly for iteration to be "
                "accurate. Merge states, or drop negligible moves."
            )
        out = _reordered(self.moves, self.order)
        into = out.tocsc()
        return self.fronts, *(frontal.Moves(*_pattern(x), x.data) for x in (out, into))  # type: ignore[return-value]


def _pattern(matrix: sparse.csr_array | sparse.csc_array) -> tuple[np.ndarray, np.ndarray]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)


def _reordered(matrix: sparse.csr_array, order: np.ndarray) -> sparse.csr_array:
    rows = matrix[order]
    columns = order.argsort().astype(np.int32)[rows.indices]
    return sparse.csr_array((rows.data, columns, rows.indptr), shape=rows.shape)


def _krylov(
    operator: sparse.csr_array | LinearOperator,
    side: np.ndarray,
    most: int,
    tolerance: float = 1e-14,
) -> np.ndarray:
    scale = np.abs(side).max() or 1.0
    # A start with no zeros avoids BiCGSTAB's breakdown on a side that is almost all zeros.
    start = np.linspace(0.5, 1.0, len(side))
    with np.errstate(all="ignore"):
        found = bicgstab(operator, side / scale, start, rtol=tolerance, maxiter=most)[0]
    return np.maximum(found * scale, 0.0)


def _jumps(
    moves: sparse.csr_array, exits: np.ndarray | float
) -> tuple[sparse.csr_array, np.ndarray]:
    """I - Q for the chain Q that skips steps without a move, and each state's outflow."""
    outflow = moves.sum(axis=1) + exits
    identity = sparse.eye_array(len(outflow), format="csr")
    return identity - sparse.diags_array(1 / outflow) @ moves, outflow


def _longest_wait(system: sparse.csr_array, most: int) -> float:
    """A bound on the jumps before leaving, which is the most that a residual is amplified by."""
    waits = _krylov(system, np.ones(system.shape[0]), most, 0.1 / system.shape[0] ** 0.5)
    return 2 * waits.max() if (system @ waits).min() > 0.5 else np.inf


def _iterate(
    moves: sparse.csr_array, exits: np.ndarray, sides: np.ndarray, most: int
) -> np.ndarray | None:
    system, outflow = _jumps(moves, exits)
    if (wait := _longest_wait(system, most)) == np.inf:
        return None
    sides = sides / outflow[:, None]
    found = np.column_stack(in_threads(lambda side: _krylov(system, side, most), sides.T))
    residuals = np.abs(system @ found - sides).max(0) + np.spacing(found.max(0))
    return found if np.all(wait * residuals <= _CERTIFIED * found.max(0) + 1e-300) else None


def _iterate_stationary(moves: sparse.csr_array, most: int) -> np.ndarray | None:
    system, outflow = _jumps(moves, 0.0)
    n, transposed = len(outflow), system.T.tocsr()
    operator = LinearOperator((n, n), lambda x: transposed @ x + x.mean(), dtype=float)
    visits = _krylov(operator, np.ones(n), most)
    others = np.delete(np.arange(n), visits.argmax())
    residual = np.abs(transposed @ visits).sum() + np.spacing(visits.sum())
    law = visits / outflow
    # Holding times can magnify an error in the visits.
    error = _longest_wait(system[others][:, others], most) * residual / outflow.min()
    return law / law.sum() if error <= _CERTIFIED * law.sum() else None

"""Weights between points."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from ..data.limits import require_room

AUTO_NEIGHBOURS = 10
_SHARPNESS = 8.0  # a point's last neighbour gets the weight exp(-_SHARPNESS)
_TREE_DIMENSIONS = 10
_GRID = 2.0**32

type Matrix = np.ndarray | sparse.csr_array


class Scaling:
    """Brings each feature's range, far outliers aside, to 1."""

    def __init__(self, points: Matrix) -> None:
        if not isinstance(points, np.ndarray):
            self.origin, span = 0.0, abs(points).max(axis=0).toarray().ravel()
        else:
            low, self.origin, high = np.quantile(points, [0.02, 0.5, 0.98], 0, method="nearest")
            fence = np.where(high > low, 3 * (high - low), np.inf)
            ordinary = (points >= low - fence) & (points <= high + fence)
            span = np.ptp(np.where(ordinary, points, self.origin), axis=0)
        self.factor = np.divide(1.0, span, out=np.zeros(len(span)), where=span > 0)

    def __call__(self, points: Matrix) -> Matrix:
        if not isinstance(points, np.ndarray):
            if np.ndim(self.origin) == 0:
                return sparse.csr_array(points) @ sparse.diags_array(self.factor)
            points = points.toarray()
        # Rounding keeps equal distances equal, whatever the units were.
        scaled = np.round((points - self.origin) * self.factor * _GRID) / _GRID
        return np.clip(scaled, -1e100, 1e100)


class Graph:
    """Gaussian weights from any points to the training points.

    With `n_neighbors`, only the nearest training points get a weight. With no `bandwidth`, each
    point has its own, from the distance to its last neighbour.
    """

    def __init__(
        self, points: Matrix, codes: np.ndarray, bandwidth: float | None, n_neighbors: int | None
    ) -> None:
        self.bandwidth, self.n_neighbors, self.size = bandwidth, n_neighbors, points.shape[0]
        self.points = points
        # Copies of a point would be each other's only neighbours, so one stands for them all.
        self.distinct = np.arange(self.size) if n_neighbors is None else _distinct(points, codes)
        if n_neighbors is None:
            return
        self.centre = 0.0 if sparse.issparse(points) else np.median(points, axis=0)
        candidates = self._centred(points[self.distinct])
        if sparse.issparse(points) or points.shape[1] > _TREE_DIMENSIONS:
            self.index = NearestNeighbors(algorithm="brute").fit(candidates)
        else:
            self.index = KDTree(candidates, balanced_tree=False)

    def _centred(self, points: Matrix) -> Matrix:
        """Brute-force distances come from dot products, which a distant origin would spoil."""
        if sparse.issparse(self.points):
            return sparse.csr_array(points)
        return _dense(points) - self.centre

    def _nearest(self, points: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
        count = min(count, len(self.distinct))
        require_room((points.shape[0], count, 4), "The graph", "Lower n_neighbors.")
        if isinstance(self.index, KDTree):
            distances, found = self.index.query(
                self._centred(points), [*range(1, count + 1)], workers=-1
            )
        else:
            distances, found = self.index.kneighbors(self._centred(points), count)
        return distances**2, self.distinct[np.minimum(found, len(self.distinct) - 1)]

    def _gaussian(self, squares: np.ndarray, last: np.ndarray) -> np.ndarray:
        bandwidth = self.bandwidth or np.where(last > 0, last, 1.0) / _SHARPNESS
        with np.errstate(over="ignore"):
            return np.exp(-squares / bandwidth)

    def weights(self, points: Matrix, own: bool = False) -> Matrix:
        """(points, training points). If these are its `own`, a point is not its own neighbour."""
        n = points.shape[0]
        if self.n_neighbors is None:
            require_room((n, self.size), "The weights of all pairs", "Use n_neighbors='auto'.")
            squares = cdist(_dense(points), _dense(self.points), "sqeuclidean")
            rank = min(AUTO_NEIGHBOURS, self.size - 1)
            return self._gaussian(squares, np.partition(squares, rank)[:, rank, None])
        squares, found = self._nearest(points, self.n_neighbors + own)
        weights = self._gaussian(squares, squares[:, -1:])
        if own:
            weights[found == np.arange(n)[:, None]] = 0.0
        starts = np.arange(n + 1) * found.shape[1]
        return sparse.csr_array((weights.ravel(), found.ravel(), starts), shape=(n, self.size))

    def among_training_points(self) -> Matrix:
        weights = self.weights(self.points, own=True)
        if isinstance(weights, np.ndarray):
            return np.maximum(weights, weights.T)
        return weights.maximum(weights.T)


def _dense(points: Matrix) -> np.ndarray:
    return points if isinstance(points, np.ndarray) else points.toarray()


def _distinct(points: Matrix, codes: np.ndarray) -> np.ndarray:
    """One of each group of rows that are equal and have the same label."""
    if sparse.issparse(points):
        points = points @ np.random.default_rng(0).normal(size=(points.shape[1], 2))
    frame = pd.DataFrame(points).assign(label=codes)
    suspects = frame[frame.iloc[:, :16].duplicated(keep=False)]
    return np.delete(np.arange(len(frame)), suspects.index[suspects.duplicated()])

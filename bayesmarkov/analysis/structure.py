"""Properties that depend only on which moves are possible.

States communicate if each can reach the other. A communicating class is closed if it cannot be
left; its states are recurrent, and all others transient. A state's period is the greatest common
divisor of the numbers of steps in which it can return.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


class Structure:
    """The graph of possible moves. Classes are numbered in the order of their first states."""

    def __init__(self, support: np.ndarray | sparse.csr_array) -> None:
        self.graph = sparse.csr_array(support, dtype=bool)
        self.size = self.graph.shape[0]

    @cached_property
    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The origin and target of each possible move, row by row."""
        origins = np.arange(self.size, dtype=self.graph.indices.dtype)
        return np.repeat(origins, np.diff(self.graph.indptr)), self.graph.indices

    @cached_property
    def class_of(self) -> np.ndarray:
        labels = csgraph.connected_components(self.graph, connection="strong")[1]
        return np.unique(labels, return_index=True)[1].argsort().argsort()[labels]

    @cached_property
    def closed_class_of(self) -> np.ndarray:
        """Each state's number among the closed classes, or -1 if it is transient."""
        origins, targets = (self.class_of[states] for states in self.edges)
        closed = np.ones(self.class_of.max() + 1, bool)
        closed[origins[origins != targets]] = False
        return np.where(closed, closed.cumsum() - 1, -1)[self.class_of]

    @cached_property
    def closed(self) -> list[np.ndarray]:
        return groups(self.closed_class_of)

    @cached_property
    def transient(self) -> np.ndarray:
        return np.flatnonzero(self.closed_class_of < 0)

    @cached_property
    def periods(self) -> np.ndarray:
        """Each state's period; 0, the gcd of no numbers, if it never returns."""
        origins, targets = self.edges
        within = self.class_of[origins] == self.class_of[targets]
        roots = np.unique(self.class_of, return_index=True)[1]
        depth = _steps_from(roots, origins[within], targets[within], self.size).astype(int)
        periods = np.zeros(len(roots), int)
        slack = depth[origins[within]] + 1 - depth[targets[within]]
        np.gcd.at(periods, self.class_of[origins[within]], slack)
        return periods[self.class_of]

    @property
    def converges(self) -> bool:
        return len(self.closed) == 1 and bool(self.periods[self.closed[0][0]] == 1)

    def reaching(self, goal: np.ndarray, barred: np.ndarray | None = None) -> np.ndarray:
        """Which states can reach the mask `goal` without passing through the mask `barred`."""
        if not goal.any() or (barred is None and not self.class_of.any()):
            return np.full(self.size, goal.any())
        origins, targets = self.edges
        open_ = slice(None) if barred is None else ~barred[origins]
        return _steps_from(np.flatnonzero(goal), targets[open_], origins[open_], self.size) < np.inf

    def certain(self, goal: np.ndarray) -> np.ndarray:
        """Which states reach the mask `goal` with probability 1."""
        return ~self.reaching(~self.reaching(goal), barred=goal)

    def fewest_steps(self, goal: np.ndarray) -> np.ndarray:
        """The length of each state's shortest path to the mask `goal`."""
        origins, targets = self.edges
        return _steps_from(np.flatnonzero(goal), targets, origins, self.size)

    def reachable(self) -> np.ndarray:
        return csgraph.shortest_path(self.graph, "D", unweighted=True) < np.inf


def groups(numbers: np.ndarray) -> list[np.ndarray]:
    """The positions of each number from 0 up; negative numbers are left out."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.searchsorted(numbers[order], np.arange(numbers.max() + 1)))[1:]


def _steps_from(roots: np.ndarray, origins: np.ndarray, targets: np.ndarray, n: int) -> np.ndarray:
    graph = sparse.csr_array((np.ones(len(origins)), (origins, targets)), shape=(n, n))
    return csgraph.dijkstra(graph, indices=roots, min_only=True)

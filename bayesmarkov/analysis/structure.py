"""Properties that depend only on which moves are possible."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def closed_classes(support: Any) -> list[np.ndarray]:
    """The members of each communicating class that cannot be left, by first member."""
    graph = sparse.coo_array(support)
    _, labels = connected_components(graph, connection="strong")
    leaky = labels[graph.row[labels[graph.row] != labels[graph.col]]]
    closed = [np.flatnonzero(labels == label) for label in np.setdiff1d(labels, leaky)]
    return sorted(closed, key=lambda members: members[0])

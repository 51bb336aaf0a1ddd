"""From weights and labels to the class in which each point's walk ends."""

import numpy as np
from scipy import sparse

from ..analysis.chain import LONGEST_WAIT, Chain
from ..analysis.passage import arrival
from ..kernels.elimination import FLOOR
from .graph import Matrix

_UNDERFLOWED = 1e-200


def absorbing_walk(weights: Matrix, labelled: np.ndarray) -> Chain:
    """Rows scaled to 1. Labelled points stay where they are, as do points with no weights."""
    totals = np.asarray(weights.sum(axis=1)).ravel()
    moving = ~labelled & (totals > FLOOR)
    factors = np.divide(1.0, totals, out=np.zeros(len(totals)), where=moving)
    if sparse.issparse(weights):
        walk = sparse.diags_array(factors) @ weights + sparse.diags_array(1.0 * ~moving)
        return Chain.of(sparse.csr_array(walk))
    walk = weights * factors[:, None]
    walk[~moving, ~moving] = 1.0
    return Chain.of(walk[None])


def endings(walk: Chain, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """The chance (n, classes + 1) of ending in each class or, last, of meeting no label."""
    labelled = codes >= 0
    reaches = walk.structure.reaching(labelled)
    result = np.zeros((len(codes), n_classes + 1))
    result[labelled, codes[labelled]], result[~reaches, -1] = 1.0, 1.0
    inside = np.flatnonzero(reaches & ~labelled)
    chances, waits = arrival(walk, inside, result)
    result[inside] = chances[0]
    # Links so weak that the elimination underflows are as good as none.
    result[inside[~(waits[0] < LONGEST_WAIT)]] = np.eye(n_classes + 1)[-1]
    return result


def redrawn(walk: Chain, concentration: float, rng: np.random.Generator) -> Chain:
    """A walk whose rows are Dirichlet, with `walk`'s rows as their means."""
    means, (origins, targets) = walk.weights[0], walk.structure.edges
    shapes = concentration * means
    with np.errstate(over="ignore", divide="ignore"):
        logs = (
            np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(len(means)) / shapes
        )
    tops = np.maximum.reduceat(np.maximum(logs, -1e300), walk.structure.graph.indptr[:-1])
    # Moves that underflow keep their proportions, so that no draw cuts the graph apart.
    weights = np.maximum(np.exp(logs - tops[origins]), np.maximum(_UNDERFLOWED * means, 1e-320))[
        None
    ]
    return walk.rebuilt(origins, targets, weights / walk.row_sums(weights)[:, origins])

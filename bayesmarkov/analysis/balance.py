"""Detailed balance: the stationary flow pi[i] P[i, j] equals the flow back, for every pair."""

import numpy as np
from scipy import sparse

from ..kernels.elimination import FLOOR
from .chain import Chain

_ROUNDING = 1e-9


def _flows(chain: Chain) -> tuple[np.ndarray, np.ndarray]:
    """The flow (D, moves) along each edge and against it, within each closed class."""
    (origins, targets), laws = chain.structure.edges, chain.class_laws
    return laws[:, origins] * chain.weights, laws[:, targets] * chain.entries(targets, origins)


def is_reversible(chain: Chain) -> bool:
    return np.allclose(*_flows(chain), rtol=_ROUNDING, atol=FLOOR)


def violation(chain: Chain) -> np.ndarray:
    """The share (D,) of stationary flow that no flow back matches, in the worst closed class."""
    forward, back = _flows(chain)
    unmatched = chain.row_sums(np.maximum(forward - back, 0.0))
    return np.max([unmatched[:, members].sum(1) for members in chain.structure.closed], axis=0)


def time_reversal(chain: Chain) -> Chain:
    (origins, targets), laws = chain.structure.edges, chain.class_laws
    if laws.min() >= FLOOR:
        return chain.rebuilt(targets, origins, laws[:, origins] / laws[:, targets] * chain.weights)
    if is_reversible(chain):
        return chain
    raise ValueError(
        f"Some stationary probabilities are below {FLOOR:g}, so the reversal cannot be computed. "
        "Leave those states out, or use a firmer prior."
    )


def metropolis(target: np.ndarray, proposal: Chain) -> Chain:
    """Accept a proposed move from i to j with min(1, pi[j] Q[j, i] / (pi[i] Q[i, j]))."""
    (origins, targets), proposed = proposal.structure.edges, proposal.weights[0]
    back = proposal.entries(targets, origins)[0]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        accepted = np.fmin(proposed, target[targets] / target[origins] * back)
    refused = np.bincount(origins, proposed - accepted, proposal.size)
    moves = sparse.csr_array((accepted, (origins, targets)), shape=(proposal.size,) * 2)
    matrix = moves + sparse.diags_array(refused, format="csr")
    return Chain.of(matrix if proposal.is_sparse else matrix.toarray()[None])

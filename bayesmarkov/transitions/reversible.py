"""Chains in detailed balance."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..analysis.chain import Chain
from ..analysis.structure import Structure
from ..components.component import Binding, binds
from ..components.evidence import Moves
from ..data.aligned import aligned
from ..priors.mapped import Mapped, positions_in
from ..priors.named import Stated, brief
from ..priors.parameter import Array, Namespace
from ..priors.rows import Rows
from .transition import SingleMatrix, Transition, allowed_moves


@dataclass(frozen=True, eq=False)
class Reversible(Transition):
    """A chain whose every draw is in detailed balance.

    Each pair of states has one weight, and a row is its weights over their sum. Each row by
    itself then has the same Dirichlet prior as in the free chain.

    Parameters
    ----------
    concentration : float or symmetric (K, K), optional
        By default the smaller of those that `Dirichlet` gives the two directions.
    allowed : symmetric (K, K) bool, optional

    Examples
    --------
    >>> prior = Reversible(0.5)
    """

    concentration: Stated = None
    allowed: Stated = None

    def __post_init__(self) -> None:
        for name in ("concentration", "allowed"):
            object.__setattr__(self, name, deepcopy(getattr(self, name)))


@binds(Reversible)
class BoundReversible(SingleMatrix):
    has_long_run = True

    def __init__(self, model: Reversible, binding: Binding) -> None:
        self.space, states, given = binding.space, binding.states, model.concentration
        allowed = allowed_moves(model.allowed, states)
        moves = Moves(binding)
        if given is None:
            given = binding.defaults.prior("transition", lambda: _default(moves, allowed))
        shapes = aligned(given, (states, states), "concentration") * allowed
        if (shapes != shapes.T).any() or not (np.isfinite(shapes) & (shapes > 0))[allowed].all():
            raise ValueError(
                "A reversible chain moves both ways or not at all, so allowed and concentration "
                "must be symmetric, and concentration positive."
            )
        if Structure(allowed).class_of.any() or not allowed.any():
            raise ValueError("allowed must connect all states. Fit each group by itself.")
        self.support = shapes > 0
        upper = np.triu(self.support)
        weights = Rows("transition_weight", (), shapes[upper], np.zeros(upper.sum()))
        weights = weights.expecting(lambda: (moves.by_origin + moves.by_origin.T)[upper] / 2)
        positions = positions_in(upper) * upper
        self.parameters = (
            Mapped(
                "transition",
                ("from_state", "to_state"),
                (weights,),
                _rows,
                partial(_weights, Structure(self.support)),
                (np.maximum(positions, positions.T), 1.0 * self.support),
                shapes,
                f"reversible, each row Dirichlet({brief(shapes)})",
            ),
        )


def _default(moves: Moves, allowed: np.ndarray) -> np.ndarray:
    shapes = moves.concentration(allowed)
    return np.minimum(shapes, shapes.T)


def _rows(xp: Namespace, weights: Array, positions: Array, support: Array) -> Array:
    flows = weights[..., positions] * support
    return flows / flows.sum(-1, keepdims=True)


def _weights(
    structure: Structure, rows: np.ndarray, _: np.ndarray, support: np.ndarray
) -> tuple[np.ndarray]:
    flat = (np.maximum(rows, 1e-300) * support).reshape(-1, *support.shape)
    flows = Chain(flat, structure, drawn=True).class_laws[..., None] * flat
    weights = (flows + flows.mT).reshape(rows.shape)[..., np.triu(support) > 0]
    return (weights / weights.sum(-1, keepdims=True),)

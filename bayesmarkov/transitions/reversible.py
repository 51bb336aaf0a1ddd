"""Chains in detailed balance."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..analysis.chain import Chain
from ..analysis.structure import Structure
from ..data import Sequences
from ..data.aligned import Labels, aligned
from ..priors.mapped import Mapped, positions_in
from ..priors.named import brief
from ..priors.parameter import Values
from ..priors.rows import Rows
from .dynamics import Dynamics, Transition, allowed_moves


@dataclass(frozen=True, eq=False)
class Reversible(Transition):
    """A chain whose every draw is in detailed balance.

    Each pair of states has one weight, and a row is its weights over their sum. Each row by
    itself then has the same Dirichlet prior as in the free chain.

    Parameters
    ----------
    concentration : float or symmetric (K, K)
    allowed : symmetric (K, K) bool, optional

    Examples
    --------
    >>> prior = Reversible(0.5)
    """

    concentration: Any = 1.0
    allowed: Any = None

    def __post_init__(self) -> None:
        for name in ("concentration", "allowed"):
            object.__setattr__(self, name, deepcopy(getattr(self, name)))

    def bind(self, data: Sequences, states: Labels, codes: np.ndarray | None) -> Dynamics:
        allowed = allowed_moves(self.allowed, states)
        shapes = aligned(self.concentration, (states, states), "concentration") * allowed
        if (shapes != shapes.T).any() or not (np.isfinite(shapes) & (shapes > 0))[allowed].all():
            raise ValueError(
                "A reversible chain moves both ways or not at all, so allowed and concentration "
                "must be symmetric, and concentration positive."
            )
        if Structure(allowed).class_of.any() or not allowed.any():
            raise ValueError("allowed must connect all states. Fit each group by itself.")
        return Balanced(shapes)


class Balanced(Dynamics):
    def __init__(self, shapes: np.ndarray) -> None:
        self.support = shapes > 0
        upper = np.triu(self.support)
        weights = Rows("transition_weight", (), shapes[upper], np.zeros(upper.sum()))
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

    def factors(self, xp: Any, values: dict[str, Any], inputs: np.ndarray) -> Any:
        return values["transition"][..., None, :, :]

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        return {"transition": guess}


def _rows(xp: Any, weights: Any, positions: Any, support: Any) -> Any:
    flows = weights[..., positions] * support
    return flows / flows.sum(-1, keepdims=True)


def _weights(structure: Structure, rows: np.ndarray, _: Any, support: np.ndarray) -> Any:
    flat = (np.maximum(rows, 1e-300) * support).reshape(-1, *support.shape)
    flows = Chain(flat, structure, drawn=True).class_laws[..., None] * flat
    weights = (flows + flows.mT).reshape(rows.shape)[..., np.triu(support) > 0]
    return (weights / weights.sum(-1, keepdims=True),)

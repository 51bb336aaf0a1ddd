"""Transition probabilities that depend on covariates."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Sequences
from ..data.aligned import Labels
from ..data.covariates import Covariates
from ..data.formula import parse
from ..priors.named import are_numbers, as_stated
from ..priors.parameter import Values, lifted
from . import effects
from .dynamics import Design, Dynamics, Transition, allowed_moves, design_of


@dataclass(frozen=True, eq=False)
class Logit(Transition):
    """Multinomial-logit rows. The covariates in row t drive the move from t to t + 1.

    Parameters
    ----------
    formula : str
        Such as ``"age + sex"``.
    coefficients : numbers or a PyMC distribution, optional
        The log odds of each move against staying, (from_state, to_state, term), in the
        covariates' own units. The first term is the intercept. By default Normal(0, 2.5) on
        standardised covariates.
    allowed : (K, K) bool, optional
        Where staying is not allowed, the first allowed move is the baseline.

    Examples
    --------
    >>> Logit("age + C(ward)").columns
    ('age', 'ward')
    """

    formula: str
    coefficients: Any = None
    allowed: Any = None

    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError("formula names no column. Without covariates, use bm.Dirichlet.")
        object.__setattr__(self, "coefficients", as_stated(self.coefficients, "coefficients"))
        object.__setattr__(self, "allowed", deepcopy(self.allowed))

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return parse(self.formula).columns

    def bind(self, data: Sequences, states: Labels, codes: np.ndarray | None) -> Dynamics:
        return Odds(self, data, states)


class Odds(Dynamics):
    instead = "the covariates. Call transition_at(frame), with a row for each set of values"

    def __init__(self, model: Logit, data: Sequences, states: Labels) -> None:
        self.support = allowed_moves(model.allowed, states)
        everyone = np.arange(len(states))
        self.support[everyone, everyone] |= ~self.support.any(1)
        self.baseline = np.where(self.support.diagonal(), everyone, self.support.argmax(1))
        moves = self.support & (everyone != self.baseline[:, None])
        if not moves.any():
            raise ValueError("Logit needs a state with two possible moves. Allow more moves.")
        fixed = are_numbers(model.coefficients)
        whole = fixed and np.shape(model.coefficients)[:-1] == moves.shape
        if whole and np.asarray(model.coefficients)[everyone, self.baseline].any():
            raise ValueError(
                "coefficients are log odds against staying, whose own must be 0. Subtract those "
                "of staying from each row."
            )
        self.covariates = Covariates(model.formula, data, None if fixed else data.departures)
        self.terms = ("Intercept", *self.covariates.terms)
        x = self.covariates.matrix(data, data.departures)
        if model.coefficients is None:
            self.covariates.require_varying(data, data.departures)
        self.parameters = (effects.coefficients(model.coefficients, states, self.terms, moves, x),)

    @property
    def coords(self) -> dict[str, Labels]:
        return {effects.TERM: self.terms}

    def design(self, data: Sequences, seen: np.ndarray) -> Design:
        return design_of(data, self.covariates.matrix(data, data.departures))

    def inputs_at(self, data: Sequences) -> np.ndarray:
        return self.covariates.matrix(data, np.arange(data.n_steps))

    def factors(self, xp: Any, values: dict[str, Any], inputs: np.ndarray) -> Any:
        x = lifted(xp, "covariates", np.vstack([np.ones(len(inputs)), inputs.T]))
        support = lifted(xp, "allowed", 1.0 * self.support)[..., None]
        odds = effects.multipliers(xp, values[effects.NAME], x) * support
        return xp.moveaxis(odds / odds.sum(-2, keepdims=True), -1, -3)

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        weights = self.parameters[0].draw(rng) / 10
        weights[..., 0] += np.log(guess / np.take_along_axis(guess, self.baseline[:, None], 1))
        return {effects.NAME: weights}

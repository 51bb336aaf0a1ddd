"""Transition probabilities that depend on covariates."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from ..components.component import Binding, Index, Inputs, binds
from ..components.predictor import Predictor, Terms, coefficients, multiplicative
from ..data import Sequences
from ..data.aligned import Labels
from ..data.formula import parse
from ..priors.named import Stated, are_numbers, as_stated
from ..priors.parameter import Array, Namespace, Tensors, Values, lifted
from .transition import COEFFICIENTS, TERM, BoundTransition, Transition, allowed_moves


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
    coefficients: Stated = None
    allowed: Stated = None

    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError("formula names no column. Without covariates, use bm.Dirichlet.")
        object.__setattr__(self, "coefficients", as_stated(self.coefficients, "coefficients"))
        object.__setattr__(self, "allowed", deepcopy(self.allowed))

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return parse(self.formula).columns


@binds(Logit)
class BoundLogit(BoundTransition):
    """Its input `x` is the terms, after a 1 for the intercept."""

    advice = "the covariates. Call transition_at(frame), with a row for each set of values"

    def __init__(self, model: Logit, binding: Binding) -> None:
        self.space, self.support = binding.space, allowed_moves(model.allowed, binding.states)
        data, everyone = binding.data, np.arange(len(binding.states))
        self.support[everyone, everyone] |= ~self.support.any(1)
        self.baseline = np.where(self.support.diagonal(), everyone, self.support.argmax(1))
        moves = self.support & (everyone != self.baseline[:, None])
        if not moves.any():
            raise ValueError("Logit needs a state with two possible moves. Allow more moves.")
        given, steps = model.coefficients, data.departures
        whole = are_numbers(given) and np.shape(given)[:-1] == moves.shape
        if whole and np.asarray(given)[everyone, self.baseline].any():
            raise ValueError(
                "coefficients are log odds against staying, whose own must be 0. Subtract those "
                "of staying from each row."
            )
        self.terms = terms = Terms("transition", binding, model.formula, steps, are_numbers(given))
        x = terms.at(data, steps)
        if given is None:
            given = binding.defaults.prior(
                COEFFICIENTS, lambda: terms.default_prior(data, steps, x)
            )
        axes = binding.moves | self.coords
        weights = coefficients(COEFFICIENTS, given, axes, moves, terms.centre(x))
        self.odds = Predictor(None, weights, multiplicative)
        self.parameters = self.odds.parameters

    @property
    def coords(self) -> dict[str, Labels]:
        return {TERM: ("Intercept", *self.terms.names)}

    def inputs_at(self, data: Sequences, steps: np.ndarray) -> Inputs:
        return {"x": np.column_stack([np.ones(len(steps)), self.terms.at(data, steps)])}

    def rows(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        support = lifted(xp, "allowed", 1.0 * self.support)[..., None]
        odds = self.odds(xp, values, inputs["x"]) * support
        return xp.moveaxis(odds / odds.sum(-2, keepdims=True), -1, -3)

    def typical(self, values: Values, moves: Index) -> np.ndarray:
        centre = np.append(1.0, self.terms.centre(moves.inputs["x"][:, 1:]))
        return self.rows(np, values, {"x": centre[None]})[..., 0, :, :]

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        weights = self.parameters[0].draw(rng) / 10
        weights[..., 0] += np.log(guess / np.take_along_axis(guess, self.baseline[:, None], 1))
        return {COEFFICIENTS: weights}

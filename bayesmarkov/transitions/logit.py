"""Transition probabilities that depend on covariates."""

from collections.abc import Hashable, Iterable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from ..components.component import Binding, Index, Inputs, binds
from ..components.evidence import Moves
from ..components.predictor import Predictor, Terms, coefficients
from ..data import Sequences
from ..data.aligned import Labels, as_labels, position
from ..data.formula import parse
from ..data.pairs import Pairs
from ..kernels.elimination import FLOOR
from ..priors.defaults import Standardised
from ..priors.named import Named, Stated, are_numbers, as_stated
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
        covariates' own units. The first term is the intercept. The default is a weak Student-t
        prior that does not depend on a covariate's origin or units.
    allowed : (K, K) bool, optional
        Where staying is not allowed, the first allowed move is the baseline.
    absorbing : labels
        States that are never left.

    Examples
    --------
    >>> Logit("age + C(ward)").columns
    ('age', 'ward')
    """

    formula: str
    coefficients: Stated = None
    allowed: Stated = None
    absorbing: Iterable[Hashable] = ()

    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError("formula names no column. Without covariates, use bm.Dirichlet.")
        object.__setattr__(self, "coefficients", as_stated(self.coefficients, "coefficients"))
        object.__setattr__(self, "allowed", deepcopy(self.allowed))
        object.__setattr__(self, "absorbing", as_labels(self.absorbing))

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
        self.support[[position(x, binding.states, "absorbing") for x in model.absorbing]] = False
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
            given = binding.defaults.prior(COEFFICIENTS, lambda: self._default_prior(binding, x))
        axes = binding.moves | self.coords
        weights = coefficients(COEFFICIENTS, given, axes, moves, terms.centre(x))
        self.log_odds = Predictor(None, weights, lambda xp, _, effect: effect)
        self.parameters = self.log_odds.parameters

    def _default_prior(self, binding: Binding, x: np.ndarray) -> Standardised:
        """Intercepts are centred on the log odds of the moves seen, plus one stay.

        Centred on 0, every move that never happens would take a share from those that do. With m
        moves in a row, each gets 1 / m ** 3 more, so that together they stay under one observation.
        A hidden chain has no counts to tell the common moves by, so each gets 1 / m ** 2.
        """
        moves, stays = Moves(binding), np.eye(len(self.support), dtype=bool)
        moves.refuse_dead_ends((self.support & ~stays).any(1), "Logit(formula, {})")
        share = 1 / self.support.sum(1, keepdims=True)
        counts = stays + (moves.between_states + share**3 if moves.are_seen else share**2)
        slopes = self.terms.default_prior(binding.data, binding.data.departures, x)
        location = np.zeros((*counts.shape, 1 + x.shape[1]))
        location[..., 0] = self._against_baseline(counts)
        keywords = slopes.prior.keywords | {"mu": location}
        return Standardised(Named(slopes.prior.name, (*keywords.values(),)), slopes.basis)

    def _against_baseline(self, weights: np.ndarray) -> np.ndarray:
        return np.log(weights / np.take_along_axis(weights, self.baseline[:, None], 1))

    @property
    def coords(self) -> dict[str, Labels]:
        return {TERM: ("Intercept", *self.terms.names)}

    def inputs_at(self, data: Sequences, steps: np.ndarray) -> Inputs:
        return {"x": np.column_stack([np.ones(len(steps)), self.terms.at(data, steps)])}

    def _against_likeliest(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        """Log odds (..., origins, states, entries) that are at most 0, so that none overflows."""
        barred = lifted(xp, "barred", np.where(self.support, 0.0, -np.inf))[..., None]
        log_odds = self.log_odds(xp, values, inputs["x"]) + barred
        top = log_odds.max(-2, keepdims=True)
        if xp is not np:
            from pytensor.gradient import disconnected_grad

            top = disconnected_grad(top)  # it cancels in the probabilities
        return log_odds - top

    def rows(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        odds = xp.exp(self._against_likeliest(xp, values, inputs))
        if xp is np:  # queries take a zero for a move that is ruled out
            odds = np.maximum(odds, FLOOR * self.support[..., None])
        return xp.moveaxis(odds / odds.sum(-2, keepdims=True), -1, -3)

    def pair_likelihood(
        self, xp: Namespace, values: Tensors, inputs: Inputs, pairs: Pairs
    ) -> Array:
        """In logs throughout, since a move at an extreme covariate can underflow."""
        entry, origin, state, counts = (
            lifted(xp, f"pair_{k}", x) for k, x in pairs._asdict().items()
        )
        log_odds = self._against_likeliest(xp, values, inputs)
        totals = xp.exp(log_odds).sum(-2)[..., origin, entry]
        return (counts * (log_odds[..., origin, state, entry] - xp.log(totals))).sum(-1)

    def typical(self, values: Values, moves: Index) -> np.ndarray:
        centre = np.append(1.0, self.terms.centre(moves.inputs["x"][:, 1:]))
        return self.rows(np, values, {"x": centre[None]})[..., 0, :, :]

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        weights = self.parameters[0].draw(rng) / 10
        weights[..., 0] += self._against_baseline(guess)
        return {COEFFICIENTS: weights}

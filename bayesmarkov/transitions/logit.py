"""Transition probabilities that depend on covariates."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from ..components.component import Binding, Index, Inputs, binds
from ..components.evidence import Moves
from ..components.layout import Layout, as_sharing
from ..components.links import LOG_ODDS, against_likeliest
from ..components.predictor import Predictor, coefficients
from ..components.regressed import centred_on
from ..components.terms import WIDTH, Terms
from ..components.varying import varying_terms
from ..data.aligned import as_labels, position
from ..data.pairs import Pairs
from ..kernels.elimination import FLOOR
from ..priors.defaults import Standardised
from ..priors.named import Stated, are_numbers, as_stated
from ..priors.parameter import Array, Namespace, Tensors, Values, lifted
from .transition import COEFFICIENTS, TERM, BoundTransition, Transition, allowed_moves


@dataclass(frozen=True, eq=False)
class Logit(Transition):
    """Multinomial-logit rows. The covariates in row t drive the move from t to t + 1.

    Parameters
    ----------
    formula : str, or a dict of them by move
        Such as ``"age + s(hour, period=24) + (1|id)"``, or ``{("well", "ill"): "age"}``.
    coefficients : numbers or a PyMC distribution, optional
        The log odds of each move against staying, (from_state, to_state, term), in the
        covariates' own units. The first term is the intercept. The default is a weak Student-t
        prior that does not depend on a covariate's origin or units.
    allowed : (K, K) bool, optional
        Where staying is not allowed, the first allowed move is the baseline.
    absorbing : labels
        States that are never left.
    shared : dict, optional
        For a term, the moves that have one effect of it: "all", or a list of them.
    sd : numbers or a PyMC distribution, optional
        The standard deviation of each group effect and smooth, or its prior.

    Examples
    --------
    >>> Logit("age + C(ward)").columns
    ('age', 'ward')
    """

    formula: Stated
    coefficients: Stated = None
    allowed: Stated = None
    absorbing: Iterable[Hashable] = ()
    shared: Stated = ()
    sd: Stated = None

    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError("formula names no column. Without covariates, use bm.Dirichlet.")
        for name in ("formula", "coefficients", "allowed", "sd"):
            object.__setattr__(self, name, as_stated(getattr(self, name), name))
        object.__setattr__(self, "shared", as_sharing(self.shared))
        object.__setattr__(self, "absorbing", as_labels(self.absorbing))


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
        layout = Layout.by_move(binding.states, model.formula, model.shared, moves)
        self.terms = terms = Terms("transition", binding, layout, steps, are_numbers(given))
        x = terms.at(data, steps)
        if given is None:
            given = binding.defaults.prior(COEFFICIENTS, lambda: self._default_prior(binding, x))
        centre = terms.centre(x)
        weights = coefficients(COEFFICIENTS, given, terms, TERM, centre)
        information = 0.2 / len(everyone) ** 2  # as if a state were left once in ten steps
        varying = varying_terms("transition", terms, binding, steps, model.sd, WIDTH, information)
        centre = np.append(1.0, centre)
        self.log_odds = Predictor(None, weights, LOG_ODDS, 0.0, terms, centre, varying)
        self.parameters, self.predictors = self.log_odds.parameters, (self.log_odds,)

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
        return centred_on(self._against_baseline(counts), slopes, self.terms)

    def _against_baseline(self, weights: np.ndarray) -> np.ndarray:
        return np.log(weights / np.take_along_axis(weights, self.baseline[:, None], 1))

    def _against_likeliest(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        """Log odds (..., origins, states, entries)."""
        barred = lifted(xp, "barred", np.where(self.support, 0.0, -np.inf))[..., None]
        return against_likeliest(xp, self.log_odds(xp, values, inputs) + barred)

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
        return self.rows(np, values, {})[..., 0, :, :]

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        return self.log_odds.start_at(self._against_baseline(guess), rng)

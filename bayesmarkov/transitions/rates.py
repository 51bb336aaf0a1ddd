"""Continuous time, seen at any times."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..analysis.rates import RateMatrix, transition_matrices, uniformised
from ..analysis.structure import Structure
from ..components.component import Binding, Index, Inputs, binds, distinct, picked
from ..components.evidence import Moves
from ..components.layout import Layout, as_sharing
from ..components.links import HAZARD
from ..components.predictor import Predictor, coefficients
from ..components.terms import WIDTH, Terms
from ..components.varying import varying_terms
from ..data import Sequences
from ..data.aligned import as_labels, position
from ..data.pairs import Pairs
from ..data.unseen import elapsed
from ..kernels.elimination import FLOOR
from ..priors.domains import NON_NEGATIVE
from ..priors.entries import Entries, stated_parameter
from ..priors.gammas import Gammas
from ..priors.mapped import Mapped, positions_in, scattered
from ..priors.named import Named, Stated, are_numbers, as_stated
from ..priors.parameter import Array, Namespace, Parameter, Tensors, Values, lifted
from .transition import COEFFICIENTS, TERM, BoundTransition, Transition, allowed_moves

# How an interval ends: with a record; in a gap before a later record; or after the last record.
_RECORDED, _SILENT, _OPEN = range(3)


@dataclass(frozen=True, eq=False)
class Rates(Transition):
    """A chain in continuous time. Rates are per unit of `time`, or per day for dates.

    Parameters
    ----------
    allowed : (K, K) bool, optional
        The moves that can happen directly. The diagonal is ignored.
    rates : numbers, a RateMatrix or a PyMC distribution, optional
        Fixed rates, or their prior. By default Gamma priors that are worth at most one move, in
        half of a short interval.
    formula : str, or a dict of them by move, optional
        Covariates that multiply each rate by ``exp(coefficients . x)`` from their row to the
        next. Rates that you state hold at x = 0, and others at the average x.
    exact : labels
        States whose every entry is recorded when it happens, such as death. If that is all
        states, the data is the whole path.
    coefficients : numbers or a PyMC distribution, optional
        (from_state, to_state, term), in the covariates' units.
    absorbing : labels
        States that are never left.
    shared : dict, optional
        For a term, the moves that have one effect of it: "all", or a list of them.
    sd : numbers or a PyMC distribution, optional
        The standard deviation of each group effect and smooth, or its prior.

    Examples
    --------
    >>> illness_death = Rates([[0, 1, 1], [1, 0, 1], [0, 0, 0]], exact=["dead"])
    """

    allowed: Stated = None
    rates: Stated = None
    formula: Stated = None
    exact: Iterable[Hashable] = ()
    coefficients: Stated = None
    absorbing: Iterable[Hashable] = ()
    shared: Stated = ()
    sd: Stated = None

    def __post_init__(self) -> None:
        if isinstance(self.rates, RateMatrix):
            object.__setattr__(self, "rates", self.rates.to_pandas())
        for name in ("allowed", "rates", "formula", "coefficients", "sd"):
            object.__setattr__(self, name, as_stated(getattr(self, name), name))
        object.__setattr__(self, "shared", as_sharing(self.shared))
        for name in ("exact", "absorbing"):
            object.__setattr__(self, name, as_labels(getattr(self, name)))
        if not self.columns and (
            self.shared or self.coefficients is not None or self.sd is not None
        ):
            raise ValueError("coefficients need formula=, and so do shared and sd.")


@binds(Rates)
class BoundRates(BoundTransition):
    """Its inputs are the predictor's, how the interval ends (`ending`), and its `length`."""

    advice = (
        "the time between steps. Call rates.transition(interval), or transition_at(frame, interval)"
    )
    irregular = True

    def __init__(self, model: Rates, binding: Binding) -> None:
        data, self.space, defaults, codes, _ = binding
        states, n, axes = binding.states, len(binding.states), binding.moves
        self.allowed = allowed_moves(model.allowed, states) & ~np.eye(n, dtype=bool)
        self.allowed[[position(x, states, "absorbing") for x in model.absorbing]] = False
        self.exact = np.isin(range(n), [position(x, states, "exact") for x in model.exact])
        self.has_densities = bool(self.exact.any())
        self.interval = _typical_intervals(data, codes, n)
        given = model.rates
        if given is None:
            given = defaults.prior("rates", lambda: _default_prior(binding, self.allowed))
        free = stated_parameter("rates_free", given, axes, NON_NEGATIVE, self.allowed)
        if model.rates is None and isinstance(free, Entries):
            exposure = float(np.diff(elapsed(data))[data.departures].sum()) / n
            free = Gammas(free.name, (), free.prior, exposure=exposure)
        if are_numbers(given):
            square = np.asarray(given, float) if np.shape(given) == (n, n) else np.zeros((n, n))
            if square.diagonal().any() and np.allclose(square.sum(1), 1):
                raise ValueError("rates looks like a transition matrix. Give it a diagonal of 0.")
            self.allowed[self.allowed] = np.asarray(free.constant) > 0
            free = stated_parameter("rates_free", given, axes, NON_NEGATIVE, self.allowed)
        if not self.allowed.any():
            raise ValueError("Rates needs a move between two states. Allow one.")
        marks = np.append(
            scattered(free.fingerprint(), self.allowed), np.tile(self.exact, (n, 1))[..., None], -1
        )
        constants = (positions_in(self.allowed), 1.0 * self.allowed, np.eye(n))
        self.rates = Mapped(
            "rates",
            (*axes,),
            (free,),
            _generator,
            _allowed_rates,
            constants,
            marks,
            free.describe(),
        )

        steps, given, effects = data.departures, model.coefficients, None
        layout = Layout.by_move(states, model.formula, model.shared, self.allowed)
        terms = Terms("transition", binding, layout, steps, are_numbers(given))
        x = terms.at(data, steps)
        if terms.names:
            if given is None:
                given = defaults.prior(COEFFICIENTS, lambda: terms.default_prior(data, steps, x))
            effects = coefficients(COEFFICIENTS, given, terms, TERM)
        varying = varying_terms("transition", terms, binding, steps, model.sd, WIDTH, 0.5 / n**2)
        centre = terms.centre(x)
        origin = centre * (model.rates is None)
        self.predictor = Predictor(self.rates, effects, HAZARD, origin, terms, centre, varying)
        self.parameters, self.has_long_run = self.predictor.parameters, not (effects or varying)
        self.predictors = () if self.has_long_run else (self.predictor,)
        unnoticed = Structure((self.allowed & ~self.exact) | np.eye(n, dtype=bool)).reachable()
        self.support = unnoticed | (unnoticed @ self.allowed)

    def long_run(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        identity = np.eye(len(self.exact))
        rates = self.rates_at(xp, values, inputs) if inputs else values["rates"][..., None, :, :]
        return uniformised(xp, rates - identity * rates.sum(-1, keepdims=True), identity)[0]

    def typical(self, values: Values, moves: Index) -> np.ndarray:
        return values["rates"]

    def index(self, data: Sequences, seen: np.ndarray | None = None) -> Index:
        steps, times = data.departures, elapsed(data)
        lengths = times[steps + 1] - times[steps]
        if (lengths <= 0).any():
            at = data.where(steps[lengths.argmin()] + 1)
            raise ValueError(f"Time does not move forward at {at}. Give later times.")
        # Intervals that differ only by the rounding of a subtraction share a matrix.
        fractions, exponents = np.frexp(lengths)
        lengths = np.ldexp(np.round(fractions * 2**40) / 2**40, exponents)
        endings = np.full(len(steps), _RECORDED)
        if self.has_densities and seen is not None:
            is_last = steps >= np.repeat(data.last(seen), data.lengths)[steps]
            endings = np.where(seen[steps + 1], _RECORDED, np.where(is_last, _OPEN, _SILENT))
        inputs = self.inputs_at(data, steps) | {"ending": endings, "length": lengths}
        return distinct(inputs, steps, data.n_steps, 0)

    def inputs_at(self, data: Sequences, steps: np.ndarray) -> Inputs:
        return self.predictor.inputs(data, steps)

    def rates_at(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        """The rates (..., entries, K, K) between different states."""
        rates = xp.moveaxis(self.predictor(xp, values, inputs), -1, -3)
        rates = rates * lifted(xp, "direct", 1.0 * self.allowed)
        return rates if self.predictors else rates + np.zeros((len(inputs["x"]), 1, 1))

    def rows(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        # Entries are sorted, so those that differ only in length stand together.
        kinds = np.column_stack([x for name, x in inputs.items() if name != "length"])
        firsts = np.append(True, (kinds[1:] != kinds[:-1]).any(1))
        endings, owners = inputs["ending"][firsts], lifted(xp, "generator", firsts.cumsum() - 1)
        times = lifted(xp, "intervals", inputs["length"])
        rates = self.rates_at(xp, values, picked(inputs, firsts))
        exponentials = transition_matrices
        if xp is not np:
            from ..tensor.exponential import Exponentials

            exponentials = Exponentials()
        if not self.has_densities:
            return exponentials(rates, owners, times)
        # An entry into an exact state would have been recorded, so there is none before the end.
        noticed = lifted(xp, "noticed", 1.0 * (endings[:, None] != _OPEN) * self.exact)[:, None]
        lost = (rates * noticed).sum(-1, keepdims=True)
        before = exponentials(xp.concatenate([rates * (1 - noticed), lost], -1), owners, times)
        recorded = lifted(xp, "recorded", 1.0 * (endings == _RECORDED))[:, None]
        matrices = before
        for j in np.flatnonzero(self.exact).tolist():
            entering = (rates[..., j] * recorded)[..., owners, None, :]
            column = np.eye(len(self.exact))[j]
            density = (before * entering).sum(-1, keepdims=True)
            matrices = matrices + density * np.outer(1 - column, column)
        return matrices

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        return self.predictor.start_at(guess / self.interval[:, None], rng)

    def _gamma_update(self, inputs: Inputs, pairs: Pairs) -> tuple[np.ndarray, ...] | None:
        free, n = self.rates.parts[0], len(self.exact)
        whole_path = (self.exact | ~self.allowed.any(0)).all() and not self.predictors
        if not (whole_path and isinstance(free, Entries)):
            return None
        if free.prior.name not in ("Gamma", "Exponential"):
            return None
        shape, rate = (np.ones(free.shape), *free.prior.arguments)[-2:]
        exposure = np.bincount(pairs.origins, pairs.counts * inputs["length"][pairs.moves], n)
        jumps = pairs.table((n, n))[self.allowed]
        return shape, rate, shape + jumps, rate + exposure[self.allowed.nonzero()[0]]

    def updated(self, inputs: Inputs, pairs: Pairs) -> tuple[Parameter, ...] | None:
        if (gammas := self._gamma_update(inputs, pairs)) is None:
            return None
        return (replace(self.rates, parts=(Gammas("rates_free", (), Named("Gamma", gammas[2:])),)),)

    def log_evidence(self, inputs: Inputs, pairs: Pairs) -> float:
        from scipy.special import gammaln

        a, b, c, d = self._gamma_update(inputs, pairs) or ()
        return float((gammaln(c) - c * np.log(d) - gammaln(a) + a * np.log(b)).sum())


def _default_prior(binding: Binding, allowed: np.ndarray) -> Named:
    """Rates are rows in the limit of many short steps, of which nearly all stay."""
    moves, stays = Moves(binding), np.eye(len(allowed), dtype=bool)
    moves.by_origin = np.where(stays, 1e9, moves.between_states)
    shapes = moves.concentration(allowed | stays, "Rates({})")
    steps, codes = binding.data.departures, binding.seen_states
    lengths = np.diff(elapsed(binding.data))[steps]
    short = np.full(len(allowed), _short(lengths) if len(steps) else 1.0)
    if codes is not None:
        for state, own in pd.Series(lengths).groupby(codes[steps]):
            if state >= 0:
                short[state] = _short(own.to_numpy())
    return Named("Gamma", (shapes, short[:, None] / 2))


def _short(lengths: np.ndarray) -> float:
    """The shortest length of which there are enough to show a fast rate."""
    rank = min(20, len(lengths) // 4)
    return max(float(np.partition(lengths, rank)[rank]), FLOOR)


def _typical_intervals(data: Sequences, codes: np.ndarray | None, n_states: int) -> np.ndarray:
    """The mean length of the intervals that start in each state, or of all."""
    steps = data.departures
    lengths = np.diff(elapsed(data))[steps]
    overall = lengths.mean() if len(steps) else 1.0
    origins = np.zeros(len(steps), int) if codes is None else codes[steps] + 1
    counts, totals = (np.bincount(origins, x, n_states + 1)[1:] for x in (None, lengths))
    return np.where(counts > 0, totals / np.maximum(counts, 1), overall)


def _generator(
    xp: Namespace, free: Array, positions: Array, allowed: Array, identity: Array
) -> Array:
    rates = free[..., positions] * allowed
    return rates - identity * rates.sum(-1, keepdims=True)


def _allowed_rates(
    rates: np.ndarray, _: np.ndarray, allowed: np.ndarray, __: np.ndarray
) -> tuple[np.ndarray]:
    return (rates[..., allowed > 0],)

"""Continuous time, seen at any times."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..analysis.rates import transition_matrices, uniformised
from ..analysis.structure import Structure
from ..data import Sequences
from ..data.aligned import Labels, position
from ..data.covariates import Covariates
from ..data.formula import parse
from ..data.pairs import Pairs
from ..data.unseen import elapsed
from ..priors.domains import NON_NEGATIVE
from ..priors.entries import Entries, stated_parameter
from ..priors.mapped import Mapped, positions_in, scattered
from ..priors.named import Named, are_numbers, as_stated
from ..priors.parameter import Parameter, Values, lifted
from . import effects
from .dynamics import Design, Dynamics, Transition, allowed_moves, design_of

# How an interval ends: with a record; in a gap before a later record; or after the last record.
_RECORDED, _SILENT, _OPEN = range(3)


@dataclass(frozen=True, eq=False)
class Rates(Transition):
    """A chain in continuous time. Rates are per unit of `time`, or per day for dates.

    Parameters
    ----------
    allowed : (K, K) bool, optional
        The moves that can happen directly. The diagonal is ignored.
    rates : numbers or a PyMC distribution, optional
        Fixed rates, or their prior. By default Gamma(1, half the mean interval).
    formula : str, optional
        Covariates that multiply each rate by ``exp(coefficients . x)`` from their row to the
        next. Rates that you state hold at x = 0, and others at the average x.
    exact : labels
        States whose every entry is recorded when it happens, such as death. If that is all
        states, the data is the whole path.
    coefficients : numbers or a PyMC distribution, optional
        (from_state, to_state, term), in the covariates' units.

    Examples
    --------
    >>> illness_death = Rates([[0, 1, 1], [1, 0, 1], [0, 0, 0]], exact=["dead"])
    """

    allowed: Any = None
    rates: Any = None
    formula: str | None = None
    exact: Any = ()
    coefficients: Any = None
    irregular = True

    def __post_init__(self) -> None:
        for name in ("rates", "coefficients"):
            object.__setattr__(self, name, as_stated(getattr(self, name), name))
        object.__setattr__(self, "allowed", deepcopy(self.allowed))
        single = isinstance(self.exact, str) or not np.iterable(self.exact)
        object.__setattr__(self, "exact", (self.exact,) if single else tuple(self.exact))
        if not self.columns and self.coefficients is not None:
            raise ValueError("coefficients need formula=.")

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return parse(self.formula).columns

    def bind(self, data: Sequences, states: Labels, codes: np.ndarray | None) -> Dynamics:
        return Continuous(self, data, states, codes)


class Continuous(Dynamics):
    """The design's inputs are covariates, how the interval ends, and its length."""

    instead = (
        "the time between steps. Call rates.transition(interval), or transition_at(frame, interval)"
    )

    def __init__(
        self, model: Rates, data: Sequences, states: Labels, codes: np.ndarray | None
    ) -> None:
        n, axes = len(states), {"from_state": states, "to_state": states}
        self.allowed = allowed_moves(model.allowed, states) & ~np.eye(n, dtype=bool)
        self.exact = np.isin(range(n), [position(x, states, "exact") for x in model.exact])
        self.has_densities = bool(self.exact.any())
        self.interval = _typical_intervals(data, codes, n)
        given = model.rates
        if given is None:
            given = Named("Gamma", (1.0, self.interval[:, None] / 2))
        free = stated_parameter("rates_free", given, axes, NON_NEGATIVE, self.allowed)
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
        self.parameters = (self.rates,)

        used = None if are_numbers(model.coefficients) else data.departures
        self.covariates = Covariates(model.formula, data, used)
        x = self.covariates.matrix(data, data.departures)
        if model.coefficients is None:
            self.covariates.require_varying(data, data.departures)
        self.origin = x.mean(0) if model.rates is None and len(x) else np.zeros(x.shape[1])
        if terms := self.covariates.terms:
            self.parameters += (
                effects.coefficients(model.coefficients, states, terms, self.allowed, x),
            )
        unnoticed = Structure((self.allowed & ~self.exact) | np.eye(n, dtype=bool)).reachable()
        self.support = unnoticed | (unnoticed @ self.allowed)

    @property
    def coords(self) -> dict[str, Labels]:
        return {effects.TERM: self.covariates.terms} if self.covariates.terms else {}

    @property
    def is_steady(self) -> bool:
        return not self.covariates.terms

    def steady(self, xp: Any, values: dict[str, Any]) -> Any:
        return uniformised(xp, values["rates"], np.eye(len(self.exact)))[0]

    def typical(self, values: Values, design: Design) -> np.ndarray:
        return values["rates"]

    def design(self, data: Sequences, seen: np.ndarray) -> Design:
        steps, times = data.departures, elapsed(data)
        lengths = times[steps + 1] - times[steps]
        if (lengths <= 0).any():
            at = data.where(steps[lengths.argmin()] + 1)
            raise ValueError(f"Time does not move forward at {at}. Give later times.")
        # Intervals that differ only by the rounding of a subtraction share a matrix.
        fractions, exponents = np.frexp(lengths)
        lengths = np.ldexp(np.round(fractions * 2**40) / 2**40, exponents)
        ends = np.where(steps >= np.repeat(data.last(seen), data.lengths)[steps], _OPEN, _SILENT)
        ends = np.where(seen[steps + 1] | (not self.has_densities), _RECORDED, ends)
        x = self.covariates.matrix(data, steps) - self.origin
        return design_of(data, np.column_stack([x, ends, lengths]))

    def inputs_at(self, data: Sequences) -> np.ndarray:
        return self.covariates.matrix(data, np.arange(data.n_steps)) - self.origin

    def rates_at(self, xp: Any, values: dict[str, Any], x: np.ndarray) -> Any:
        """The rates (..., len(x), K, K) between different states."""
        rates = (values["rates"] * lifted(xp, "direct", 1.0 * self.allowed))[..., None, :, :]
        if not self.covariates.terms:
            return rates + np.zeros((len(x), 1, 1))
        scale = effects.multipliers(xp, values[effects.NAME], lifted(xp, "covariates", x.T))
        return rates * xp.moveaxis(scale, -1, -3)

    def factors(self, xp: Any, values: dict[str, Any], inputs: np.ndarray) -> Any:
        firsts = np.append(True, (inputs[1:, :-1] != inputs[:-1, :-1]).any(1))
        kinds, owners = inputs[firsts, :-1], lifted(xp, "generator", firsts.cumsum() - 1)
        times = lifted(xp, "intervals", np.ascontiguousarray(inputs[:, -1]))
        rates = self.rates_at(xp, values, kinds[:, :-1])
        exponentials: Any = transition_matrices
        if xp is not np:
            from ..tensor.exponential import Exponentials

            exponentials = Exponentials()
        if not self.has_densities:
            return exponentials(rates, owners, times)
        # An entry into an exact state would have been recorded, so there is none before the end.
        noticed = lifted(xp, "noticed", 1.0 * (kinds[:, -1:] != _OPEN) * self.exact)[:, None]
        lost = (rates * noticed).sum(-1, keepdims=True)
        before = exponentials(xp.concatenate([rates * (1 - noticed), lost], -1), owners, times)
        recorded = lifted(xp, "recorded", 1.0 * (kinds[:, -1] == _RECORDED))[:, None]
        for j in np.flatnonzero(self.exact).tolist():
            entering = (rates[..., j] * recorded)[..., owners, None, :]
            column = np.eye(len(self.exact))[j]
            before = before + (before * entering).sum(-1, keepdims=True) * np.outer(
                1 - column, column
            )
        return before

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        slight = {p.name: p.draw(rng) / 10 for p in self.parameters[1:]}
        return {"rates": guess / self.interval[:, None]} | slight

    def _gamma_update(self, inputs: np.ndarray, pairs: Pairs) -> tuple[Any, ...] | None:
        free, n = self.rates.parts[0], len(self.exact)
        whole_path = (self.exact | ~self.allowed.any(0)).all() and not self.covariates.terms
        if not (whole_path and isinstance(free, Entries)):
            return None
        if free.prior.name not in ("Gamma", "Exponential"):
            return None
        shape, rate = (np.ones(free.shape), *free.prior.arguments)[-2:]
        exposure = np.bincount(pairs.origins, pairs.counts * inputs[pairs.moves, -1], n)
        jumps = pairs.table(n)[self.allowed]
        return shape, rate, shape + jumps, rate + exposure[self.allowed.nonzero()[0]]

    def updated(self, inputs: np.ndarray, pairs: Pairs) -> tuple[Parameter, ...] | None:
        if (gammas := self._gamma_update(inputs, pairs)) is None:
            return None
        return (
            replace(self.rates, parts=(Entries("rates_free", (), Named("Gamma", gammas[2:])),)),
        )

    def log_evidence(self, inputs: np.ndarray, pairs: Pairs) -> float:
        from scipy.special import gammaln

        a, b, c, d = self._gamma_update(inputs, pairs) or ()
        return float((gammaln(c) - c * np.log(d) - gammaln(a) + a * np.log(b)).sum())


def _typical_intervals(data: Sequences, codes: np.ndarray | None, n_states: int) -> np.ndarray:
    """The mean length of the intervals that start in each state, or of all."""
    steps = data.departures
    lengths = np.diff(elapsed(data))[steps]
    overall = lengths.mean() if len(steps) else 1.0
    origins = np.zeros(len(steps), int) if codes is None else codes[steps] + 1
    counts, totals = (np.bincount(origins, x, n_states + 1)[1:] for x in (None, lengths))
    return np.where(counts > 0, totals / np.maximum(counts, 1), overall)


def _generator(xp: Any, free: Any, positions: Any, allowed: Any, identity: Any) -> Any:
    rates = free[..., positions] * allowed
    return rates - identity * rates.sum(-1, keepdims=True)


def _allowed_rates(rates: np.ndarray, _: Any, allowed: np.ndarray, __: Any) -> Any:
    return (rates[..., allowed > 0],)

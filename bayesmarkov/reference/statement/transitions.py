"""Each model of transitions: its priors, and the matrix of every move in the data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy.special import betaln, gammaln

from ..blocks import Fixed, Rows
from ..stationary import is_unique
from ..target import Values
from . import priors
from . import specification as spec
from .data import Distinct, Records, departures, distinct
from .exponential import exponentials
from .labels import aligned, allowed_entries
from .linear import Linear, by_move
from .priors import POSITIVE, Prior
from .specification import Setting, is_a

COEFFICIENTS = "transition_coefficients"


class Transition(ABC):
    """Moves that have the same covariates, subject and interval are of one kind."""

    priors: dict[str, Prior]
    linear: Sequence[Linear] = ()
    kinds: Distinct | None = None  # None if all moves are alike

    @abstractmethod
    def matrices(self, values: Values) -> np.ndarray:
        """The weight (B, kinds, contexts, K) of each next state."""

    def steady(self, values: Values) -> np.ndarray | None:
        """A matrix (B, K, K) with the chain's stationary distribution, if it has just one."""
        return None

    def steady_at(self, values: Values, columns: np.ndarray) -> np.ndarray:
        """Likewise (B, len(columns), K, K), at some columns of its formulas."""
        raise NotImplementedError


class Constant(Transition):
    """One row for each context: the last `order` states as digits, the oldest first."""

    def __init__(self, given: object, setting: Setting, order: int) -> None:
        states, self.order = setting.states, order
        if is_a(given, spec.Reversible):
            alpha = aligned(setting.prior("transition", given.concentration), (states, states))
            self.support = allowed_entries(given.allowed, (states, states))
            self.priors = {"transition": priors.reversible(alpha * self.support)}
            return
        if order == 1 or (order and _is_by_state(given, setting)):
            axes, repeats = (states, states), len(states) ** (order - 1)
        else:
            axes, repeats = (setting.coords["context"], states), 1
        rows = priors.rows("transition", given, setting, axes, repeats)
        self.priors, self.support = {"transition": rows}, rows.free | (rows.fixed > 0)

    def matrices(self, values: Values) -> np.ndarray:
        return values["transition"][:, None]

    @property
    def has_stationary(self) -> bool:
        return self.order == 0 or (self.order == 1 and bool(is_unique(self.support)))

    def steady(self, values: Values) -> np.ndarray | None:
        B, _, K = values["transition"].shape
        return np.broadcast_to(values["transition"], (B, K, K)) if self.has_stationary else None


def _is_by_state(given: object, setting: Setting) -> bool:
    """Whether a prior's rows are states, each of which serves the contexts that end in it."""
    arrays, origins = [given], []
    if is_a(given, spec.Dirichlet):
        arrays = [given.concentration, given.allowed]
        origins = [key[0] for key in given.fixed or {} if isinstance(key, tuple)]
    heights = [len(x) for x in map(np.asarray, arrays) if x.ndim == 2]
    names_context = any(origin in setting.coords["context"] for origin in origins)
    return not names_context and all(height == len(setting.states) for height in heights)


def _allowed_moves(model: spec.OnMoves, setting: Setting) -> np.ndarray:
    """The user's mask, with nothing in the rows of absorbing states."""
    allowed = allowed_entries(model.allowed, (setting.states, setting.states))
    allowed[[setting.states.index(state) for state in model.absorbing]] = False
    return allowed


def _linear(model: spec.OnMoves, moves: np.ndarray, setting: Setting, data: Records) -> Linear:
    cells, steps = by_move(setting.states, model, moves), departures(data.offsets)
    names = COEFFICIENTS, "transition", "transition_term"
    return Linear(*names, cells, model.sd, setting, data, steps, owner="transition")


class Logit(Transition):
    """log(P[i, j] / P[i, baseline]) = coefficients[i, j] . (1, x), with x from the origin's row."""

    def __init__(self, model: spec.Logit, setting: Setting, data: Records) -> None:
        self.allowed = _allowed_moves(model, setting)
        moves = self.allowed.copy()
        for i, row in enumerate(self.allowed):
            row[i] |= not row.any()
            moves[i, i if row[i] else row.argmax()] = False
        self.linear = [own := _linear(model, moves, setting, data)]
        self.priors = {COEFFICIENTS: own.prior(setting.prior(COEFFICIENTS, model.coefficients))}
        self.priors |= own.priors
        self.kinds: Distinct = distinct(own.columns, departures(data.offsets), data.offsets[-1])

    def matrices(self, values: Values) -> np.ndarray:
        return self.steady_at(values, self.kinds.rows)

    def steady_at(self, values: Values, columns: np.ndarray) -> np.ndarray:
        log_odds = self.linear[0].total(values, columns)
        log_odds[:, ~self.allowed] = -np.inf
        log_odds -= log_odds.max(axis=2, keepdims=True)
        odds = np.exp(log_odds, out=log_odds)
        odds /= odds.sum(axis=2, keepdims=True)
        return np.moveaxis(odds, -1, 1)


class Hierarchical(Transition):
    """Each subject's row i is Dirichlet(concentration[i] * population[i])."""

    def __init__(self, model: spec.Hierarchical, setting: Setting, data: Records) -> None:
        axes = setting.states, setting.states
        if model.population is None:
            population = Rows(aligned(setting.defaults["population"], axes))
        else:
            population = priors.rows("population", model.population, setting, axes)
        concentration = setting.prior("concentration", model.concentration)
        self.priors = {
            "population": population,
            "concentration": priors.entries(concentration, axes[:1], POSITIVE),
        }
        subjects = data.subjects()
        self.kinds = Distinct(np.arange(subjects.max() + 1), subjects)

    def matrices(self, values: Values) -> np.ndarray:
        return values["subject_transition"]


class Pooled:
    """The likelihood of subjects' counts (S, K, K) with their own rows integrated out.

    For a row with shapes a and counts n it is prod_j rising(a_j, n_j) / rising(sum a, sum n),
    where rising(a, n) = a (a + 1) ... (a + n - 1). Equal factors are merged.
    """

    def __init__(self, counts: np.ndarray) -> None:
        self.cells, self.totals = (
            np.unique(np.vstack([*x.nonzero()[1:], x[x > 0]]), axis=1, return_counts=True)
            for x in (counts, counts.sum(axis=2))
        )
        self.size = len(self.cells[1])

    def log_likelihood(self, values: Values) -> np.ndarray:
        def log_rising(a: np.ndarray, n: np.ndarray) -> np.ndarray:
            return gammaln(n) - betaln(a, n)  # unlike a difference of gammaln, fine for huge a

        concentration = values["concentration"]
        (*at, n), repeats = self.cells
        i, j = np.array(at, int)
        above = log_rising(concentration[:, i] * values["population"][:, i, j], n) @ repeats
        (i, n), repeats = self.totals
        return above - log_rising(concentration[:, i.astype(int)], n) @ repeats


class Rates(Transition):
    """An interval t has the matrix exp(Qt), where Q[i, j] = rates[i, j] exp(coefficients . x).

    An entry into an exact state is recorded at once. So none happens inside an interval, and one
    that ends it has the density sum_k P[i, k] Q[k, j], with P the chances of no earlier entry.
    """

    def __init__(
        self, model: spec.Rates, setting: Setting, data: Records, seen: np.ndarray
    ) -> None:
        states = setting.states
        axes, self.identity = (states, states), np.eye(len(states))
        self.exact = np.array([state in model.exact for state in states])
        self.allowed = _allowed_moves(model, setting) & (self.identity == 0)
        free = priors.entries(setting.prior("rates", model.rates), axes, POSITIVE, self.allowed)
        rates = priors.mapped(priors.on_moves(free, self.allowed), self._balanced, lambda Q: Q)
        self.priors = {"rates": rates}
        if isinstance(free, Fixed):
            self.allowed = self.allowed & (aligned(model.rates, axes) > 0)

        steps = departures(data.offsets)
        x = np.zeros((len(steps), 0))
        if model.formula is not None:
            self.linear = [own := _linear(model, self.allowed, setting, data)]
            self.origin, x = own.centre * (model.rates is None), own.columns
            if own.names:
                given = setting.prior(COEFFICIENTS, model.coefficients)
                self.priors[COEFFICIENTS] = own.prior(given)
            self.priors |= own.priors
        # Intervals that differ only by the rounding of a subtraction are merged.
        mantissa, exponent = np.frexp(np.diff(data.times())[steps])
        intervals = np.ldexp(mantissa.round(12), exponent)
        may_enter = seen[steps + 1] & self.exact.any()
        columns = np.column_stack([intervals, may_enter, x])
        self.kinds: Distinct = distinct(columns, steps, data.offsets[-1])
        # Kinds are sorted by their last columns first, so those that share covariates adjoin.
        changes = np.diff(self.kinds.rows[:, 2:], axis=0).any(axis=1)
        self.groups = np.split(self.kinds.rows, np.flatnonzero(changes) + 1)

    def _balanced(self, rates: np.ndarray) -> np.ndarray:
        return rates - self.identity * rates.sum(axis=-1, keepdims=True)

    def matrices(self, values: Values) -> np.ndarray:
        kinds = self.kinds.rows
        if 2 * len(self.groups) > len(kinds):  # few share a Q, so each Qt is taken by itself
            Q, entering = self._generators(values, kinds[:, 2:])
            Qt = (Q * kinds[:, :1, None]).reshape(-1, *Q.shape[2:])
            return self._ended(exponentials(Qt, np.ones(1)).reshape(Q.shape), entering, kinds)
        parts = []
        for group in self.groups:
            Q, entering = self._generators(values, group[:1, 2:])
            parts.append(self._ended(exponentials(Q[:, 0], group[:, 0]), entering, group))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def _rates(self, values: Values, x: np.ndarray) -> np.ndarray:
        rates = np.repeat((values["rates"] * self.allowed)[:, None], len(x), axis=1)
        if x.shape[1]:
            rates *= np.exp(np.moveaxis(self.linear[0].total(values, x, self.origin), -1, 1))
        return rates

    def _generators(self, values: Values, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Q (B, len(x), K, K) without the rates into exact states, and those rates."""
        rates = self._rates(values, x)
        entering = rates * self.exact
        return self._balanced(rates) - entering, entering

    def _ended(self, P: np.ndarray, entering: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Add the densities of exact entries. A state recorded twice running was not re-entered."""
        if kinds[:, 1].any():
            # Where intervals share their rates, one tall product is quicker than many small ones.
            tall = P.reshape(*entering.shape[:2], -1, P.shape[-1])
            densities = (tall @ entering).reshape(P.shape)
            densities *= kinds[:, 1, None, None] * (1 - self.identity)
            P += densities
        return P

    def steady(self, values: Values) -> np.ndarray | None:
        if len(self.priors) > 1 or not is_unique(self.allowed):
            return None
        return self.steady_at(values, np.zeros((1, 0)))[:, 0]

    def steady_at(self, values: Values, columns: np.ndarray) -> np.ndarray:
        Q = self._balanced(self._rates(values, columns))
        return self.identity + Q / (2 * abs(Q).max(axis=(2, 3), keepdims=True))


def transition_of(
    given: object, setting: Setting, data: Records, seen: np.ndarray, order: int
) -> Transition:
    """The statement of a specification. `seen` (T,) marks the steps with any observation."""
    if is_a(given, spec.Logit):
        return Logit(given, setting, data)
    if is_a(given, spec.Hierarchical):
        return Hierarchical(given, setting, data)
    if is_a(given, spec.Rates):
        return Rates(given, setting, data, seen)
    return Constant(given, setting, order)

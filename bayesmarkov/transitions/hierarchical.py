"""A matrix for each subject, shrunk toward the population's."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..components.component import Binding, Index, Inputs, binds
from ..components.evidence import Moves
from ..data import Sequences
from ..data.aligned import Labels
from ..data.design import places
from ..data.limits import require_room
from ..data.pairs import Pairs, adjacent_pairs
from ..kernels.elimination import FLOOR
from ..kernels.keyed import dirichlet_rows
from ..priors.dirichlet import Dirichlet, Evidence, stated_rows
from ..priors.domains import POSITIVE
from ..priors.entries import stated_parameter
from ..priors.named import Named, Stated, as_stated
from ..priors.parameter import (
    DRAW_KEYS,
    Array,
    Namespace,
    Parameter,
    Tensor,
    Tensors,
    Values,
    lifted,
)
from ..priors.rows import Rows
from .transition import BoundTransition, Transition

_OWN = "subject_transition"
_HIGHEST = 1e9  # past it subjects do not differ, and rounding in log gamma would make false modes
_LEAST_IF_SAMPLED = 0.5  # the subjects' logits spread as 1 / population, so it must not vanish


@dataclass(frozen=True, eq=False)
class Hierarchical(Transition):
    """Each subject's row i is Dirichlet(``concentration[i] * population[i]``).

    Parameters
    ----------
    by : column name
        The subjects. One subject may have several sequences.
    population : Dirichlet or (K, K) matrix, optional
        The prior on the mean matrix, or its fixed value.
    concentration : numbers or a PyMC distribution, optional
        For each origin, how many moves the population is worth to a subject. By default
        LogNormal(2.5, 1.5).

    Examples
    --------
    >>> prior = Hierarchical(by="patient", population=Dirichlet(absorbing=["dead"]))
    """

    by: Hashable
    population: Stated = None
    concentration: Stated = None

    def __post_init__(self) -> None:
        if not isinstance(self.by, Hashable):
            raise ValueError(f"by must name one column, not {self.by!r}. Combine them into one.")
        object.__setattr__(self, "population", deepcopy(self.population))
        object.__setattr__(self, "concentration", as_stated(self.concentration, "concentration"))

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return (self.by,)


@binds(Hierarchical)
class BoundHierarchical(BoundTransition):
    """Its input `subject` is a fitted subject's position. A new one's lies past those, at a
    hash of its name.

    Where an observed chain has no gaps to bridge, the subjects' rows are integrated out. They
    are then drawn from their conjugate posterior whenever they are needed.
    """

    advice = (
        "the subject. Call transition_at(frame) for fitted or new subjects; the mean matrix is "
        "bm.TransitionMatrix(fit.idata.posterior['population'])"
    )

    holds_columns = True

    def __init__(self, model: Hierarchical, binding: Binding) -> None:
        data, self.space, defaults, codes, _ = binding
        states, n, given = binding.states, len(binding.states), model.concentration
        if given is None:
            given = defaults.prior("concentration", lambda: Named("LogNormal", (2.5, 1.5)))
        concentration = stated_parameter("concentration", given, {"from_state": states}, POSITIVE)
        self.by = model.by
        self.subjects = tuple(data.subjects(self.by)[1].tolist())
        owners, size = self.inputs_at(data, np.arange(data.n_steps))["subject"], len(self.subjects)
        require_room((size, n, n), "The subjects' matrices", "Merge states, or group subjects.")
        self.counts = np.zeros((size + 1, n, n))  # the last serves new subjects
        if codes is None:
            amounts = np.bincount(owners, minlength=size)[:, None] / np.full(n, 2 * n)
        else:
            pairs = adjacent_pairs(codes, data.offsets, n, owners, data.step_weights)
            self.counts[pairs[:3]] = pairs.counts
            amounts = self.counts[:-1].sum(-1)
        # Whether every seen state, but the first of its sequence, follows a seen one.
        self.integrated = codes is not None and bool(
            (np.roll(codes, 1)[(codes >= 0) & ~data.until(codes >= 0)] >= 0).all()
        )
        population = Dirichlet() if model.population is None else model.population
        rows = stated_rows("population", population, binding.moves, defaults, self._seen(binding))
        self.support, self.parameters = rows.support, (rows, concentration)
        if not self.integrated:
            self.counts[:] = 0.0
            pattern = Rows(_OWN, (), 1.0 * self.support, np.zeros((n, n)))
            self.parameters += (SubjectRows(_OWN, ("subject", *binding.moves), pattern, amounts),)

    def _seen(self, binding: Binding) -> Evidence:
        moves = Moves(binding)
        if self.integrated:
            # A subject's repeats of a move tell ever less about the population.
            moves.by_origin = np.log1p(self.counts).sum(0)
        least = 0.0 if self.integrated else _LEAST_IF_SAMPLED
        remedy = "population=bm.Dirichlet({})"
        return Evidence(
            lambda: moves.by_origin, lambda free: moves.concentration(free, remedy).clip(least)
        )

    @property
    def coords(self) -> dict[str, Labels]:
        return {} if self.integrated else {"subject": self.subjects}

    def inputs_at(self, data: Sequences, steps: np.ndarray) -> Inputs:
        return {"subject": places(data, self.by, self.subjects)[steps]}

    def rows(self, xp: Namespace, values: Tensors, inputs: Inputs) -> Array:
        if xp is not np:
            return values[_OWN][lifted(xp, "subjects", inputs["subject"])]
        subjects, index = np.unique(inputs["subject"], return_inverse=True)
        fitted = 0 if self.integrated else subjects.searchsorted(len(self.subjects))
        counts = self.counts[np.minimum(subjects[fitted:], len(self.subjects))]
        shapes = _row_shapes(values, counts, self.support)
        keys = values.get(DRAW_KEYS, np.zeros((*shapes.shape[:-3], 2), np.int64)).reshape(-1, 2)
        keys = keys.take(subjects[fitted:] >= len(self.subjects), axis=1)
        flat = shapes.reshape(*keys.shape, *self.support.shape)
        matrices = dirichlet_rows(flat, keys, subjects[fitted:]).reshape(shapes.shape)
        if fitted:
            matrices = np.concatenate([values[_OWN][..., subjects[:fitted], :, :], matrices], -3)
        return matrices[..., index, :, :]

    def typical(self, values: Values, moves: Index) -> np.ndarray:
        return values["population"]

    def pair_likelihood(
        self, xp: Namespace, values: Tensors, inputs: Inputs, pairs: Pairs
    ) -> Array:
        if not self.integrated:
            return super().pair_likelihood(xp, values, inputs, pairs)
        from scipy.special import gammaln

        log_gamma = gammaln if xp is np else xp.gammaln

        def rising(name: str, bases: Array, counts: np.ndarray) -> Array:
            """The sum of log(base (base + 1) ... (base + count - 1)), with equal terms merged."""
            cells = np.column_stack([*counts.nonzero()[1:], counts[counts > 0]]).astype(int)
            distinct, weights = np.unique(cells, axis=0, return_counts=True)
            *at, size = (lifted(xp, f"{name}_{i}", x) for i, x in enumerate(distinct.T))
            own = bases[(..., *at)]
            return ((log_gamma(own + size) - log_gamma(own)) * lifted(xp, name, weights)).sum(-1)

        moves = rising("moves_each", _shapes(values), self.counts)
        return moves - rising("stays_each", _concentration(values), self.counts.sum(-1))

    def start(self, guess: np.ndarray, rng: np.random.Generator) -> Values:
        own = np.broadcast_to(guess, self.counts[:-1].shape)
        concentration = rng.lognormal(2.5, 1.0, len(guess))
        return {"population": guess, "concentration": concentration, _OWN: own}

    def before_data(self) -> Self:
        fresh = super().before_data()
        fresh.counts = np.zeros_like(self.counts)
        return fresh


def _concentration(values: Tensors) -> Array:
    return values["concentration"].clip(0.0, _HIGHEST)


def _shapes(values: Tensors) -> Array:
    return _concentration(values)[..., None] * values["population"]


def _row_shapes(values: Values, counts: np.ndarray, support: np.ndarray) -> np.ndarray:
    return np.maximum(_shapes(values)[..., None, :, :] + counts, FLOOR) * support


@dataclass(frozen=True, eq=False)
class SubjectRows(Parameter):
    """The subjects' matrices as unknowns.

    Their free variables are the stick logits, standardised by a guess at their spread given the
    population and the `amounts` (subject, origin) of data. That opens the funnel where a subject
    has little data, and leaves the logits nearly as they are where it has much.
    """

    name: str
    dims: tuple[str, ...]
    pattern: Rows
    amounts: np.ndarray
    parents: Tensors = field(default_factory=dict)
    is_conditional = True

    def given(self, values: Tensors) -> Self:
        return replace(self, parents=values)

    def _prior(self, xp: Namespace) -> tuple[Array, ...]:
        shapes, n = _shapes(self.parents), self.amounts.shape[1]
        origins, targets = self.pattern.sticks.nonzero()
        amounts = lifted(xp, "amounts", self.amounts[:, origins])
        at = lifted(xp, "stick_origins", origins), lifted(xp, "stick_targets", targets)
        own, later = shapes[at], (shapes @ np.tri(n, k=-1))[at]

        def variance(a: Array, b: Array) -> Array:  # close to trigamma(a) + trigamma(b)
            return 1 / (a + 0.5) + 1 / a**2 + 1 / (b + 0.5) + 1 / b**2

        growth = 1 + amounts / _concentration(self.parents)[at[0]]
        narrowed = variance(own * growth, later * growth)
        mean = xp.log((own + 0.5) / (later + 0.5)) - 1 / own + 1 / later
        return own, later, mean * narrowed / variance(own, later), xp.sqrt(narrowed)

    def build(self) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        from ..priors.sticks import standardised_logits

        logits = standardised_logits(self.name, *self._prior(pt))
        return pm.Deterministic(self.name, self.pattern.of_logits(logits), dims=self.dims)

    def nearest(self, value: np.ndarray) -> np.ndarray:
        return self.pattern.nearest(value)

    def free_values(self, value: np.ndarray) -> Values:
        shift, scale = self._prior(np)[2:]
        return {f"{self.name}_z": (self.pattern.logits(value) - shift) / scale}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        support = self.pattern.support
        shapes = _row_shapes(self.parents, np.zeros((len(self.amounts), *support.shape)), support)
        return Rows(_OWN, (), shapes, np.zeros(support.shape)).draw(rng)

    def fingerprint(self) -> np.ndarray:
        return self.pattern.fingerprint()

    def describe(self) -> str:
        return "Dirichlet(concentration x population)"

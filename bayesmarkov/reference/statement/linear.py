"""The sum of a formula's terms in each state or move, and the priors of its coefficients."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import log_softmax

from ..target import Values
from . import priors
from . import specification as spec
from .data import Labels, Records, Varying
from .effects import Effects
from .priors import POSITIVE, REAL, Prior
from .specification import Setting, is_a

type Masks = list[np.ndarray]
"""Sets of cells, each of which has one value of something."""


class Cells(NamedTuple):
    """States or moves: those that are `active`, each one's formula, and what they share."""

    axes: Sequence[Labels]
    active: np.ndarray
    formulas: np.ndarray
    shared: Mapping[str, Masks]


def by_state(
    axes: Sequence[Labels], formula: object, shared: Sequence[str], has_states: bool, first: int = 0
) -> Cells:
    """`formula` is one, or a list by state. The last axis is active from `first` on."""
    shape = tuple(map(len, axes))
    active, formulas, together = np.ones(shape, bool), np.empty(shape, object), []
    formulas.T[...] = formula
    if first:
        active[..., :first] = False
    for within in np.ndindex(shape[1:]) if has_states else ():
        together.append(np.zeros(shape, bool))
        together[-1][:, *within] = True
    return Cells(axes, active, formulas, dict.fromkeys(shared, together))


def by_move(states: Labels, model: spec.OnMoves, active: np.ndarray) -> Cells:
    def mask(moves: Sequence) -> np.ndarray:
        pairs = [tuple(move) for move in moves]
        return np.array([[(i, j) in pairs for j in states] for i in states])

    formulas, shared = np.empty(active.shape, object), {}
    if isinstance(model.formula, Mapping):
        for move, text in model.formula.items():
            formulas[mask([move])] = text
    else:
        formulas[...] = model.formula
    for name, moves in model.shared.items():
        if moves == "all":
            shared[name] = [active]
        else:
            shared[name] = [*map(mask, [moves] if moves[0][0] in states else moves)]
    return Cells((states, states), active, formulas, shared)


class Linear:
    """The coefficients are `name`, along `dim`. Other parameters' names start with `base`.

    Attributes
    ----------
    columns : (len(steps), n)
        The terms, after a 1 if there is an intercept, and then those of smooths and groups.
    priors, effects : dict
        Of the spreads of smooths and groups, and of their effects.
    """

    def __init__(
        self,
        name: str,
        base: str,
        dim: str,
        cells: Cells,
        sd: object,
        setting: Setting,
        data: Records,
        steps: np.ndarray,
        owner: str | None = None,
    ) -> None:
        self.name, self.cells, self.names = name, cells, setting.coords.get(dim, ())
        texts = list(dict.fromkeys(cells.formulas[cells.active].tolist()))
        self._read = lambda steps: data.design(owner or name, base, texts, steps)
        self.design, self.has_intercept = self._read(steps), "Intercept" in self.names
        self.centre = np.append([1.0] * self.has_intercept, setting.centres[owner or name])
        self.columns = self.columns_at(steps)
        self.priors: dict[str, Prior] = {}
        self.effects: dict[str, Effects] = {}
        for start, varying in self.design.varying.items():
            self._add(start, varying, sd, setting)

    def columns_at(self, steps: np.ndarray) -> np.ndarray:
        design, ones = self._read(steps), np.ones(len(steps))
        terms = [design.terms.get(str(name), ones) for name in self.names]
        varying = [x.columns for x in design.varying.values()]
        return np.column_stack([np.zeros((len(steps), 0)), *terms, *varying])

    def add_lags(self, lags: np.ndarray) -> None:
        """They are the last terms."""
        self.columns[:, len(self.names) - lags.shape[1] : len(self.names)] = lags

    def _sets(self, term: object) -> Masks:
        """An intercept or a lag is in no formula, and so in all cells."""
        has, parts = np.array(self.cells.active), self.design.parts
        sets: Masks = []
        if any(term in part for part in parts.values()):
            for at in np.ndindex(has.shape):
                has[at] = has[at] and term in parts[self.cells.formulas.item(at)]
        for given, masks in self.cells.shared.items():
            for mask in masks if term in self.design.meant(given) else ():
                sets.append(np.array(has & mask))
                has = np.array(has & ~mask)
        for cell in np.argwhere(has):
            sets.append(np.zeros(has.shape, bool))
            sets[-1][*cell] = True
        return [mask for mask in sets if mask.any()]

    def _tied(
        self, given: object, labels: Labels, sets: list[Masks], bounds: priors.Bounds
    ) -> Prior:
        """An array (*cells, labels), with a list of `sets` for each label."""
        shape = (*self.cells.active.shape, len(labels))
        source, firsts = np.full(shape, -1), np.zeros(shape, bool)
        for j, masks in enumerate(sets):
            for mask in masks:
                at = (*np.argwhere(mask)[0], j)
                firsts[at] = True
                source[..., j][mask] = np.ravel_multi_index(at, shape)
        place = np.cumsum(firsts)[source] * (source >= 0)  # counted from 1, with 0 for none
        free = priors.entries(given, [*self.cells.axes, labels], bounds, firsts)
        return priors.mapped(
            free, lambda x: np.pad(x, ((0, 0), (1, 0)))[:, place], lambda y: y[..., firsts]
        )

    def prior(self, given: object, skip: int = 0) -> Prior:
        """Of the coefficients after the first `skip`. A default holds at the centre."""
        names = self.names[skip:]
        stated = np.array([name not in self.design.offsets for name in names], bool)
        offsets, basis = np.zeros((*self.cells.active.shape, len(names))), np.eye(len(names))
        for j in np.flatnonzero(~stated):
            offsets[..., j] = np.sum(self._sets(names[j]), axis=0)
        if is_a(given, spec.Standardised):
            first = len(names) - len(given.basis)
            basis[first:, first:] = given.basis
            basis[first:, :first] = -(given.basis @ self.centre[skip + first :])[:, None]
            given = given.prior
        labels = tuple(name for name in names if name not in self.design.offsets)
        free = self._tied(given, labels, [*map(self._sets, labels)], REAL)
        widened, inverse = np.eye(len(names))[stated], np.linalg.inv(basis)
        return priors.mapped(
            free, lambda x: (x @ widened + offsets) @ basis, lambda y: (y @ inverse)[..., stated]
        )

    def _add(self, start: str, varying: Varying, sd: object, setting: Setting) -> None:
        sets, labels = self._sets(varying.term), setting.coords.get(f"{start}_term", (0,))
        given = setting.prior(f"{start}_sd", sd)
        spread = self._tied(given, labels, [sets] * len(labels), POSITIVE)
        self.effects[f"{start}_effects"] = effects = Effects(
            start, sets, len(labels), varying.is_group
        )
        if len(labels) == 1:
            spread = priors.mapped(spread, lambda x: x[..., 0], lambda y: y[..., None])
        self.priors[f"{start}_sd"] = spread
        if len(labels) > 1:
            each = priors.covariance(1.0, 2.0, 0.0, [tuple(range(len(sets))), labels])
            self.priors[f"{start}_correlation"] = priors.mapped(
                each, effects.placed, effects.picked
            )

    def total(
        self, values: Values, rows: np.ndarray | None, origin: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """(B, *cells, len(rows)) at some of the `columns`, or at the centre alone."""
        n = len(self.names)
        x = self.centre[None] if rows is None else rows[:, :n]
        total = values[self.name] @ (x - origin).T if n else 0.0
        if rows is None:
            return np.asarray(total)
        for start, varying in self.design.varying.items():
            effects, own = values[f"{start}_effects"], rows[:, n : n + varying.columns.shape[1]]
            n += own.shape[1]
            if not varying.is_group:
                total = total + effects @ own.T
                continue
            effects = effects if own.shape[1] > 2 else effects[..., None]
            total = total + (effects[..., own[:, 0].astype(int), :] * own[:, 1:]).sum(axis=-1)
        return np.asarray(total)


def rows_on(
    name: str,
    given: spec.Formula,
    setting: Setting,
    data: Records,
    steps: np.ndarray,
    axes: Sequence[Labels],
) -> tuple[Linear, dict[str, Prior]]:
    """Log odds against the first label. Those of states have none, and sum to 0 by default."""
    full, of_states = f"{name}_coefficients", len(axes) == 1
    cells = by_state(axes, given.formula, given.shared, True, first=int(not of_states))
    linear = Linear(full, name, f"{name}_term", cells, given.sd, setting, data, steps)
    stated = setting.prior(full, given.coefficients)
    if not (of_states and is_a(stated, spec.Standardised)):
        return linear, {full: linear.prior(stated)} | linear.priors
    K, basis = len(axes[0]), np.eye(len(linear.names))
    basis[1:, 1:], basis[1:, 0] = stated.basis, -stated.basis @ linear.centre[1:]
    contrasts, inverse = null_space(np.ones((1, K))), np.linalg.inv(basis)
    free = priors.entries(stated.prior, [tuple(range(K - 1)), linear.names])
    prior = priors.mapped(
        free, lambda x: contrasts @ x @ basis, lambda y: contrasts.T @ y @ inverse
    )
    return linear, {full: prior} | linear.priors


def log_shares(linear: Linear, values: Values, rows: np.ndarray | None) -> np.ndarray:
    return log_softmax(linear.total(values, rows), axis=-2)

"""One parameter of a family: the same at every step, or following a formula."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ..target import Values
from . import priors
from . import specification as spec
from .data import Labels, Records
from .linear import Linear, by_state
from .priors import POSITIVE, REAL, UNIT, Bounds, Prior
from .specification import Setting, is_a

# A value that is fixed at the end of its range gets a finite intercept.
_LINKS: dict[Bounds, tuple[Callable, Callable]] = {
    REAL: (np.asarray, np.asarray),
    POSITIVE: (lambda x: np.log(np.fmax(x, 1e-130)), np.exp),
    UNIT: (lambda p: np.clip(logit(p), -30, 30), expit),
}


def axes_of(name: str, shared: Sequence[str], setting: Setting) -> list[Labels]:
    return [] if name in shared else [setting.states]


def laid_out(value: np.ndarray, n_inner: int = 0) -> np.ndarray:
    """A parameter (B, K, *inner), or a shared one (B, *inner), as (*inner, K or 1, 1, B)."""
    value = value if value.ndim == 2 + n_inner else value[:, None]
    return np.ascontiguousarray(np.moveaxis(value, (0, 1), (-1, -2)))[..., None, :]


class Argument:
    """`spread` is its default prior if that has a floor, and `defaulted` the states with it."""

    def __init__(
        self,
        field: str,
        model: Any,
        bounds: Bounds,
        setting: Setting,
        data: Records,
        steps: np.ndarray,
        prefix: str,
        inner: Sequence[Labels] = (),
    ) -> None:
        given, name, states = getattr(model, field), prefix + field, setting.states
        self.name, self.n_inner, self.first = name, len(inner), 0
        self.has_states, axes = field not in model.shared, axes_of(field, model.shared, setting)
        formula = given if is_a(given, spec.Formula) else None
        each: list[Any] = [formula.formula if formula else given] * len(states)
        if is_a(given, spec.ByState):
            own = given.entries
            each = [own.get(k) for k in states] if isinstance(own, Mapping) else list(own)
        texts = [x if isinstance(x, str) else None for x in each]
        stated = formula.coefficients if formula else None
        self.defaulted = np.array([x is None or isinstance(x, str) for x in each]) & (
            stated is None
        )
        default = setting.defaults[name] if self.defaulted.any() else None
        self.spread = default if is_a(default, spec.Floored) else None

        typical: Prior = None
        each = [default if taken else x for x, taken in zip(each, self.defaulted, strict=True)]
        if is_a(given, spec.ByState):
            parts, axis = [priors.entries(x, inner, bounds) for x in each], -1 - len(inner)
            typical = priors.joined(
                parts, lambda x: np.stack(x, axis), lambda y: np.moveaxis(y, axis, 0)
            )
        elif stated is None:
            typical = priors.entries(each[0], [*axes, *inner], bounds)
        self.priors, self.linear = {name: typical}, None
        if not any(texts):
            return

        full, (self.link, self.inverse) = f"{name}_coefficients", _LINKS[bounds]
        shared, sd = (formula.shared, formula.sd) if formula else ((), None)
        cells = by_state([*axes, *inner], texts if axes else texts[0], shared, self.has_states)
        self.linear = linear = Linear(full, name, f"{name}_term", cells, sd, setting, data, steps)
        if stated is not None:
            self.priors = {full: linear.prior(stated)} | linear.priors
            return
        slopes = [linear.prior(setting.defaults[full], skip=1)] if len(linear.names) > 1 else []
        self.priors = {full: priors.joined([typical, *slopes], self._joined, self._split)}
        self.priors |= linear.priors

    def _joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        assert self.linear
        weights = np.concatenate([self.link(parts[0])[..., None], *parts[1:]], axis=-1)
        weights[..., 0] -= weights[..., 1:] @ self.linear.centre[1:]
        return weights

    def _split(self, weights: np.ndarray) -> list[np.ndarray]:
        assert self.linear
        return [self.inverse(weights @ self.linear.centre), weights[..., 1:]][: weights.shape[-1]]

    def _value(self, values: Values, rows: np.ndarray | None) -> np.ndarray:
        """(B, *cells, len(rows)). A default spread keeps its floor at all covariates."""
        assert self.linear
        value = self.inverse(
            self.linear.total(values, None if rows is None else rows[:, self.first :])
        )
        if not self.spread:
            return value
        limit = np.asarray(np.fmax(self.spread.floor, 1e-100) ** self.spread.power)[..., None]
        held = (np.fmax if self.spread.power > 0 else np.fmin)(value, limit)
        return np.where(self.linear.cells.formulas.astype(bool)[..., None], held, value)

    def at(self, values: Values, rows: np.ndarray | None) -> np.ndarray:
        """(*inner, K or 1, len(rows) or 1, B), at some observed rows or else at the centre."""
        if not self.linear:
            return laid_out(values[self.name], self.n_inner)
        value = self._value(values, rows)
        return np.moveaxis(value if self.has_states else value[:, None], (0, 1), (-1, -3))

    def derived(self, values: Values) -> Values:
        return {self.name: self._value(values, None)[..., 0]} if self.linear else {}


def with_columns(rows: np.ndarray, arguments: Iterable[Argument]) -> np.ndarray:
    """`rows` and then the columns of each formula, whose argument learns where those begin."""
    for argument in arguments:
        if argument.linear:
            argument.first, rows = rows.shape[1], np.hstack([rows, argument.linear.columns])
    return rows

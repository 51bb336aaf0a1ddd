"""A parameter that may depend on the data: a link applied to a baseline and a sum of terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..data import Sequences
from ..data.aligned import STATE_DIMS, Labels
from ..priors.defaults import Standardised
from ..priors.domains import REAL
from ..priors.entries import Constant, spread, stated_parameter
from ..priors.mapped import Mapped
from ..priors.named import Stated, are_numbers
from ..priors.parameter import Array, Namespace, Parameter, Tensors, Values, lifted
from ..priors.tied import Sets
from .component import Inputs, distinct
from .links import IDENTITY, Link
from .terms import Terms
from .varying import Varying, times


@dataclass(frozen=True, eq=False)
class Predictor:
    """For each state or move, the `baseline` moved by ``coefficients . (x - origin)`` and by the
    `varying` terms, on the scale of the `link`.

    Without `terms` it is a constant. Without a baseline the first coefficient is the intercept,
    and x starts with a 1. Its inputs are x and the columns z of the varying terms, after `key`.
    """

    baseline: Parameter | None
    coefficients: Parameter | None = None
    link: Link = IDENTITY
    origin: np.ndarray | float = 0.0
    terms: Terms | None = None
    centre: np.ndarray = field(default_factory=lambda: np.zeros(0))  # the typical x
    varying: tuple[Varying, ...] = ()
    key: str = ""
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # by cell

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        fixed = (x for x in (self.baseline, self.coefficients) if x is not None)
        return (*fixed, *(p for x in self.varying for p in x.parameters))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""
        return ("Intercept",) * (self.baseline is None) + (self.terms.names if self.terms else ())

    @property
    def coords(self) -> dict[str, Labels]:
        own = {} if self.coefficients is None else {self.coefficients.dims[-1]: self.names}
        return own | {k: x for part in self.varying for k, x in part.coords.items()}

    def can_read(self, data: Sequences) -> bool:
        return self.terms is None or self.terms.design.covariates <= data.columns.keys()

    def inputs(self, data: Sequences, steps: np.ndarray) -> Inputs:
        if self.terms is None:
            return {}
        x = self.terms.at(data, steps)
        x = np.column_stack([np.ones(len(x)), x]) if self.baseline is None else x
        z = {f"{self.key}z": self.terms.design.extras(data, steps)} if self.varying else {}
        return {f"{self.key}x": x} | z

    def __call__(self, xp: Namespace, values: Tensors, inputs: Inputs | None = None) -> Array:
        """(..., *cells, entries), with an axis for states in any case. Axes may have length 1.

        Where `inputs` lack its own, terms are typical and there are no smooths or group effects.
        """
        if self.coefficients is None and not self.varying:
            assert self.baseline is not None
            return by_state(values, self.baseline)[..., None]
        own = {k: x for k in "xz" if (x := (inputs or {}).get(self.key + k)) is not None}
        if xp is np or not own or not (n := len(own["x"])):
            return self._at(xp, values, own)
        kinds, codes, _ = distinct(own, np.arange(n), n, 0)
        if 2 * len(kinds["x"]) > n:
            return self._at(xp, values, own)
        return self._at(xp, values, kinds)[..., lifted(xp, f"{self.key}kinds", codes)]

    def _at(self, xp: Namespace, values: Tensors, own: Inputs) -> Array:
        effects = [part(xp, values, own["z"]) for part in self.varying if "z" in own]
        if self.coefficients is not None:
            name, x = self.coefficients.name, own.get("x", self.centre) - self.origin
            terms = lifted(xp, f"{name}_terms", x.T)
            # PyTensor broadcasts only along an axis that it knows to have length 1.
            if x.ndim == 1:
                effects.append((values[name] * terms).sum(-1)[..., None])
            else:
                effects.append(times(xp, values[name], terms))
        if self.baseline is not None and not effects:
            return by_state(values, self.baseline)[..., None]
        value = self.link.inverse(xp, sum(effects[1:], effects[0]))
        if self.bounds is not None:
            low, high = (lifted(xp, f"{self.key}bound", x)[..., None] for x in self.bounds)
            value = xp.clip(value, low, high)
        assert self.terms is not None
        if not set(cells := self.terms.layout.axes) & set(STATE_DIMS):
            value = value[(..., None, *[slice(None)] * (len(cells) + 1))]
        if self.baseline is None:
            return value
        baseline = by_state(values, self.baseline)[..., None]
        return baseline + value if self.link == IDENTITY else baseline * value

    def start(self, rng: np.random.Generator) -> Values:
        """Slight effects, from which to search for modes."""
        values = {k: x for part in self.varying for k, x in part.start(rng).items()}
        if (weights := self.coefficients) is not None:
            values[weights.name] = weights.draw(rng) / 10
        return values

    def start_at(self, typical: np.ndarray, rng: np.random.Generator) -> Values:
        """Likewise, with the intercept that gives the `typical` values (*cells)."""
        values = self.start(rng)
        if self.baseline is not None:
            return values | {self.baseline.name: typical}
        assert self.coefficients
        assert self.terms
        weights, offsets = values[self.coefficients.name], self.terms.is_offset
        weights[..., 1:][..., offsets] = self.terms.labels[..., offsets] >= 0
        with np.errstate(all="ignore"):
            weights[..., 0] += self.link.of(np, typical) - weights @ self.centre
        return values


def by_state(values: Tensors, parameter: Parameter) -> Array:
    """A parameter's value with an axis for states, of length 1 if they share it."""
    if set(parameter.dims) & set(STATE_DIMS):
        return values[parameter.name]
    return values[parameter.name][(..., None, *[slice(None)] * len(parameter.dims))]


def coefficients(
    name: str, given: Stated, terms: Terms, dim: str, centre: np.ndarray | None = None
) -> Parameter:
    """Coefficients in the terms' own units, along `dim`.

    With a `centre`, the first is the intercept, and its default prior holds there. What is `given`
    has no entries for offsets.
    """
    first = int(centre is not None)
    names = ("Intercept",) * first + terms.names
    labels = np.concatenate([terms.by_name[None][..., None][..., :first], terms.labels], -1)
    is_offset, n = np.append(np.zeros(first, bool), terms.is_offset), len(names)
    axes = terms.layout.axes | {dim: names}
    stated = axes | {dim: tuple(x for x, out in zip(names, is_offset, strict=True) if not out)}
    wanted = len(stated[dim])
    if isinstance(given, Mapping) and not given.keys() <= set(names):
        raise ValueError(
            f"coefficients must be an array over ({', '.join(axes)}), or a dict by the terms "
            f"{list(stated[dim])}."
        )
    if are_numbers(given) and np.ndim(given) and np.shape(given)[-1] not in (1, wanted) and n > 1:
        raise ValueError(
            f"coefficients has {np.shape(given)[-1]} terms, but the formula gives "
            f"{list(stated[dim])}. If the data lacks a level, declare it in a pandas Categorical."
        )
    basis, remark, offsets = np.eye(n), "", 1.0 * is_offset * (labels >= 0)
    sets = Sets.along(np.where(is_offset, -1, labels))
    if isinstance(given, Standardised):
        basis[first:, first:] = spread(given.basis, (n - first,) * 2, "The basis of the terms")
        if centre is not None:
            basis[1:, 0] = -basis[1:, 1:] @ centre
        given, remark = given.prior, " on standardised covariates"
    elif sets.firsts.all():
        return stated_parameter(name, given, axes, REAL)
    elif are_numbers(given):
        _require_equal(stated_parameter(name, given, stated, REAL), sets, ~is_offset)
    if not sets.used.any():
        return Constant(name, tuple(axes), offsets @ basis)
    free = stated_parameter(f"{name}_free", given, stated, REAL, sets.firsts[..., ~is_offset])
    return Mapped(
        name,
        tuple(axes),
        (free,),
        _placed,
        _picked,
        (sets.positions, 1.0 * sets.used, offsets, basis, 1.0 * sets.firsts),
        np.append(sets.marks(free.fingerprint()), offsets[..., None], -1),
        free.describe() + remark,
    )


def _require_equal(stated: Parameter, sets: Sets, kept: np.ndarray) -> None:
    value, (positions, used, firsts) = np.asarray(stated.constant), (x[..., kept] for x in sets)
    if (value[firsts][positions[used]] != value[used]).any():
        raise ValueError("coefficients differ where shared= says that they are one. Correct them.")


def _placed(
    xp: Namespace,
    free: Array,
    positions: Array,
    used: Array,
    offsets: Array,
    basis: Array,
    _: Array,
) -> Array:
    return ((free[..., positions] * used + offsets)[..., None] * basis).sum(-2)


def _picked(value: np.ndarray, *constants: np.ndarray) -> tuple[np.ndarray]:
    *_, basis, firsts = constants
    return ((value @ np.linalg.inv(basis))[..., firsts > 0],)

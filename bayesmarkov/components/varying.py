"""Smooths and group effects: terms whose many coefficients share a spread that is learned."""

import re

import numpy as np

from ..data.aligned import Labels
from ..data.design import NOBODY, Extra, hashed
from ..data.formula import Group
from ..kernels.keyed import normals
from ..priors.covariance import covariance
from ..priors.deviations import Deviations
from ..priors.domains import POSITIVE
from ..priors.entries import stated_parameter
from ..priors.named import Named, Stated
from ..priors.parameter import DRAW_KEYS, Array, Namespace, Parameter, Tensors, Values, lifted
from ..priors.tied import Sets, tied
from .component import Binding
from .terms import Terms

_LKJ = 2.0


class Varying:
    """One smooth or group of a formula, under names that start with `name`.

    `width` is the size of a large effect, and `information` what one step says about the
    predictor of one cell, as a precision. Both broadcast to the cells.
    """

    def __init__(
        self,
        name: str,
        extra: Extra,
        terms: Terms,
        binding: Binding,
        z: np.ndarray,
        sd: Stated,
        width: float | np.ndarray,
        information: float | np.ndarray,
    ) -> None:
        self.extra, cells, labels = extra, terms.layout.axes, terms.by_name[extra.name]
        sets, n, own = Sets.of(labels), len(extra.effects), z[:, extra.columns]
        if isinstance(extra.kind, Group):
            levels, squares = f"{_identifier(extra.kind.by)}_level", np.square(own[:, 1:])
            at, size = own[:, 0].astype(int), len(extra.levels)
            amounts = np.column_stack([np.bincount(at, x, size) for x in squares.T])
            sizes = np.sqrt(squares.sum(0) / max(len(z), 1))
        else:
            levels, amounts, sizes = f"{name}_basis", np.square(own).sum(0)[:, None], np.ones(1)
        effects: dict[str, Labels] = {f"{name}_term": extra.effects} if n > 1 else {}

        def default() -> Named:
            scale = np.asarray(width)[..., None] / np.where(sizes > 0, sizes, 1.0) / 2
            return Named("HalfStudentT", (3.0, scale if effects else scale[..., 0]))

        given = binding.defaults.prior(f"{name}_sd", default) if sd is None else sd
        each = Sets.along(labels[..., None].repeat(n, -1)) if effects else sets
        free = stated_parameter(f"{name}_sd_free", given, cells | effects, POSITIVE, each.firsts)
        spreads: list[Parameter] = [tied(f"{name}_sd", cells | effects, each, free)]
        self.coords = effects | {levels: extra.levels}
        if effects:
            self.coords[f"{name}_term_2"] = extra.effects
            square = dict.fromkeys((*effects, f"{name}_term_2"), extra.effects)
            rows: dict[str, Labels] = {f"{name}_set": tuple(range(len(sets.sizes)))}
            free = covariance(f"{name}_correlation_free", rows | square, 1.0, _LKJ, 0.0).unnamed()
            spreads.append(tied(f"{name}_correlation", cells | square, sets, free))
        by_set = np.broadcast_to(information, labels.shape)[sets.firsts] * sets.sizes
        self.effects = Deviations(
            f"{name}_effects",
            (*cells, levels, *effects),
            sets,
            by_set[:, None, None] * amounts,
            spreads[0].name,
            spreads[1].name if effects else None,
        )
        self.parameters = (*spreads, self.effects)

    def __call__(self, xp: Namespace, values: Tensors, z: np.ndarray) -> Array:
        """(..., *cells, entries), given the columns `z` of all extras."""
        name, own = self.effects.name, z[:, self.extra.columns]
        if not isinstance(self.extra.kind, Group):
            return times(xp, values[name], lifted(xp, f"{name}_basis", own.T))
        effects = values[name] if self.effects.correlation else values[name][..., None]
        levels, n = own[:, 0].astype(np.int64), len(self.extra.levels)
        if (unfitted := (levels == NOBODY) | (levels >= n)).any():
            new, places = np.unique(levels[unfitted], return_inverse=True)
            effects = np.concatenate([effects, self._of_newcomers(values, new)], -2)
            levels[unfitted] = n + places
        picked = effects[..., lifted(xp, f"{name}_levels", levels), :]
        if self.extra.effects == ("Intercept",):
            return picked[..., 0]
        slopes = (lifted(xp, f"{name}_by_{j}", x) for j, x in enumerate(own[:, 1:].T))
        return sum(picked[..., j] * x for j, x in enumerate(slopes))

    def _of_newcomers(self, values: Values, levels: np.ndarray) -> np.ndarray:
        """Effects from the population, which depend only on the draw and on who it is."""
        root = self.effects.root(np, values)
        *lead, n_sets, n, _ = root.shape
        keys = values.get(DRAW_KEYS, np.zeros((*lead, 2), np.int64))[..., 1].ravel()
        scores = normals(keys, levels + hashed(self.effects.name), n_sets * n)
        scores = scores.reshape(*lead, len(levels), n_sets, n).swapaxes(-3, -2)
        placed = self.effects.placed(np, scores @ root.mT * (levels != NOBODY)[:, None])
        return placed if self.effects.correlation else placed[..., None]

    def start(self, rng: np.random.Generator) -> Values:
        sd, *correlation, _ = self.parameters
        values = {p.name: p.draw(rng) for p in correlation}
        values[sd.name] = sd.nearest(np.median(sd.draw(rng, (3,)), 0) / 3)
        return values | {self.effects.name: self.effects.given(values).slight(rng)}


def varying_terms(
    base: str,
    terms: Terms,
    binding: Binding,
    steps: np.ndarray,
    sd: Stated,
    width: float | np.ndarray,
    information: float | np.ndarray,
) -> tuple[Varying, ...]:
    """All smooths and groups of `terms`, given the `steps` of the data that use them."""
    if sd is not None and not terms.design.extra:
        raise ValueError("sd= is for smooths and group effects, and the formula has none.")
    z = terms.design.extras(binding.data, steps)
    return tuple(
        Varying(name, extra, terms, binding, z, sd, width, information)
        for name, extra in named_extras(base, terms.design.extra).items()
    )


def named_extras(base: str, extras: dict[str, Extra]) -> dict[str, Extra]:
    """By the start of their parameters' names, such as ``mu_id`` or ``mu_s_hour``."""
    found: dict[str, Extra] = {}
    for text, extra in extras.items():
        name = stem = f"{base}_{_identifier(getattr(extra.kind, 'by', text))}"
        while name in found:
            name = f"{stem}_{len(found) + 1}" if name == stem else f"{name}_"
        found[name] = extra
    return found


def _identifier(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_")


def times(xp: Namespace, weights: Array, columns: Array) -> Array:
    """(..., n) times (n, entries). A product of two matrices compiles better than a batch."""
    if xp is np or weights.ndim <= 2:
        return weights @ columns
    product = weights.reshape((-1, weights.shape[-1])) @ columns
    return product.reshape((*(weights.shape[i] for i in range(weights.ndim - 1)), -1))

"""The Dirichlet prior on rows of probabilities."""

from collections.abc import Hashable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from ..data.aligned import Labels, aligned, distribution, numeric, position
from .defaults import Defaults
from .named import Stated
from .rows import Rows

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Dirichlet:
    """Independent Dirichlet priors on the rows of a matrix, or on one distribution.

    Parameters
    ----------
    concentration : float, (columns,) or (rows, columns)
        Prior counts; 1 is flat. pandas objects are aligned by label.
    sticky : float
        Added to the diagonal's concentration.
    allowed : (rows, columns) bool, optional
        False makes an entry exactly zero in every draw.
    absorbing : labels
        States that are never left.
    fixed : dict, optional
        ``{(row label, column label): probability}``, or ``{label: probability}`` for one
        distribution. A row's other entries share what is left.

    Examples
    --------
    >>> prior = Dirichlet(0.5, sticky=10, absorbing=["default"])
    """

    concentration: Stated = None
    sticky: float = 0.0
    allowed: Stated = None
    absorbing: Iterable[Hashable] = ()
    fixed: Mapping[Hashable, float] | None = None

    def __post_init__(self) -> None:
        for name in ("concentration", "allowed", "fixed"):
            object.__setattr__(self, name, deepcopy(getattr(self, name)))
        single = isinstance(self.absorbing, str) or not np.iterable(self.absorbing)
        object.__setattr__(self, "absorbing", (self.absorbing,) if single else (*self.absorbing,))
        given = 1.0 if self.concentration is None else self.concentration
        values = numeric(
            [*given.values()] if isinstance(given, Mapping) else given, "concentration"
        )
        if not np.all(np.isfinite(values) & (values >= 0)) or not values.any():
            raise ValueError(
                "concentration must be positive and finite. To rule an entry out, use allowed=."
            )
        sticky = numeric(self.sticky, "sticky")
        if sticky.ndim or not 0 <= sticky < np.inf:
            raise ValueError(f"sticky must be one number, 0 or more, not {self.sticky!r}.")
        if not isinstance(self.fixed, Mapping | None):
            raise ValueError("fixed must be a dict such as {('a', 'b'): 0.1}.")


def _prior_rows(name: str, prior: Dirichlet, axes: dict[str, Labels], defaults: Defaults) -> Rows:
    labels = tuple(axes.values())
    given = prior.concentration
    given = defaults.prior(name, lambda: 1.0) if given is None else given
    concentration = aligned(given, labels, f"{name}: concentration")
    allowed = aligned(1 if prior.allowed is None else prior.allowed, labels, f"{name}: allowed")
    if not np.isin(allowed, (0, 1)).all():
        raise ValueError(f"{name}: allowed must hold only True and False.")
    free, fixed = allowed > 0, np.zeros(concentration.shape)
    if prior.sticky or prior.absorbing:
        if len(labels) != 2 or len(labels[0]) != len(labels[1]):
            raise ValueError(f"{name} is not square, so leave out sticky= and absorbing=.")
        concentration += prior.sticky * np.eye(len(concentration))
    for state in prior.absorbing:
        k = position(state, labels[0], f"{name}: absorbing")
        free[k], fixed[k, k] = False, 1.0
    for key, probability in (prior.fixed or {}).items():
        entry = _entry(key, labels, f"{name}: fixed")
        if not 0 <= numeric(probability, f"{name}: fixed") <= 1:
            raise ValueError(f"{name}: fixed[{key!r}] is {probability!r}, not a probability.")
        if not free[entry] and probability != fixed[entry]:
            raise ValueError(
                f"{name}: fixed[{key!r}] contradicts allowed= or absorbing=. Remove one."
            )
        free[entry], fixed[entry] = False, probability

    left = 1 - fixed.sum(-1)
    free &= (left > _ROUNDING)[..., None]
    faults = {
        "has fixed probabilities that add up to more than 1. Lower them": left < -_ROUNDING,
        "cannot add up to 1. Allow another entry, or list the state in absorbing=": (
            (left > _ROUNDING) & ~free.any(-1)
        ),
        "has a concentration of 0. Make it positive, or rule the entry out with allowed=": (
            (free & (concentration == 0)).any(-1)
        ),
    }
    for fault, at in faults.items():
        if at.any():
            row = f" row {labels[0][at.argmax()]!r}" if len(labels) == 2 else ""
            raise ValueError(f"{name}{row} {fault}.")
    return Rows(name, tuple(axes), concentration * free, fixed)


def stated_rows(name: str, given: object, axes: dict[str, Labels], defaults: Defaults) -> Rows:
    """Rows under a `Dirichlet` prior, or fixed at the probabilities `given`."""
    if isinstance(given, Dirichlet):
        return _prior_rows(name, given, axes, defaults)
    *rows, columns = axes.values()
    if not rows:
        fixed = distribution(given, columns, name)
    else:
        matrix = aligned(given, (*rows, columns), name)
        named = zip(rows[0], matrix, strict=True)
        fixed = np.array([distribution(row, columns, f"{name} row {k!r}") for k, row in named])
    return Rows(name, tuple(axes), np.zeros(fixed.shape), fixed)


def _entry(key: Hashable, labels: tuple[Labels, ...], argument: str) -> tuple[int, ...]:
    parts = key if len(labels) == 2 else (key,)
    if not isinstance(parts, tuple) or len(parts) != len(labels):
        raise ValueError(f"{argument} needs (row, column) pairs as keys, not {key!r}.")
    return tuple(position(p, axis, argument) for p, axis in zip(parts, labels, strict=True))

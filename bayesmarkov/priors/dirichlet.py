"""The Dirichlet prior on rows of probabilities."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.aligned import Labels, aligned, as_labels, distribution, numeric, position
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
        Prior counts; 1 is flat. pandas objects are aligned by label. By default they are at most
        1, and smaller where many rare or unseen entries would outweigh the data.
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
        object.__setattr__(self, "absorbing", as_labels(self.absorbing))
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


class Evidence(NamedTuple):
    """What the data holds for some rows: their counts, and the default for their free entries."""

    amounts: Callable[[], np.ndarray]
    concentration: Callable[[np.ndarray], np.ndarray]


def _constraints(
    name: str, prior: Dirichlet, labels: tuple[Labels, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stated concentration, the free entries and the fixed probabilities."""
    given = 0.0 if prior.concentration is None else prior.concentration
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
            (free & (concentration == 0)).any(-1) & (prior.concentration is not None)
        ),
    }
    for fault, at in faults.items():
        if at.any():
            row = f" row {labels[0][at.argmax()]!r}" if len(labels) == 2 else ""
            raise ValueError(f"{name}{row} {fault}.")
    return concentration, free, fixed


def _fixed(name: str, given: object, labels: tuple[Labels, ...]) -> np.ndarray:
    if len(labels) == 1:
        return distribution(given, labels[0], name)
    named = zip(labels[0], aligned(given, labels, name), strict=True)
    return np.array([distribution(row, labels[1], f"{name} row {k!r}") for k, row in named])


def stated_rows(
    name: str,
    given: object,
    axes: dict[str, Labels],
    defaults: Defaults,
    evidence: Evidence,
    last_states: np.ndarray | None = None,
) -> Rows:
    """Rows under a `Dirichlet` prior, or fixed at the probabilities `given`.

    With `last_states`, that of each row, `given` has one row for each state.
    """
    labels, dims = tuple(axes.values()), tuple(axes)
    own = labels if last_states is None else (labels[1], labels[1])
    at = slice(None) if last_states is None else last_states
    if not isinstance(given, Dirichlet):
        fixed = _fixed(name, given, own)[at]
        return Rows(name, dims, np.zeros(fixed.shape), fixed)
    concentration, free, fixed = (x[at] for x in _constraints(name, given, own))
    if given.concentration is None:
        default = defaults.prior(name, lambda: evidence.concentration(free))
        concentration += aligned(default, labels, f"{name}: concentration")
    return Rows(name, dims, concentration * free, fixed).expecting(evidence.amounts)


def _entry(key: Hashable, labels: tuple[Labels, ...], argument: str) -> tuple[int, ...]:
    parts = key if len(labels) == 2 else (key,)
    if not isinstance(parts, tuple) or len(parts) != len(labels):
        raise ValueError(f"{argument} needs (row, column) pairs as keys, not {key!r}.")
    return tuple(position(p, axis, argument) for p, axis in zip(parts, labels, strict=True))

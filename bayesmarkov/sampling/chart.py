"""Coordinates for all the values that a model allows, whatever its priors.

Probabilities and rates are squares of coordinates. A maximum at zero is then an ordinary peak,
which a logarithm would put at infinity.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..binding.model import BoundModel
from ..components.component import Component
from ..emissions.multivariate import BoundMvNormal
from ..emissions.parametric import ParametricChannel
from ..priors.covariance import covariance
from ..priors.domains import FRACTION, NON_NEGATIVE, POSITIVE, REAL, Domain
from ..priors.mapped import Mapped, positions_in
from ..priors.named import Named, are_numbers
from ..priors.parameter import Array, Namespace, Parameter, Tensors, Values
from ..priors.rows import Rows

_TRANSITION_DOMAINS = {"rates": NON_NEGATIVE, "concentration": POSITIVE}


class _Piece(NamedTuple):
    """One parameter, or a part of one."""

    domains: list[Domain]  # of each coordinate
    n_parameters: int
    value: Callable[[Namespace, Array], Array]
    position: Callable[[np.ndarray], np.ndarray]  # from values (D, ...) to (D, coordinates)


def _fixed(value: np.ndarray) -> _Piece:
    return _Piece([], 0, lambda xp, z: value, lambda x: np.empty((len(x), 0)))


def _entries(shape: tuple[int, ...], domain: Domain) -> _Piece:
    low, width, size = domain.low, domain.high - domain.low, int(np.prod(shape))

    def value(xp: Namespace, z: Array) -> Array:
        z = z.reshape(shape)
        if np.isinf(low):
            return z
        if np.isinf(width):
            return low + (z * z if domain.closed else xp.exp(z))
        return low + width * (xp.sin(z) ** 2 if domain.closed else 1 / (1 + xp.exp(-z)))

    def position(x: np.ndarray) -> np.ndarray:
        x = x.reshape(len(x), size)
        if np.isinf(low):
            return x
        x = np.maximum(x - low, 1e-300)
        if np.isinf(width):
            return np.sqrt(x) if domain.closed else np.log(x)
        x = np.minimum(x / width, 1 - 1e-16)
        return np.arcsin(np.sqrt(x)) if domain.closed else np.log(x / (1 - x))

    return _Piece([domain] * size, size, value, position)


def _rows(rows: Rows) -> _Piece:
    free, mass, fixed = rows.free, rows.shared_mass, rows.fixed
    at, settled = positions_in(free), 1.0 * ~free.any(-1, keepdims=True)

    def value(xp: Namespace, z: Array) -> Array:
        weights = (z * z)[at] * (1.0 * free)
        return weights / (weights.sum(-1, keepdims=True) + settled) * mass + fixed

    def position(x: np.ndarray) -> np.ndarray:
        return np.sqrt(x[:, free] / mass[free])

    return _Piece([NON_NEGATIVE] * int(free.sum()), int(rows.sticks.sum()), value, position)


def _joined(
    parts: list[_Piece],
    forward: Callable[..., object],
    backward: Callable[..., tuple[np.ndarray, ...]],
    constants: tuple[np.ndarray, ...] = (),
) -> _Piece:
    edges = np.cumsum([0, *(len(part.domains) for part in parts)]).tolist()

    def value(xp: Namespace, z: Array) -> Array:
        own = (part.value(xp, z[edges[i] : edges[i + 1]]) for i, part in enumerate(parts))
        return forward(xp, *own, *constants)

    def position(x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # in entries that `backward` then drops
            pairs = zip(parts, backward(x, *constants), strict=True)
        return np.concatenate([part.position(own) for part, own in pairs], axis=1)

    domains = [domain for part in parts for domain in part.domains]
    return _Piece(domains, sum(part.n_parameters for part in parts), value, position)


def _shape(parameter: Parameter) -> tuple[int, ...]:
    return np.shape(parameter.draw(np.random.default_rng(0)))


def _piece(parameter: Parameter, domain: Domain) -> _Piece:
    if parameter.constant is not None:
        return _fixed(parameter.constant)
    if isinstance(parameter, Rows):
        return _rows(parameter)
    if not isinstance(parameter, Mapped):
        return _entries(_shape(parameter), domain)
    if parameter.domains:
        parts = [*map(_within, parameter.parts, parameter.domains, strict=True)]
    else:
        parts = [_piece(part, domain) for part in parameter.parts]
    return _joined(parts, parameter.forward, parameter.backward, parameter.constants)


def _within(parameter: Parameter, domain: Domain) -> _Piece:
    """Going through the parts of a bounded parameter would keep its prior's floor."""
    has_own = isinstance(parameter, Mapped) and parameter.domains
    if domain == REAL or parameter.constant is not None or has_own:
        return _piece(parameter, domain)
    return _entries(_shape(parameter), domain)


def _covariance(parameter: Parameter, channel: BoundMvNormal) -> _Piece:
    sigma = vars(channel.model)["sigma"]
    sigma = sigma if are_numbers(sigma) else Named("HalfNormal", (1.0,))
    axes = channel.axes("cov") | {dim: channel.coords[dim] for dim in parameter.dims[-2:]}
    unfloored = covariance(parameter.name, axes, sigma, 1.0, 0.0)
    scales, partials = unfloored.parts
    unused = _fixed(np.full(_shape(partials), 0.5))
    parts = [_piece(scales, POSITIVE), _piece(partials, FRACTION) if channel.size > 1 else unused]
    return _joined(parts, unfloored.forward, unfloored.backward, unfloored.constants)


def _piece_of(parameter: Parameter, owner: Component) -> _Piece:
    if not isinstance(owner, ParametricChannel):
        return _piece(parameter, _TRANSITION_DOMAINS.get(parameter.name, REAL))
    name = parameter.name.removeprefix(owner.prefix)
    if isinstance(owner, BoundMvNormal) and name == "cov":
        return _covariance(parameter, owner)
    return _within(parameter, owner.model.domains.get(name, REAL))


class Chart:
    """The maps between a position (size,) and the values of the unknowns.

    Attributes
    ----------
    names : (size,) str
        The parameter that each coordinate belongs to.
    squared : (size,) bool
        Coordinates that reach the end of their range at 0.
    logs, spreads : (size,) bool
        Those that reach it only at infinity, and of these those by which a density narrows.
    periods : (size,)
        Of angles; 0 elsewhere.
    can_collapse : bool
        Whether one state can narrow onto a point while the others explain the rest.
    """

    def __init__(self, model: BoundModel) -> None:
        pieces: dict[str, _Piece] = {}
        spreads: list[bool] = []
        self.can_collapse = False
        for owner, unknowns in _unknowns_by_owner(model):
            continuous = isinstance(owner, ParametricChannel) and not owner.discrete
            for parameter in unknowns:
                pieces[parameter.name] = piece = _piece_of(parameter, owner)
                own = [continuous and _is_logged(x) for x in piece.domains]
                spreads += own
                by_state = "state" in parameter.dims and len(model.states) > 1
                self.can_collapse |= any(own) and by_state and len(unknowns) > 1
        self._whole = _joined(
            list(pieces.values()),
            lambda xp, *values: dict(zip(pieces, values, strict=True)),
            lambda values: tuple(values[name] for name in pieces),
        )
        domains, self.n_parameters = self._whole.domains, self._whole.n_parameters
        self.size, self.spreads = len(domains), np.array(spreads, bool)
        self.names = np.array([name for name, piece in pieces.items() for _ in piece.domains])
        self.squared = np.array([domain.closed for domain in domains], bool)
        self.logs = np.array([_is_logged(domain) for domain in domains], bool)
        self.periods = np.array([domain.period for domain in domains])

    def values(self, xp: Namespace, position: Array) -> Tensors:
        return self._whole.value(xp, position)  # type: ignore[return-value]

    def positions(self, values: Values) -> np.ndarray:
        """(D, size), given values (D, ...)."""
        return self._whole.position(values)  # type: ignore[arg-type]


def _is_logged(domain: Domain) -> bool:
    return bool(np.isfinite(domain.low)) and not domain.closed


def _unknowns_by_owner(model: BoundModel) -> Iterator[tuple[Component, list[Parameter]]]:
    for owner in model.components:
        yield owner, [p for p in owner.parameters if p.name not in model.constants]

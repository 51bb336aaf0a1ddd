"""A model bound to its labels and priors: initial distribution x transition x emission."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from ..components.component import Component
from ..components.initial import Conditioning, Initial, Stationary
from ..components.space import StateSpace
from ..data import VALUE, Sequences
from ..data.aligned import STATE_DIMS, Labels
from ..data.limits import FEWER_DRAWS, require_room
from ..emissions.channel import Channel
from ..emissions.known import KnownStates
from ..kernels.support import first_impossible_step
from ..kernels.tables import Tables
from ..priors.defaults import Defaults
from ..priors.named import Stated
from ..priors.parameter import Array, Namespace, Parameter, Tensors, Values, lifted
from ..transitions.transition import BoundTransition
from .encoding import Encoded, encode
from .pivot import Features

KNOWN = "__known_state__"
"""The key of a hidden model's column of partly known states."""

_RESERVED = "chain draw step sequence time horizon probability state states".split()  # noqa: SIM905


class Specification(Protocol):
    """A `MarkovChain`, which also has an `order`, or an `HMM`, which also has an `emission`."""

    @property
    def states(self) -> Stated: ...
    @property
    def initial(self) -> Stated: ...
    @property
    def transition(self) -> Stated: ...


@dataclass(frozen=True, eq=False)
class BoundModel:
    """The components of `specification`. An observed chain's only channel shows the state."""

    specification: Specification
    defaults: Defaults
    initial: Initial
    transition: BoundTransition
    channels: tuple[Channel, ...]

    def __post_init__(self) -> None:
        if isinstance(self.initial, Stationary) and "stationary" not in self.dims:
            raise ValueError(
                "initial='stationary' needs one stationary distribution, but the transitions vary "
                "by subject or have several closed classes. Estimate or fix the initial "
                "distribution instead."
            )

    @property
    def space(self) -> StateSpace:
        return self.transition.space

    @property
    def states(self) -> Labels:
        return self.space.states

    @property
    def components(self) -> tuple[Component, ...]:
        return self.initial, self.transition, *self.channels

    @property
    def emissions(self) -> tuple[Channel, ...]:
        """The channels that do not simply show the state: none, in an observed chain."""
        return tuple(x for x in self.channels if not isinstance(x, KnownStates))

    @property
    def outputs(self) -> dict[str, Channel]:
        """The channels by the name of their observations in results."""
        return {output_name(x.key): x for x in self.channels if x.key != KNOWN}

    @property
    def conditions(self) -> bool:
        """Whether each sequence's first seen state is taken as given."""
        return isinstance(self.initial, Conditioning)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(p for component in self.components for p in component.parameters)

    @cached_property
    def constants(self) -> Values:
        return {p.name: value for p in self.parameters if (value := p.constant) is not None}

    @cached_property
    def unknowns(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.name not in self.constants)

    @cached_property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """Of every parameter, and of all that follows from them."""
        derived = {k: x for component in self.components for k, x in component.derived_dims.items()}
        return derived | {p.name: p.dims for p in self.parameters}

    @cached_property
    def coords(self) -> dict[str, Labels]:
        coords = dict.fromkeys(STATE_DIMS, self.states) | {
            self.space.origin_dim: self.space.origins
        }
        return coords | {k: x for component in self.components for k, x in component.coords.items()}

    def require_room(self, shape: tuple[int, ...]) -> None:
        """Refuse draws with the leading axes `shape` if they are too large."""
        for parameter in self.parameters:
            sizes = tuple(len(self.coords[dim]) for dim in parameter.dims)
            require_room(shape + sizes, f"The draws of {parameter.name}", FEWER_DRAWS)

    # Values

    def derived(self, xp: Namespace, values: Tensors) -> Tensors:
        """All that follows from the parameters' `values`."""
        found: Tensors = {}
        for component in (*self.channels, self.transition, self.initial):
            found |= component.derived(xp, values | found)
        return found

    def features(self, values: Values) -> Features:
        """Draws (D, ...) as they tell states apart.

        An intercept counts at typical terms, since far from them it is mostly noise.
        """
        centred = dict(values)
        for own in (x for component in self.components for x in component.predictors):
            if own.baseline is None and (name := own.coefficients.name) in values:
                centred[name] = np.array(values[name])
                centred[name][..., 0] = values[name] @ own.centre
        return Features.of(self.dims, centred)

    def _with_constants(self, values: Values, shape: tuple[int, ...]) -> Values:
        return {k: np.broadcast_to(x, shape + x.shape) for k, x in self.constants.items()} | values

    def completed(self, values: Values, shape: tuple[int, ...]) -> Values:
        """`values` of the unknowns, with leading axes `shape`, and all that follows from them."""
        values = self._with_constants(values, shape)
        return values | self.derived(np, values)

    def prior_draws(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Values:
        self.require_room(shape)
        values = self._with_constants({}, shape)
        for parameter in self.unknowns:
            values[parameter.name] = parameter.given(values).draw(rng, shape)
        return self.completed(values, shape)

    # Tables

    def encode(self, data: Sequences) -> Encoded:
        observations = tuple(channel.index(data) for channel in self.channels)
        seen = reduce(np.logical_or, (each.codes >= 0 for each in observations))
        moves = self.transition.index(data, seen)
        shape = moves.size, self.space.size, self.space.size
        require_room(shape, "The distinct matrices", "Round covariates and times, or merge states.")
        return encode(self.initial.index(data), moves, observations, data.offsets)

    def assembled(
        self, xp: Namespace, values: Tensors, encoded: Encoded, starts: np.ndarray
    ) -> tuple[Array, Array, Array]:
        """The initial rows, matrices and log emission rows of `Tables`, from completed `values`.

        `starts` picks each sequence's initial row; -1 gives all states the weight 1.
        """
        n, initial = self.space.size, self.initial.table(xp, values, encoded.starts.inputs)
        if starts.any() or encoded.starts.size > 1:
            initial = _with_row(xp, initial, n, 1.0)[..., lifted(xp, "starts", starts), :]
        emitted = [
            _with_row(xp, channel.table(xp, values, seen.inputs), n, 0.0)
            for channel, seen in zip(self.channels, encoded.observations, strict=True)
        ]
        if len(emitted) > 1:
            picks = (lifted(xp, f"picks_{c}", x) for c, x in enumerate(encoded.picks))
            emitted = [table[..., x, :] for table, x in zip(emitted, picks, strict=True)]
        matrices = self.transition.table(xp, values, encoded.moves.inputs)
        return initial, matrices, sum(emitted[1:], emitted[0])

    def tables(self, values: Values, encoded: Encoded) -> list[Tables]:
        """What the kernels take, for each of the completed `values` (D, ...)."""
        initial, matrices, emission = self.assembled(np, values, encoded, encoded.starts.codes)
        n_draws, n, moves = len(matrices), self.space.size, encoded.moves.codes
        if self.conditions and (waiting := encoded.before_given).any():
            # Until its first seen state, a chain that conditions on that state stays where it is.
            moves = np.where(waiting, np.int32(matrices.shape[1]), moves)
            matrices = np.concatenate([matrices, np.broadcast_to(np.eye(n), (n_draws, 1, n, n))], 1)

        def of_draw(table: np.ndarray, d: int, ndim: int) -> np.ndarray:
            return np.require(table[d] if table.ndim > ndim else table, float, ["C", "W"])

        return [
            Tables(
                of_draw(initial, d, 2).copy(),
                of_draw(matrices, d, 3).copy(),
                moves,
                of_draw(emission, d, 2),
                encoded.rows,
                encoded.offsets,
            )
            for d in range(n_draws)
        ]


def _with_row(xp: Namespace, table: Array, n: int, value: float) -> Array:
    """`table` (..., entries, size) with a last row of `value`, which the index -1 picks."""
    if xp is not np:
        return xp.concatenate([table, np.full((1, n), value)])
    *lead, entries, _ = table.shape
    longer = np.empty((*lead, entries + 1, n))
    for k in range(n) if n <= 4 else [slice(None)]:  # quicker than a short inner loop
        longer[..., :-1, k] = table[..., k]
    longer[..., -1, :] = value
    return longer


def output_name(key: Hashable) -> str:
    """What results call the observations of a channel."""
    if key == VALUE:
        return "observations"
    name = "_".join(map(str, key)) if isinstance(key, tuple) else str(key)
    name = name.replace("/", "_")  # which a DataTree takes for a path
    return f"{name}_" if name in _RESERVED else name


def prefix_of(key: Hashable) -> str:
    """What the names of a channel's parameters start with."""
    return "" if key == VALUE else f"{output_name(key).removesuffix('_')}_"


def require_possible(tables: Tables, data: Sequences) -> None:
    """Name the first step that has probability zero, if there is one."""
    if (step := first_impossible_step(tables)) >= 0:
        raise ValueError(
            f"The data is impossible under the model at {data.where(step)}: zeros in initial, "
            "transition or emission (allowed=, absorbing=, fixed=) leave no way to get there. "
            "Correct the data, or allow that move."
        )

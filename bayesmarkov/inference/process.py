"""A model bound to its labels: initial distribution x transition prior x emission channels."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Literal

import numpy as np

from ..analysis.chain import Chain
from ..analysis.structure import Structure
from ..data import Sequences
from ..data.aligned import STATE_DIMS, Labels
from ..data.limits import FEWER_DRAWS, require_room
from ..emissions.channel import Channel
from ..kernels.support import first_impossible_step
from ..kernels.tables import Tables
from ..priors.parameter import Parameter, Values
from ..priors.rows import Rows
from ..transitions.dynamics import Dynamics
from .encoding import Encoded, encode


@dataclass(frozen=True, eq=False)
class Process:
    """The parts of a model. An observed chain's only channel shows the state itself."""

    states: Labels
    initial: Rows | Literal["stationary"] | None  # None conditions on the first seen state
    dynamics: Dynamics
    channels: tuple[Channel, ...]
    hidden: bool

    @cached_property
    def size(self) -> int:
        """The number of states in the recursions: contexts, in a chain of higher order."""
        return len(self.states) ** max(self.dynamics.order, 1)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        initial = (self.initial,) if isinstance(self.initial, Rows) else ()
        emitted = (parameter for channel in self.channels for parameter in channel.parameters)
        return (*initial, *self.dynamics.parameters, *emitted)

    @cached_property
    def constants(self) -> Values:
        return {p.name: value for p in self.parameters if (value := p.constant) is not None}

    @cached_property
    def unknowns(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.name not in self.constants)

    @cached_property
    def dims(self) -> dict[str, tuple[str, ...]]:
        dims: dict[str, tuple[str, ...]] = {"initial": ("state",), "stationary": ("state",)}
        for channel in self.channels:
            dims |= channel.derived_dims
        return dims | {p.name: p.dims for p in self.parameters}

    @cached_property
    def coords(self) -> dict[str, Labels]:
        coords = dict.fromkeys(STATE_DIMS, self.states) | self.dynamics.coords
        for channel in self.channels:
            coords |= channel.coords
        return coords

    @cached_property
    def structure(self) -> Structure:
        support = self.dynamics.support
        return Structure(np.broadcast_to(support, (self.size, self.size)).copy())

    @property
    def has_stationary(self) -> bool:
        """Whether there is exactly one stationary distribution."""
        return self.dynamics.is_steady and len(self.structure.closed) == 1

    def require_room(self, shape: tuple[int, ...]) -> None:
        """Refuse draws with the leading axes `shape` if they are too large."""
        for parameter in self.parameters:
            sizes = tuple(len(self.coords[dim]) for dim in parameter.dims)
            require_room(shape + sizes, f"The draws of {parameter.name}", FEWER_DRAWS)

    def derived(self, xp: Any, values: dict[str, Any]) -> dict[str, Any]:
        return {k: x for channel in self.channels for k, x in channel.derived(xp, values).items()}

    def completed(self, values: Values, shape: tuple[int, ...]) -> Values:
        """`values` of the unknowns, with leading axes `shape`, and all that follows from them."""
        fixed = {k: np.broadcast_to(x, shape + x.shape) for k, x in self.constants.items()}
        values = fixed | values
        values |= self.derived(np, values)
        if self.has_stationary and "stationary" not in values:
            n = self.size
            steady = self.dynamics.steady(np, values).reshape(-1, n, n)
            laws = Chain(
                np.require(steady, float, ["C", "W"]), self.structure, drawn=True
            ).class_laws
            values["stationary"] = laws.reshape(*shape, n)
        if self.initial == "stationary":
            values["initial"] = values["stationary"]
        return values

    def prior_draws(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Values:
        self.require_room(shape)
        values = {k: np.broadcast_to(x, shape + x.shape) for k, x in self.constants.items()}
        for parameter in self.unknowns:
            values[parameter.name] = parameter.given(values).draw(rng, shape)
        return self.completed(values, shape)

    def encode(self, data: Sequences) -> Encoded:
        observations = tuple(channel.observe(data) for channel in self.channels)
        seen = reduce(np.logical_or, (each.codes >= 0 for each in observations))
        encoded = encode(self.dynamics.design(data, seen), observations, data.offsets)
        shape = len(encoded.design.inputs), self.size, self.size
        require_room(shape, "The distinct matrices", "Round covariates and times, or merge states.")
        if self.hidden:
            shape_of_pass = max(data.lengths.max(), encoded.picks.shape[1]), self.size
            require_room(shape_of_pass, "One forward pass", "Use fewer states, or less data.")
        return encoded

    def log_emission(
        self, values: Values, encoded: Encoded, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """The shared table (..., U, K), or those `rows` of it."""
        parts = []
        picked = encoded.picks if rows is None else encoded.picks[:, rows]
        for channel, seen, picks in zip(self.channels, encoded.observations, picked, strict=True):
            whole = rows is None or len(seen.distinct) <= len(rows)
            density = channel.log_density(values, seen.distinct if whole else seen.distinct[picks])
            table = np.empty((*density.shape[:-2], density.shape[-2] + whole, self.size))
            for k in range(self.size if self.size <= 4 else 0):  # quicker than a short inner loop
                table[..., : density.shape[-2], k] = density[..., k]
            if self.size > 4:
                table[..., : density.shape[-2], :] = density
            table[..., -1 if whole else picks < 0, :] = 0.0
            in_order = not whole or (rows is None and len(self.channels) == 1)
            parts.append(table if in_order else table.take(picks, axis=-2))
        return reduce(np.add, parts)

    def tables(self, values: Values, encoded: Encoded) -> list[Tables]:
        """What the kernels take, for each of the completed `values` (D, ...)."""
        matrices = self.dynamics.matrices(np, values, encoded.design.inputs)
        n_draws, moves = len(matrices), encoded.design.moves
        initial = values.get("initial", np.ones((n_draws, self.size)))
        if "initial" not in values and (waiting := encoded.waiting).any():
            # Until its first seen state, a chain that conditions on that state stays where it is.
            stay = np.broadcast_to(np.eye(self.size), (n_draws, 1, self.size, self.size))
            moves = np.where(waiting, np.int32(matrices.shape[1]), moves)
            matrices = np.concatenate([matrices, stay], axis=1)
        emission = np.require(self.log_emission(values, encoded), float, ["C", "W"])
        return [
            Tables(
                np.array(initial[d, None], order="C"),
                np.array(matrices[d], order="C"),
                moves,
                emission[d] if emission.ndim == 3 else emission,
                encoded.rows,
                encoded.offsets,
            )
            for d in range(n_draws)
        ]


def require_possible(tables: Tables, data: Sequences) -> None:
    """Name the first step that has probability zero, if there is one."""
    if (step := first_impossible_step(tables)) >= 0:
        raise ValueError(
            f"The data is impossible under the model at {data.where(step)}: zeros in initial, "
            "transition or emission (allowed=, absorbing=, fixed=) leave no way to get there. "
            "Correct the data, or allow that move."
        )

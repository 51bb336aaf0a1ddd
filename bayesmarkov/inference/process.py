"""A model bound to its labels: initial distribution x transition prior x emission channels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ..analysis.chain import Chain
from ..analysis.structure import Structure
from ..data import Sequences
from ..data.aligned import Labels
from ..emissions.channel import Channel
from ..kernels.support import first_impossible_step
from ..kernels.tables import Tables
from ..priors.parameter import STATE_DIMS, Parameter, Values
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
        derived = {"initial": ("state",), "stationary": ("state",)}
        return derived | {p.name: p.dims for p in self.parameters}

    @cached_property
    def coords(self) -> dict[str, Labels]:
        coords = dict.fromkeys(STATE_DIMS, self.states)
        for channel in self.channels:
            coords |= channel.coords
        return coords

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.dynamics.support)

    @property
    def has_stationary(self) -> bool:
        """Whether there is exactly one stationary distribution."""
        return len(self.structure.closed) == 1

    def completed(self, values: Values, shape: tuple[int, ...]) -> Values:
        """`values` of the unknowns, with leading axes `shape`, and all that follows from them."""
        values = {
            k: np.broadcast_to(x, shape + x.shape) for k, x in self.constants.items()
        } | values
        if self.has_stationary and "stationary" not in values:
            n = len(self.states)
            matrices = np.require(values["transition"].reshape(-1, n, n), float, ["C", "W"])
            laws = Chain(matrices, self.structure, drawn=True).class_laws
            values["stationary"] = laws.reshape(*shape, n)
        if self.initial == "stationary":
            values["initial"] = values["stationary"]
        return values

    def encode(self, data: Sequences) -> Encoded:
        observations = tuple(channel.observe(data) for channel in self.channels)
        return encode(self.dynamics.design(data), observations, data.offsets)

    def log_emission(
        self, values: Values, encoded: Encoded, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Those `rows` of the shared table (..., U, K)."""
        total = np.zeros(())
        for channel, seen, picks in zip(
            self.channels, encoded.observations, encoded.picks[:, rows], strict=True
        ):
            density = channel.log_density(values, seen.distinct[picks])
            density[..., picks < 0, :] = 0.0
            total = total + density
        return total

    def tables(self, values: Values, encoded: Encoded) -> Tables:
        """What the kernels take, for one completed set of values."""
        initial = values.get("initial", np.ones(len(self.states)))[None]
        matrices = self.dynamics.matrices(values, encoded.design.inputs)
        return Tables(
            np.array(initial, order="C"),
            np.array(matrices, order="C"),
            encoded.design.moves,
            np.ascontiguousarray(self.log_emission(values, encoded)),
            encoded.rows,
            encoded.offsets,
        )


def require_possible(tables: Tables, data: Sequences) -> None:
    """Name the first step that has probability zero, if there is one."""
    if (step := first_impossible_step(tables)) >= 0:
        raise ValueError(
            f"The data is impossible under the model at {data.where(step)}: zeros in initial, "
            "transition or emission (allowed=, absorbing=, fixed=) leave no way to get there. "
            "Correct the data, or allow that move."
        )

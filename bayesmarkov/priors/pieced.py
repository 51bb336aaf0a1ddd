"""A parameter that is stated state by state."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..data.aligned import Labels, position
from ..data.columns import listing
from .domains import Domain
from .mapped import Mapped
from .named import Stated
from .parameter import Array, Namespace, Parameter


@dataclass(frozen=True, eq=False)
class ByState:
    """For each state a number, a prior, a formula or None: in order, or in a dict by label."""

    entries: Stated

    def values(self) -> Iterable[Stated]:
        return self.entries.values() if isinstance(self.entries, Mapping) else self.entries

    def of(self, states: Labels, argument: str) -> list[Stated]:
        if isinstance(self.entries, Mapping):
            given = {position(k, states, argument): x for k, x in self.entries.items()}
            return [given.get(k) for k in range(len(states))]
        if len(self.entries) != len(states):
            raise ValueError(
                f"{argument} has {len(self.entries)} entries, but needs one for each of the states "
                f"[{listing(states)}]. None takes the default."
            )
        return list(self.entries)


def pieced(name: str, axes: dict[str, Labels], parts: list[Parameter], domain: Domain) -> Mapped:
    """The `parts`, one for each state."""
    kinds = [(type(p), p.describe(), p.fingerprint().tobytes()) for p in parts]
    states = axes["state"]
    return Mapped(
        name,
        tuple(axes),
        tuple(parts),
        partial(_stacked, -len(axes)),
        partial(_unstacked, -len(axes)),
        (),
        np.array([[kinds.index(kind)] for kind in kinds], float),
        "; ".join(f"{state}: {p.describe()}" for state, p in zip(states, parts, strict=True)),
        domains=(domain,) * len(parts),
    )


def _stacked(axis: int, xp: Namespace, *parts: Array) -> Array:
    if xp is np:  # a fixed part has no axis over draws
        return np.stack(np.broadcast_arrays(*parts), axis)
    return xp.stack(parts, axis)


def _unstacked(axis: int, value: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.moveaxis(value, axis, 0))

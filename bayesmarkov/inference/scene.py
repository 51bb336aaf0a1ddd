"""A process, values of its parameters, and data: all that a question about states needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ..data import VALUE, Sequences
from ..data.aligned import Labels, coordinate
from ..data.columns import unrounded
from ..data.limits import require_room
from ..emissions.channel import Channel
from ..priors.parameter import DRAW_KEYS, Values
from .encoding import Encoded
from .process import Process
from .stream import Stream

KNOWN = "__known_state__"
"""The key of a hidden model's column of partly known states."""

_RESERVED = {
    "chain",
    "draw",
    "step",
    "sequence",
    "time",
    "horizon",
    "probability",
    "state",
    "states",
}


@dataclass(frozen=True, eq=False)
class Scene:
    """`values` are completed and have one leading axis, which stands for the coordinates `lead`."""

    process: Process
    values: Values
    lead: dict[str, np.ndarray]
    data: Sequences
    progressbar: bool = True

    @cached_property
    def encoded(self) -> Encoded:
        return self.process.encode(self.data)

    @property
    def n_draws(self) -> int:
        return len(self.values[DRAW_KEYS])

    def part(self, draws: Any) -> Values:
        return {name: x[draws] for name, x in self.values.items()}

    def stream_of(self, entries: int) -> Stream:
        """The stream for work that holds about `entries` numbers a draw."""

        def tables(part: slice) -> Any:
            return self.process.tables(self.part(part), self.encoded)

        return Stream(tables, self.n_draws, self.process.size, entries, self.data, self.progressbar)

    @cached_property
    def stream(self) -> Stream:
        n, encoded = self.process.size, self.encoded
        width = max(int(np.prod(seen.distinct.shape[1:])) for seen in encoded.observations)
        tables = encoded.picks.shape[1] * n * width + len(encoded.design.inputs) * n * n
        return self.stream_of(tables + self.data.n_steps // 4)

    @property
    def outputs(self) -> dict[str, Channel]:
        """The channels by the name of their observations in results."""
        return {output_name(c.key): c for c in self.process.channels if c.key != KNOWN}

    def by_state(self, probabilities: np.ndarray, at: Any = slice(None)) -> xr.DataArray:
        """Label (T, C) probabilities at the steps `at`, summing contexts by their last state."""
        states, chosen = self.process.states, probabilities[at]
        if chosen.shape[1] > len(states):
            chosen = chosen.reshape(len(chosen), -1, len(states)).sum(1)
        return state_probabilities(chosen, self.data, states, at)

    def drawn(
        self, at: np.ndarray, random_seed: Any, observed: bool = True, filtered: bool = False
    ) -> xr.Dataset:
        """Joint draws of the `states` and, if `observed`, the observations at the steps `at`."""
        process, data, stream = self.process, self.data, self.stream
        channels = self.outputs if observed else {}
        seed = int(np.random.default_rng(random_seed).integers(2**63))
        records = {name: channel.recorded(data)[at] for name, channel in channels.items()}
        labels = {name: c.labels for name, c in channels.items()} | {"states": process.states}
        lookup = {name: coordinate(x) for name, x in labels.items() if x is not None}
        found = {"states": self._room(lookup["states"].dtype, (len(at),))}
        for name, channel in channels.items():
            kind = (
                lookup[name].dtype
                if name in lookup
                else np.dtype(int if channel.discrete else float)
            )
            found[name] = self._room(kind, records[name].shape)
        everywhere = len(at) == data.n_steps

        def draw(part: slice) -> np.ndarray:
            rng = np.random.default_rng([seed, part.start])
            sums = np.zeros((data.n_steps * filtered, process.size))
            paths = stream.paths(part, rng, sums)
            shown = lookup["states"][np.arange(process.size) % len(process.states)]
            shown.take(
                paths if everywhere else paths[:, at], out=found["states"][part], mode="clip"
            )
            for name, channel in channels.items():
                record, block = records[name], np.repeat(records[name][None], len(paths), 0)
                gaps = np.isnan(record).reshape(len(at), -1).any(1)
                if gaps.any():
                    block[:, gaps] = channel.generate(self.part(part), paths, data, at[gaps], rng)
                found[name][part] = lookup[name][block.astype(int)] if name in lookup else block
                if not process.hidden:
                    found["states"][part] = found[name][part]
            return sums[at] if filtered else sums

        total = sum(sums for _, sums in stream.over(draw, "Drawing"))
        shape, events = [*map(len, self.lead.values())], {"states": ()}
        events |= {name: channel.event_dims for name, channel in channels.items()}  # type: ignore[misc]
        variables = {
            name: ((*self.lead, "step", *events[name]), x.reshape(*shape, *x.shape[1:]))
            for name, x in found.items()
        }
        coords = {dim: coordinate(process.coords[dim]) for dims in events.values() for dim in dims}  # type: ignore[var-annotated]
        result = xr.Dataset(variables, self.lead | coords | step_coords(data, at))
        if filtered:
            mean = np.zeros((data.n_steps, process.size))
            mean[at] = total / self.n_draws
            result["probability"] = self.by_state(mean, at)
        return result

    def _room(self, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        size = (self.n_draws, *shape, -(-dtype.itemsize // 8))
        require_room(size, "The draws", "Ask for fewer with draws=, or for fewer steps.")
        return np.empty(size[:-1], dtype)

    def recorded(self) -> xr.Dataset:
        """The observations, with None or NaN at gaps."""
        variables, coords = {}, step_coords(self.data)
        for name, channel in self.outputs.items():
            record: Any = channel.recorded(self.data)
            gaps = np.isnan(record)
            if channel.labels is not None:
                record = coordinate(channel.labels)[np.where(gaps, 0, record).astype(int)]
                if gaps.any():
                    record = unrounded(record)
                    missing: Any = np.nan if record.dtype.kind in "if" else None
                    record = np.where(gaps, missing, record)
            elif channel.discrete and not gaps.any():
                record = record.astype(int)
            variables[name] = ("step", *channel.event_dims), np.array(record)
            coords |= {dim: coordinate(self.process.coords[dim]) for dim in channel.event_dims}
        return xr.Dataset(variables, coords)


def output_name(key: Any) -> str:
    if key == VALUE:
        return "observations"
    name = "_".join(map(str, key)) if isinstance(key, tuple) else str(key)
    name = name.replace("/", "_")  # which a DataTree takes for a path
    return f"{name}_" if name in _RESERVED else name


def step_coords(data: Sequences, at: Any = slice(None)) -> dict[str, Any]:
    names, times = data.coordinates()
    return {"sequence": ("step", names[at]), "time": ("step", times[at])}


def state_probabilities(
    values: np.ndarray, data: Sequences, states: Labels, at: Any = slice(None)
) -> xr.DataArray:
    coords = {"state": coordinate(states)} | step_coords(data, at)
    return xr.DataArray(values, coords, ("step", "state"), "probability")

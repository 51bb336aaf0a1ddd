"""A bound model, data and draws: what queries, plots, checks and the report receive."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self
from zlib import crc32

import numpy as np
import pandas as pd
import xarray as xr

from ..binding.counted import Tallied, likelihood_of
from ..binding.encoding import Encoded
from ..binding.likelihood import Likelihood
from ..binding.model import KNOWN, BoundModel
from ..binding.reader import Reader
from ..components.initial import Initial
from ..components.space import Contexts
from ..data import Sequences
from ..data.aligned import Labels, coordinate
from ..data.columns import unrounded
from ..data.limits import require_room, whole_number
from ..emissions.known import KnownStates
from ..kernels.tables import Tables
from ..priors.parameter import DRAW_KEYS, Values
from .stream import Stream

type Seed = int | np.random.Generator | None
type Steps = slice | np.ndarray


@dataclass(frozen=True, eq=False)
class Posterior:
    """`values` are completed and have one leading axis, which stands for the coordinates `lead`."""

    likelihood: Likelihood
    reader: Reader
    values: Values
    lead: dict[str, np.ndarray]
    progressbar: bool = True

    @property
    def model(self) -> BoundModel:
        return self.likelihood.model

    @property
    def data(self) -> Sequences:
        if isinstance(self.likelihood, Tallied):
            raise ValueError(
                "This fit saw only counts, and no sequences. Pass data where the method takes it, "
                "or fit the sequences themselves (collected first, if they are a lazy frame)."
            )
        return self.likelihood.data

    @property
    def encoded(self) -> Encoded:
        return self.likelihood.encoded

    @property
    def n_draws(self) -> int:
        return len(self.values[DRAW_KEYS])

    def on(self, data: Sequences) -> Self:
        """The same draws with other data."""
        model = self.model
        if KNOWN in data.columns and all(channel.key != KNOWN for channel in model.channels):
            known = KnownStates(KNOWN, Contexts(model.states, 1))
            model = replace(model, channels=(*model.channels, known))
        return replace(self, likelihood=likelihood_of(model, data))

    def thinned(self, draws: int | None) -> Self:
        """That many evenly spaced draws, as one chain; None keeps all."""
        if draws is None:
            return self
        self.model.require_room((whole_number(draws, "draws"),))
        if self.n_draws > 1:
            values = self.part(np.arange(draws) * self.n_draws // draws)
        else:
            values = {k: np.broadcast_to(x, (draws, *x.shape[1:])) for k, x in self.values.items()}
        lead = ({"chain": np.arange(1)} if "chain" in self.lead else {}) | {
            "draw": np.arange(draws)
        }
        return replace(self, values=values, lead=lead)

    def starting_from(self, weights: np.ndarray) -> Self:
        """The same with `weights` (size,) or (draws, size) as the initial distribution."""
        likelihood = likelihood_of(replace(self.model, initial=Initial()), self.data)
        initial = np.broadcast_to(weights, (self.n_draws, self.model.space.size))
        return replace(self, likelihood=likelihood, values=self.values | {"initial": initial})

    def unflattened(self, array: np.ndarray) -> np.ndarray:
        """`array` (draws, ...) with the axes of `lead` in place of its first."""
        return array.reshape((*map(len, self.lead.values()), *array.shape[1:]))

    def part(self, draws: Steps | int) -> Values:
        return {name: x[draws] for name, x in self.values.items()}

    def stream_of(self, entries: int) -> Stream:
        """The stream for work that holds about `entries` numbers a draw."""

        def tables(part: slice) -> list[Tables]:
            return self.model.tables(self.part(part), self.encoded)

        return Stream(
            tables, self.n_draws, self.model.space.size, entries, self.data, self.progressbar
        )

    @cached_property
    def stream(self) -> Stream:
        n, encoded = self.model.space.size, self.encoded
        width = max(int(np.prod(seen.inputs["y"].shape[1:])) for seen in encoded.observations)
        tables = encoded.picks.shape[1] * n * width + encoded.moves.size * n * n
        return self.stream_of(tables + self.data.n_steps // 4)

    def by_state(self, probabilities: np.ndarray, at: Steps = slice(None)) -> xr.DataArray:
        """Label (T, C) probabilities at the steps `at`, summing contexts by their last state."""
        summed = self.model.space.summed(probabilities[at])
        return state_probabilities(summed, self.data, self.model.states, at)

    def drawn(
        self, at: np.ndarray, random_seed: Seed, observed: bool = True, filtered: bool = False
    ) -> xr.Dataset:
        """Joint draws of the `states` and, if `observed`, the observations at the steps `at`."""
        model, data, stream = self.model, self.data, self.stream
        channels = self.model.outputs if observed else {}
        seed = int(np.random.default_rng(random_seed).integers(2**63))
        records = {name: channel.recorded(data)[at] for name, channel in channels.items()}
        labels = {name: c.labels for name, c in channels.items()} | {"states": model.states}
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
            sums = np.zeros((data.n_steps * filtered, model.space.size))
            paths = stream.paths(part, rng, sums)
            shown = lookup["states"][model.space.shown]
            shown.take(
                paths if everywhere else paths[:, at], out=found["states"][part], mode="clip"
            )
            for name, channel in channels.items():
                record, block = records[name], np.repeat(records[name][None], len(paths), 0)
                gaps = np.isnan(record).reshape(len(at), -1).any(1)
                if gaps.any():
                    block[:, gaps] = channel.generate(self.part(part), paths, data, at[gaps], rng)
                found[name][part] = lookup[name][block.astype(int)] if name in lookup else block
                if isinstance(channel, KnownStates):  # the paths lack any partial first context
                    found["states"][part] = found[name][part]
            return sums[at] if filtered else sums

        total = sum(sums for _, sums in stream.over(draw, "Drawing"))
        events = {"states": tuple[str, ...]()} | {k: x.event_dims for k, x in channels.items()}
        variables = {
            name: ((*self.lead, "step", *events[name]), self.unflattened(x))
            for name, x in found.items()
        }
        coords = {dim: coordinate(model.coords[dim]) for dims in events.values() for dim in dims}
        result = xr.Dataset(variables, self.lead | coords | step_coords(data, at))
        if filtered:
            mean = np.zeros((data.n_steps, model.space.size))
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
        for name, channel in self.model.outputs.items():
            record = channel.recorded(self.data)
            gaps = np.isnan(record)
            if channel.labels is not None:
                record = coordinate(channel.labels)[np.where(gaps, 0, record).astype(int)]
                if gaps.any():
                    record = unrounded(record)
                    missing = np.array(np.nan if record.dtype.kind in "if" else None)
                    record = np.where(gaps, missing, record)
            elif channel.discrete and not gaps.any():
                record = record.astype(int)
            variables[name] = ("step", *channel.event_dims), np.array(record)
            coords |= {dim: coordinate(self.model.coords[dim]) for dim in channel.event_dims}
        return xr.Dataset(variables, coords)


def posterior_of(likelihood: Likelihood, reader: Reader, idata: xr.DataTree) -> Posterior:
    """The draws that are in `idata` now."""
    model, draws = likelihood.model, idata["posterior"]
    values = drawn_values(model, idata)
    if lost := [p.name for p in model.unknowns if p.name not in values]:
        raise ValueError(f"idata's posterior has no draws of {lost}. Put them back, or fit again.")
    lead = {dim: draws.coords[dim].values for dim in ("chain", "draw")}
    # Seed each draw from its chain and draw labels, so that what is drawn later for it, such
    # as a new subject's effects, stays the same when other draws are dropped from idata.
    seed = np.uint64(crc32(str(draws.attrs.get("random_seed")).encode()))
    chains, steps = map(pd.util.hash_array, lead.values())
    keys = (3 * chains[:, None] + steps + seed).astype(np.int64).reshape(-1, 1)
    values[DRAW_KEYS] = keys.repeat(2, axis=1)
    return Posterior(likelihood, reader, model.completed(values, (len(keys),)), lead)


def drawn_values(model: BoundModel, idata: xr.DataTree) -> Values:
    """The model's variables in the posterior, (draws, ...). The kernels rely on their shapes."""
    draws, values = idata.children.get("posterior", xr.DataTree()), {}
    lead = {dim: draws.sizes.get(dim, 0) for dim in ("chain", "draw")}
    if not all(lead.values()):
        raise ValueError("the posterior has no draws")
    for name in (name for name in model.dims if name in draws.data_vars):
        sizes = lead | {dim: len(model.coords[dim]) for dim in model.dims[name]}
        if draws[name].sizes != sizes or draws[name].dtype.kind not in "iuf":
            raise ValueError(f"the posterior must hold {name} as numbers of the shape {sizes}")
        array = draws[name].transpose(*sizes).values
        values[name] = array.reshape(lead["chain"] * lead["draw"], *array.shape[2:])
    return values


def step_coords(data: Sequences, at: Steps = slice(None)) -> dict[str, Any]:
    names, times = data.coordinates()
    return {"sequence": ("step", names[at]), "time": ("step", times[at])}


def state_probabilities(
    values: np.ndarray, data: Sequences, states: Labels, at: Steps = slice(None)
) -> xr.DataArray:
    coords = {"state": coordinate(states)} | step_coords(data, at)
    return xr.DataArray(values, coords, ("step", "state"), "probability")

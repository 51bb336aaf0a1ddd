"""Draws of steps that were not seen: forecasts, simulations and replicates of the data."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from ..analysis.labelling import Labelling
from ..binding.counted import Counted
from ..binding.reader import Reader
from ..data import Sequences, unseen
from ..data.columns import unrounded
from ..data.limits import whole_number
from ..priors.parameter import DRAW_KEYS
from .posterior import Posterior, Seed


def forecast(
    posterior: Posterior,
    steps: int,
    future: object = None,
    interval: float | None = None,
    random_seed: Seed = None,
    placing: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """The next `steps` of each sequence. `future` is read by the keywords `placing`."""
    steps, reader, posterior = whole_number(steps, "steps"), posterior.reader, _recent(posterior)
    ahead = None if future is None else reader.read(future, "future", **(placing or {}))
    if ahead is not None:
        known = {key: x for key, x in ahead.columns.items() if key in reader.covariates}
        ahead = replace(ahead, columns=known)
    # A group such as the year goes on as `future` says. A subject's id stays.
    held = [
        key
        for key in reader.held
        if ahead is None or key not in ahead.columns or _is_steady(posterior.data, key)
    ]
    interval = _checked(interval, reader)
    longer = unseen.extended(posterior.data, steps, ahead, held, interval, reader.irregular)
    if reader.irregular and longer.times is None:
        raise ValueError("In continuous time a forecast needs interval=, or times in future=.")
    horizon = longer.positions - np.repeat(posterior.data.lengths - 1, longer.lengths)
    at = np.flatnonzero(horizon > 0)
    found = posterior.on(longer).drawn(at, random_seed, filtered=True)
    return found.assign_coords(horizon=("step", horizon[at]))


def _is_steady(data: Sequences, key: Hashable) -> bool:
    return not np.diff(data.subjects(key)[0])[data.departures].any()


def _recent(posterior: Posterior) -> Posterior:
    """An observed chain forgets all before its last whole context."""
    chain, data = posterior.likelihood, posterior.data
    if not isinstance(chain, Counted):
        return posterior
    lasts = data.last(chain.contexts >= 0)
    if lasts.min() >= 0:
        tails = posterior.on(unseen.tails(data, lasts - max(chain.order, 1) + 1))
        return tails.starting_from(np.ones(posterior.model.space.size))
    if posterior.model.conditions:
        raise ValueError(
            f"Sequence {data.names[lasts.argmin()]!r} never shows enough states in a row to "
            "forecast from. Leave it out, or fit with initial=."
        )
    return posterior


def blank(reader: Reader, sequences: int, steps: int, interval: float | None) -> Sequences:
    """Sequences of gaps to simulate into, each from a new subject."""
    sizes = whole_number(sequences, "sequences"), whole_number(steps, "steps")
    data = unseen.blank(*sizes, reader.keys, _checked(interval, reader))
    new = np.repeat(np.array([f"new subject {i}" for i in range(sequences)], object), steps)
    data.columns.update(dict.fromkeys(reader.held, new))
    return data


def simulate(
    posterior: Posterior, start: object, fitted: Callable[[], Posterior], seed: Seed
) -> xr.Dataset:
    """Data like the posterior's. A chain with no `start` starts as the `fitted` sequences did."""
    rng, keys = np.random.default_rng(seed), posterior.values[DRAW_KEYS].copy()
    if posterior.reader.held:
        keys[:, 1] = rng.integers(2**63, size=len(keys))
    posterior = replace(posterior, values=posterior.values | {DRAW_KEYS: keys})
    posterior = blanked(posterior, keep_first=start is None or not posterior.model.conditions)
    if start is not None:
        labelling = Labelling(posterior.model.space.labels, xr.Coordinates())
        posterior = posterior.starting_from(labelling.laws(start, "start"))
    elif _unstarted(posterior).any():
        chain = fitted().likelihood
        firsts = chain.first_contexts() if isinstance(chain, Counted) else None
        if firsts is None and "stationary" not in posterior.values:
            raise ValueError("This chain has no single stationary distribution. Pass start=.")
        posterior = posterior.starting_from(
            posterior.values["stationary"] if firsts is None else firsts
        )
    return posterior.drawn(np.arange(posterior.data.n_steps), rng)


def blanked(posterior: Posterior, keep_first: bool = True) -> Posterior:
    """With gaps for all observations but the first ones, which the model is given."""
    data, encoded = posterior.data, posterior.encoded
    keys: list[Hashable] = []
    for key in (channel.key for channel in posterior.model.channels):
        keys += key if isinstance(key, tuple) and key not in data.columns else [key]
    kept = data.until(encoded.scored) & encoded.given & keep_first
    return posterior.on(unseen.erased(data, keys, kept))


def _checked(interval: float | None, reader: Reader) -> float | None:
    if interval is not None and not reader.irregular:
        raise ValueError("interval= is for continuous time. Here a step is a step: remove it.")
    number = isinstance(interval, Real) and not isinstance(interval, np.timedelta64)
    if interval is not None and not (number and 0 < float(interval) < np.inf):
        raise ValueError(f"interval must be a positive number (days, for dates), not {interval!r}.")
    return interval


def _unstarted(posterior: Posterior) -> np.ndarray:
    """The gaps before the first whole context of a chain that has no initial distribution."""
    if not posterior.model.conditions:
        return np.zeros(posterior.data.n_steps, bool)
    return posterior.encoded.given & np.isnan(posterior.model.channels[0].recorded(posterior.data))


def where_defined[T: (xr.DataArray, xr.Dataset)](posterior: Posterior, result: T) -> T:
    """NaN at gaps that come before anything that the model conditions on."""
    if posterior.model.conditions and posterior.model.space.is_expanded:
        raise ValueError("A chain of higher order has no hidden states. Use forecast() or score().")
    if not (undefined := _unstarted(posterior)).any():
        return result

    def masked(array: xr.DataArray) -> xr.DataArray:
        exact = array.copy(data=unrounded(array.values))
        return exact.where(xr.DataArray(~undefined, dims="step"))

    return result.map(masked) if isinstance(result, xr.Dataset) else masked(result)

"""Sequences with steps that are yet to be seen: for forecasts and simulations."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .columns import as_column, has_large_integers, listing, taken, unrounded
from .limits import require_room
from .rulers import make_ruler
from .sequences import Sequences
from .times import read_clock

_DAY = pd.Timedelta(days=1)


def blank(
    n_sequences: int, steps: int, keys: Iterable[Hashable], interval: float | None
) -> Sequences:
    """Sequences of gaps, `interval` apart if that is given."""
    require_room((n_sequences, steps, 4), "The simulation", "Ask for fewer steps or sequences.")
    size = n_sequences * steps
    times = (
        None if interval is None else pd.Index(np.tile(np.arange(steps) * interval, n_sequences))
    )
    columns = dict.fromkeys(keys, np.full(size, np.nan))
    offsets = np.arange(n_sequences + 1) * steps
    return Sequences(offsets, np.arange(n_sequences), times, None, columns, rows=np.full(size, -1))


def erased(data: Sequences, keys: Iterable[Hashable], kept: np.ndarray) -> Sequences:
    """`data` with gaps in the columns `keys`, except at the steps where `kept` holds."""
    steps = np.where(kept, np.arange(data.n_steps), -1)
    gaps = np.full(data.n_steps, np.nan)
    columns = {key: taken(data.columns[key], steps) if kept.any() else gaps for key in keys}
    # Skip the search for codes such as -999: among so few values, a real one could look like one.
    return replace(data, columns=data.columns | columns, checks_codes=False)


def tails(data: Sequences, starts: np.ndarray) -> Sequences:
    """Each sequence from its step in `starts` on."""
    kept = np.flatnonzero(np.arange(data.n_steps) >= np.repeat(starts, data.lengths))
    return replace(
        data,
        offsets=np.append(0, (data.offsets[1:] - starts).cumsum()),
        times=pd.Index(data.coordinates()[1][kept]),
        columns={key: column[kept] for key, column in data.columns.items()},
        rows=kept if data.rows is None else data.rows[kept],
    )


def _instants(times: pd.Index) -> pd.Index:
    return times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times


def like(times: pd.Index, fitted: pd.Index, argument: str) -> pd.Index:
    """`times` in the zone of the `fitted` ones, if they are of the same kind."""

    def kind(index: pd.Index) -> str:
        zone = " with a time zone" if getattr(index, "tz", None) else ""
        return {"M": "dates", "m": "durations"}.get(_instants(index).dtype.kind, "numbers") + zone

    if kind(times) != kind(fitted):
        raise ValueError(
            f"The times in {argument} are {kind(times)}, but the earlier ones were {kind(fitted)}. "
            "Convert them."
        )
    return times.tz_convert(fitted.tz) if getattr(times, "tz", None) else times


def elapsed(data: Sequences) -> np.ndarray:
    """Times as numbers: days if they are dates or durations. Integers stay exact."""
    times = data.times
    if times is None or isinstance(times, pd.CategoricalIndex):
        raise ValueError("Rates needs time=, a column of numbers or dates (simulate: interval=).")
    times = _instants(times)
    if has_large_integers(times):
        return times.to_numpy()
    return np.asarray((times - times[0]) / _DAY if times.dtype.kind in "mM" else times, float)


def _later_times(data: Sequences, steps: int, interval: float | None) -> pd.Index | None:
    lasts = np.repeat(data.offsets[1:] - 1, steps)
    ahead = np.tile(np.arange(1, steps + 1), len(data.names))
    if data.times is None or isinstance(data.times, pd.CategoricalIndex):
        return None
    if interval is not None:
        if has_large_integers(data.times) and interval % 1 == 0:
            interval = int(interval)
        return data.times[lasts] + ahead * interval * (_DAY if data.times.dtype.kind in "mM" else 1)
    if data.spacing is None:
        return None
    ruler = make_ruler(read_clock(as_column(data.times), "time"), data.offsets, data.spacing, steps)
    return ruler.time_at(ruler.marks[lasts] + ahead * ruler.size, lasts)


def extended(
    data: Sequences,
    steps: int,
    future: Sequences | None,
    held: Iterable[Hashable],
    interval: float | None,
    irregular: bool,
) -> Sequences:
    """`data` with `steps` more steps in each sequence.

    They are gaps, but for the columns and times in `future` and the last values of those `held`.
    One sequence in `future` serves all.
    """
    n = len(data.names)
    require_room((n, steps, 4), "The forecast", "Ask for fewer steps.")
    ends, old = np.repeat(data.offsets[1:], steps), np.arange(data.n_steps)
    source, order = np.insert(old, ends, -1), np.insert(old, ends, len(old) + np.arange(n * steps))
    columns = {key: taken(column, source) for key, column in data.columns.items()}
    columns |= {key: data.columns[key][np.maximum.accumulate(source)] for key in held}
    data = replace(data, times=_instants(data.times)) if irregular else data
    later = _later_times(data, steps, interval)
    if future is not None:
        own = np.zeros(n, int) if len(future.names) == 1 else _matched(data, future)
        ahead = np.arange(steps)
        rows = np.where(ahead < future.lengths[own, None], future.offsets[own, None] + ahead, -1)
        for key in (future.columns.keys() & columns.keys()) - set(held):
            parts = unrounded(data.columns[key]), taken(future.columns[key], rows.ravel())
            columns[key] = as_column(pd.concat(map(pd.Series, parts)))[order]
        if future.times is not None and data.times is not None:
            given = like(
                _instants(future.times) if irregular else future.times, data.times, "future"
            )
            if later is not None and not irregular:
                _require_next(given[rows[rows >= 0]], later[rows.ravel() >= 0], data.spacing)
            elif rows.min() >= 0:
                later = given[rows.ravel()]
    if later is not None and later.dtype.kind == "f" and has_large_integers(data.times):
        raise ValueError(
            "The times are integers above 2^53, which floats would round. Give interval=, or the "
            "times in future=, as integers."
        )
    return replace(
        data,
        offsets=data.offsets + steps * np.arange(n + 1),
        times=None if later is None or data.times is None else data.times.append(later)[order],
        columns=columns,
        rows=source if data.rows is None else np.where(source < 0, -1, data.rows[source]),
    )


def _require_next(given: pd.Index, expected: pd.Index, step: Any) -> None:
    if given.dtype.kind == "f" or expected.dtype.kind == "f":
        # As in the fitted times: a thousandth of a step, and the rounding of the floats.
        rounding = 4 * max(np.spacing(np.abs(x.to_numpy()).max()) for x in (given, expected))
        wrong = np.abs(given - expected) > min(1e-3 * step + rounding, step / 4)
    else:
        wrong = _instants(given) != _instants(expected)
    if wrong.any():
        raise ValueError(
            f"future has the time {given[wrong][0]} where the next one is {expected[wrong][0]}. "
            "Give the steps that follow every sequence, or leave out the time column: the rows of "
            "one sequence serve all."
        )


def _matched(data: Sequences, future: Sequences) -> np.ndarray:
    own = pd.Index(future.names).get_indexer(data.names)
    if own.min() < 0:
        raise ValueError(
            f"future has no rows for the sequences {listing(data.names[own < 0])}. Add them, or "
            "leave out the sequence column to give all the same future."
        )
    return own

"""Ways to count steps between times: by subtraction, by months, or on a business calendar."""

import datetime
import re
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from bayesmarkov.data.columns import plain
from bayesmarkov.data.times import Clock

_MONTHS = re.compile(r"(\d*)([MQY])[SE]?(-[A-Z]{3})?")
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12}


class Ruler(NamedTuple):
    """A scale on which steps are equally long.

    Attributes
    ----------
    marks : ndarray, shape (T,)
        Where each row lies on the scale.
    size : number
        The length of one step.
    time_at : callable
        Takes marks and, for each, the row before it; gives their times.
    stray : ndarray of bool, shape (T,), or False
        The rows that do not lie on the scale at all.
    """

    marks: np.ndarray
    size: float
    time_at: Callable[[np.ndarray, np.ndarray], pd.Index]
    stray: np.ndarray | bool = False


def guess_steps(clock: Clock, row: int) -> Iterator[float | str]:
    """Yield the steps that lead from `row` to the next, calendar units first."""
    pair = clock.ranks[row : row + 2]
    if clock.wall is not None:
        start, end = clock.wall[pair]
        if (months := 12 * (end.year - start.year) + end.month - start.month) > 0:
            unit = "ME" if start.is_month_end and end.is_month_end else "MS"
            yield to_offset(f"{months}{unit}").freqstr
        if (days := (end.date() - start.date()).days) > 0:
            yield pd.offsets.Day(days).freqstr
    if clock.values.dtype.kind in "mM":
        start, end = clock.values[pair]
        yield to_offset(end - start).freqstr
    else:
        yield np.diff(_positions(clock.values)[pair]).item()


def normal_step(step: object) -> Any:
    """Validate a user's step, and give it as a number or, where one exists, a frequency string."""
    if isinstance(step, datetime.timedelta | np.timedelta64):
        days, rest = divmod(pd.Timedelta(step), pd.Timedelta(days=1))
        step = to_offset(pd.Timedelta(step) if rest else f"{days}D").freqstr
    if isinstance(step, str) and (months := _MONTHS.fullmatch(step)):
        size: float = int(months[1] or 1)
    elif isinstance(step, Real) and not isinstance(step, bool):
        size = step = plain(step)
    else:
        try:
            size = to_offset(step).n
        except TypeError, ValueError:
            size = 0
    if not 0 < size < np.inf:
        raise ValueError(
            f"step= must be a positive number, a pandas frequency such as 'h', 'D', 'B' or 'MS', "
            f"or 'row', not {step!r}."
        )
    return step


def make_ruler(clock: Clock, offsets: np.ndarray, step: Any, beyond: int = 0) -> Ruler:
    """Return the scale on which `step`, a number or a frequency, is constant.

    It reaches `beyond` steps past the last time.
    """
    ranks, values, wall = clock
    is_number = isinstance(step, int | float)
    if isinstance(values, pd.PeriodIndex) and not is_number:
        starts = values.to_timestamp()
        ruler = make_ruler(Clock(ranks, starts, starts), offsets, step, beyond)
        return ruler._replace(time_at=lambda *at: ruler.time_at(*at).to_period(values.freq))
    if is_number == (values.dtype.kind in "mM"):
        need = "a frequency such as 'D'" if is_number else "a number"
        raise ValueError(f"step={step!r} does not suit times of type {values.dtype}. Give {need}.")
    if is_number:
        size = int(step) if step % 1 == 0 else step
        return Ruler(_positions(values)[ranks], size, lambda marks, _: _numbered(values, marks))
    if wall is not None and isinstance(step, str) and (months := _MONTHS.fullmatch(step)):
        return _month_ruler(clock, offsets, int(months[1] or 1) * _MONTHS_IN[months[2]])
    offset = None if isinstance(step, str) and _MONTHS.fullmatch(step) else to_offset(step)
    if isinstance(offset, pd.offsets.Day | pd.offsets.Week):
        days = offset.n * (7 if isinstance(offset, pd.offsets.Week) else 1)
        return _duration_ruler(clock, pd.Timedelta(days=days), local=wall is not None)
    if isinstance(offset, pd.offsets.Tick):
        return _duration_ruler(clock, pd.Timedelta(offset), local=False)
    if wall is None or offset is None:
        raise ValueError(f"step={step!r} needs dates. For durations give one such as 'D' or 'h'.")
    grid = pd.date_range(wall.min(), wall.max() + beyond * offset, freq=offset.base)
    marks = grid.get_indexer(wall)[ranks]
    return Ruler(marks, offset.n, lambda at, rows: _from_wall(clock, grid[at], rows), marks < 0)


def _positions(values: pd.Index) -> np.ndarray:
    if isinstance(values, pd.CategoricalIndex):
        return np.arange(len(values))
    return values.asi8 if isinstance(values, pd.PeriodIndex) else values.to_numpy()


def _numbered(values: pd.Index, marks: np.ndarray) -> pd.Index:
    if not isinstance(values, pd.CategoricalIndex | pd.PeriodIndex):
        return pd.Index(marks)
    if marks.dtype.kind == "f":
        raise ValueError("step= must be a whole number when times are periods or categories.")
    if isinstance(values, pd.CategoricalIndex):
        return values[marks]
    return pd.PeriodIndex.from_ordinals(marks, freq=values.freq)


def _duration_ruler(clock: Clock, size: pd.Timedelta, local: bool) -> Ruler:
    scale: pd.DatetimeIndex | pd.TimedeltaIndex = clock.wall if local else clock.values
    if size % pd.Timedelta(1, scale.unit):  # the step is finer than the column's resolution
        scale = scale.as_unit(size.unit)

    def time_at(marks: np.ndarray, rows: np.ndarray) -> pd.Index:
        before = scale[clock.ranks[rows]]
        times = before + (marks - before.asi8).astype(f"m8[{scale.unit}]")
        return _from_wall(clock, times, rows) if local else times

    return Ruler(scale.asi8[clock.ranks], size // pd.Timedelta(1, scale.unit), time_at)


def _month_ruler(clock: Clock, offsets: np.ndarray, size: int) -> Ruler:
    wall: pd.DatetimeIndex = clock.wall
    ranks, starts, lengths = clock.ranks, offsets[:-1], np.diff(offsets)
    months = wall.to_numpy().astype("M8[M]").astype(np.int64)
    hour = (wall - wall.normalize()).to_numpy()[ranks]
    day, last = wall.day.to_numpy()[ranks], wall.days_in_month.to_numpy()[ranks]
    # A month end stands for any later day, since the 30th falls on the 28th in February.
    anchor = np.repeat(np.minimum.reduceat(np.where(day == last, 31, day), starts), lengths)
    opening = np.repeat(starts, lengths)
    anchor = np.where(day[opening] == last[opening], anchor, day[opening])
    stray = (day != np.minimum(anchor, last)) | (hour != hour[opening])

    def time_at(marks: np.ndarray, rows: np.ndarray) -> pd.Index:
        firsts = pd.DatetimeIndex(marks.astype("M8[M]"))
        days = np.minimum(anchor[rows], firsts.days_in_month.to_numpy()) - 1
        return _from_wall(clock, firsts + days.astype("m8[D]") + hour[rows], rows)

    return Ruler(months[ranks], size, time_at, stray)


def _from_wall(clock: Clock, wall: pd.DatetimeIndex, rows: np.ndarray) -> pd.Index:
    """Give wall times the column's zone or, if it has only offsets, that of the rows before."""
    values, ranks = clock.values, clock.ranks[rows]
    if values.tz is None or isinstance(values.tz, datetime.timezone):
        return values[ranks] + (wall - pd.DatetimeIndex(clock.wall)[ranks])
    summer = np.ones(len(wall), dtype=bool)
    return wall.tz_localize(values.tz, ambiguous=summer, nonexistent="shift_forward")

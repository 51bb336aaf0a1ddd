"""The time column: what its values mean, and their order."""

import datetime
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmarkov.data.columns import (
    Column,
    Place,
    as_column,
    clean,
    factorize,
    first,
    is_text,
    recode,
)
from bayesmarkov.data.numeric import as_number, check_marks

_ISO = re.compile(
    r"(?P<wall>\d{4}-\d\d(-\d\d(?P<time>[T ]\d\d?(:\d\d(:\d\d(\.\d+)?)?)?)?)?)"
    r"(?(time) ?(?P<zone>Z|[+-]\d\d(:?\d\d)?)?)"
)
_QUARTER = re.compile(r"\d{4}-?Q[1-4]")


class Clock(NamedTuple):
    """The times of T rows, held as U distinct values so that calendar work stays small.

    Attributes
    ----------
    ranks : ndarray, shape (T,)
        Positions in `values`; -1 where the time is missing.
    values : pandas.Index of length U
        Increasing times.
    wall : pandas.DatetimeIndex of length U, or None
        What a local clock shows at each datetime: days and months are counted on it.
    """

    ranks: np.ndarray
    values: pd.Index
    wall: pd.DatetimeIndex | None


def read_clock(column: Column, name: Hashable) -> Clock:
    """Interpret a column of times."""
    subject = f"time= column {name!r}"
    ordered = getattr(column, "ordered", False)
    if isinstance(column, pd.Categorical) and not ordered:
        column = column.remove_unused_categories()
    if column.dtype.kind in "fmM" and (index := pd.Index(column)).is_monotonic_increasing:
        # One long sequence in order: every time is distinct, so hashing would be wasted.
        is_new = np.append(True, index[1:] != index[:-1])
        codes, values = np.cumsum(is_new) - 1, index[is_new]
    else:
        codes, values = factorize(column, subject)
    wall = None
    if is_text(values) or ordered:
        items = [clean(value) for value in values.tolist()]
        present = np.array([item is not None for item in items], dtype=bool)
        codes = recode(codes, np.where(present, np.cumsum(present) - 1, -1))
        items = [item for item in items if item is not None]
        if ordered and not _are_increasing_times(items):
            levels = values[present]
            return Clock(codes, pd.CategoricalIndex(levels, levels, ordered=True), None)
        values, wall = _parse(items, subject, lambda i: f"row {first(codes == i)}")
    if values.dtype.kind in "iuf":
        values = _plain_numbers(values.to_numpy(), subject)
    elif not isinstance(values, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        raise ValueError(f"{subject} has type {values.dtype}. Give numbers or dates.")
    if wall is None and isinstance(values, pd.DatetimeIndex):
        wall = values.tz_localize(None)
    if not (values.is_monotonic_increasing and values.is_unique):
        table, values = values.factorize(sort=True)
        codes = recode(codes, table)
        wall = None if wall is None else wall[np.unique(table, return_index=True)[1]]
    return Clock(codes, values, wall)


def _plain_numbers(numbers: np.ndarray, subject: str) -> pd.Index:
    if not np.isfinite(numbers).all():
        raise ValueError(f"{subject} holds an infinite time. Correct or remove that row.")
    if numbers.dtype.kind == "u" and numbers.max(initial=0) >= 2**63:
        raise ValueError(f"{subject} holds a time of 2^63 or more. Subtract the earliest time.")
    whole = numbers.dtype.kind != "f" or ((numbers % 1 == 0) & (np.abs(numbers) < 2**53)).all()
    return pd.Index(numbers.astype(np.int64) if whole else numbers)


def _are_increasing_times(categories: list[Hashable]) -> bool:
    """Say whether categories have distances of their own, as years do, and not just an order."""
    try:
        return _parse(categories, "time", str)[0].is_monotonic_increasing
    except ValueError:
        return False


def _parse(items: list[Hashable], subject: str, where: Place) -> tuple[pd.Index, Any]:
    """Convert Python values to times, and to wall times where the text has UTC offsets."""
    numbers = [as_number(item) for item in items]
    if None not in numbers:
        check_marks(items, subject, where)
        return pd.Index(as_column(numbers)), None
    if all(isinstance(item, str) and _QUARTER.fullmatch(item) for item in items):
        return pd.PeriodIndex(items, freq="Q"), None
    if all(isinstance(item, datetime.date | datetime.timedelta | pd.Period) for item in items):
        index = pd.Index(items)
        if index.dtype != object:
            return index, None
    texts = [item.isoformat() if isinstance(item, datetime.date) else str(item) for item in items]
    matches = [_ISO.fullmatch(text) for text in texts]
    walls = [found["wall"] if found else None for found in matches]
    wall = pd.to_datetime(walls, format="ISO8601", errors="coerce")
    if wall.hasnans:
        neither = wall.isna() & np.array([number is None for number in numbers])
        i = first(neither if neither.any() else wall.isna())
        raise ValueError(
            f"{subject} holds {items[i]!r} at {where(i)}, but must be all numbers or all ISO dates "
            "such as 2020-10-01; other text is never guessed at. Convert it with "
            "pandas.to_datetime(..., format=...), or make it an ordered Categorical."
        )
    zoned = np.array([bool(found and found["zone"]) for found in matches])
    if not zoned.any():
        return wall, None
    if not zoned.all():
        i, j = first(zoned), first(~zoned)
        raise ValueError(
            f"{subject} holds {texts[i]!r} at {where(i)}, with a time zone, and {texts[j]!r} at "
            f"{where(j)}, without. Give every time a zone, or none."
        )
    one_zone = len({found["zone"] for found in matches if found}) == 1
    return pd.to_datetime(texts, format="ISO8601", utc=not one_zone), wall

"""The column, a NumPy or pandas array with one entry per step, and its distinct values.

Cleaning is done in Python, so it is only ever applied to a column's distinct values.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

type Column = np.ndarray | pd.api.extensions.ExtensionArray
type Place = Callable[[int], str]
"""Says in the user's terms where a position is. Called only to build a message."""

PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\ufeff"
"""Spaces, and what else exports leave unseen around text."""


def as_column(values: Any) -> Column:
    """Convert a flat list, a series or an array of any shape, which the result may alias."""
    if isinstance(values, list | tuple):
        return _from_list(values)
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step)
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.api.extensions.ExtensionArray):
        if not isinstance(values.dtype, pd.ArrowDtype):
            return values
        values = values.__arrow_array__()
    if hasattr(values, "to_pandas") and not hasattr(values, "dims"):  # Polars or Arrow
        return _from_engine(values)
    if np.ma.is_masked(values):
        data = unrounded(values.data)
        filled = data.astype(float if data.dtype.kind in "iuf" else object)
        filled[values.mask] = np.nan
        return filled
    array = np.asarray(values)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind in "mM":  # pandas has no unit coarser than a second
        return pd.Series(array.ravel()).to_numpy().reshape(array.shape)
    return array.astype(object) if array.dtype.kind in "SUT" else array


def _from_list(items: Sequence[object]) -> np.ndarray:
    # Left to itself, NumPy would turn [1, "a"] into text and [True, nan] into floats.
    types = set(map(type, items))
    numbers = (int, float, np.integer, np.floating)
    if types == {bool} or all(issubclass(t, numbers) and t is not bool for t in types):
        array = np.array(items)
        has_integers = any(issubclass(t, int | np.integer) for t in types)
        if not (has_integers and _may_be_rounded(array)):
            return array
    return np.fromiter(items, dtype=object, count=len(items))


def _from_engine(values: Any) -> Column:
    # On the way to pandas, integers beside a null become floats, in a column of lists too.
    converted = values.to_pandas()
    column = as_column(converted)
    nested = column.dtype == object and len(column) and isinstance(column[0], np.ndarray)
    if converted.ndim == 1 and any(map(_may_be_rounded, column if nested else [column])):
        return _from_list(values.to_pylist() if hasattr(values, "to_pylist") else values.to_list())
    return column


def _is_large(numbers: np.ndarray) -> bool:
    """Whether any number is past 2^53, where floats no longer hold every integer."""
    ends = (f.reduce(numbers, axis=None, initial=0) for f in (np.fmin, np.fmax))
    return any(abs(float(end)) >= 2**53 for end in ends)


def _may_be_rounded(array: object) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == np.float64 and _is_large(array)


def has_large_integers(column: Column | pd.Index) -> bool:
    """Say whether a column holds NumPy integers that floats would round."""
    is_integer = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu"
    return is_integer and _is_large(np.asarray(column))


def unrounded(column: Column) -> Column:
    """Return a column that can take NaN or join floats: large integers become Python's own."""
    return column.astype(object) if has_large_integers(column) else column


def taken(column: Column, rows: np.ndarray) -> Column:
    """Return ``column[rows]``, with a gap where `rows` is -1."""
    return pd.api.extensions.take(unrounded(column), rows, allow_fill=True)


def factorize(column: Column, subject: str) -> tuple[np.ndarray, pd.Index]:
    """Return a new array of codes, -1 where missing, and the distinct values they point at.

    A Categorical keeps its categories, used or not. `subject` names the column in errors.
    """
    if isinstance(column, pd.Categorical):
        return column.codes.astype(np.int32), column.categories
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and len(column):
        low, high = int(column.min()), int(column.max())
        if high - low < min(4 * len(column), 2**31) and high < 2**63:
            # A lookup table needs neither hashing nor sorting.
            shifted = column.astype(np.int64, copy=False)
            shifted = shifted - low if low else shifted
            seen = np.zeros(high - low + 1, dtype=bool)
            seen[shifted] = True
            values = pd.Index(np.flatnonzero(seen) + low)
            if len(values) == len(seen):
                return shifted.astype(np.int32), values
            return (np.cumsum(seen, dtype=np.int32) - 1).take(shifted), values
    if column.dtype == np.float16:
        column = column.astype(np.float32)
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise ValueError(
            f"{subject} must hold one label or number per step, but holds a container "
            f"({error}). Give several sequences as a list of flat lists."
        ) from None
    return codes, pd.Index(values, dtype=values.dtype, tupleize_cols=False)


def recode(codes: np.ndarray, table: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return ``table[codes]`` as int32, with -1 staying -1."""
    if np.array_equal(table, np.arange(len(table))):
        return codes.astype(np.int32, copy=False)
    return np.append(table, -1).astype(np.int32).take(codes)


def first(mask: ArrayLike) -> int:
    """Return the position of the first true entry."""
    return int(np.argmax(mask))


def plain(value: Any) -> Any:
    """Return the Python value of a NumPy scalar, and anything else as it is."""
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, np.timedelta64):
        return pd.Timedelta(value)
    return value.item() if isinstance(value, np.generic) else value


def clean(value: Any) -> Any:
    """Return a plain value with no spaces around it, or None for a gap."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return value.strip(PADDING) or None
    return None if pd.isna(value) is True else plain(value)


def is_text(column: Column | pd.Index) -> bool:
    """Say whether a column can hold text, and so may need cleaning."""
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def gaps(column: Column, subject: str) -> np.ndarray:
    """Return a flat mask of the entries that are missing or blank."""
    codes, values = factorize(column.ravel(), subject)
    if not is_text(values):
        return codes < 0
    return np.array([clean(value) is None for value in values.tolist()] + [True])[codes]


def listing(values: Sequence[object], limit: int = 12) -> str:
    """List values for a message, cutting a long list short."""
    shown = ", ".join(repr(plain(value)) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown}, ... ({len(values):,} in all)"


def show_time(time: object) -> str:
    """Write a time for a message, leaving out a time of day that is midnight."""
    if isinstance(time, pd.Timestamp) and not any((time.hour, time.minute, time.second)):
        return str(time if time.microsecond or time.nanosecond else time.date())
    return str(time)

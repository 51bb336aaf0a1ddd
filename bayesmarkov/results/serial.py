"""Specifications and labels as JSON that keeps their types, and arrays as netCDF can hold them."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ..data.aligned import coordinate
from ..data.columns import plain
from ..priors.named import is_distribution

# By tag: a type, its value as simpler ones, and the way back. Subclasses come first.
_TYPES: dict[str, tuple[Any, Callable, Callable]] = {
    "tuple": (tuple, list, tuple),
    "range": (range, lambda x: [x.start, x.stop, x.step], lambda x: range(*x)),
    "dict": (Mapping, lambda x: [list(item) for item in x.items()], dict),
    "array": (np.ndarray, lambda x: x.tolist(), np.array),
    "series": (pd.Series, lambda x: [x.tolist(), _axis(x.index)], lambda x: pd.Series(*x)),
    "frame": (
        pd.DataFrame,
        lambda x: [x.to_numpy().tolist(), *map(_axis, x.axes)],
        lambda x: pd.DataFrame(*x),
    ),
    "timestamp": (
        pd.Timestamp,
        lambda x: [x.isoformat(), getattr(x.tz, "key", None)],
        lambda x: pd.Timestamp(x[0]).tz_convert(x[1]) if x[1] else pd.Timestamp(x[0]),
    ),
    "datetime": (datetime.datetime, lambda x: x.isoformat(), datetime.datetime.fromisoformat),
    "date": (datetime.date, lambda x: x.isoformat(), datetime.date.fromisoformat),
    "timedelta": (datetime.timedelta, lambda x: pd.Timedelta(x).isoformat(), pd.Timedelta),
    "period": (
        pd.Period,
        lambda x: [x.ordinal, x.freqstr],
        lambda x: pd.Period(ordinal=x[0], freq=x[1]),
    ),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], lambda x: pd.Interval(*x)),
    "offset": (pd.offsets.BaseOffset, lambda x: _frequency(x), pd.tseries.frequencies.to_offset),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def _axis(index: pd.Index) -> Any:
    return (
        range(index.start, index.stop, index.step)
        if isinstance(index, pd.RangeIndex)
        else index.tolist()
    )


def _frequency(offset: Any) -> str:
    if pd.tseries.frequencies.to_offset(offset.freqstr) != offset:
        raise ValueError(f"the step {offset!r} has no name as a pandas frequency")
    return offset.freqstr


def to_json(value: Any) -> Any:
    """Lists and plain values stay; anything else becomes ``{tag: ...}``."""
    value = plain(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if is_dataclass(value) and type(value).__module__.startswith("bayesmarkov."):
        own = {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
        return {type(value).__name__: own}
    if hasattr(value, "coords") and hasattr(value, "to_pandas"):
        value = value.to_pandas() if value.ndim < 3 else value.values
    for tag, (kind, simplify, _) in _TYPES.items():
        if isinstance(value, kind):
            return {tag: to_json(simplify(value))}
    if is_distribution(value):
        raise ValueError(f"the prior {type(value.owner.op).__name__} is not one of the common ones")
    raise ValueError(f"a {type(value).__name__} cannot be stored without running code to read it")


def from_json(value: Any, classes: Mapping[str, type]) -> Any:
    """The inverse of `to_json`. It builds only its own types and those in `classes`."""
    if isinstance(value, list):
        return [from_json(item, classes) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    if tag in _TYPES:
        return _TYPES[tag][2](from_json(content, classes))
    return classes[tag](**{name: from_json(x, classes) for name, x in content.items()})


def pack(array: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Numbers for the file, and JSON that says how to read them if they stand for something."""
    dtype = array.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return np.asarray(array, np.float32 if dtype == np.float16 else None), {}
    if isinstance(dtype, pd.PeriodDtype):
        return np.asarray(array.asi8), {"period": str(dtype)}
    if dtype.kind in "mM" and np.ndim(array) == 1:
        index = pd.Index(array)
        zone = getattr(index, "tz", None)
        named = getattr(zone, "key", None) or (None if zone is None else str(zone))
        return index.asi8, {"time": f"{dtype.kind}8[{index.unit}]", "zone": named}
    if isinstance(dtype, pd.CategoricalDtype):
        array = pd.Categorical(array)
        return array.codes, {"labels": to_json(array.categories.tolist()), "ordered": dtype.ordered}
    codes, labels = pd.factorize(np.asarray(array).astype(object).ravel())
    kind = dtype.str if dtype.kind == "U" and isinstance(dtype, np.dtype) else "O"
    note = {"labels": to_json(labels.tolist()), "dtype": kind}
    return codes.astype(np.min_scalar_type(-len(labels) - 1)).reshape(array.shape), note


def unpack(numbers: np.ndarray, note: dict[str, Any]) -> Any:
    if "period" in note:
        return pd.PeriodIndex.from_ordinals(numbers, freq=pd.PeriodDtype(note["period"]).freq).array
    if "time" in note:
        times = numbers.astype(np.int64).view(note["time"])
        zone = note["zone"]
        return times if zone is None else pd.Index(times).tz_localize("UTC").tz_convert(zone).array
    if "labels" not in note:
        return numbers
    labels = from_json(note["labels"], {})
    if "ordered" in note:
        categories = pd.Index(labels, tupleize_cols=False)
        return pd.Categorical.from_codes(numbers, categories, note["ordered"])
    table = coordinate((*labels, None)).astype(object)
    return (table if note["dtype"] == "O" else table[:-1].astype(note["dtype"]))[numbers]

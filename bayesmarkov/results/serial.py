"""Specifications and labels as JSON that keeps their types, and arrays as netCDF can hold them."""

import datetime
import re
import reprlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ..data.aligned import coordinate
from ..data.columns import Column, plain
from ..data.limits import require_room
from ..priors.named import is_distribution
from .zones import StoredZone, zone_from_json, zone_to_json

type Note = dict[str, Any]
"""JSON that says how to read stored numbers back: as labels, times, or a group of variables."""

_NULLABLE = re.compile(r"U?Int(8|16|32|64)|boolean|str|string")
_CONTAINERS = ("tuple", "dict", "array", "series", "frame")

# By tag: a type, its value as simpler ones, and the way back. Subclasses come first.
_TYPES: dict[str, tuple[type, Callable, Callable]] = {
    "tuple": (tuple, list, tuple),
    "range": (range, lambda x: [x.start, x.stop, x.step], lambda x: range(*x)),
    "dict": (Mapping, lambda x: [list(item) for item in x.items()], dict),
    "array": (np.ndarray, lambda x: x.tolist(), np.array),
    "series": (pd.Series, lambda x: [x.tolist(), _axis(x.index)], lambda x: pd.Series(*x)),
    "frame": (
        pd.DataFrame,
        lambda x: [x.to_numpy().tolist(), *map(_axis, x.axes)],
        lambda x: _frame(*x),
    ),
    "timestamp": (
        pd.Timestamp,
        lambda x: [(x.tz_convert("UTC") if x.tz else x).isoformat(), zone_to_json(x.tz), x.unit],
        lambda x: _timestamp(*x),
    ),
    "datetime": (
        datetime.datetime,
        lambda x: [x.isoformat(), zone_to_json(x.tzinfo)],
        lambda x: _datetime(*x),
    ),
    "date": (datetime.date, lambda x: x.isoformat(), datetime.date.fromisoformat),
    "timedelta": (datetime.timedelta, lambda x: pd.Timedelta(x).isoformat(), pd.Timedelta),
    "period": (
        pd.Period,
        lambda x: [x.ordinal, x.freqstr],
        lambda x: pd.Period(ordinal=x[0], freq=x[1]),
    ),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], lambda x: pd.Interval(*x)),
    "offset": (pd.offsets.BaseOffset, lambda x: _frequency(x), pd.tseries.frequencies.to_offset),
    "decimal": (Decimal, str, lambda x: _decimal(x)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def _axis(index: pd.Index) -> Sequence[Hashable]:
    return (
        range(index.start, index.stop, index.step)
        if isinstance(index, pd.RangeIndex)
        else index.tolist()
    )


def _frame(
    rows: list[list[Any]], index: Sequence[Hashable], columns: Sequence[Hashable]
) -> pd.DataFrame:
    if np.shape(rows) != (len(index), len(columns)):  # pandas would fill any shape
        raise ValueError("a table does not have the shape of its labels")
    return pd.DataFrame(rows, index, columns)


def _timestamp(text: str, zone: StoredZone | None, unit: str | None) -> pd.Timestamp:
    if not re.fullmatch(r"[-+\d:.T]+", text):  # pandas also reads "now", and names of zones
        raise ValueError(f"{text!r} is not a time")
    time = pd.Timestamp(text).as_unit(unit) if unit else pd.Timestamp(text)
    return time.tz_convert(zone_from_json(zone)) if zone else time


def _datetime(text: str, zone: StoredZone | None) -> datetime.datetime:
    time = datetime.datetime.fromisoformat(text)
    return time.astimezone(zone_from_json(zone)) if zone else time


def _decimal(text: str) -> Decimal:
    if abs(Decimal(text).adjusted()) > 1000:  # turning 1e999999999 into an int never ends
        raise ValueError(f"the number {text} is too long")
    return Decimal(text)


def _frequency(offset: pd.offsets.BaseOffset) -> str:
    if pd.tseries.frequencies.to_offset(offset.freqstr) != offset:
        raise ValueError(f"the step {offset!r} has no name as a pandas frequency")
    return offset.freqstr


def to_json(value: Any) -> Any:
    """Lists and plain values stay; anything else becomes ``{tag: ...}``."""
    value = plain(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    # An array of labels or times is stored as a list, since np.array could not restore its dtype.
    labels = isinstance(value, np.ndarray) and value.dtype.kind in "OmM" and value.ndim
    if labels or isinstance(value, list):
        return [to_json(item) for item in value]
    if is_dataclass(value) and type(value).__module__.startswith("bayesmarkov."):
        own = {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
        return {type(value).__name__: own}
    if hasattr(value, "coords") and hasattr(value, "to_pandas"):
        value = value.to_pandas() if value.ndim < 3 else value.values
    for tag, (kind, simplify, restore) in _TYPES.items():
        if isinstance(value, kind):
            simple = simplify(value)
            if tag not in _CONTAINERS and restore(simple) != value:
                raise ValueError(f"{value!r} would not be read back as it is")
            return {tag: to_json(simple)}
    if is_distribution(value):
        raise ValueError(f"the prior {type(value.owner.op).__name__} is not one of the common ones")
    raise ValueError(f"a {type(value).__name__} cannot be stored without running code to read it")


def from_json(value: object, classes: Mapping[str, type]) -> Any:
    """The inverse of `to_json`. It builds only its own types and those in `classes`."""
    if isinstance(value, list):
        return [from_json(item, classes) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    if tag in _TYPES:
        return _TYPES[tag][2](from_json(content, classes))
    return classes[tag](**{name: from_json(x, classes) for name, x in content.items()})


def pack(array: Column | pd.Index) -> tuple[np.ndarray, Note]:
    """Numbers for the file, and JSON that says how to read them if they stand for something."""
    dtype = array.dtype
    if dtype == np.float16:
        return np.asarray(array, np.float32), {"dtype": "float16"}
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return np.asarray(array), {}
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        return np.asarray(array).view(np.int64), {"time": dtype.str[1:], "zone": None}
    if isinstance(dtype, pd.DatetimeTZDtype):
        note = {"time": f"M8[{dtype.unit}]", "zone": zone_to_json(dtype.tz)}
        return pd.DatetimeIndex(array).asi8, note
    if isinstance(dtype, pd.PeriodDtype):
        return pd.PeriodIndex(array).asi8, {"period": str(dtype)}
    if isinstance(dtype, pd.CategoricalDtype):
        array = pd.Categorical(array)
        return array.codes, {"labels": to_json(array.categories.tolist()), "ordered": dtype.ordered}
    if str(dtype) in ("Float32", "Float64"):
        return pd.array(array).to_numpy(str(dtype).lower(), na_value=np.nan), {"dtype": str(dtype)}
    if _NULLABLE.fullmatch(kind := str(dtype)):
        codes, labels = pd.factorize(array)
    else:
        codes, labels = _factorize_exactly(np.asarray(array.astype(object)).ravel())
        kind = "U" if dtype.kind == "U" else "O"
    note = {"labels": to_json(labels.tolist()), "dtype": kind}
    return codes.astype(np.min_scalar_type(-len(labels) - 1)).reshape(array.shape), note


def _factorize_exactly(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keeps apart what only compares equal: True and 1, or one instant in two zones."""
    if pd.api.types.infer_dtype(values) in ("string", "integer", "boolean"):
        return pd.factorize(values)
    # Predictive draws repeat a few objects many times, and repr is slow.
    objects = pd.factorize(np.fromiter(map(id, values), np.uint64, len(values)))[0]
    distinct = values[np.unique(objects, return_index=True)[1]]
    texts = np.fromiter(map(repr, distinct), object)
    texts[pd.isna(distinct)] = None
    codes = pd.factorize(texts)[0]
    kinds, firsts = np.unique(codes, return_index=True)
    return codes[objects], distinct[firsts[kinds >= 0]]


def unpack(numbers: np.ndarray, note: Note) -> Column:
    """The inverse of `pack`. Types come from a short list, since the note may have been changed."""
    match note:
        case {"period": str(name)}:
            return pd.PeriodIndex.from_ordinals(numbers, freq=pd.PeriodDtype(name).freq).array
        case {"time": str(unit), "zone": zone} if re.fullmatch(r"[mM]8\[(s|ms|us|ns)]", unit):
            times = numbers.astype(np.int64).view(unit)
            if zone is None:
                return times
            instants = pd.DatetimeIndex(times).tz_localize("UTC")
            return instants.tz_convert(zone_from_json(zone, instants)).array
        case {"labels": list(labels), "ordered": bool(ordered)}:
            categories = pd.Index(from_json(labels, {}), tupleize_cols=False)
            return pd.Categorical.from_codes(numbers, categories, ordered)
        case {"labels": list(labels), "dtype": str(kind)}:
            return _labels_at(numbers, from_json(labels, {}), kind)
        case {"dtype": "float16"}:
            return numbers.astype(np.float16)
        case {"dtype": "Float32" | "Float64" as kind}:
            return pd.array(numbers, kind)
        case dict() if note.keys() <= {"attrs"} and numbers.dtype.kind in "biuf":
            return numbers
    raise ValueError(f"an array has the unknown description {reprlib.repr(note)}")


def _labels_at(codes: np.ndarray, labels: list[Any], kind: str) -> Column:
    if _NULLABLE.fullmatch(kind):
        return pd.array([*labels, None], kind)[codes]
    table = coordinate((*labels, None))
    if kind == "O":
        return np.asarray(table[codes.ravel()]).reshape(codes.shape)
    if "U" not in kind:
        raise ValueError(f"an array has the unknown type {kind!r}")
    # The width follows from the labels, and is never the one that the file states.
    width = max(map(len, labels), default=0)
    require_room((max(len(labels), codes.size), width // 2), "The labels", "Shorten them.")
    return table[:-1].astype(str)[codes]

"""Data that is not a frame: strings, lists, series and arrays."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayesmarkov.data.columns import Column, as_column, first, unrounded


def read_array(data: Any, vector: bool) -> tuple[Column, np.ndarray]:
    """Return a copy of the values, shape (T,) or with `vector` (T, D), and the lengths (N,)."""
    if isinstance(data, str | deque):
        data = list(data)
    elif not _is_sequence(data):
        raise ValueError(
            f"data must be a list, string, array, series or frame in step order, not "
            f"{type(data).__name__}. Sets have no order; turn an iterator into a list first."
        )
    if len(data) == 0:
        raise ValueError("data is empty. Give at least one step.")
    if "step" in getattr(data, "dims", ()) and "sequence" in data.coords:
        data = _by_sequence(data, vector)
    if not isinstance(data, list | tuple):
        if not vector and getattr(data, "dims", ())[:1] == ("time",):
            data = data.T
        array = as_column(data)
        if array.ndim > 1 or not _is_sequence(array[0]):
            return _split(array, vector)
        data = list(array)
    if not _is_sequence(data[0]):
        return _split(as_column(data), vector)
    if vector and np.asarray(data[0][:1], dtype=object).ndim == 1:
        return _split(_matrix(data, "data"), vector)
    lengths = _lengths(data, "data", "sequence")
    if not lengths.all():
        raise ValueError(f"data has no steps in sequence {first(lengths == 0)}. Remove it.")
    if not vector:
        return _concatenate(data), lengths
    parts = [_matrix(part, f"sequence {i} of data") for i, part in enumerate(data)]
    _check_widths(np.array([part.shape[1] for part in parts]), "data", "sequence")
    return np.concatenate(parts), lengths


def require_one_reading(data: Any, labelled: bool) -> None:
    """Refuse a bare 2-D array whose rows might be steps as well as sequences.

    `labelled` says whether the model reads a label a step, or else a number.
    """
    if getattr(data, "ndim", 0) != 2 or hasattr(data, "columns") or data.shape[1] < 2:
        return
    dims = getattr(data, "dims", (None, None))
    if "time" in dims or dims[0] == "sequence" or dims[1] == "step":
        return
    if not labelled and data.shape[0] > data.shape[1]:
        raise ValueError(
            f"data has shape {data.shape}, so its rows may be sequences or steps. If each row is a "
            "sequence, pass list(X). If each is one step's vector, use bm.emissions.MvNormal()."
        )
    # The first few rows nearly always settle it.
    if labelled and data.shape[0] > 1 and _is_one_hot(data[:10]) and _is_one_hot(data):
        raise ValueError(
            f"data has shape {data.shape} and a single 1 in each row. If the rows are one-hot "
            "steps, pass X.argmax(1). If each is a sequence of 0s and 1s, pass list(X)."
        )


def _is_one_hot(rows: Any) -> bool:
    array = as_column(rows)
    if array.dtype.kind not in "biuf" or array.ndim != 2:
        return False
    single = ((array == 1).sum(1) == 1) & ((array != 0).sum(1) == 1)
    return bool((single | np.isnan(array).all(1)).all())


def _by_sequence(result: Any, vector: bool) -> list[np.ndarray]:
    """One of this package's results, whose steps run sequence after sequence."""
    names, values = np.atleast_1d(result["sequence"]), np.asarray(result)
    axis = result.dims.index("step")
    rows = values.reshape(-1, *values.shape[axis:])
    rows = rows[..., None] if vector and rows.ndim == 2 else rows
    cuts = np.flatnonzero(names[1:] != names[:-1]) + 1
    return [part for row in rows for part in np.split(row, cuts)]


def _is_sequence(item: object) -> bool:
    if isinstance(item, str | bytes | Mapping) or getattr(item, "ndim", 1) == 0:
        return False
    return hasattr(item, "__getitem__") and hasattr(item, "__len__")


def _split(array: Column, vector: bool) -> tuple[Column, np.ndarray]:
    shape = array.shape
    if array.ndim > 2 + vector:
        raise ValueError(
            f"data has shape {shape}, which is too many dimensions. Give "
            f"{'sequence x time x dimension' if vector else 'one sequence a row'}."
        )
    if 0 in shape:
        raise ValueError(f"data is empty: its shape is {shape}. Give at least one step.")
    several = array.ndim == 3 if vector else array.ndim == 2 and shape[1] > 1
    lengths = np.full(shape[0], shape[1]) if several else np.array(shape[:1])
    if vector:
        return np.array(array).reshape(lengths.sum(), -1), lengths
    return (array.copy() if array.ndim == 1 else np.asarray(array).flatten()), lengths


def _lengths(items: Sequence[Any], subject: str, noun: str) -> np.ndarray:
    if not set(map(type, items)) <= {list, tuple, np.ndarray}:
        for i, item in enumerate(items):
            if not _is_sequence(item):
                raise ValueError(
                    f"{subject} mixes lists with single values: {noun} {i} is {item!r}. "
                    f"Make every {noun} a list or an array."
                )
    return np.fromiter(map(len, items), dtype=np.int64, count=len(items))


def _concatenate(parts: Sequence[Any]) -> Column:
    types = set(map(type, parts))
    if types <= {list, tuple}:
        return as_column(list(chain.from_iterable(parts)))
    arrays = parts if types == {np.ndarray} else [as_column(part) for part in parts]
    for i, array in enumerate(arrays):
        if array.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"sequence {i} of data has shape {array.shape}, but this model takes one value "
                "per step. Give flat sequences, or use an emission for vectors."
            )
    arrays = [array if array.ndim == 1 else array[:, 0] for array in arrays]
    dtypes = {array.dtype for array in arrays}
    if all(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
        try:
            return pd.api.types.union_categoricals(arrays)
        except TypeError:
            raise ValueError(
                "data holds Categoricals whose categories disagree. Give them all one dtype."
            ) from None
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}
    if len(kinds) > 1:  # signed beside unsigned integers make floats too
        arrays = [unrounded(array) for array in arrays]
    if kinds <= set("iuf") or (len(kinds) == 1 and kinds != {"O"}):
        return as_column(np.concatenate(arrays))
    return np.concatenate([np.asarray(array.astype(object)) for array in arrays])


def _matrix(rows: Any, subject: str) -> np.ndarray:
    """Convert one sequence of vectors to shape (T, D)."""
    if not isinstance(rows, list | tuple):
        matrix = np.asarray(as_column(rows))
        if matrix.ndim != 2:
            raise ValueError(f"{subject} has shape {matrix.shape}. Give time x dimension.")
        return matrix
    _check_widths(_lengths(rows, subject, "step"), subject, "step")
    return np.asarray(_concatenate(rows)).reshape(len(rows), len(rows[0]))


def _check_widths(widths: np.ndarray, subject: str, noun: str) -> None:
    if (odd := widths != widths[0]).any():
        raise ValueError(
            f"{subject} has {widths[first(odd)]} dimensions in {noun} {first(odd)} but {widths[0]} "
            f"in {noun} 0. Give every step the same number, with NaN for those missing."
        )

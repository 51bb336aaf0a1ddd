"""Arrays that users give per state or symbol, lined up with the labels of a model."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .columns import as_column, listing

STATE_DIMS = ("state", "from_state", "to_state")

type Labels = tuple[Hashable, ...]


def position(label: object, labels: Sequence[Hashable], argument: str) -> int:
    """Where `label` stands among `labels`."""
    if isinstance(label, Hashable) and label in labels:
        return labels.index(label)
    raise ValueError(
        f"{argument} names {label!r}, which is not among [{listing(labels)}]. Correct the label, "
        "or declare it with states= or symbols=."
    )


def coordinate(labels: Sequence[Hashable]) -> np.ndarray:
    """Labels as a 1-D array that keeps their types."""
    kinds = {type(label) for label in labels}
    if kinds == {int}:
        return as_column(labels)
    if len(kinds) == 1 and kinds <= {str, float, bool}:
        return np.array(labels)
    return np.fromiter(labels, dtype=object, count=len(labels))


def aligned(value: object, axes: tuple[Sequence[Hashable], ...], argument: str) -> np.ndarray:
    """`value` as a float array over `axes`: by label if it has labels, else by position.

    A scalar, or a row for a matrix, is repeated. Labels that a dict leaves out get 0.
    """
    shape = tuple(map(len, axes))
    if isinstance(value, Mapping):
        keys = [position(key, axes[-1], argument) for key in value]
        row = np.zeros(shape[-1])
        row[keys] = numeric(list(value.values()), argument)
        value = row
    elif hasattr(value, "to_pandas") and hasattr(value, "coords"):
        value = value.to_pandas()
    array = numeric(value, argument)
    if array.shape != shape[len(shape) - array.ndim :]:
        raise ValueError(
            f"{argument} has shape {array.shape}, but the model needs {shape}, in the order "
            f"[{listing(axes[-1])}]. Correct the shape, or declare every label with states= or "
            "symbols=."
        )
    if isinstance(value, pd.Series | pd.DataFrame):
        pairs = zip(value.axes, axes[-array.ndim :], strict=True)
        array = array[np.ix_(*(_order(given, wanted, argument) for given, wanted in pairs))]
    return np.broadcast_to(array, shape).copy()


def numeric(value: object, argument: str) -> np.ndarray:
    """A float copy of `value`."""
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{argument} must be numbers in rows of equal length: {error}") from None


def _order(given: pd.Index, wanted: Sequence[Hashable], argument: str) -> np.ndarray:
    if set(given) == set(wanted):
        return pd.Index(coordinate(tuple(given))).get_indexer(coordinate(wanted))
    # A CSV file turns the numbers in its header into text.
    as_text = [str(label).strip() for label in given]
    if set(as_text) == {str(label) for label in wanted}:
        return np.array([as_text.index(str(label)) for label in wanted])
    if isinstance(given, pd.RangeIndex):
        return np.arange(len(given))
    raise ValueError(
        f"{argument} is labelled [{listing(given.tolist())}], but the model's labels are "
        f"[{listing(wanted)}]. Use the same labels, or pass a plain array in that order."
    )


def distribution(value: object, labels: Sequence[Hashable], argument: str) -> np.ndarray:
    """Probabilities over `labels`, checked."""
    weights = aligned(value, (labels,), argument)
    if not (np.all(weights >= 0) and abs(weights.sum() - 1) < 1e-8):
        raise ValueError(
            f"{argument} must be probabilities that sum to 1, but is [{listing(weights.tolist())}] "
            f"with sum {weights.sum():.10g}. Correct it, or divide it by its sum."
        )
    return weights


def as_labels(given: Any) -> Labels:
    """Several labels, or one by itself."""
    return (given,) if isinstance(given, str) or not np.iterable(given) else (*given,)

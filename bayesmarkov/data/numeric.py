"""Numbers, including those held as text."""

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from numbers import Integral, Real

import numpy as np
import pandas as pd

from bayesmarkov.data.columns import Column, Place, clean, factorize, first

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_INTEGER = re.compile(r"[+-]?\d{1,300}")  # longer ones would overflow a float
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def as_number(value: object) -> int | float | None:
    """Return the number that a value is or spells, taking a comma as a decimal mark, or None."""
    if isinstance(value, str):
        text = value.replace("\N{MINUS SIGN}", "-")
        if _INTEGER.fullmatch(text):
            return int(text)
        return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
    if isinstance(value, int | Integral):
        return int(value)
    if isinstance(value, Decimal) and float(value).is_integer() and int(value) == value:
        return int(value)
    return float(value) if isinstance(value, Real | Decimal) else None


def number_or_self(value: Hashable) -> Hashable:
    """Return the number that a value is or spells, or else the value."""
    number = as_number(value)
    return value if number is None else number


def check_marks(values: Sequence[object], subject: str, where: Place) -> None:
    """Refuse text such as "1,234" unless the other values show what its mark means."""
    texts = {i: value for i, value in enumerate(values) if isinstance(value, str)}
    commas = [text for text in texts.values() if "," in text]
    if not commas:
        return
    has_points = any("." in text for text in texts.values())
    if has_points or all(map(_GROUPED.fullmatch, commas)):
        for i, text in texts.items():
            if _GROUPED.fullmatch(text):
                raise ValueError(
                    f"{subject} holds {text!r} at {where(i)}, which is ambiguous: its mark may be "
                    "a decimal mark or a thousands separator. Convert the column to numbers, "
                    "for example with decimal= or thousands= in pandas.read_csv."
                )


def to_numbers(column: Column, subject: str, where: Place) -> np.ndarray:
    """Convert a column of shape (T,) or (T, D) to a new float64 array with NaN at gaps."""
    if column.ndim == 2:
        return np.column_stack([to_numbers(part, subject, where) for part in column.T])
    if column.dtype.kind in "biuf":
        numbers = pd.Series(column).to_numpy(dtype=float, na_value=np.nan, copy=True)
    else:
        codes, distinct = factorize(column, subject)
        numbers = _parse(distinct, subject, lambda i: where(first(codes == i)))[codes]
    if (infinite := np.isinf(numbers)).any():
        position = first(infinite)
        raise ValueError(
            f"{subject} holds {numbers[position]} at {where(position)}. Values must be finite; "
            "use NaN for one that is missing."
        )
    return numbers


def _parse(distinct: pd.Index, subject: str, where: Place) -> np.ndarray:
    values = [clean(value) for value in distinct.tolist()]
    numbers = [np.nan if value is None else as_number(value) for value in values]
    if None in numbers:
        i = numbers.index(None)
        raise ValueError(
            f"{subject} holds {values[i]!r} at {where(i)}, which is not a number. Correct it, "
            f"or pass missing={values[i]!r} if it marks a missing value."
        )
    check_marks(values, subject, where)
    return np.array([*numbers, np.nan], dtype=float)  # code -1 picks the last entry

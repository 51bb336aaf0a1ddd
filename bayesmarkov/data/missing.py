"""Codes for missing values: those that users name, and those that they seem to have overlooked."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from .columns import Column, Place, clean, factorize, first, plain, taken, unrounded
from .numeric import as_number, number_or_self

type Codes = tuple[Hashable, ...]

_NUMBERS = (-1, -9, -99, -999, -9999)
_WORDS = ("nan", "NaN", "NaT", "<NA>", "NA", "N/A", "n/a", "#N/A", "NULL", "null")
_SIGN_SETS = ({-1, 1}, {-1, 0, 1})
_FEW = 10  # values, among which a lone negative one is no surprise


def missing_codes(missing: object) -> Codes | None:
    """The user's `missing=` as a tuple of plain values, or None if it was left out."""
    if missing is None:
        return None
    given = [missing]
    if isinstance(missing, Iterable) and not isinstance(missing, str | bytes | Mapping):
        given = list(missing)
    if not all(map(pd.api.types.is_scalar, given)):
        raise ValueError(f"missing= must be a value such as -999 or 'NA', or a list: {missing!r}.")
    return tuple(map(plain, given))


def for_covariates(codes: Codes) -> Codes:
    """Those of `codes` that apply to covariates, where 0 or -1 is often an ordinary value."""
    return tuple(x for x in codes if (number := as_number(clean(x))) is None or number <= -9)


def are_codes(values: Iterable[Hashable], codes: Codes) -> np.ndarray:
    """Mark the `values` that are among `codes`, padded or not, as numbers or as text."""
    keys = {number_or_self(clean(code)) for code in codes} - {None} | set(codes)
    return np.array([x in keys or number_or_self(clean(x)) in keys for x in values], dtype=bool)


def without_codes(column: Column, codes: Codes, subject: str) -> Column:
    """`column` with gaps in place of `codes`."""
    if not codes:
        return column
    if isinstance(column, pd.Categorical):
        return column.remove_categories(column.categories[are_codes(column.categories, codes)])
    flat = column.ravel()
    if column.dtype.kind in "iuf":
        found = np.zeros(len(flat), dtype=bool)
        for number in {as_number(clean(code)) for code in codes} - {None}:
            with np.errstate(over="ignore"):  # a code may be too large for the column's type
                found |= pd.Series(unrounded(flat) == number).to_numpy(bool, na_value=False)
    else:
        places, distinct = factorize(flat, subject)
        found = np.append(are_codes(distinct.tolist(), codes), False)[places]
    if not found.any():
        return column
    flat = taken(flat, np.where(found, -1, np.arange(len(flat))))
    return flat if column.ndim == 1 else flat.reshape(column.shape)


def check_label_codes(
    codes: np.ndarray, labels: Sequence[Hashable], argument: str | None, subject: str, where: Place
) -> None:
    """Refuse a label in use that looks like a code. `argument` is where it can be declared."""
    values = [x if isinstance(x, bool) else number_or_self(x) for x in labels]
    suspects = {x for x in values if x in _NUMBERS or x in _WORDS}
    others = set(values) - suspects | {-1}
    signed = others in _SIGN_SETS or {-2, 1, 2} <= others  # as in a scale from -2 to 2
    if signed and not any(isinstance(x, bool) for x in others):
        suspects.discard(-1)
    for code, value in enumerate(values):
        if value in suspects and (rows := codes == code).any():
            raise _overlooked(labels[code], subject, where(first(rows)), argument)


def check_number_codes(numbers: np.ndarray, subject: str, where: Place) -> None:
    """Refuse a code that stands apart from the other measurements in its column of `numbers`."""
    for column in np.atleast_2d(numbers.T):
        lowest = np.fmin.reduce(column, initial=0.0)
        if lowest in _NUMBERS and _stands_apart(lowest, column[column > lowest]):
            raise _overlooked(int(lowest), subject, where(first(column == lowest)), None)


def _stands_apart(code: float, higher: np.ndarray) -> bool:
    if not len(higher):
        return code != -1
    low = higher.min()
    distance, spread = low - code, higher.max() - low
    if distance <= np.clip(spread / 4, -code / 3, -code * 2 / 3):
        return False
    values = np.unique(higher)
    spacings = np.diff(values)
    if spread and np.isclose(distance, [spacings[0], spacings.min()]).any():
        return False  # it continues an even scale, as in -1, 0, 1, 2
    if code != -1:
        return True
    if set(values[:3]) <= {0, 1} or (len(higher) < _FEW and low <= 1):
        return False
    return low >= 0 or distance > spread


def _overlooked(code: Hashable, subject: str, place: str, argument: str | None) -> ValueError:
    declare = f" or list the labels in {argument}=" if argument else ""
    return ValueError(
        f"{subject} holds {code!r} (first at {place}), which looks like a code for a missing "
        f"value. If it is one, pass missing={code!r} or replace it by NaN; if it is real, pass "
        f"missing=(){declare}."
    )

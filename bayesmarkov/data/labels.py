"""Labels of states and symbols: their cleaning, their order and their codes."""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from bayesmarkov.data.columns import Column, Place, clean, factorize, first, listing, plain, recode
from bayesmarkov.data.numeric import as_number, number_or_self

MAX_LABELS = 10_000
"""The most states or symbols; one draw of a transition matrix then takes 800 MB."""


class Coded(NamedTuple):
    """A column of labels as codes.

    Attributes
    ----------
    codes : ndarray of int32, shape (T,)
        Positions in `labels`; -1 at gaps.
    labels : tuple
        Plain Python values.
    """

    codes: np.ndarray
    labels: tuple[Hashable, ...]


def check_labels(labels: object, argument: str, *, limited: bool = True) -> tuple[Hashable, ...]:
    """Validate the states or symbols that a user declares.

    Parameters
    ----------
    labels : sequence
        Distinct hashable values, in order. A string stands for its characters.
    argument : str
        The name of the user's argument, for messages.
    limited : bool
        Whether to refuse more than `MAX_LABELS`.

    Returns
    -------
    tuple
        The labels as plain Python values.

    Examples
    --------
    >>> check_labels("ACGT", "symbols")
    ('A', 'C', 'G', 'T')
    """
    if isinstance(labels, set | frozenset):
        raise ValueError(f"{argument}= is a set, which has no order. Pass a list.")
    if not isinstance(labels, Iterable) or getattr(labels, "ndim", 1) != 1:
        raise ValueError(f"{argument}= must be a list of labels, not {labels!r}.")
    labels = labels if isinstance(labels, Sized) else list(labels)
    if limited:
        _check_size(len(labels), f"{argument}=")
    result = tuple(map(plain, np.asarray(labels) if hasattr(labels, "dims") else labels))
    if not result:
        raise ValueError(f"{argument}= is empty. List at least one label.")
    seen = set()
    for label in result:
        try:
            hash(label)
        except TypeError:
            raise ValueError(
                f"{argument}= holds {label!r}, which is not hashable. Use text, numbers or tuples."
            ) from None
        # One blank character is allowed, since it is a symbol of running text.
        if clean(label) is None and not (isinstance(label, str) and len(label) == 1):
            raise ValueError(
                f"{argument}= holds {label!r}, which marks a gap and cannot be a label. Remove it."
            )
        if label in seen:
            raise ValueError(f"{argument}= holds {label!r} twice. List each label once.")
        seen.add(label)
    return result


def encode(
    column: Column,
    declared: object,
    argument: str,
    subject: str,
    where: Place,
    verbatim: bool = False,
) -> Coded:
    """Code a column by the `declared` labels, or else by its own. `verbatim` skips cleaning."""
    codes, distinct = factorize(column, subject)
    _check_size(len(distinct), subject)
    raw = distinct.tolist()
    if distinct.dtype == np.float32:  # through text, 0.1 stays 0.1
        raw = [float(str(value)) for value in distinct.to_numpy()]
    values = raw if verbatim else whole_numbers([clean(value) for value in raw])

    def locate(i: int) -> str:
        rows = codes == i
        return where(first(rows)) if rows.any() else "an unused category"

    if declared is not None:
        labels = check_labels(declared, argument)
        table = match(raw, values, labels)
        for i, code in enumerate(table):
            if code < 0 and values[i] is not None and (codes == i).any():
                raise _undeclared(values[i], labels, argument, f"{subject} at {locate(i)}")
        return Coded(recode(codes, table), labels)

    found = list(dict.fromkeys(value for value in values if value is not None))
    if not found:
        raise ValueError(f"{subject} holds only gaps. Check the column, or give {argument}=.")
    if not verbatim and (twins := find_twins(found)):
        a, b = (f"{twin!a} ({locate(values.index(twin))})" for twin in twins)
        how = (
            "case, a full stop or Unicode form"
            if as_number(twins[0]) is None
            else "how a number is written"
        )
        raise ValueError(
            f"{subject} holds both {a} and {b}, which differ only by {how}. Write them alike, "
            f"or list both in {argument}= if they really differ."
        )
    labels = tuple(found if getattr(column, "ordered", False) else sort_labels(found))
    position = {label: code for code, label in enumerate(labels)}
    return Coded(recode(codes, [position.get(value, -1) for value in values]), labels)


def match(
    raw: Sequence[Hashable], values: Sequence[Hashable], labels: Sequence[Hashable]
) -> list[int]:
    """Find each value in `labels` as written, else cleaned, else as a number; -1 if absent."""
    exact = {label: code for code, label in enumerate(labels)}
    loose: dict[Hashable, int] = {}
    for code, label in enumerate(labels):
        key = number_or_self(clean(label))
        loose[key] = -1 if key is None or key in loose else code
    return [
        exact.get(written, exact.get(value, loose.get(number_or_self(value), -1)))
        for written, value in zip(raw, values, strict=True)
    ]


def whole_numbers(values: list[Hashable]) -> list[Hashable]:
    """Turn floats back into integers if all are whole, as after a gap in a column of integers."""
    if all(value.is_integer() for value in values if isinstance(value, float)):
        return [int(value) if isinstance(value, float) else value for value in values]
    return values


def sort_labels(labels: Sequence[Any]) -> list[Hashable]:
    """Sort labels: by value if all are numbers, even as text; by type first if types are mixed."""
    if all(as_number(label) is not None for label in labels):
        return sorted(labels, key=lambda label: (as_number(label), str(label)))
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=lambda x: (type(x).__name__, as_number(x) or 0, str(x)))


def check_plausible(coded: Coded, argument: str, subject: str) -> None:
    """Refuse undeclared labels that look like measurements or ids."""
    codes, labels = coded
    numbers = [as_number(label) for label in labels]
    fractions = [n for n in numbers if n is not None and n % 1]
    if fractions or len(labels) > 50:
        counts = np.bincount(codes + 1)[1:]
        used = np.count_nonzero(counts)
        unrepeated = used >= 0.9 * counts.sum()
        what = None
        # With fewer distinct values than these, real labels that seldom repeat would be refused.
        if fractions and (used > 20 or (used >= 10 and unrepeated)):
            what = f"continuous measurements, such as {fractions[0]}. Bin them, or use an emission"
            what += " for numbers such as Normal"
        elif used > 50 and unrepeated:
            what = "ids, since hardly any occurs twice. Check that it is the right column"
        if what:
            raise ValueError(
                f"{subject} has {used:,} distinct values that look like {what}; "
                f"if they really are {argument}, list them in {argument}=."
            )


def _check_size(size: int, subject: str) -> None:
    if size > MAX_LABELS:
        raise ValueError(
            f"{subject} has {size:,} distinct values, and the limit is {MAX_LABELS:,}. Merge rare "
            "labels, bin continuous measurements, or check that these are not ids."
        )


def _fold(label: Hashable) -> Hashable:
    key = number_or_self(label)
    if not isinstance(key, str):
        return key
    return unicodedata.normalize("NFKC", key).casefold().rstrip(".") or key


def find_twins(labels: Sequence[Hashable]) -> tuple[Hashable, Hashable] | None:
    """Two labels that differ only by case, a full stop, Unicode form or how a number is written."""
    seen: dict[Hashable, Hashable] = {}
    for label in labels:
        if (other := seen.setdefault(_fold(label), label)) is not label:
            return other, label
    return None


def _undeclared(
    value: Hashable, labels: Sequence[Hashable], argument: str, place: str
) -> ValueError:
    near = [label for label in labels if _fold(label) == _fold(value)]
    hint = f" ({value!a} and {near[0]!a} are written differently.)" if near else ""
    return ValueError(
        f"{place} holds {value!r}, which is not in {argument}= ({listing(labels)}). "
        f"Add it to {argument}=, or pass missing={value!r} to make it a gap.{hint}"
    )

"""Tables of transition counts."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bayesmarkov.data.columns import as_column, clean, first, listing
from bayesmarkov.data.labels import check_labels, encode, match, whole_numbers
from bayesmarkov.data.missing import Codes, are_codes, check_label_codes
from bayesmarkov.data.numeric import to_numbers

_MARGINS = ("all", "total", "totals", "sum", "grand total")


def read_counts(
    counts: object, states: Iterable[Hashable] | None = None, missing: Codes | None = None
) -> tuple[np.ndarray, tuple[Hashable, ...]]:
    """Read a table of transition counts whose rows are origins.

    Parameters
    ----------
    counts : array_like of shape (K, K), or DataFrame
        Non-negative counts, which may be weighted. A frame's columns are aligned with its rows
        by label, and the rows or columns that it lacks are zeros.
    states : sequence, optional
        The labels in order. Otherwise they follow an ordered Categorical index, or are sorted;
        those of an array are 0 to K - 1.
    missing : tuple, optional
        Labels that stand for gaps, whose rows and columns are left out.

    Returns
    -------
    counts : ndarray of float64, shape (K, K)
    labels : tuple

    Examples
    --------
    >>> read_counts(pd.DataFrame({"b": [1], "a": [3]}, index=["a"]))
    (array([[3., 1.],
           [0., 0.]]), ('a', 'b'))
    """
    states = None if states is None else check_labels(states, "states")
    table = _as_table(counts, states)
    origins, targets = (_tidy(axis) for axis in table.axes)
    # A CSV header is text even where the same labels are numbers in the first column.
    found = match(targets, targets, origins)
    targets = [origins[i] if i >= 0 else target for i, target in zip(found, targets, strict=True)]
    entries = _entries(table, origins, targets)

    if states is None and max(found) < 0:
        raise ValueError(
            f"counts has the rows {listing(origins)} and the columns {listing(targets)}, with no "
            "label in common. Label both by state, or list all states in states=."
        )
    if missing:
        entries = entries[np.ix_(~are_codes(origins, missing), ~are_codes(targets, missing))]
        origins, targets = _real(origins, missing), _real(targets, missing)
    if all(type(origin) is int for origin in origins):
        targets = [int(t) if isinstance(t, str) and t.isdecimal() else t for t in targets]
    # Categories come first, so that their order can be kept and unused ones are not lost.
    axes = [axis for axis in table.axes if isinstance(axis, pd.CategoricalIndex)]
    extra = [] if states else [label for axis in axes for label in _tidy(axis.categories)]
    column = as_column([*origins, *targets, *_real(extra, missing)])
    if extra and any(axis.ordered for axis in axes):
        order = _real(_tidy(next(axis for axis in axes if axis.ordered).categories), missing)
        column = pd.Categorical(column, list(dict.fromkeys([*order, *column])), ordered=True)
    n, m = entries.shape

    def where(i: int) -> str:
        return f"row {i}" if i < n else f"column {i - n}"

    codes, labels = encode(column, states, "states", "counts", where)
    if states is None and missing != ():
        check_label_codes(codes[: n + m], labels, "states", "counts", where)
    rows, columns = codes[:n], codes[n : n + m]
    for noun, axis, names in (("row", rows, origins), ("column", columns, targets)):
        if (faulty := (axis < 0) | pd.Index(axis).duplicated()).any():
            raise ValueError(
                f"counts has a missing or repeated label, {names[first(faulty)]!r}, at {noun} "
                f"{first(faulty)}. Give each state one {noun}."
            )
    result = np.zeros((len(labels), len(labels)))
    result[np.ix_(rows, columns)] = entries
    return result, labels


def _real(labels: list[Hashable], missing: Codes | None) -> list[Hashable]:
    return [labels[i] for i in np.flatnonzero(~are_codes(labels, missing or ()))]


def _tidy(axis: pd.Index) -> list[Hashable]:
    # A space is kept: it is a state of running text.
    return whole_numbers([label if label == " " else clean(label) for label in axis.tolist()])


def _as_table(counts: Any, states: Sequence[Hashable] | None) -> pd.DataFrame:
    """Return a frame with both axes labelled."""
    counts = nw.from_native(counts, pass_through=True, eager_only=True)
    if hasattr(counts, "toarray"):  # scipy.sparse
        counts = counts.toarray()
    if hasattr(counts, "to_pandas") and len(counts.shape) == 2:
        counts = counts.to_pandas()
    if not isinstance(counts, pd.DataFrame):
        array = as_column(counts) if isinstance(counts, np.ndarray) else np.array(counts, object)
        if array.ndim != 2:
            raise ValueError(
                f"counts must be a square table with rows of one length, but has shape "
                f"{array.shape}. To count the moves in sequences, use fit."
            )
        counts = pd.DataFrame(array)
    if counts.empty:
        raise ValueError("counts is empty. Give a square table with a row per state.")
    bare = [
        isinstance(axis, pd.RangeIndex) and (axis.start, axis.step, axis.name) == (0, 1, None)
        for axis in counts.axes
    ]
    if not any(bare):
        return counts
    own, other = counts.axes if bare[0] else counts.axes[::-1]
    shared = np.array(match(_tidy(other), _tidy(other), list(own))) >= 0
    if not all(bare) and shared.all():
        return counts
    if len(own) != len(other):
        raise ValueError(
            f"counts must be square or labelled on both axes, but has shape {counts.shape}. Move "
            "a column of origins to the index with set_index, or pivot a long table."
        )
    if not all(bare):
        if shared.any():
            raise ValueError(
                f"counts has the labels {listing(other.tolist())} on one axis and the default 0 to "
                f"{len(own) - 1} on the other. Set both its index and its columns to the states."
            )
    elif states is not None:
        if len(states) != len(own):
            raise ValueError(
                f"counts has {len(own)} rows, but states= has {len(states)} labels. Give one each."
            )
        other = pd.Index(states, dtype=object, tupleize_cols=False)
    return counts.set_axis(other, axis=0).set_axis(other, axis=1)


def _entries(table: pd.DataFrame, origins: list[Hashable], targets: list[Hashable]) -> np.ndarray:
    def where(position: int) -> str:
        i, j = divmod(position, len(targets))
        return f"row {origins[i]!r}, column {targets[j]!r}"

    entries = to_numbers(table.to_numpy().ravel(), "counts", where).reshape(table.shape)
    if (faulty := ~(entries >= 0)).any():
        position = first(faulty)
        raise ValueError(
            f"counts holds {entries.flat[position]:g} at {where(position)}. Counts cannot be "
            "negative or missing; use 0 for a move that was never seen."
        )
    for noun, labels, lines in (("row", origins, entries), ("column", targets, entries.T)):
        for label, line in zip(labels, lines, strict=True):
            if str(label).casefold() in _MARGINS and np.allclose(2 * line, lines.sum(axis=0)):
                raise ValueError(
                    f"counts has a {noun} {label!r} that is the sum of the others. "
                    "Remove the margins."
                )
    totals = entries.sum(axis=1)
    # Published probabilities are rounded, so their rows miss 1 by a little.
    if (entries % 1).any() and np.allclose(totals[totals > 0], 1, rtol=0, atol=0.011):
        raise ValueError(
            "counts looks like probabilities: its rows sum to 1. Multiply each row by its number "
            "of observations, or analyse a known matrix with TransitionMatrix."
        )
    return entries

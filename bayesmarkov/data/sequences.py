"""The result of reading: sequences concatenated in step order."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesmarkov.data.columns import Column, as_column, clean, factorize, is_text, plain, show_time
from bayesmarkov.data.labels import Coded, check_plausible, encode
from bayesmarkov.data.numeric import to_numbers

VALUE = "__value__"
"""The key of the observed values in `Sequences.columns`, whatever their name in the source."""


@dataclass(frozen=True, eq=False)
class Sequences:
    """N sequences with T steps in all, concatenated and never padded.

    Attributes
    ----------
    offsets : ndarray of int64, shape (N + 1,)
        Sequence ``i`` is the steps ``offsets[i]:offsets[i + 1]``.
    names : ndarray, shape (N,)
        The user's label of each sequence (a tuple if it spans columns), else 0 to N - 1.
    times : pandas.Index of length T, or None
        The user's time of each step.
    spacing : number, str or None
        The time between steps, in a form that ``step=`` accepts; None if unknown or uneven.
    columns : dict
        NumPy or pandas arrays of length T; inserted steps hold missing values.
    sources : dict
        The user's name for each column, for messages; "data" where it had none.
    characters : bool
        Whether the values are a string's characters, where spaces and case are meant.
    """

    offsets: np.ndarray
    names: np.ndarray
    times: pd.Index | None
    spacing: float | str | None
    columns: dict[Hashable, Column]
    sources: dict[Hashable, Any] = field(default_factory=dict)
    characters: bool = False

    @property
    def n_steps(self) -> int:
        """The number of steps in all sequences, gaps included."""
        return int(self.offsets[-1])

    @property
    def lengths(self) -> np.ndarray:
        """The number of steps in each sequence, shape (N,)."""
        return np.diff(self.offsets)

    def coordinates(self) -> tuple[np.ndarray, np.ndarray | pd.Index]:
        """Return the sequence and the time of each step; without times, steps count from 0."""
        names = np.repeat(self.names, self.lengths)
        if self.times is not None:
            return names, self.times
        return names, np.arange(self.n_steps) - np.repeat(self.offsets[:-1], self.lengths)

    def where(self, position: int) -> str:
        """Describe a position among the T steps in the user's terms."""
        i = np.searchsorted(self.offsets, position, side="right") - 1
        place = f"sequence {plain(self.names[i])!r}, step {position - self.offsets[i]}"
        return place if self.times is None else f"{place} (time {show_time(self.times[position])})"

    def subject(self, key: Hashable = VALUE) -> str:
        """Name a column in the user's terms."""
        source = self.sources.get(key, "data" if key == VALUE else key)
        return "data" if source == "data" else f"column {source!r}"

    def labels(
        self, key: Hashable = VALUE, declared: Any = None, argument: str = "states"
    ) -> Coded:
        """Read a column as states or symbols.

        Parameters
        ----------
        key : hashable
            The column.
        declared : sequence, optional
            All labels, in order. Otherwise they follow an ordered Categorical, or are sorted.
        argument : str
            The user's name for `declared`, for messages.

        Returns
        -------
        Coded
            Codes of shape (T,), -1 at gaps, and the labels that they stand for.
        """
        column, subject = self.columns[key], self.subject(key)
        if column.ndim != 1:
            raise ValueError(f"{subject} holds a vector per step, but {argument} are one label.")
        coded = encode(column, declared, argument, subject, self.where, self.characters)
        if declared is None and not self.characters:
            check_plausible(coded, argument, subject, self.where)
        return coded

    def numbers(self, key: Hashable = VALUE) -> np.ndarray:
        """Read a column as float64 of shape (T,) or (T, D), with NaN at gaps."""
        return to_numbers(self.columns[key], self.subject(key), self.where)

    def frame(self, keys: Iterable[Hashable]) -> pd.DataFrame:
        """Return columns in step order, with text stripped and blank text missing."""
        columns = {key: self.columns[key] for key in keys}
        for key, column in columns.items():
            if is_text(column):
                codes, distinct = factorize(column, self.subject(key))
                cleaned = as_column(pd.Series([clean(value) for value in distinct.tolist()]))
                columns[key] = pd.api.extensions.take(cleaned, codes, allow_fill=True)
        return pd.DataFrame(columns, index=pd.RangeIndex(self.n_steps), copy=True)
